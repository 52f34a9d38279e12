version: "2"

run:
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nilerr
    - revive
    - rowserrcheck
    - sqlclosecheck
    - unconvert
    - unparam
  settings:
    # The order of imports in docs/architecture.md. Each rule lists what a layer may use of this
    # module, so the core links no connector or test helper, and services only the public API.
    depguard:
      rules:
        codec:
          list-mode: lax
          files: ["**/codec/**", "**/decimal/**", "!$test", "!**/bench/**"]
          deny: [{ pkg: github.com/millrace-go/millrace, desc: it is not below this package }]
          allow:
            - github.com/millrace-go/millrace/codec
            - github.com/millrace-go/millrace/decimal
        changelog:
          list-mode: lax
          files: ["**/changelog/*.go", "!$test", "!**/bench/**"]
          deny: [{ pkg: github.com/millrace-go/millrace, desc: it is not below this package }]
          allow:
            - github.com/millrace-go/millrace/codec
        graph:
          list-mode: lax
          files: ["**/internal/flow/*.go", "**/internal/graph/*.go", "!$test", "!**/bench/**"]
          deny: [{ pkg: github.com/millrace-go/millrace, desc: it is not below this package }]
          allow:
            - github.com/millrace-go/millrace/codec
            - github.com/millrace-go/millrace/changelog
            - github.com/millrace-go/millrace/internal/flow
            - github.com/millrace-go/millrace/internal/recordbatch
        topology:
          list-mode: lax
          files: ["**/topology/*.go", "!$test", "!**/bench/**"]
          deny: [{ pkg: github.com/millrace-go/millrace, desc: it is not below this package }]
          allow:
            - github.com/millrace-go/millrace/codec
            - github.com/millrace-go/millrace/changelog
            - github.com/millrace-go/millrace/internal/flow
            - github.com/millrace-go/millrace/internal/recordbatch
            - github.com/millrace-go/millrace/internal/graph
        processors:
          list-mode: lax
          files: ["**/processors/*.go", "**/cdc/*.go", "**/redis/*.go", "**/gokacompat/*.go", "!$test", "!**/bench/**"]
          deny: [{ pkg: github.com/millrace-go/millrace, desc: it is not below this package }]
          allow:
            - github.com/millrace-go/millrace/codec
            - github.com/millrace-go/millrace/decimal
            - github.com/millrace-go/millrace/changelog
            - github.com/millrace-go/millrace/topology$
        task:
          list-mode: lax
          files: ["**/internal/task/*.go", "**/internal/disk/**", "**/internal/description/*.go", "**/topologytest/*.go", "!$test", "!**/bench/**"]
          deny: [{ pkg: github.com/millrace-go/millrace, desc: it is not below this package }]
          allow:
            - github.com/millrace-go/millrace/codec
            - github.com/millrace-go/millrace/changelog
            - github.com/millrace-go/millrace/topology$
            - github.com/millrace-go/millrace/internal/flow
            - github.com/millrace-go/millrace/internal/recordbatch
            - github.com/millrace-go/millrace/internal/graph
            - github.com/millrace-go/millrace/internal/task
            - github.com/millrace-go/millrace/internal/disk
        core:
          list-mode: lax
          files: ["**/internal/driver/*.go", "**/internal/console/*.go", "${base-path}/*.go", "!$test", "!**/bench/**"]
          deny: [{ pkg: github.com/millrace-go/millrace, desc: it is not below this package }]
          allow:
            - github.com/millrace-go/millrace/codec
            - github.com/millrace-go/millrace/changelog
            - github.com/millrace-go/millrace/topology$
            - github.com/millrace-go/millrace/internal/flow
            - github.com/millrace-go/millrace/internal/recordbatch
            - github.com/millrace-go/millrace/internal/graph
            - github.com/millrace-go/millrace/internal/task
            - github.com/millrace-go/millrace/internal/disk$
            - github.com/millrace-go/millrace/internal/description
            - github.com/millrace-go/millrace/internal/kafkaflags
            - github.com/millrace-go/millrace/internal/driver
            - github.com/millrace-go/millrace/internal/console
        mysql:
          list-mode: lax
          files: ["**/mysql/**", "**/internal/replica/*.go", "!$test", "!**/bench/**"]
          deny: [{ pkg: github.com/millrace-go/millrace, desc: it is not below this package }]
          allow:
            - github.com/millrace-go/millrace/decimal
            - github.com/millrace-go/millrace/topology$
            - github.com/millrace-go/millrace/cdc
            - github.com/millrace-go/millrace/mysql
            - github.com/millrace-go/millrace/internal/replica
            - github.com/millrace-go/millrace/internal/sqlkit
        services:
          list-mode: lax
          files: ["**/services/**", "**/examples/**", "!$test", "!**/bench/**"]
          deny: [{ pkg: github.com/millrace-go/millrace, desc: it is not below this package }]
          allow:
            - github.com/millrace-go/millrace/codec
            - github.com/millrace-go/millrace/decimal
            - github.com/millrace-go/millrace/topology$
            - github.com/millrace-go/millrace/processors
            - github.com/millrace-go/millrace/cdc
            - github.com/millrace-go/millrace/mysql
            - github.com/millrace-go/millrace/redis
            - github.com/millrace-go/millrace/service$
  exclusions:
    presets:
      - std-error-handling # Close, Flush, printing and the like
    rules:
      # Callbacks and interface methods read better with their parameters named.
      - linters: [revive]
        text: "^unused-parameter:"

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
