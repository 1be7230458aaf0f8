version: "2"
linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, gocritic, gocyclo, misspell, nilerr, nolintlint, revive, testifylint, unconvert, unparam, usetesting]
  settings:
    gocyclo:
      min-complexity: 25
    testifylint:
      disable: [go-require, encoded-compare]
    # The import rules of docs/architecture.md.
    depguard:
      rules:
        api:
          list-mode: strict
          files: ["**/api/*.go", "!$test"]
          allow: [$gostd]
        pure:
          list-mode: strict
          files:
            - "**/internal/{assess,audit,calendar,hardware,machine,naming,page,payload,plan,present,readiness,schedule,text,timing,wavefile}/*.go"
            - "!$test"
          allow:
            - $gostd
            - github.com/dustin/go-humanize
            - github.com/gosimple/unidecode
            - golang.org/x/text
            - github.com/vmferry/vmferry/api
            - go.yaml.in/yaml/v3
            - github.com/vmferry/vmferry/internal/assess
            - github.com/vmferry/vmferry/internal/audit
            - github.com/vmferry/vmferry/internal/calendar
            - github.com/vmferry/vmferry/internal/machine
            - github.com/vmferry/vmferry/internal/naming
            - github.com/vmferry/vmferry/internal/plan
            - github.com/vmferry/vmferry/internal/present
            - github.com/vmferry/vmferry/internal/readiness
            - github.com/vmferry/vmferry/internal/record # for its types
            - github.com/vmferry/vmferry/internal/schedule
            - github.com/vmferry/vmferry/internal/text
            - github.com/vmferry/vmferry/internal/wavefile
          deny: [{pkg: os}, {pkg: net}]
        files:
          list-mode: lax
          files: ["**/internal/{appliance,pump,qcow2,rvtools,sheet,vmdk,wavesheet}/*.go", "!$test"]
          deny: [{pkg: go.temporal.io}, {pkg: k8s.io}, {pkg: github.com/vmware/govmomi}]
        workflows:
          list-mode: strict
          files: ["**/workflows/*.go", "!$test"]
          allow:
            - $gostd
            - go.temporal.io/api/enums
            - go.temporal.io/sdk/temporal
            - go.temporal.io/sdk/workflow
            - github.com/vmferry/vmferry/activities
            - github.com/vmferry/vmferry/api
            - github.com/vmferry/vmferry/internal/calendar
            - github.com/vmferry/vmferry/internal/naming
            - github.com/vmferry/vmferry/internal/payload
            - github.com/vmferry/vmferry/internal/present
            - github.com/vmferry/vmferry/internal/schedule
            - github.com/vmferry/vmferry/internal/text
            - github.com/vmferry/vmferry/internal/timing
            - github.com/vmferry/vmferry/internal/wavefile
        activities:
          files: ["**/activities/*.go"]
          deny:
            - pkg: github.com/vmferry/vmferry/workflows
            - pkg: github.com/vmferry/vmferry/starter
            - pkg: github.com/vmware/govmomi
              desc: vCenter is reached through its adapter
        starter:
          list-mode: strict
          files: ["**/starter/*.go", "!$test"]
          allow: [$gostd, go.temporal.io, github.com/vmferry/vmferry/api]
        k8sclient:
          list-mode: strict
          files: ["**/k8sclient/*.go", "!$test"]
          allow: [$gostd, k8s.io]
        adapters:
          list-mode: strict
          files: ["**/internal/{cdi,cozystack,forklift,hook,probe,record,source,vsphere,webhook}/*.go", "!$test"]
          allow:
            - $gostd
            - k8s.io
            - sigs.k8s.io/yaml
            - golang.org/x/sync
            - github.com/dustin/go-humanize
            - github.com/vmware/govmomi
            - github.com/vmferry/vmferry/api
            - github.com/vmferry/vmferry/k8sclient
            - github.com/vmferry/vmferry/internal/hardware
            - github.com/vmferry/vmferry/internal/machine
            - github.com/vmferry/vmferry/internal/naming
            - github.com/vmferry/vmferry/internal/readiness
            - github.com/vmferry/vmferry/internal/schedule
        lab:
          list-mode: lax
          files: ["**/internal/lab/**", "**/cmd/vmferry-lab/*.go"]
          allow:
            - github.com/vmferry/vmferry/deploy # the worker gets the chart's account
            - github.com/vmferry/vmferry/internal/lab
            - github.com/vmferry/vmferry/internal/text
            - github.com/vmferry/vmferry/k8sclient
          deny:
            - pkg: github.com/vmferry/vmferry
              desc: a stand-in that shared the product's code would share its mistakes
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
