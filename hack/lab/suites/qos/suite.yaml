package: k8s.io/kubernetes/pkg/kubelet/qos
files: ["*_test.go"]
differences:
  - documented: −997 only for `system-node-critical` | −997 for all
    cases:
      - TestGetContainerOOMScoreAdjust/cluster-critical
  - documented: It applies the API server's resource defaults itself
    cases:
      - TestGetContainerOOMScoreAdjust/memory-limit-cpu-request
  - documented: oom_score_adj for memory from a DRA claim
    cases:
      - TestGetContainerOOMScoreAdjust/burstable-pod-with-combined-dra-direct-and-overhead-device
      - TestGetContainerOOMScoreAdjust/burstable-pod-with-dra-direct-device
      - TestGetContainerOOMScoreAdjust/burstable-pod-with-dra-enabled
      - TestGetContainerOOMScoreAdjust/burstable-pod-with-shared-dra-claim
      - TestGetContainerOOMScoreAdjust/burstable-pod-with-sidecar-and-dra-enabled
