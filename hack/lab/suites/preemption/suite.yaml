package: k8s.io/kubernetes/pkg/kubelet/preemption
files: ["*_test.go"]
private:
  TestAdmissionRequirementsDistance: a step in the choice of victims
  TestAdmissionRequirementsSubtract: a step in the choice of victims
  TestSmallerResourceRequest: a step in the choice of victims
differences:
  - documented: A critical pod is never preempted
    cases:
      - TestGetPodsToPreempt/evict_cluster_critical_pod_for_node_critical_pod
  - documented: A critical pod that grows preempts like a new one
    cases:
      - TestHandleAdmissionFailure/critical_pod_resize,_feature_gate_enabled_->_bypass_preemption_(no_pods_evicted,_reasons_returned)
  - documented: If a victim cannot be stopped, the critical pod gets a refusal
    cases:
      - TestHandleAdmissionFailure/multiple_pods_with_eviction_error_-_no_other_failure_reason
  - documented: A refusal has one reason
    cases:
      - TestHandleAdmissionFailure/non-critical_pod_should_not_trigger_eviction_-_with_other_failure_reason
