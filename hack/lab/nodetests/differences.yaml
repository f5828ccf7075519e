# The cases that fail on podrig. Each entry is a part of one case's name.
- why: Streaming exec is out of scope.
  cases:
    - should support remote command execution over websockets
    - should succeed in writing subpaths in container
    - should restart regular containers when sidecar with startupProbe is running after kubelet restart
    - should not affect NotReady pod status when pod has readinessProbe
    - should not affect NotReady pod status when pod has startupProbe and readinessProbe
    - should not affect NotReady pod status when pod has multiple containers with readinessProbes
    - should not affect NotReady pod status when pod has multiple containers with startup and readiness probes
    - should not affect NotReady pod status when restartable init container has readinessProbe
    - should not affect NotReady pod status when restartable init container has startupProbe and readinessProbe
- why: Variables for Services come from an API server, and are out of scope.
  cases:
    - should contain environment variables for services
- why: RestartAllContainers is out of scope. An API server of 1.34 refuses it too.
  cases:
    - should restart all containers on regular container exit
    - should restart all containers on sidecar container exit
    - should restart init and sidecar containers on init container exit
    - should allow multiple RestartAllContainers actions
    - should restart all containers on a previously restarted regular container exit
- why: The case wants an event that quotes the probe's response. Ours never hold a container's output, which may be secret.
  cases:
    - Probing container should *not* be restarted with a non-local redirect
    - Probing restartable init container should *not* be restarted with a non-local redirect
- why: The shell of Debian's busybox drops such variables, so the kubelet fails too.
  cases:
    - allow almost all printable ASCII characters as environment variable names
