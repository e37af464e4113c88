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
    # Imports point one way: commands, services, rules, the group's state, generated types.
    depguard:
      rules:
        services:
          files: ["${base-path}/services/**", "!$test"]
          deny:
            - pkg: github.com/drover-project/drover/services
              desc: services talk only through the log, so move what they share to internal/
        state-and-rules:
          files:
            - "${base-path}/internal/rules/admission/**"
            - "${base-path}/internal/rules/catalog/**"
            - "${base-path}/internal/group/**"
            - "${base-path}/internal/explain/history/**"
            - "!${base-path}/internal/explain/history/benchmark_test.go"
            - "${base-path}/internal/rules/invariant/**"
            - "${base-path}/internal/rules/kubelet/**"
            - "${base-path}/internal/explain/plan/**"
            - "${base-path}/internal/rules/rollout/**"
            - "${base-path}/internal/explain/why/**"
            - "${base-path}/internal/group/window/**"
            - "${base-path}/internal/rules/packing/**"
          deny:
            - pkg: github.com/drover-project/drover/services
              desc: services import state and rules, never the other way
            - { pkg: github.com/nats-io, desc: &pure state and rules do no I/O }
            - { pkg: github.com/ThreeDotsLabs/watermill, desc: *pure }
            - { pkg: github.com/redis, desc: *pure }
            - { pkg: k8s.io/client-go, desc: *pure }
            - { pkg: github.com/drover-project/drover/internal/store/eventlog, desc: *pure }
            - { pkg: github.com/drover-project/drover/internal/kube$, desc: *pure }
            - { pkg: github.com/drover-project/drover/internal/kube/, desc: *pure }
            - { pkg: github.com/drover-project/drover/internal/engine/lease, desc: *pure }
            - { pkg: github.com/drover-project/drover/internal/engine/loop, desc: *pure }
            - { pkg: github.com/drover-project/drover/internal/store/status, desc: *pure }
            - { pkg: github.com/drover-project/drover/internal/engine/view, desc: *pure }
        public:
          files: ["${base-path}/pkg/**", "!$test"]
          deny:
            - { pkg: github.com/drover-project/drover/internal, desc: &public other programs import pkg/ and it stands alone }
            - { pkg: github.com/drover-project/drover/services, desc: *public }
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
