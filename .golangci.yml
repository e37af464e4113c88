version: "2"

run:
  relative-path-mode: cfg
  build-tags: [chaos]

linters:
  default: standard
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - forbidigo
    - gocritic
    - godox
    - intrange
    - makezero
    - misspell
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign

  settings:
    # Imports point one way: command → services → engine, store, kube, providers → explain → rules → group → generated types.
    # Config and platform stand beside the engine. A new package gets the rules of its folder.
    depguard:
      rules:
        services:
          files: ["${base-path}/services/**", "!$test"]
          deny:
            - { pkg: github.com/drover-project/drover/internal/command, desc: &commands imports point away from the commands }
        service-siblings:
          files: ["${base-path}/services/**", "!${base-path}/services/api/**", "!${base-path}/services/services.go", "!$test"]
          deny:
            - { pkg: github.com/drover-project/drover/services, desc: &siblings services talk only through the log; move what they share to internal/ }
        api-siblings:
          files: ["${base-path}/services/api/**", "!$test"]
          list-mode: lax
          allow: [github.com/drover-project/drover/services/api/]
          deny:
            - { pkg: github.com/drover-project/drover/services, desc: *siblings }
        below-services:
          files: ["${base-path}/internal/**", "!${base-path}/internal/command/**", "!${base-path}/internal/testing/**", "!$test"]
          deny:
            - { pkg: github.com/drover-project/drover/internal/command, desc: *commands }
            - { pkg: github.com/drover-project/drover/services, desc: &services imports point away from the services }
        pure:
          files: ["${base-path}/internal/group/**", "${base-path}/internal/rules/**", "${base-path}/internal/explain/**", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/drover-project/drover/internal/explain
            - github.com/drover-project/drover/internal/rules
            - github.com/drover-project/drover/internal/group
            - github.com/drover-project/drover/internal/gen
            - github.com/drover-project/drover/pkg/api/v1$
            - github.com/drover-project/drover/pkg/provider$
            - github.com/klauspost/compress/zstd$
            - golang.org/x/crypto/ssh$
            - golang.org/x/sync
            - google.golang.org/genproto
            - google.golang.org/protobuf
            - k8s.io/api/
            - k8s.io/apimachinery
            - k8s.io/component-helpers
            - k8s.io/dynamic-resource-allocation/cel$
            - k8s.io/dynamic-resource-allocation/structured$
            - k8s.io/klog
            - k8s.io/kubelet
            - k8s.io/utils
        no-io:
          files: ["${base-path}/internal/group/**", "${base-path}/internal/rules/**", "${base-path}/internal/explain/**", "!$test"]
          deny:
            - { pkg: os, desc: &pure "group, rules and explain do no I/O and draw no random numbers" }
            - { pkg: net$, desc: *pure }
            - { pkg: net/http, desc: *pure }
            - { pkg: log, desc: *pure }
            - { pkg: syscall, desc: *pure }
            - { pkg: math/rand, desc: *pure }
            - { pkg: crypto/rand, desc: *pure }
        rules:
          files: ["${base-path}/internal/group/**", "${base-path}/internal/rules/**", "!$test"]
          deny:
            - { pkg: github.com/drover-project/drover/internal/explain, desc: &down "explain imports rules, and rules import group, never the other way" }
        group:
          files: ["${base-path}/internal/group/**", "!$test"]
          deny:
            - { pkg: github.com/drover-project/drover/internal/rules, desc: *down }
        test-support:
          files: ["$all", "!$test", "!${base-path}/e2e/**", "!${base-path}/internal/testing/**", "!${base-path}/**/*test/**"]
          deny:
            - { pkg: github.com/drover-project/drover/internal/testing, desc: &tests it is for tests }
        public:
          files: ["${base-path}/pkg/**", "!$test"]
          deny:
            - { pkg: github.com/drover-project/drover/internal, desc: &public other programs import pkg/ and it stands alone }
            - { pkg: github.com/drover-project/drover/services, desc: *public }
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTimer|NewTicker)$
          msg: a decision takes the time from its step, and an effect from its loop
    gocritic:
      disabled-checks: [ifElseChain]
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: blank-imports
        - name: context-as-argument
          arguments: [{ allowTypesBefore: "*testing.T,*testing.B,testing.TB" }]
        - name: context-keys-type
        - name: dot-imports
        - name: error-naming
        - name: error-return
        - name: errorf
        - name: increment-decrement
        - name: indent-error-flow
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: time-equal
        - name: time-naming
        - name: unreachable-code
        - name: unused-parameter
        - name: use-any
        - name: var-declaration
        - name: var-naming
          arguments: [[], [], [{ skipPackageNameChecks: true }]]
        - name: waitgroup-by-value

  exclusions:
    generated: strict
    presets: [std-error-handling]
    rules:
      - linters: [forbidigo]
        path-except: ^(internal/(group|rules|explain|engine/loop)|services)/
      - linters: [forbidigo]
        path: ^services/api/|_test\.go$

formatters:
  enable: [gofumpt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/drover-project/drover]
  exclusions:
    generated: strict

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
