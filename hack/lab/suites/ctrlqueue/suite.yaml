package: sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue
files: ["*_test.go"]
imports:
  sigs.k8s.io/controller-runtime/pkg/internal/metrics: github.com/podrig/podrig/hack/lab/suites/ctrlqueue/metrics
omit: [newQueue, newQueueWithTimeForwarder, btreeInteractionValidator, newItemFiller]
private:
  TestItemCloneCopiesAllFields: the copy of an item for the log
  TestItemCloneDoesNotShareMemoryWithOriginal: the copy of an item for the log
  TestPriorityQueueLogStateDoesNotRaceOnReadyAt: the goroutine that logs the items
differences:
  - documented: "Priorities age: the oldest key goes next"
    cases:
      - TestHighPriorityItemsAreReturnedBeforeLowPriorityItemMultipleTimes/after=-1s
      - TestHighPriorityItemsAreReturnedBeforeLowPriorityItemMultipleTimes/after=0s
      - TestHighPriorityItemsAreReturnedBeforeLowPriorityItemMultipleTimes/after=1s
  - documented: A key added while in work takes its place in line at `Done`, and `Len` counts it only from then
    cases:
      - TestControllerWorkqueue/enqueues_a_locked_item
      - TestControllerWorkqueue/returns_an_item_as_soon_as_its_unlocked
