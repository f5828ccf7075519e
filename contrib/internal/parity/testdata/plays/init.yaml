# Init containers and sidecars.

- name: init-order
  spec: {initContainers: [{name: second}, {name: first}], containers: [{name: app}]}
  steps:
    - until: [second start, "second: running"]
    - {tell: {second: exit 0}, until: [first start, "first: running"]}
    - {tell: {first: exit 0}, until: [app start, "\nReady: True"]}
    - {tell: {app: exit 1}, until: [app start, "ready, restart 1, last"]}

- name: init-retried
  spec: {initContainers: [{name: init}], containers: [{name: app}]}
  steps:
    - until: [init start, "init: running"]
    - {tell: {init: exit 1}, until: [init start, "restart 1, last"]}
    - {tell: {init: exit 0}, until: [app start, "\nReady: True"]}

- name: init-fails-beside-a-sidecar
  spec:
    restartPolicy: Never
    initContainers: [{name: side, restartPolicy: Always}, {name: init}]
    containers: [{name: app}]
  steps:
    - {until: [side start, init start, "init: running"], anyOrder: true}
    - {tell: {init: exit 1}, until: [Failed, "side: exited", "running: none"]}

- name: init-deleted
  spec: {initContainers: [{name: side, restartPolicy: Always}, {name: init, args: [stubborn]}], containers: [{name: app}]}
  steps:
    - {until: [side start, init start, "init: running"], anyOrder: true}
    - {delete: true, until: [init SIGTERM, side exit, "running: (sandbox), init\n"], anyOrder: true}
    - {tell: {init: exit 0}, until: ["running: none"]}

- name: sidecar-startup-probe
  spec:
    initContainers:
      - name: side
        restartPolicy: Always
        startupProbe: {tcpSocket: {port: 8080}, failureThreshold: 1000}
        readinessProbe: {tcpSocket: {port: 8081}}
    containers: [{name: app}]
  steps:
    - until: [side start, "side: running"]
    - {tell: {side: "say listens; httpd -p 8080"}, until: [app start, "app: running, started, ready"]}
    - {tell: {side: httpd -p 8081}, until: ["\nReady: True"]}
    - {tell: {side: exit 0}, until: [side start, "side: running, restart 1, last"]}

- name: sidecar-of-a-job
  spec:
    restartPolicy: Never
    initContainers: [{name: side, restartPolicy: Always, args: [stubborn]}]
    containers: [{name: app}]
  steps:
    - {until: [side start, app start, "\nReady: True"], anyOrder: true}
    - {tell: {side: exit 1}, until: [side start, "ready, restart 1, last"]}
    - {tell: {app: exit 0}, until: [side SIGTERM]}
    - {tell: {side: exit 9}, until: [Succeeded, "side: exited", "running: none"]}

- name: sidecars-stop-last
  spec:
    initContainers:
      - {name: one, restartPolicy: Always, lifecycle: {preStop: {exec: {command: [/scripts/hook, preStop]}}}}
      - {name: two, restartPolicy: Always}
      - {name: three, restartPolicy: Always}
    containers: [{name: quick}, {name: slow, args: [stubborn]}]
  steps:
    - {until: [one start, two start, three start, quick start, slow start, "\nReady: True"], anyOrder: true}
    - {delete: true, until: [one preStop ends, quick exit, slow SIGTERM], anyOrder: true}
    - {tell: {slow: exit 0}, until: ["running: none"]}

- name: sidecars-share-the-grace
  spec:
    terminationGracePeriodSeconds: 5
    initContainers: [{name: side, restartPolicy: Always, args: [stubborn]}]
    containers: [{name: app, args: [stubborn]}]
  steps:
    - {until: [side start, app start, "\nReady: True"], anyOrder: true}
    - {delete: true, until: ["running: none"], hurried: [app SIGTERM, side SIGTERM], anyOrder: true}
