# Probes and readiness gates.

- name: readiness
  spec:
    containers:
      - name: app
        args: [serve]
        ports: [{name: web, containerPort: 8080}]
        readinessProbe: {httpGet: {port: web, path: /cgi-bin/health}, successThreshold: 2}
  steps:
    - until: [app start, "\nReady: True"]
    - {tell: {app: touch /tmp/sick}, until: ["\nReady: False"]}
    - {tell: {app: rm /tmp/sick}, until: ["\nReady: True"]}

- name: readiness-gates
  spec:
    readinessGates: [{conditionType: example.com/second}, {conditionType: example.com/first}]
    containers: [{name: app, readinessProbe: {tcpSocket: {port: 8080}}}]
  steps:
    - until: [app start, "app: running, started"]
    - {tell: {app: httpd -p 8080}, until: [ReadinessGatesNotReady]}

- name: startup-holds-liveness
  spec:
    restartPolicy: Never
    containers:
      - name: app
        startupProbe: {tcpSocket: {port: 8080}, failureThreshold: 1000}
        livenessProbe: {tcpSocket: {port: 8081}}
  steps:
    - until: [app start, "app: running"]
    - {tell: {app: "say listens; httpd -p 8080"}, until: ["app: exited", "running: none"]}

- name: startup-fails
  spec:
    restartPolicy: Never
    containers:
      # The probe waits for the container, so that SIGTERM finds its trap.
      - name: app
        args: [stubborn]
        startupProbe:
          exec: {command: [sh, -c, "until [ -e /tmp/started ]; do sleep 0.1; done; exit 1"]}
          terminationGracePeriodSeconds: 3
      - {name: other} # or the kubelet would stop the whole pod, with the pod's grace period
  steps:
    - {until: [other start, "app: exited", "other: running, started, ready"], hurried: [app SIGTERM], anyOrder: true}

- name: liveness-on-failure
  spec:
    restartPolicy: OnFailure
    containers:
      - name: app
        args: [serve]
        startupProbe: {tcpSocket: {port: 8080}, failureThreshold: 1000}
        livenessProbe: {httpGet: {port: 8080, path: /cgi-bin/health}, failureThreshold: 2}
  steps:
    - until: [app start, "\nReady: True"]
    - {tell: {app: touch /tmp/sick}, until: [app start, "ready, restart 1, last"]}

- name: liveness-of-a-sidecar
  spec:
    restartPolicy: Never
    initContainers:
      - name: side
        restartPolicy: Always
        args: [serve]
        startupProbe: {tcpSocket: {port: 8080}, failureThreshold: 1000}
        livenessProbe: {httpGet: {port: 8080, path: /cgi-bin/health}}
    containers: [{name: app, args: [stubborn]}]
  steps:
    - until: [app start, "\nReady: True"]
    - {tell: {side: touch /tmp/sick}, until: [side start, "ready, restart 1, last"]}
    - {delete: true, until: [app SIGTERM]}
    - {tell: {side: "touch /tmp/sick; sleep 5; say sick"}, until: [side sick]}
    - {tell: {app: exit 0}, until: ["running: none"]}
