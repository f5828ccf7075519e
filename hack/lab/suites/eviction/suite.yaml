package: k8s.io/kubernetes/pkg/kubelet/eviction
files: [eviction_manager_test.go, helpers_test.go, memory_threshold_notifier_test.go]
omit: [nodeConditionList, nodeSummary, newTestMemoryThresholdNotifier]
private:
  TestGetReclaimableThreshold: a step of its round
  TestSortByEvictionPriority: a step of its round
  TestThresholdsUpdatedStats: a step of its round
  TestThresholdsFirstObservedAt: a step of its round
  TestThresholdsMetGracePeriod: a step of its round
  TestNodeConditions: a step of its round
  TestNodeConditionsLastObservedAt: a step of its round
  TestNodeConditionsObservedSince: a step of its round
  TestHasNodeConditions: a helper
  TestCompareThresholdValue: a helper
  TestFallbackResourcesUsage: a helper
  TestStatsNotFoundForPod: single keys of its ranking
  TestEvictionMessage: its format strings, and the annotations of its events
  TestAddAllocatableThresholds/memory-signal-without-grace-two-thresholds: two hard thresholds for a signal, which no configuration holds
  TestUpdateMemcgThreshold: its notifier for cgroup v1
  TestUpdateThreshold: its notifier for cgroup v1
  TestUpdateThresholdWithInvalidSummary: its notifier for cgroup v1
  TestStart: its notifier for cgroup v1
  TestThresholdDescription: its notifier for cgroup v1
differences:
  - documented: yours are overwritten with those of the filesystem that holds it | yours are kept
    cases:
      - TestAddContainerFsThresholds/single_filesystem;_existing_containerfsstats
      - TestAddContainerFsThresholds/image_filesystem;_expect_error
      - TestAddContainerFsThresholds/container_and_image_are_separate;_expect_error
  - documented: an error if the gate `KubeletSeparateDiskGC` is off
    cases:
      - TestDiskPressureNodeFs_VerifyPodStatus
  - documented: The limit of an emptyDir in memory
    cases:
      - TestEmptyDirLimitEviction/Memory_medium,_gate_enabled:_missing_stat_capacity_skips_evaluation_->_NO_evict
      - TestEmptyDirLimitEviction/Memory_medium,_gate_enabled:_uses_stat_capacity,_identical_usage_(2Gi)_<_stat_capacity_(3Gi)_->_NO_evict
