GO ?= go
LAB_DIR ?= .lab/demo
RUN_DIR ?= $(or $(XDG_STATE_HOME),$(HOME)/.local/state)/vmferry
E2E = GOGC=300 $(GO) test ./test/e2e -count=1 -timeout 60m

.PHONY: build image servers guests demo demo-stop run quick test test-e2e test-rest test-units test-race test-sweep sweep test-guests test-upgrade test-forklift chaos bench lint

build: ## bin/vmferry and bin/vmferry-lab
	$(GO) build -o bin/ ./cmd/...

image: ## the worker's and the tools' images, as archives in bin/images; needs mmdebstrap, umoci and skopeo: [TAG=0.1.0]
	@GO="$(GO)" TAG="$(TAG)" scripts/image.sh bin/images

servers: ## Temporal, etcd and Kubernetes, into a cache outside the checkout
	@scripts/servers.sh

guests: ## Debian images that boot, into a cache and linked at .lab/guests; uses sudo: [GUESTS="dhcp worst"]
	@dir=$$(SUDO=sudo scripts/guests.sh $(or $(GUESTS),dhcp dhcp-efi worst)) && mkdir -p .lab && ln -sfn "$$dir" .lab/guests && ls .lab/guests/*.raw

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
PACKAGES = $(patsubst $(shell $(GO) list -m)/%,./%,$(shell $(GO) list ./... | grep -vE '/test/(e2e|upgrade)'))
CONCURRENT = $(sort $(patsubst %/,%,$(dir $(shell grep -lE '^[[:space:]]*go |"sync|/errgroup"' $(addsuffix /*.go,$(PACKAGES))))))

quick: servers ## the inner loop: format, vet, unit tests and three imports
	@unformatted=$$(gofmt -l .) && [ -z "$$unformatted" ] || { echo "Run gofmt on: $$unformatted" >&2 && exit 1; }
	$(GO) vet ./...
	GOGC=300 $(GO) test -vet=off $(PACKAGES)
	$(E2E) -vet=off -run '^Test(Smoke|TheMutantsFit)$$' -skip TestSmoke/warm

# The end-to-end tests often wait, so the two halves run side by side.
test: servers ## what CI runs, after lint
	$(MAKE) -k -j2 test-e2e test-rest

# The tests whose worker runs in the test, where its requests can be broken and frozen.
SWEEP = '^Test(Sweep|Meddling)$$'

# go test would not tell of a test that skips, so the first two lines do.
test-e2e: servers
	@command -v qemu-system-x86_64 >/dev/null || echo "SKIP: no guest boots, because qemu-system-x86_64 is not installed."
	@scripts/guests.sh worst >/dev/null || { [ $$? = 3 ] && echo "SKIP: no Debian guest boots."; }
	$(E2E) -skip $(SWEEP)

test-rest: servers
	$(MAKE) -k -j1 test-units test-race test-sweep

test-units:
	GOGC=300 nice $(GO) test $(filter-out $(CONCURRENT),$(PACKAGES))
	GOGC=300 nice $(GO) test $(RACE) $(CONCURRENT)

test-race: servers ## one import of each engine, with vmferry built for the race detector
	$(if $(RACE),$(E2E) -run '^TestSmoke$$' -product.race,@echo "SKIP: the race detector needs a C compiler.")

# The sweep has long deadlines, and gives way to tests that have short ones.
test-sweep: servers
	nice -n 2 env $(E2E) -run $(SWEEP)

sweep: servers ## the whole fault sweep, of which make test runs half, and the mutants that it must catch
	$(E2E) -run '^Test(Sweep|TheSweepCanFail)$$' -v -sweep.whole

test-guests: servers ## adapts and boots every guest; needs what docs/contributing/testing.md lists
	@SUDO=sudo scripts/guests.sh dhcp dhcp-efi generic hostonly efi ipname ipmac worst dracut-lvm netplan networkmanager fstab-sdb || [ $$? = 3 ]
	$(E2E) -run '^TestEvery(Guest|Server|WarmGuest|RehearsedGuest)$$' -v -guests.all
	$(GO) test ./internal/guest/adapt -count=1 -timeout 60m -v -guests.all

test-upgrade: servers ## this worker takes over from the released one; needs the git history
	$(GO) test ./test/upgrade -count=1 -timeout 60m

test-forklift: servers ## against a real controller: FORKLIFT_CONTROLLER=PATH FORKLIFT_CRDS=DIR
	@scripts/test-forklift.sh "$(FORKLIFT_CONTROLLER)" "$(FORKLIFT_CRDS)"

chaos: servers ## 50 imports while workers and servers are killed, then 200 that a meddler interferes with: [SEED=N] [MEDDLED=200]
	$(E2E) -run '^Test(Chaos|Meddling|TheMeddlerCanFail)$$' -v -parallel 20 -chaos.imports=50 -meddler.imports=$(or $(MEDDLED),200) -chaos.seed=$(or $(SEED),1)

bench: servers ## the table of docs/performance.md; needs Linux, qemu-img, 12 GiB in TMPDIR and 80 minutes: [ROWS=downtime,direct]
	@$(GO) run ./test/bench -rows '$(ROWS)' -out bin/bench.json

lint: ## gofmt, go build, golangci-lint and workflowcheck
	@scripts/lint.sh
