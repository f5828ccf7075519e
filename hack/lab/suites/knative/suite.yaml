package: knative.dev/pkg/network/handlers
files: [drain_test.go]
private:
  TestDrainMechanics: the calls of its timer
  TestDefaultQuietPeriod: the calls of its timer
  TestIsHealthcheckRequest: a helper, of which it asserts nothing
