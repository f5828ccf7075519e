version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - forbidigo
    - gochecknoinits
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^time\.(Now|Since|Until|Sleep|After|AfterFunc|NewTimer|NewTicker|Tick)$
          msg: read the Config's clock, and arm timers through internal/alarm
        - pattern: ^context\.With(Timeout|Deadline)(Cause)?$
          msg: use internal/alarm, which follows the Config's clock
        - pattern: ^clock\.Clock\.(After|AfterFunc|Sleep|Tick|Ticker|Timer|WithDeadline|WithTimeout)$
          msg: arm timers through internal/alarm
        - pattern: ^os\.(Root\.)?RemoveAll$
          msg: use internal/remove, which enters no mount
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling
    rules:
      - linters: [forbidigo]
        path: _test\.go$
      - linters: [forbidigo]
        path: ^contrib/|^examples/|^internal/alarm/|^hack/lab/
        text: internal/alarm
formatters:
  enable:
    - gofmt
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
run:
  allow-parallel-runners: true
