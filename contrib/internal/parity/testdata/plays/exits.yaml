# Restart policies and rules, deadlines, and termination messages.

- name: always
  spec: {containers: [{name: app}]}
  steps:
    - until: [app start, "\nReady: True"]
    - {tell: {app: exit 0}, until: [app start, "ready, restart 1, last"]}
    - {delete: true, until: ["running: none"]}

- name: on-failure
  spec: {restartPolicy: OnFailure, containers: [{name: app}]}
  steps:
    - until: [app start, "\nReady: True"]
    - {tell: {app: exit 3}, until: [app start, "ready, restart 1, last"]}
    - {tell: {app: exit 0}, until: [Succeeded, "running: none"]}

- name: never
  spec: {restartPolicy: Never, containers: [{name: zulu}, {name: alpha}]}
  steps:
    - {until: [zulu start, alpha start, "\nReady: True"], anyOrder: true}
    - {tell: {zulu: exit 3}, until: ["zulu: exited"]}
    - {tell: {alpha: exit 0}, until: [Failed, "running: none"]}

- name: own-policies
  spec:
    restartPolicy: Never
    containers: [{name: always, restartPolicy: Always}, {name: failure, restartPolicy: OnFailure}]
  steps:
    - {until: [always start, failure start, "\nReady: True"], anyOrder: true}
    - {tell: {always: exit 0}, until: [always start, "always: running, started, ready, restart 1, last"]}
    - {tell: {failure: exit 1}, until: [failure start, "failure: running, started, ready, restart 1, last"]}
    - {tell: {failure: exit 0}, until: ["failure: exited 0"]}

- name: own-policy-never
  spec: {restartPolicy: Always, containers: [{name: app, restartPolicy: Never}]}
  steps:
    - until: [app start, "\nReady: True"]
    - {tell: {app: exit 1}, until: [Failed, "running: none"]}

- name: rule-in
  spec:
    restartPolicy: Never
    containers:
      - {name: app, restartPolicy: Never, restartPolicyRules: [{action: Restart, exitCodes: {operator: In, values: [42]}}]}
  steps:
    - until: [app start, "\nReady: True"]
    - {tell: {app: exit 42}, until: [app start, "ready, restart 1, last"]}
    - {tell: {app: exit 1}, until: [Failed, "running: none"]}

- name: rule-not-in-for-init
  spec:
    restartPolicy: Never
    initContainers:
      - {name: init, restartPolicy: Never, restartPolicyRules: [{action: Restart, exitCodes: {operator: NotIn, values: [0, 7]}}]}
    containers: [{name: app}]
  steps:
    - until: [init start, "init: running"]
    - {tell: {init: exit 1}, until: [init start, "restart 1, last"]}
    - {tell: {init: exit 7}, until: [Failed, "running: none"]}

- name: deadline
  spec:
    activeDeadlineSeconds: 30
    containers: [{name: app, lifecycle: {preStop: {exec: {command: [/scripts/hook, preStop]}}}}]
  steps:
    - until: [app start, "\nReady: True"]
    - until: [DeadlineExceeded, "app: exited", "running: none"]

- name: deadline-before-any-start
  spec:
    activeDeadlineSeconds: 30
    initContainers: [{name: init, image: "localhost/absent:1", imagePullPolicy: Never}]
    containers: [{name: app}]
  steps:
    - until: [ErrImageNeverPull]
    - until: [DeadlineExceeded, "init: exited", "running: none"]

- name: message
  spec: {restartPolicy: OnFailure, containers: [{name: app, terminationMessagePath: /tmp/why}]}
  steps:
    - until: [app start, "\nReady: True"]
    - {tell: {app: "echo first >/tmp/why; exit 1"}, until: [app start, "ready, restart 1, last"]}
    - {tell: {app: "seq 3000 >/tmp/why; exit 0"}, until: [Succeeded, "running: none"]}

- name: message-from-logs
  spec:
    restartPolicy: Never
    containers:
      - {name: lines, terminationMessagePolicy: FallbackToLogsOnError, command: [sh, -c, "seq 200; exit 1"]}
      - {name: bytes, terminationMessagePolicy: FallbackToLogsOnError, command: [sh, -c, "seq 2000 | xargs -n 20; exit 1"]}
      - {name: file, terminationMessagePolicy: FallbackToLogsOnError, command: [sh, -c, "echo log; echo file >/dev/termination-log; exit 1"]}
      - {name: success, terminationMessagePolicy: FallbackToLogsOnError, command: [echo, log]}
      - {name: unasked, command: [sh, -c, "echo log; exit 1"]}
  steps:
    - until: [Failed, "running: none"]

- name: sandbox-lost
  spec:
    initContainers: [{name: init}]
    containers: [{name: app, lifecycle: {preStop: {exec: {command: [/scripts/hook, preStop]}}}}]
  steps:
    - until: [init start, "init: running"]
    - {tell: {init: exit 0}, until: [app start, "\nReady: True"]}
    - {killSandbox: true, until: [init start, "init: running"]}
    - {tell: {init: exit 0}, until: [app start, "\nReady: True"]}

- name: sandbox-lost-after-a-job
  spec: {restartPolicy: OnFailure, containers: [{name: app}, {name: job}]}
  steps:
    - {until: [app start, job start, "\nReady: True"], anyOrder: true}
    - {tell: {job: exit 0}, until: ["job: exited"]}
    - {killSandbox: true, until: [app start, "ready, restart 1, last"]}

- name: sandbox-lost-for-good
  spec: {restartPolicy: Never, containers: [{name: app}]}
  steps:
    - until: [app start, "\nReady: True"]
    - {killSandbox: true, until: ["app: exited", "running: none"]}
