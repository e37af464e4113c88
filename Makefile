# Flags for `go test`, such as TESTFLAGS=-race or TESTFLAGS='-v -run Drain'.
TESTFLAGS ?=
# The packages that `make e2e` tests, never with ./vm. ./machines needs root on Linux, and E2E_PACKAGES=. leaves it out.
E2E_PACKAGES ?= ./...
# The benchmarks that `make bench` runs, such as BENCH=Replace or BENCH=Grow/100-nodes, and how often it and `make chaos` repeat.
BENCH ?= .
ROUNDS ?= 3
# How many random stories `make soak` plays, and the seed of the first.
SEEDS ?= 10000
FIRST_SEED ?= 0
# The version that `make dist`, `make image` and `make chart` give to what they build.
VERSION ?= $(shell git describe --tags --match 'v[0-9]*' --always --dirty 2>/dev/null || echo dev)
# What `make dist` builds for, and where it and `make chart` write.
ALL_PLATFORMS := darwin/amd64 darwin/arm64 linux/amd64 linux/arm64
PLATFORMS ?= $(ALL_PLATFORMS)
DIST ?= dist
# The name that `make image` tags with VERSION, and flags for `docker build`, such as IMAGE_FLAGS=--push.
IMAGE ?= ghcr.io/drover-project/drover
IMAGE_FLAGS ?=

TOOLS := $(CURDIR)/.tools/bin
E2E_TOOLS := etcd kube-apiserver kube-controller-manager kube-scheduler kubectl kwok nats-server redis-server helm goreleaser promtool chromium jq moto_server cluster-api
MACHINE_TOOLS := docker docker-compose tilt prometheus kube-proxy dockerd docker-init containerd containerd-shim-runc-v2 ctr runc kubelet ptp host-local loopback busybox iptables ip sshd
VM_TOOLS := etcd kube-apiserver kube-controller-manager kube-scheduler kubectl kubeadm ip qemu-system-x86_64 qemu-img libvirtd virsh dnsmasq genisoimage
GENERATE_TOOLS := buf protoc-gen-go protoc-gen-connect-go
BUF := PATH="$(TOOLS):$$PATH" buf

.PHONY: help build test race soak mutations e2e vm chaos bench lint lint-build lint-go lint-schemas lint-modules lint-workflows generate dist image chart tools

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  make %-9s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/drover
	go build -o bin/drover ./cmd/drover

test: ## Run the tests that need only Go
	go test $(TESTFLAGS) ./...

# The detector makes a test ten times slower, and has nothing to find in the pure packages.
CONCURRENT := command/demo command/dev command/serve engine/... explain/history kube platform/files platform/metrics providers/sim store/backup store/datadir store/eventlog store/status
race: ## Run the tests of concurrent code with the race detector
	go test -race $(TESTFLAGS) $(addprefix ./internal/,$(CONCURRENT)) ./pkg/client ./services/...
	go test -race $(TESTFLAGS) ./internal/testing/simulation -run '^TestSimulation$$' -first-seed 1000 -seeds 20

soak: ## Play 10,000 random stories of edits and faults in virtual time
	go test -count=1 -timeout=0 $(TESTFLAGS) ./internal/testing/simulation -run '^TestSimulation$$' -seeds $(SEEDS) -first-seed $(FIRST_SEED)

mutations: ## Break one rule at a time, and fail unless the stories notice
	scripts/check-mutations.sh

# -count=1, because Go's test cache knows nothing of the programs that these tests run.
# Several tests build with a release's flags at the same time. `go list` compiles for them once.
e2e: ## Run the tests on real Kubernetes, NATS, Redis and Docker, which it finds or installs
	@scripts/install-tools.sh $(E2E_TOOLS) $(if $(filter ./... ./machines,$(E2E_PACKAGES)),$(MACHINE_TOOLS))
	CGO_ENABLED=0 go list -trimpath -export ./cmd/drover >/dev/null
	cd e2e && go test -count=1 -timeout=25m $(TESTFLAGS) $$(go list $(E2E_PACKAGES) | grep -v '/e2e/vm$$')

# An emulated guest takes a whole core, so these tests run one at a time and apart from the others.
vm: ## Run the tests on virtual machines and a kubeadm cluster. They need root on Debian 12 for amd64.
	@scripts/install-tools.sh $(VM_TOOLS)
	@scripts/build-vm-image.sh
	cd e2e && go test -count=1 -parallel=1 -timeout=2h $(TESTFLAGS) ./vm

