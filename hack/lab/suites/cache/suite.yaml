package: k8s.io/kubernetes/pkg/kubelet/container
files: [cache_test.go]
differences:
  - documented: Errors are not stored
    cases:
      - TestCacheSetAndGet
  - documented: An earlier time than the last is a step of that clock
    cases:
      - TestGetIfNewerThanWhenPodExists
