package: k8s.io/kubernetes/pkg/kubelet/status
files: [generate.go, generate_test.go]
# Of the tests, only TestGenerateAllContainersRestartingCondition is missing: kube refuses all its pods.
only:
  - TestGeneratePodReadyToStartContainersCondition
  - containerRestartPolicyAlways
  - getNotReadyStatus
  - getNotStartedStatus
  - getPodCondition
  - getReadyStatus
  - getStartedStatus
  - ContainersNotInitialized
  - ContainersNotReady
  - PodCompleted
  - ReadinessGatesNotReady
  - UnknownContainerStatuses
rows:
  - TestGenerateContainersReadyCondition
  - TestGeneratePodInitializedCondition
  - TestGeneratePodReadyCondition
# generateAPIPodStatus gives every container a status first, so no pod ever shows these answers.
private:
  TestGenerateContainersReadyCondition/0: its answer to no list of statuses
  TestGeneratePodInitializedCondition/0: its answer to no list of statuses
  TestGeneratePodReadyCondition/0: its answer to no list of statuses
  TestGenerateContainersReadyCondition/2: its message for a container that the list lacks
  TestGenerateContainersReadyCondition/4: its message for a container that the list lacks
  TestGenerateContainersReadyCondition/7: its message for a container that the list lacks
  TestGenerateContainersReadyCondition/9: its message for a container that the list lacks
  TestGeneratePodReadyCondition/2: its message for a container that the list lacks
  TestGeneratePodReadyCondition/4: its message for a container that the list lacks
differences:
  - documented: A change of `hostNetwork` replaces the whole pod
    cases:
      - TestGeneratePodReadyToStartContainersCondition/Pod_sandbox_status_ready_but_network_namespace_mode_changed
  - documented: A sandbox that has lost its address is replaced like a dead one, and has that one's message
    cases:
      - TestGeneratePodReadyToStartContainersCondition/Pod_sandbox_status_ready_but_no_IP_configured
