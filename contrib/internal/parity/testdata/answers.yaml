# Written by hack/compare-pods.
kubelet: Kubernetes v1.37.2
plays:
  always:
  - |
    events: app start
    running: (sandbox), app
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: True
    ContainersReady: True
    PodScheduled: True
    app: running, started, ready
  - |
    events: app exit 0, app start
    running: (sandbox), app
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: True
    ContainersReady: True
    PodScheduled: True
    app: running, started, ready, restart 1, last exited 0 Completed
  - |
    events: app SIGTERM, app exit 0
    running: none
  cannot-start:
  - |
    events: sound start
    running: (sandbox), sound
    phase: Pending, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: False, ContainersNotReady, containers with unready status: [never-pull invalid root]
    ContainersReady: False, ContainersNotReady, containers with unready status: [never-pull invalid root]
    PodScheduled: True
    invalid: waiting InvalidImageName, no ID
    never-pull: waiting ErrImageNeverPull, no ID
    root: waiting CreateContainerConfigError, no ID
    sound: running, started, ready
  - |
    events: sound exit 1, sound start
    running: (sandbox), sound
    phase: Pending, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: False, ContainersNotReady, containers with unready status: [never-pull invalid root]
    ContainersReady: False, ContainersNotReady, containers with unready status: [never-pull invalid root]
    PodScheduled: True
    invalid: waiting InvalidImageName, no ID
    never-pull: waiting ErrImageNeverPull, no ID
    root: waiting CreateContainerConfigError, no ID
    sound: running, started, ready, restart 1, last exited 1 Error
  crash-loop:
  - |
    events: none
    running: (sandbox)
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: False, ContainersNotReady, containers with unready status: [app]
    ContainersReady: False, ContainersNotReady, containers with unready status: [app]
    PodScheduled: True
    app: waiting CrashLoopBackOff, restarted, last exited 3 Error "boom\n"
  deadline:
  - |
    events: app start
    running: (sandbox), app
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: True
    ContainersReady: True
    PodScheduled: True
    app: running, started, ready
  - |
    events: app preStop, app preStop ends, app SIGTERM, app exit 0
    running: none
    phase: Failed, DeadlineExceeded, Pod was active on the node longer than the specified deadline, BestEffort
    PodReadyToStartContainers: False, PodSandboxNotReady, pod sandbox is not ready
    Initialized: True
    Ready: False, PodFailed
    ContainersReady: False, PodFailed
    PodScheduled: True
    app: exited 0 Completed
  deadline-before-any-start:
  - |
    events: none
    running: (sandbox)
    phase: Pending, BestEffort
    PodReadyToStartContainers: True
    Initialized: False, ContainersNotInitialized, containers with incomplete status: [init]
    Ready: False, ContainersNotReady, containers with unready status: [app]
    ContainersReady: False, ContainersNotReady, containers with unready status: [app]
    PodScheduled: True
    init: waiting ErrImageNeverPull, no ID
    app: waiting PodInitializing, no ID
  - |
    events: none
    running: none
    phase: Failed, DeadlineExceeded, Pod was active on the node longer than the specified deadline, BestEffort
    PodReadyToStartContainers: False, PodSandboxNotReady, pod sandbox is not ready
    Initialized: False, ContainersNotInitialized, containers with incomplete status: [init]
    Ready: False, PodFailed
    ContainersReady: False, PodFailed
    PodScheduled: True
    init: exited 137 ContainerStatusUnknown, no ID
    app: waiting PodInitializing, no ID
  hooks-around-a-restart:
  - |
    events: app start, app postStart, app postStart ends
    running: (sandbox), app
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: True
    ContainersReady: True
    PodScheduled: True
    app: running, started, ready
  - |
    events: app preStop, app preStop ends, app SIGTERM, app exit 0, app start, app postStart, app postStart ends
    running: (sandbox), app
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: True
    ContainersReady: True
    PodScheduled: True
    app: running, started, ready, restart 1, last exited 0 Completed
  http-hook-gets-500:
  - |
    events: app start, other start, side start, side serves postStart-500
    running: (sandbox), app, other, side
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: True
    ContainersReady: True
    PodScheduled: True
    side: running, started, ready
    app: running, started, ready
    other: running, started, ready
  http-hooks:
  - |
    events: app start, side start, side serves postStart
    running: (sandbox), app, side
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: True
    ContainersReady: True
    PodScheduled: True
    side: running, started, ready
    app: running, started, ready
  - |
    events: side serves preStop, app SIGTERM, app exit 0, side SIGTERM, side exit 0
    running: none
  init-crash-loop:
  - |
    events: none
    running: (sandbox)
    phase: Pending, BestEffort
    PodReadyToStartContainers: True
    Initialized: False, ContainersNotInitialized, containers with incomplete status: [init]
    Ready: False, ContainersNotReady, containers with unready status: [app]
    ContainersReady: False, ContainersNotReady, containers with unready status: [app]
    PodScheduled: True
    init: waiting CrashLoopBackOff, restarted, last exited 1 Error
    app: waiting PodInitializing, no ID
  init-deleted:
  - |
    events: init start, side start
    running: (sandbox), init, side
    phase: Pending, BestEffort
    PodReadyToStartContainers: True
    Initialized: False, ContainersNotInitialized, containers with incomplete status: [init]
    Ready: False, ContainersNotReady, containers with unready status: [app]
    ContainersReady: False, ContainersNotReady, containers with unready status: [app]
    PodScheduled: True
    side: running, started, ready
    init: running, started
    app: waiting PodInitializing, no ID
  - |
    events: init SIGTERM, side SIGTERM, side exit 0
    running: (sandbox), init
  - |
    events: init exit 0
    running: none
  init-fails-beside-a-sidecar:
  - |
    events: init start, side start
    running: (sandbox), init, side
    phase: Pending, BestEffort
    PodReadyToStartContainers: True
    Initialized: False, ContainersNotInitialized, containers with incomplete status: [init]
    Ready: False, ContainersNotReady, containers with unready status: [app]
    ContainersReady: False, ContainersNotReady, containers with unready status: [app]
    PodScheduled: True
    side: running, started, ready
    init: running, started
    app: waiting PodInitializing, no ID
  - |
    events: init exit 1, side SIGTERM, side exit 0
    running: none
    phase: Failed, BestEffort
    PodReadyToStartContainers: False, PodSandboxNotReady, pod sandbox is not ready
    Initialized: False, ContainersNotInitialized, containers with incomplete status: [side init]
    Ready: False, PodFailed
    ContainersReady: False, PodFailed
    PodScheduled: True
    side: exited 0 Completed
    init: exited 1 Error
    app: waiting PodInitializing, no ID
  init-order:
  - |
    events: second start
    running: (sandbox), second
    phase: Pending, BestEffort
    PodReadyToStartContainers: True
    Initialized: False, ContainersNotInitialized, containers with incomplete status: [second first]
    Ready: False, ContainersNotReady, containers with unready status: [app]
    ContainersReady: False, ContainersNotReady, containers with unready status: [app]
    PodScheduled: True
    second: running, started
    first: waiting PodInitializing, no ID
    app: waiting PodInitializing, no ID
  - |
    events: second exit 0, first start
    running: (sandbox), first
    phase: Pending, BestEffort
    PodReadyToStartContainers: True
    Initialized: False, ContainersNotInitialized, containers with incomplete status: [first]
    Ready: False, ContainersNotReady, containers with unready status: [app]
    ContainersReady: False, ContainersNotReady, containers with unready status: [app]
    PodScheduled: True
    second: exited 0 Completed, ready
    first: running, started
    app: waiting PodInitializing, no ID
  - |
    events: first exit 0, app start
    running: (sandbox), app
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: True
    ContainersReady: True
    PodScheduled: True
    second: exited 0 Completed, ready
    first: exited 0 Completed, ready
    app: running, started, ready
  - |
    events: app exit 1, app start
    running: (sandbox), app
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: True
    ContainersReady: True
    PodScheduled: True
    second: exited 0 Completed, ready
    first: exited 0 Completed, ready
    app: running, started, ready, restart 1, last exited 1 Error
  init-retried:
  - |
    events: init start
    running: (sandbox), init
    phase: Pending, BestEffort
    PodReadyToStartContainers: True
    Initialized: False, ContainersNotInitialized, containers with incomplete status: [init]
    Ready: False, ContainersNotReady, containers with unready status: [app]
    ContainersReady: False, ContainersNotReady, containers with unready status: [app]
    PodScheduled: True
    init: running, started
    app: waiting PodInitializing, no ID
  - |
    events: init exit 1, init start
    running: (sandbox), init
    phase: Pending, BestEffort
    PodReadyToStartContainers: True
    Initialized: False, ContainersNotInitialized, containers with incomplete status: [init]
    Ready: False, ContainersNotReady, containers with unready status: [app]
    ContainersReady: False, ContainersNotReady, containers with unready status: [app]
    PodScheduled: True
    init: running, started, restart 1, last exited 1 Error
    app: waiting PodInitializing, no ID
  - |
    events: init exit 0, app start
    running: (sandbox), app
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: True
    ContainersReady: True
    PodScheduled: True
    init: exited 0 Completed, ready, restart 1, last exited 1 Error
    app: running, started, ready
  liveness-of-a-sidecar:
  - |
    events: side start, app start
    running: (sandbox), app, side
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: True
    ContainersReady: True
    PodScheduled: True
    side: running, started, ready
    app: running, started, ready
  - |
    events: side SIGTERM, side exit 0, side start
    running: (sandbox), app, side
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: True
    ContainersReady: True
    PodScheduled: True
    side: running, started, ready, restart 1, last exited 0 Completed
    app: running, started, ready
  - |
    events: app SIGTERM
    running: (sandbox), app, side
  - |
    events: side sick
    running: (sandbox), app, side
  - |
    events: app exit 0, side SIGTERM, side exit 0
    running: none
  liveness-on-failure:
  - |
    events: app start
    running: (sandbox), app
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: True
    ContainersReady: True
    PodScheduled: True
    app: running, started, ready
  - |
    events: app SIGTERM, app exit 0, app start
    running: (sandbox), app
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: True
    ContainersReady: True
    PodScheduled: True
    app: running, started, ready, restart 1, last exited 0 Completed
  message:
  - |
    events: app start
    running: (sandbox), app
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: True
    ContainersReady: True
    PodScheduled: True
    app: running, started, ready
  - |
    events: app exit 1, app start
    running: (sandbox), app
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: True
    ContainersReady: True
    PodScheduled: True
    app: running, started, ready, restart 1, last exited 1 Error "first\n"
  - |
    events: app exit 0
    running: none
    phase: Succeeded, BestEffort
    PodReadyToStartContainers: False, PodSandboxNotReady, pod sandbox is not ready
    Initialized: True, PodCompleted
    Ready: False, PodCompleted
    ContainersReady: False, PodCompleted
    PodScheduled: True
    app: exited 0 Completed with 4096 bytes of SHA-256 1dec44ac, restart 1, last exited 1 Error "first\n"
  message-from-logs:
  - |
    events: none
    running: none
    phase: Failed, BestEffort
    PodReadyToStartContainers: False, PodSandboxNotReady, pod sandbox is not ready
    Initialized: True
    Ready: False, PodFailed
    ContainersReady: False, PodFailed
    PodScheduled: True
    bytes: exited 1 Error with 2048 bytes of SHA-256 cfc92c7c
    file: exited 1 Error "file\n"
    lines: exited 1 Error with 320 bytes of SHA-256 62a5f140
    success: exited 0 Completed
    unasked: exited 1 Error
  never:
  - |
    events: alpha start, zulu start
    running: (sandbox), alpha, zulu
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: True
    ContainersReady: True
    PodScheduled: True
    alpha: running, started, ready
    zulu: running, started, ready
  - |
    events: zulu exit 3
    running: (sandbox), alpha
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: False, ContainersNotReady, containers with unready status: [zulu]
    ContainersReady: False, ContainersNotReady, containers with unready status: [zulu]
    PodScheduled: True
    alpha: running, started, ready
    zulu: exited 3 Error
  - |
    events: alpha exit 0
    running: none
    phase: Failed, BestEffort
    PodReadyToStartContainers: False, PodSandboxNotReady, pod sandbox is not ready
    Initialized: True
    Ready: False, PodFailed
    ContainersReady: False, PodFailed
    PodScheduled: True
    alpha: exited 0 Completed
    zulu: exited 3 Error
  no-such-command:
  - |
    events: none
    running: none
    phase: Failed, BestEffort
    PodReadyToStartContainers: False, PodSandboxNotReady, pod sandbox is not ready
    Initialized: True
    Ready: False, PodFailed
    ContainersReady: False, PodFailed
    PodScheduled: True
    app: exited 128 StartError
  on-failure:
  - |
    events: app start
    running: (sandbox), app
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: True
    ContainersReady: True
    PodScheduled: True
    app: running, started, ready
  - |
    events: app exit 3, app start
    running: (sandbox), app
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: True
    ContainersReady: True
    PodScheduled: True
    app: running, started, ready, restart 1, last exited 3 Error
  - |
    events: app exit 0
    running: none
    phase: Succeeded, BestEffort
    PodReadyToStartContainers: False, PodSandboxNotReady, pod sandbox is not ready
    Initialized: True, PodCompleted
    Ready: False, PodCompleted
    ContainersReady: False, PodCompleted
    PodScheduled: True
    app: exited 0 Completed, restart 1, last exited 3 Error
  own-policies:
  - |
    events: always start, failure start
    running: (sandbox), always, failure
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: True
    ContainersReady: True
    PodScheduled: True
    always: running, started, ready
    failure: running, started, ready
  - |
    events: always exit 0, always start
    running: (sandbox), always, failure
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: True
    ContainersReady: True
    PodScheduled: True
    always: running, started, ready, restart 1, last exited 0 Completed
    failure: running, started, ready
  - |
    events: failure exit 1, failure start
    running: (sandbox), always, failure
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: True
    ContainersReady: True
    PodScheduled: True
    always: running, started, ready, restart 1, last exited 0 Completed
    failure: running, started, ready, restart 1, last exited 1 Error
  - |
    events: failure exit 0
    running: (sandbox), always
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: False, ContainersNotReady, containers with unready status: [failure]
    ContainersReady: False, ContainersNotReady, containers with unready status: [failure]
    PodScheduled: True
    always: running, started, ready, restart 1, last exited 0 Completed
    failure: exited 0 Completed, restart 1, last exited 1 Error
  own-policy-never:
  - |
    events: app start
    running: (sandbox), app
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: True
    ContainersReady: True
    PodScheduled: True
    app: running, started, ready
  - |
    events: app exit 1
    running: none
    phase: Failed, BestEffort
    PodReadyToStartContainers: False, PodSandboxNotReady, pod sandbox is not ready
    Initialized: True
    Ready: False, PodFailed
    ContainersReady: False, PodFailed
    PodScheduled: True
    app: exited 1 Error
  post-start-deleted:
  - |
    events: app start
    running: (sandbox), app
    phase: Pending, BestEffort, no IP
    PodReadyToStartContainers: True
    Initialized: True
    Ready: False, ContainersNotReady, containers with unready status: [app]
    ContainersReady: False, ContainersNotReady, containers with unready status: [app]
    PodScheduled: True
    app: waiting ContainerCreating, no ID
  - |
    events: none
    running: (sandbox), app
  post-start-fails:
  - |
    events: app start, app postStart, app preStop, app preStop ends, app SIGTERM, app exit 0
    running: none
    phase: Succeeded, BestEffort
    PodReadyToStartContainers: False, PodSandboxNotReady, pod sandbox is not ready
    Initialized: True, PodCompleted
    Ready: False, PodCompleted
    ContainersReady: False, PodCompleted
    PodScheduled: True
    app: exited 0 Completed
  post-start-holds-the-next:
  - |
    events: first start, first postStart
    running: (sandbox), first
    phase: Pending, BestEffort, no IP
    PodReadyToStartContainers: True
    Initialized: True
    Ready: False, ContainersNotReady, containers with unready status: [first second]
    ContainersReady: False, ContainersNotReady, containers with unready status: [first second]
    PodScheduled: True
    first: waiting ContainerCreating, no ID
    second: waiting ContainerCreating, no ID
  - |
    events: first postStart ends, second start
    running: (sandbox), first, second
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: True
    ContainersReady: True
    PodScheduled: True
    first: running, started, ready
    second: running, started, ready
  pre-stop-hooks-together:
  - |
    events: failing start, held start
    running: (sandbox), failing, held
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: True
    ContainersReady: True
    PodScheduled: True
    failing: running, started, ready
    held: running, started, ready
  - |
    events: failing preStop, failing SIGTERM, failing exit 0, held preStop
    running: (sandbox), held
  - |
    events: held preStop ends, held SIGTERM, held exit 0
    running: none
  pre-stop-overruns:
  - |
    events: app start
    running: (sandbox), app
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: True
    ContainersReady: True
    PodScheduled: True
    app: running, started, ready
  - |
    events: app SIGTERM
    running: none
  pull-fails:
  - |
    events: none
    running: (sandbox)
    phase: Pending, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: False, ContainersNotReady, containers with unready status: [app]
    ContainersReady: False, ContainersNotReady, containers with unready status: [app]
    PodScheduled: True
    app: waiting ImagePullBackOff, no ID
  - |
    events: none
    running: none
  readiness:
  - |
    events: app start
    running: (sandbox), app
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: True
    ContainersReady: True
    PodScheduled: True
    app: running, started, ready
  - |
    events: none
    running: (sandbox), app
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: False, ContainersNotReady, containers with unready status: [app]
    ContainersReady: False, ContainersNotReady, containers with unready status: [app]
    PodScheduled: True
    app: running, started
  - |
    events: none
    running: (sandbox), app
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: True
    ContainersReady: True
    PodScheduled: True
    app: running, started, ready
  readiness-gates:
  - |
    events: app start
    running: (sandbox), app
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: False, ContainersNotReady, containers with unready status: [app]
    ContainersReady: False, ContainersNotReady, containers with unready status: [app]
    PodScheduled: True
    app: running, started
  - |
    events: none
    running: (sandbox), app
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: False, ReadinessGatesNotReady, corresponding condition of pod readiness gate "example.com/second" does not exist., corresponding condition of pod readiness gate "example.com/first" does not exist.
    ContainersReady: True
    PodScheduled: True
    app: running, started, ready
  rule-in:
  - |
    events: app start
    running: (sandbox), app
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: True
    ContainersReady: True
    PodScheduled: True
    app: running, started, ready
  - |
    events: app exit 42, app start
    running: (sandbox), app
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: True
    ContainersReady: True
    PodScheduled: True
    app: running, started, ready, restart 1, last exited 42 Error
  - |
    events: app exit 1
    running: none
    phase: Failed, BestEffort
    PodReadyToStartContainers: False, PodSandboxNotReady, pod sandbox is not ready
    Initialized: True
    Ready: False, PodFailed
    ContainersReady: False, PodFailed
    PodScheduled: True
    app: exited 1 Error, restart 1, last exited 42 Error
  rule-not-in-for-init:
  - |
    events: init start
    running: (sandbox), init
    phase: Pending, BestEffort
    PodReadyToStartContainers: True
    Initialized: False, ContainersNotInitialized, containers with incomplete status: [init]
    Ready: False, ContainersNotReady, containers with unready status: [app]
    ContainersReady: False, ContainersNotReady, containers with unready status: [app]
    PodScheduled: True
    init: running, started
    app: waiting PodInitializing, no ID
  - |
    events: init exit 1, init start
    running: (sandbox), init
    phase: Pending, BestEffort
    PodReadyToStartContainers: True
    Initialized: False, ContainersNotInitialized, containers with incomplete status: [init]
    Ready: False, ContainersNotReady, containers with unready status: [app]
    ContainersReady: False, ContainersNotReady, containers with unready status: [app]
    PodScheduled: True
    init: running, started, restart 1, last exited 1 Error
    app: waiting PodInitializing, no ID
  - |
    events: init exit 7
    running: none
    phase: Failed, BestEffort
    PodReadyToStartContainers: False, PodSandboxNotReady, pod sandbox is not ready
    Initialized: False, ContainersNotInitialized, containers with incomplete status: [init]
    Ready: False, PodFailed
    ContainersReady: False, PodFailed
    PodScheduled: True
    init: exited 7 Error, restart 1, last exited 1 Error
    app: waiting PodInitializing, no ID
  sandbox-lost:
  - |
    events: init start
    running: (sandbox), init
    phase: Pending, BestEffort
    PodReadyToStartContainers: True
    Initialized: False, ContainersNotInitialized, containers with incomplete status: [init]
    Ready: False, ContainersNotReady, containers with unready status: [app]
    ContainersReady: False, ContainersNotReady, containers with unready status: [app]
    PodScheduled: True
    init: running, started
    app: waiting PodInitializing, no ID
  - |
    events: init exit 0, app start
    running: (sandbox), app
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: True
    ContainersReady: True
    PodScheduled: True
    init: exited 0 Completed, ready
    app: running, started, ready
  - |
    events: app preStop, app preStop ends, app SIGTERM, app exit 0, init start
    running: (sandbox), init
    phase: Pending, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: False, ContainersNotReady, containers with unready status: [app]
    ContainersReady: False, ContainersNotReady, containers with unready status: [app]
    PodScheduled: True
    init: running, started, restart 1, last exited 0 Completed
    app: exited 0 Completed
  - |
    events: init exit 0, app start
    running: (sandbox), app
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: True
    ContainersReady: True
    PodScheduled: True
    init: exited 0 Completed, ready, restart 1, last exited 0 Completed
    app: running, started, ready, restart 1, last exited 0 Completed
  sandbox-lost-after-a-job:
  - |
    events: app start, job start
    running: (sandbox), app, job
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: True
    ContainersReady: True
    PodScheduled: True
    app: running, started, ready
    job: running, started, ready
  - |
    events: job exit 0
    running: (sandbox), app
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: False, ContainersNotReady, containers with unready status: [job]
    ContainersReady: False, ContainersNotReady, containers with unready status: [job]
    PodScheduled: True
    app: running, started, ready
    job: exited 0 Completed
  - |
    events: app SIGTERM, app exit 0, app start
    running: (sandbox), app
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: False, ContainersNotReady, containers with unready status: [job]
    ContainersReady: False, ContainersNotReady, containers with unready status: [job]
    PodScheduled: True
    app: running, started, ready, restart 1, last exited 0 Completed
    job: exited 0 Completed
  sandbox-lost-for-good:
  - |
    events: app start
    running: (sandbox), app
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: True
    ContainersReady: True
    PodScheduled: True
    app: running, started, ready
  - |
    events: app SIGTERM, app exit 0
    running: none
    phase: Succeeded, BestEffort
    PodReadyToStartContainers: False, PodSandboxNotReady, pod sandbox is not ready
    Initialized: True, PodCompleted
    Ready: False, PodCompleted
    ContainersReady: False, PodCompleted
    PodScheduled: True
    app: exited 0 Completed
  sidecar-of-a-job:
  - |
    events: app start, side start
    running: (sandbox), app, side
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: True
    ContainersReady: True
    PodScheduled: True
    side: running, started, ready
    app: running, started, ready
  - |
    events: side exit 1, side start
    running: (sandbox), app, side
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: True
    ContainersReady: True
    PodScheduled: True
    side: running, started, ready, restart 1, last exited 1 Error
    app: running, started, ready
  - |
    events: app exit 0, side SIGTERM
    running: (sandbox), side
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: False, ContainersNotReady, containers with unready status: [app]
    ContainersReady: False, ContainersNotReady, containers with unready status: [app]
    PodScheduled: True
    side: running, started, ready, restart 1, last exited 1 Error
    app: exited 0 Completed
  - |
    events: side exit 9
    running: none
    phase: Succeeded, BestEffort
    PodReadyToStartContainers: False, PodSandboxNotReady, pod sandbox is not ready
    Initialized: True, PodCompleted
    Ready: False, PodCompleted
    ContainersReady: False, PodCompleted
    PodScheduled: True
    side: exited 9 Error, restart 1, last exited 1 Error
    app: exited 0 Completed
  sidecar-startup-probe:
  - |
    events: side start
    running: (sandbox), side
    phase: Pending, BestEffort
    PodReadyToStartContainers: True
    Initialized: False, ContainersNotInitialized, containers with incomplete status: [side]
    Ready: False, ContainersNotReady, containers with unready status: [side app]
    ContainersReady: False, ContainersNotReady, containers with unready status: [side app]
    PodScheduled: True
    side: running
    app: waiting PodInitializing, no ID
  - |
    events: side listens, app start
    running: (sandbox), app, side
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: False, ContainersNotReady, containers with unready status: [side]
    ContainersReady: False, ContainersNotReady, containers with unready status: [side]
    PodScheduled: True
    side: running, started
    app: running, started, ready
  - |
    events: none
    running: (sandbox), app, side
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: True
    ContainersReady: True
    PodScheduled: True
    side: running, started, ready
    app: running, started, ready
  - |
    events: side exit 0, side start
    running: (sandbox), app, side
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: False, ContainersNotReady, containers with unready status: [side]
    ContainersReady: False, ContainersNotReady, containers with unready status: [side]
    PodScheduled: True
    side: running, restart 1, last exited 0 Completed
    app: running, started, ready
  sidecars-share-the-grace:
  - |
    events: app start, side start
    running: (sandbox), app, side
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: True
    ContainersReady: True
    PodScheduled: True
    side: running, started, ready
    app: running, started, ready
  - |
    events: app SIGTERM, side SIGTERM
    running: none
  sidecars-stop-last:
  - |
    events: one start, quick start, slow start, three start, two start
    running: (sandbox), one, quick, slow, three, two
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: True
    ContainersReady: True
    PodScheduled: True
    one: running, started, ready
    two: running, started, ready
    three: running, started, ready
    quick: running, started, ready
    slow: running, started, ready
  - |
    events: one preStop, one preStop ends, quick SIGTERM, quick exit 0, slow SIGTERM
    running: (sandbox), one, slow, three, two
  - |
    events: slow exit 0, three SIGTERM, three exit 0, two SIGTERM, two exit 0, one SIGTERM, one exit 0
    running: none
  sleep-hooks:
  - |
    events: brief start, long start, zero start
    running: (sandbox), brief, long, zero
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: True
    ContainersReady: True
    PodScheduled: True
    brief: running, started, ready
    long: running, started, ready
    zero: running, started, ready
  - |
    events: brief SIGTERM, brief exit 0, zero SIGTERM, zero exit 0
    running: (sandbox), long
  startup-fails:
  - |
    events: app start, app SIGTERM, other start
    running: (sandbox), other
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: False, ContainersNotReady, containers with unready status: [app]
    ContainersReady: False, ContainersNotReady, containers with unready status: [app]
    PodScheduled: True
    app: exited 137 Error
    other: running, started, ready
  startup-holds-liveness:
  - |
    events: app start
    running: (sandbox), app
    phase: Running, BestEffort
    PodReadyToStartContainers: True
    Initialized: True
    Ready: False, ContainersNotReady, containers with unready status: [app]
    ContainersReady: False, ContainersNotReady, containers with unready status: [app]
    PodScheduled: True
    app: running
  - |
    events: app listens, app SIGTERM, app exit 0
    running: none
    phase: Succeeded, BestEffort
    PodReadyToStartContainers: False, PodSandboxNotReady, pod sandbox is not ready
    Initialized: True, PodCompleted
    Ready: False, PodCompleted
    ContainersReady: False, PodCompleted
    PodScheduled: True
    app: exited 0 Completed
