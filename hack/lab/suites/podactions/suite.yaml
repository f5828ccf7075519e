package: k8s.io/kubernetes/pkg/kubelet/kuberuntime
files: [kuberuntime_manager.go, kuberuntime_manager_test.go]
# The tests of computePodActions that are missing are all about resizing in place, ephemeral
# containers or RestartAllContainers.
only:
  - TestComputePodActionsWithInitContainers
  - TestComputePodActionsWithRestartableInitContainers
  - containerRestartPolicyAlways
  - getKillMap
  - getKillMapWithInitContainers
  - makeBasePodAndStatus
  - makeBasePodAndStatusWithInitContainers
  - makeBasePodAndStatusWithRestartableInitContainers
  - modifyKillMapContainerImage
  - verifyActions
  - containerKillReason
  - containerToKillInfo
  - containerToRemoveInfo
  - containerToUpdateInfo
  - podActions
  - resourceRequirements
omit: [podActions.String]
rows: [TestComputePodActions, TestComputePodActionsWithContainerRestartRules]
differences:
  - documented: Nothing is resized in place
    cases:
      - TestComputePodActionsWithInitContainers/resize_of_a_running_non-sidecar_init_container
      - TestComputePodActionsWithInitContainers/resize_request_exists_on_a_not_yet_running_non-sidecar_init_container;_start_it
