package: k8s.io/client-go/util/workqueue
files: ["*_test.go"]
omit:
  - waitForWaitingQueueToFill
private:
  TestMetricShutdown: the interface behind the metrics
  TestRateLimitingQueue: the channel of delayed adds
differences:
  - documented: There is no custom `Queue`, and so no `Touch`
    cases: [TestCollapse, TestCollapseWhileProcessing]
