package: k8s.io/kubernetes/pkg/kubelet
files: [kubelet_pods_test.go]
# Of the tests of getPhase, only TestPodPhaseWithRestartAllContainers is missing: kube refuses all its pods.
only:
  - TestPodPhaseWithContainerRestartPolicy
  - TestPodPhaseWithContainerRestartPolicyInitContainers
  - containerRestartPolicyAlways
  - failedState
  - runningState
  - startedState
  - stoppedState
  - succeededState
  - waitingState
  - waitingStateWithLastTermination
  - waitingStateWithNonZeroTermination
  - waitingStateWithReason
rows:
  - TestPodPhaseWithRestartAlways
  - TestPodPhaseWithRestartAlwaysAndPodHasRun
  - TestPodPhaseWithRestartAlwaysInitContainers
  - TestPodPhaseWithRestartAlwaysRestartableInitContainers
  - TestPodPhaseWithRestartNever
  - TestPodPhaseWithRestartNeverInitContainers
  - TestPodPhaseWithRestartNeverRestartableInitContainers
  - TestPodPhaseWithRestartOnFailure
