# `make help` lists the targets. More of them are in hack/*.mk.

.DEFAULT_GOAL := build

# Every Go command here has the same settings, because any other would compile all of Kubernetes again.
export CGO_ENABLED := 0

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
KUBERNETES_VERSION := $(shell awk '$$1 == "k8s.io/kubernetes" { print $$2 }' go.mod)
KUBERNETES_MINOR := $(word 2,$(subst ., ,$(KUBERNETES_VERSION)))

# Kubernetes' components read gitVersion as a version of Kubernetes, so Muster's own goes elsewhere.
LDFLAGS := -s -w \
	-X k8s.io/component-base/version.gitVersion=$(KUBERNETES_VERSION) \
	-X k8s.io/component-base/version.gitMajor=1 \
	-X k8s.io/component-base/version.gitMinor=$(KUBERNETES_MINOR) \
	-X muster.dev/muster/cmd/internal/version.version=$(VERSION)

PROGRAMS := muster-scheduler kubectl-muster muster-sandbox

.PHONY: build $(PROGRAMS:%=bin/%) bin/test-kubelet bin/test-operators demo test test-unit test-race test-e2e test-oldest test-image test-upgrade fuzz generate verify lint clean help

build: ## Build the programs into bin/
	go build -ldflags '$(LDFLAGS)' -o bin/ $(PROGRAMS:%=./cmd/%)

$(PROGRAMS:%=bin/%): bin/%:
	go build -ldflags '$(LDFLAGS)' -o $@ ./cmd/$*

bin/test-kubelet: ## Build the real kubelet that the tests run, on Linux only
	$(if $(filter linux,$(shell go env GOOS)),go build -ldflags '$(LDFLAGS)' -o $@ ./test/kubelet)

bin/test-operators: ## Build the real operators that the tests and muster-sandbox --operators run
	go build -ldflags '$(LDFLAGS)' -o $@ ./test/operators

FIRST_RELEASE := d25bc348d73474fd0b3cc6c5ea4ea810c2d9bbcc

# By its own Makefile, whose settings are these, so that Kubernetes is not compiled again.
bin/test-first-release: ## Build the first release's scheduler from the git history
	@git cat-file -e $(FIRST_RELEASE) || { echo 'This checkout lacks commit $(FIRST_RELEASE): use a full clone, or run git fetch --unshallow' >&2; exit 1; }
	set -e; source=$$(mktemp -d); trap 'rm -rf "$$source"' EXIT; \
		git archive $(FIRST_RELEASE) | tar -x -C "$$source"; \
		$(MAKE) -C "$$source" bin/muster-scheduler VERSION=v0.1.0; \
		mkdir -p bin; mv "$$source/bin/muster-scheduler" $@

demo: build ## Start the sandbox with two GPU models, and show gangs that run and one that waits
	bin/muster-sandbox --nodes 6 --models h100,a100 --apply manifests/examples/demo.yaml --apply manifests/examples/demo-waiting.yaml

test: test-unit test-race test-e2e ## Run every test that needs only Go, make and a C compiler

test-unit: build ## Run the tests outside plugins/ and test/
	go test $$(go list ./... | grep -v -e '/muster/plugins' -e '/muster/test/')

test-race: build ## Run the tests of plugins/ with the race detector, which needs a C compiler
	CGO_ENABLED=1 go test -race -timeout 40m ./plugins/...

# One package at a time, since each fills the machine with control planes. Never cached, since Go cannot
# see that the results depend on bin/.
test-e2e: build bin/test-kubelet bin/test-operators ## Run the tests under test/, on real control planes
	hack/tools.sh helm kubectl controller-gen -- go test -p 1 -count 1 -timeout 30m $$(go list ./test/... | grep -v /muster/test/browser)

OLDEST_TESTS := ^Test(Gang|AGang|Preemption|Schema)

test-oldest: build ## Run the main tests on the oldest supported Kubernetes, which needs micromamba
	hack/tools.sh kubectl kubernetes-1.34 -- sh -c \
		'MUSTER_KUBERNETES_BIN=$$MUSTER_OLDEST_KUBERNETES_BIN go test -count 1 -timeout 20m -run "$(OLDEST_TESTS)" ./test/e2e'
	hack/tools.sh helm kubectl kubernetes-1.34 -- go test -count 1 -timeout 20m -tags oldest -run '^TestOldest' ./test/install

test-image: build ## Run the image that `make image` builds as the chart's pod, which needs bubblewrap
	hack/tools.sh helm kubectl -- go test -count 1 -tags image -run '^TestImage' ./test/install

test-upgrade: build bin/test-first-release ## Upgrade from the first release and go back, which needs the git history
	hack/tools.sh kubectl -- go test -count 1 -tags upgrade -run '^TestUpgrade' ./test/install

FUZZTIME ?= 30s

fuzz: ## Fuzz each annotation parser for FUZZTIME=30s
	set -e; for target in $$(go test -list '^Fuzz' ./plugins/internal/workload/annotation | grep '^Fuzz'); do \
		go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) ./plugins/internal/workload/annotation; \
	done

generate: ## Regenerate the deepcopy functions, the CRDs and manifests/install.yaml
	hack/generate.sh
	hack/tools.sh helm -- hack/generate-install.sh

verify: ## Check that generated files are current
	hack/verify-generated.sh

# The tags of the tests that have targets of their own.
TEST_TAGS := oldest,image,upgrade

# A cache shared with another checkout has that one's paths, and then findings in generated files are not left out.
lint: ## Run go vet and golangci-lint, which needs micromamba
	go vet -tags $(TEST_TAGS) ./...
	GOLANGCI_LINT_CACHE='$(CURDIR)/.tools/lint-cache' hack/tools.sh golangci-lint -- golangci-lint run --build-tags $(TEST_TAGS) ./...

clean: ## Remove what was built
	rm -rf bin dist

help: ## List the targets
	@grep -hE '^[a-z0-9/-]+:.*## ' $(MAKEFILE_LIST) | sed -E 's/:.*## /\t/' | expand -t 24

-include hack/*.mk
