# Why a container waits.

- name: crash-loop
  spec: {containers: [{name: app, command: [sh, -c, "echo boom >/dev/termination-log; exit 3"]}]}
  steps:
    - until: [CrashLoopBackOff]

- name: init-crash-loop
  spec: {initContainers: [{name: init, command: ["false"]}], containers: [{name: app}]}
  steps:
    - until: [CrashLoopBackOff]

- name: cannot-start
  spec:
    containers:
      - {name: never-pull, image: "localhost/absent:1", imagePullPolicy: Never}
      - {name: invalid, image: "localhost/Not Valid"}
      - {name: root, securityContext: {runAsNonRoot: true}}
      - {name: sound}
  steps:
    - until: [ErrImageNeverPull, InvalidImageName, CreateContainerConfigError, sound start, "sound: running"]
    - {tell: {sound: exit 1}, until: [sound start, "ready, restart 1, last", ErrImageNeverPull, InvalidImageName, CreateContainerConfigError]}

- name: pull-fails
  spec: {containers: [{name: app, image: "localhost/absent:1"}]}
  steps:
    - until: [ImagePullBackOff]
    - {delete: true, until: ["running: none"]}

- name: no-such-command
  spec: {restartPolicy: Never, containers: [{name: app, command: [/absent]}]}
  steps:
    - until: [Failed, "running: none"]
