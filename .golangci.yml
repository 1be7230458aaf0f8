version: "2"
linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, gocritic, gocyclo, misspell, nilerr, nolintlint, revive, testifylint, unconvert, unparam, usetesting]
  settings:
    gocyclo:
      min-complexity: 25
    testifylint:
      disable: [go-require, encoded-compare]
    # The import rules of docs/contributing/architecture.md.
    depguard:
      rules:
        api:
          list-mode: strict
          files: ["**/api/*.go", "!$test"]
          allow: [$gostd]
        pure:
          list-mode: strict
          files: ["**/internal/{rules,wave,estate,view}/**", "!$test"]
          allow:
            - $gostd
            - net/netip # it only parses
            - github.com/dustin/go-humanize
            - github.com/go-viper/mapstructure/v2
            - github.com/gosimple/unidecode
            - golang.org/x/text
            - go.yaml.in/yaml/v3
            - github.com/vmferry/vmferry/api
            - github.com/vmferry/vmferry/internal/estate/
            - github.com/vmferry/vmferry/internal/record # for its types
            - github.com/vmferry/vmferry/internal/rules/
            - github.com/vmferry/vmferry/internal/textfile
            - github.com/vmferry/vmferry/internal/view/
            - github.com/vmferry/vmferry/internal/wave/
          deny: [{pkg: os}, {pkg: net}]
        files:
          list-mode: lax
          files: ["**/internal/{disk,guest,mover,sheet,textfile}/**", "!$test"]
          deny: [{pkg: go.temporal.io}, {pkg: k8s.io}, {pkg: github.com/vmware/govmomi}]
        workflows:
          list-mode: strict
          files: ["**/workflows/**", "**/internal/engine/driver*.go", "**/internal/engine/*/driver*.go", "!$test"]
          allow:
            - $gostd
            - go.temporal.io/api/enums
            - go.temporal.io/sdk/temporal
            - go.temporal.io/sdk/workflow
            - github.com/vmferry/vmferry/activities$ # their names and types, and not their code
            - github.com/vmferry/vmferry/api
            - github.com/vmferry/vmferry/internal/engine$ # the interface, and no one engine
            - github.com/vmferry/vmferry/internal/rules/
            - github.com/vmferry/vmferry/internal/view/
            - github.com/vmferry/vmferry/internal/wave/
            - github.com/vmferry/vmferry/workflows/
        activities:
          files: ["**/activities/**", "!$test"]
          deny:
            - pkg: github.com/vmferry/vmferry/workflows
            - pkg: github.com/vmferry/vmferry/starter
            - pkg: github.com/vmferry/vmferry/internal/engine/
              desc: an engine is reached through its interface
            - pkg: github.com/vmware/govmomi
              desc: vCenter is reached through its adapter
        starter:
          list-mode: strict
          files: ["**/starter/*.go", "**/internal/statusquery/*.go", "!$test"]
          allow: [$gostd, go.temporal.io, github.com/vmferry/vmferry/api, github.com/vmferry/vmferry/internal/statusquery]
        k8sclient:
          list-mode: strict
          files: ["**/k8sclient/*.go", "!$test"]
          allow: [$gostd, k8s.io]
        adapters:
          list-mode: strict
          files: ["**/internal/{adapter,record}/**", "!$test"]
          allow:
            - $gostd
            - k8s.io
            - sigs.k8s.io/yaml
            - golang.org/x/sync
            - github.com/dustin/go-humanize
            - github.com/vmware/govmomi
            - github.com/vmferry/vmferry/api
            - github.com/vmferry/vmferry/k8sclient
            - github.com/vmferry/vmferry/internal/rules/
            - github.com/vmferry/vmferry/internal/wave/
            - github.com/vmferry/vmferry/internal/mover$ # the port and paths of its Pod
        lab:
          list-mode: lax
          files: ["**/internal/lab/**", "**/cmd/vmferry-lab/*.go"]
          allow:
            - github.com/vmferry/vmferry/deploy # the worker gets the chart's account
            - github.com/vmferry/vmferry/internal/lab
            - github.com/vmferry/vmferry/internal/testkit/seeded
            - github.com/vmferry/vmferry/internal/view/text
            - github.com/vmferry/vmferry/k8sclient
          deny:
            - pkg: github.com/vmferry/vmferry
              desc: a stand-in that shared the product's code would share its mistakes
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
