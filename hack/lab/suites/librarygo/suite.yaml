package: github.com/openshift/library-go/pkg/operator/staticpod/startupmonitor
module: github.com/openshift/library-go@v0.0.0-20261008081759-c51f6ebeb7cb
files: ["*_test.go"]
imports:
  github.com/openshift/library-go/pkg/operator/resource/resourceread: github.com/podrig/podrig/hack/lab/suites/librarygo/resourceread
omit: [fakeIO.Validate]
private:
  TestFindPreviousRevision/ReadDir_error: an error from its filesystem interface
  "TestCreateLastKnowGoodRevisionFor/step_0:_rm_fails": an error from its filesystem interface
  "TestCreateLastKnowGoodRevisionFor/step_1:_SymLink_err": an error from its filesystem interface
differences:
  - documented: removes it, then writes it | renames over it
    cases:
      - TestCreateLastKnowGoodRevisionFor/happy_path
      - TestCreateLastKnowGoodRevisionFor/step_0:_previous_file_removed
  - documented: a stored manifest with no containers
    cases:
      - TestFallbackToPreviousRevision/happy_path
      - TestFallbackToPreviousRevision/last_known_doesn't_exist
  - documented: the live manifest's `revision` label is missing or no number
    cases:
      - TestLoadTargetManifestAndExtractRevision/the_target_pod_doesn't_have_a_revision_label
      - TestLoadTargetManifestAndExtractRevision/the_target_pod_has_an_incorrect_label
  - documented: held for each read or change of the files, never during a check
    cases:
      - TestMonitorRun/lock_is_kept_when_target_ready
      - TestMonitorRun/lock_is_kept_when_target_unready
  - documented: a checker's error at the deadline
    cases:
      - TestMonitorRun/lock_is_released_on_error
      - Test_run/lock_error
      - Test_run/run_failure
