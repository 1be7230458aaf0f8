GO ?= go
LAB_DIR ?= .lab/demo
RUN_DIR ?= $(or $(XDG_STATE_HOME),$(HOME)/.local/state)/vmferry
E2E = GOGC=300 $(GO) test ./test/e2e -count=1 -timeout 60m

.PHONY: build servers demo demo-stop run test test-e2e test-rest test-units test-sweep test-forklift chaos bench lint

build: ## bin/vmferry and bin/vmferry-lab
	$(GO) build -o bin/ ./cmd/...

servers: ## Temporal, etcd and Kubernetes, into a cache outside the checkout
	@scripts/servers.sh

demo: servers build ## import a VM in the lab, and leave the lab running
	@scripts/demo.sh "$(LAB_DIR)"

demo-stop: build
	@bin/vmferry-lab down --dir "$(LAB_DIR)"

run: build ## a local Temporal and a worker, for the cluster of your kubeconfig
	@scripts/servers.sh temporal kubectl
	@bin/vmferry-lab run --dir "$(RUN_DIR)" $(RUN_FLAGS)

# The race detector needs a C compiler, which a machine with only Go and make lacks.
RACE = $(if $(filter 1,$(shell $(GO) env CGO_ENABLED)),-race)

# It also makes a test ten times slower, so packages that start no goroutine and hold no lock go without.
PACKAGES = $(patsubst $(shell $(GO) list -m)/%,./%,$(shell $(GO) list ./... | grep -v /test/e2e))
CONCURRENT = $(sort $(patsubst %/,%,$(dir $(shell grep -lE '^[[:space:]]*go |"sync|/errgroup"' $(addsuffix /*.go,$(PACKAGES))))))

# The end-to-end tests often wait, so the two halves run side by side.
test: servers ## everything
	$(MAKE) -k -j2 test-e2e test-rest

SWEEP = '^Test(Sweep|TheSweepCanFail)$$'

test-e2e: servers
	$(E2E) -skip $(SWEEP)

test-rest: servers
	$(MAKE) -k -j1 test-units test-sweep

test-units:
	GOGC=300 nice $(GO) test $(filter-out $(CONCURRENT),$(PACKAGES))
	GOGC=300 nice $(GO) test $(RACE) $(CONCURRENT)

# The sweep has long deadlines, and gives way to tests that have short ones.
test-sweep: servers
	nice -n 2 env $(E2E) -run $(SWEEP)

test-forklift: servers ## against a real controller: FORKLIFT_CONTROLLER=PATH FORKLIFT_CRDS=DIR
	@scripts/test-forklift.sh "$(FORKLIFT_CONTROLLER)" "$(FORKLIFT_CRDS)"

chaos: servers ## 50 imports while workers and servers are killed: [SEED=N]
	$(E2E) -run '^TestChaos$$' -v -chaos.imports=50 -chaos.seed=$(or $(SEED),1)

bench: servers ## the table of docs/performance.md; needs Linux, qemu-img, 12 GiB in TMPDIR and an hour: [ROWS=downtime,direct]
	@$(GO) run ./test/bench -rows '$(ROWS)' -out bin/bench.json

lint: ## gofmt, go build, golangci-lint and workflowcheck
	@scripts/lint.sh
