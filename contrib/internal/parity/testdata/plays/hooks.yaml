# postStart and preStop hooks.

- name: post-start-holds-the-next
  spec:
    containers: [{name: first, lifecycle: {postStart: {exec: {command: [/scripts/hook, postStart, hold]}}}}, {name: second}]
  steps:
    - until: [first postStart, "first: waiting", "PodReadyToStartContainers: True"]
      differs:
        documented: While a postStart hook runs, the status already has the pod's address and the container's ID
        lines: ["phase: Pending, BestEffort", "first: waiting ContainerCreating"]
    - {tell: {first.hook: "true"}, until: [second start, "\nReady: True"]}

- name: post-start-fails
  spec:
    restartPolicy: Never
    containers:
      - name: app
        lifecycle:
          postStart: {exec: {command: [/scripts/hook, postStart, fail]}}
          preStop: {exec: {command: [/scripts/hook, preStop]}}
  steps:
    - until: ["app: exited", "running: none"]

- name: post-start-deleted
  spec:
    containers: [{name: app, lifecycle: {postStart: {sleep: {seconds: 3600}}}}]
  steps:
    - until: [app start, "app: waiting", "PodReadyToStartContainers: True"]
      differs:
        documented: While a postStart hook runs, the status already has the pod's address and the container's ID
        lines: ["phase: Pending, BestEffort", "app: waiting ContainerCreating"]
    - delete: true
      differs:
        documented: A deletion cancels a pull or a postStart hook
        lines: ["events: app SIGTERM, app exit 0", "running: none"]

- name: http-hooks
  spec:
    initContainers:
      - {name: side, restartPolicy: Always, args: [serve], startupProbe: {tcpSocket: {port: 8080}, failureThreshold: 1000}}
    containers:
      - name: app
        ports: [{name: hooks, containerPort: 8080}]
        lifecycle:
          postStart: {httpGet: {port: 8080, path: "/cgi-bin/hook?postStart"}}
          preStop: {httpGet: {port: hooks, path: "/cgi-bin/hook?preStop"}}
  steps:
    - {until: [app start, "\nReady: True"], anyOrder: true}
    - {delete: true, until: ["running: none"]}

- name: http-hook-gets-500
  spec:
    restartPolicy: Never
    initContainers:
      - {name: side, restartPolicy: Always, args: [serve], startupProbe: {tcpSocket: {port: 8080}, failureThreshold: 1000}}
    containers:
      - name: app
        lifecycle:
          postStart: {httpGet: {port: 8080, path: "/cgi-bin/hook?postStart-500"}}
          preStop: {exec: {command: [/scripts/hook, preStop]}}
      - {name: other}
  steps:
    - until: [app start, other start, "other: running, started, ready"]
      anyOrder: true
      differs:
        documented: An HTTP hook fails on a status of 400 or more
        lines:
          - "events: app start, app preStop, app preStop ends, app SIGTERM, app exit 0, other start, side start, side serves postStart-500"
          - "running: (sandbox), other, side"
          - "Ready: False, ContainersNotReady, containers with unready status: [app]"
          - "ContainersReady: False, ContainersNotReady, containers with unready status: [app]"
          - "app: exited 0 Completed"

- name: sleep-hooks
  spec:
    containers:
      - {name: brief, lifecycle: {postStart: {sleep: {seconds: 1}}, preStop: {sleep: {seconds: 1}}}}
      - {name: long, lifecycle: {preStop: {sleep: {seconds: 3600}}}}
      - {name: zero, lifecycle: {preStop: {sleep: {seconds: 0}}}}
  steps:
    - {until: [brief start, long start, zero start, "\nReady: True"], anyOrder: true}
    - {delete: true, until: ["running: (sandbox), long\n"], anyOrder: true}

- name: pre-stop-hooks-together
  spec:
    containers:
      - {name: held, lifecycle: {preStop: {exec: {command: [/scripts/hook, preStop, hold]}}}}
      - {name: failing, lifecycle: {preStop: {exec: {command: [/scripts/hook, preStop, fail]}}}}
  steps:
    - {until: [held start, failing start, "\nReady: True"], anyOrder: true}
    - {delete: true, until: [held preStop, "running: (sandbox), held\n"], anyOrder: true}
    - {tell: {held.hook: "true"}, until: ["running: none"]}

- name: pre-stop-overruns
  spec:
    terminationGracePeriodSeconds: 3
    containers: [{name: app, args: [stubborn], lifecycle: {preStop: {exec: {command: [sleep, "3600"]}}}}]
  steps:
    - until: [app start, "\nReady: True"]
    - {delete: true, until: ["running: none"], hurried: [app SIGTERM]}

- name: hooks-around-a-restart
  spec:
    containers:
      - name: app
        livenessProbe: {exec: {command: [test, "!", -e, /tmp/sick]}}
        lifecycle:
          postStart: {exec: {command: [/scripts/hook, postStart]}}
          preStop: {exec: {command: [/scripts/hook, preStop]}}
  steps:
    - until: [postStart ends, "\nReady: True"]
    - {tell: {app: touch /tmp/sick}, until: [postStart ends, "ready, restart 1, last"]}