chaos: ## Kill, freeze and starve real processes under continuous rollouts. ROUNDS=0 is the short form.
	@scripts/install-tools.sh etcd kube-apiserver kube-controller-manager kube-scheduler kubectl kwok nats-server redis-server
	cd e2e && go test -v -count=1 -timeout=0 -tags chaos -run Chaos . -chaos.rounds '$(ROUNDS)' $(TESTFLAGS)

bench: ## Measure Drover beside a bare client-go program, and at scale. It needs Linux and an idle machine.
	@scripts/install-tools.sh etcd kube-apiserver kube-controller-manager kube-scheduler kwok nats-server redis-server
	cd e2e && go test -v -run '^$$' -bench '$(BENCH)' -benchtime '$(ROUNDS)x' -timeout=0 $(TESTFLAGS) ./bench

lint: lint-build lint-go lint-schemas lint-modules lint-workflows ## Check the code, the schemas, the generated code, go.mod and the workflow

# A workspace hides a requirement that a module's own go.mod lacks.
lint-build:
	go build work
	go vet work
	GOWORK=off go build ./...
	GOWORK=off go vet ./...
	cd e2e && GOWORK=off go vet ./...

lint-go:
	@scripts/install-tools.sh golangci-lint
	"$(TOOLS)/golangci-lint" run --allow-parallel-runners ./... ./e2e/...

lint-schemas:
	@scripts/install-tools.sh $(GENERATE_TOOLS)
	$(BUF) lint
	PATH="$(TOOLS):$$PATH" scripts/check-generated.sh

lint-modules:
	for module in . e2e scripts/tools/*; do go -C "$$module" mod tidy -diff || exit 1; done

lint-workflows:
	@scripts/install-tools.sh actionlint
	"$(TOOLS)/actionlint" .github/workflows/*.yml examples/gitops/.github/workflows/*.yaml

generate: ## Generate the Go code, the JSON Schemas and the CustomResourceDefinition of schemas/proto
	@scripts/install-tools.sh $(GENERATE_TOOLS)
	$(BUF) generate
	$(BUF) build -o - | go run ./internal/config/jsonschema/generate .
	go test ./services -run TheChartHasTheTable -update

# VERSION becomes part of a file's name and of a linker flag. Earlier archives go, so that the checksums cover all in DIST.
dist: ## Build the release archives and their checksums in dist/
	$(if $(strip $(PLATFORMS)),,$(error PLATFORMS is empty; choose from $(ALL_PLATFORMS)))
	$(foreach unknown,$(filter-out $(ALL_PLATFORMS),$(PLATFORMS)),$(error PLATFORMS has "$(unknown)"; choose from $(ALL_PLATFORMS)))
	@echo '$(VERSION)' | grep -Eq '^[0-9A-Za-z][0-9A-Za-z._-]{0,127}$$' || { echo 'VERSION is "$(VERSION)"; use up to 128 letters, digits, dots, dashes and underscores, as in v1.2.3' >&2; exit 1; }
	@scripts/install-tools.sh goreleaser
	VERSION='$(VERSION)' PLATFORMS='$(PLATFORMS)' "$(TOOLS)/goreleaser" release --snapshot --clean
	mkdir -p '$(DIST)'
	rm -f '$(DIST)'/drover_*_*_*.tar.gz
	cp bin/goreleaser/*.tar.gz bin/goreleaser/checksums.txt '$(DIST)'

image: ## Build the container image
	docker build --file deploy/Dockerfile --build-arg 'VERSION=$(VERSION)' --tag '$(IMAGE):$(VERSION)' $(IMAGE_FLAGS) .

chart: ## Package the Helm chart in dist/, for a VERSION such as v1.2.3
	@echo '$(VERSION)' | grep -Eq '^v[0-9]+\.[0-9]+\.[0-9]+' || { echo 'VERSION is "$(VERSION)", and a chart needs one such as VERSION=v1.2.3' >&2; exit 1; }
	@scripts/install-tools.sh helm
	"$(TOOLS)/helm" package deploy/chart --version '$(VERSION:v%=%)' --app-version '$(VERSION)' --destination '$(DIST)'

tools: ## Put every program that the other targets use in .tools/bin
	@scripts/install-tools.sh $(E2E_TOOLS) $(GENERATE_TOOLS) golangci-lint actionlint $(if $(filter Linux,$(shell uname)),$(MACHINE_TOOLS) $(VM_TOOLS))
