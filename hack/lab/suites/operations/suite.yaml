package: k8s.io/kubernetes/pkg/volume/util/nestedpendingoperations
files: ["*_test.go"]
differences:
  - documented: An empty volume is an error
    cases:
      - Test_NestedPendingOperations_SecondOpBeforeFirstCompletes/Test_1
      - Test_NestedPendingOperations_SecondOpBeforeFirstCompletes/Test_2
      - Test_NestedPendingOperations_SecondOpBeforeFirstCompletes/Test_3
      - Test_NestedPendingOperations_SecondOpBeforeFirstCompletes/Test_4
      - Test_NestedPendingOperations_SecondOpBeforeFirstCompletes/Test_5
      - Test_NestedPendingOperations_SecondOpBeforeFirstCompletes/Test_8
      - Test_NestedPendingOperations_SecondOpBeforeFirstCompletes/Test_10
