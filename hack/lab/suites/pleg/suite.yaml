package: k8s.io/kubernetes/pkg/kubelet/pleg
files: ["*_test.go"]
private:
  TestUpdateCacheUsesPodTimestampWhenEventedPLEGIsEnabled: its write to a cache that it shares
  TestWorkerLoop: single turns of its loop
differences:
  - documented: a slow one's events coalesce
    cases:
      - TestEventChannelFull
  - documented: A `RelistPeriod` above `UnhealthyAfter` is healthy
    cases:
      - TestHealthy
  - documented: An inspect that finds no change gives no event
    cases:
      - TestReinspect/RequestReinspect_a_pod_not_previously_listed,_success
      - TestReinspect/RequestReinspect_of_a_pod_already_listed_for_reinspection,_success
      - TestReinspect/Don't_request_reinspection,_but_already_listed_for_reinspection,_success
      - TestReinspect/Pod_deleted,_should_clear_reinspect
  - documented: where the kubelet's cache returns the inspect's error
    cases:
      - TestRelistWithCache
      - TestReinspect/RequestReinspect_a_pod_not_previously_listed,_failure
      - TestReinspect/RequestReinspect_of_a_pod_already_listed_for_reinspection,_failure
      - TestReinspect/Don't_request_reinspection,_but_already_listed_for_reinspection,_failure
  - documented: There are no gauges `kubelet_running_pods` and `kubelet_running_containers`
    cases:
      - TestRunningPodAndContainerCount/test_container_count
      - TestRunningPodAndContainerCount/test_pod_count
  - documented: A broken stream is retried for ever
    cases:
      - TestEventedPLEGRetryExhaustionClosesEventChannelAndLogsLastError
      - TestEventedPLEGWatcherRetriesWhenStreamClosesWithoutError
  - documented: Every event of the stream has its pod inspected
    cases:
      - TestProcessCRIEventsRequestsRelistOnlyForStoppedEvents/started_event_waits_for_generic_relist
      - TestProcessCRIEventsRequestsRelistOnlyForStoppedEvents/deleted_event_waits_for_generic_relist
