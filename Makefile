# One set of build flags everywhere, so that Go's cache serves every target.
export CGO_ENABLED := 0

VERSION ?= $(shell cat VERSION)
# The commit of the last release, from which the upgrade test starts.
RELEASED := c0800da

# The Kubernetes release that the module in directory $(1) is built from.
kubernetes_of = $(shell awk '$$1 == "k8s.io/kubernetes" {print $$2}' $(1)/go.mod)
KUBERNETES := $(call kubernetes_of,.)

# Linker flags that make a program report Kubernetes version $(1).
version_flags = -s -w \
	-X k8s.io/component-base/version.gitVersion=$(1) \
	-X k8s.io/component-base/version.gitMajor=1 \
	-X k8s.io/component-base/version.gitMinor=$(word 2,$(subst ., ,$(1))) \
	-X k8s.io/component-base/version.gitCommit=$(COMMIT)

# kube-scheduler derives its feature gates from its version, so that stays
# Kubernetes' own, and ours follows as build metadata.
LDFLAGS := $(call version_flags,$(KUBERNETES)+hostports.$(VERSION)) -X hostports.dev/scheduler/internal/version.Version=$(VERSION)

TOOL := go tool -modfile=$(CURDIR)/hack/tools/go.mod
GOLANGCI = $(shell go tool -C hack/tools -n golangci-lint)

.DEFAULT_GOAL := help
.PHONY: help build test test-unit test-cluster lint generate verify clean FORCE

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  %-19s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

build: bin/scheduler bin/controller bin/kubectl-hostports bin/agent bin/probe ## Build the programs into bin/

bin/%: FORCE
	go build -ldflags '$(LDFLAGS)' -o $@ ./cmd/$*

# The packages under test/ that run no program.
UNIT_TESTS := ./test/docs ./test/layers ./test/faults/checker
# The tests on an API server wait for much of their time, so more of them run at once than there are cores.
TEST_JOBS ?= $(shell expr $$(getconf _NPROCESSORS_ONLN) + 2)

test: build ## Run the unit tests, and the integration tests on a real API server
	@$(MAKE) --no-print-directory --keep-going --jobs=2 test-cluster test-unit

# Go repeats a unit test only after a change to its code or to the files that it reads.
test-unit: ## Run the tests that need no API server
	go test -vet=off $$(go list -e ./... | grep -v /scheduler/test/) $(UNIT_TESTS)

# These run programs, whose changes Go's cache of results cannot see. The longest start first.
# The servers live for seconds, so they can do with fewer garbage collections.
test-cluster: ## Run the tests on a real API server, and the others that run programs
	builds=$$(mktemp -d) && trap 'rm -rf "$$builds"' EXIT && \
	HOSTPORTS_BUILDS=$$builds GOGC=300 go test -vet=off -count=1 -timeout 40m -p $$(($(TEST_JOBS) + 1)) -parallel $(TEST_JOBS) \
		$$(go list -e ./test/faults ./test/install ./test/controller ./test/integration ./test/kubectl ./test/sandbox ./test/... | grep -vxF "$$(go list $(UNIT_TESTS))")

lint: ## Run go vet on the source, and golangci-lint on all code
	go vet -tags e2e,examples,lifecycle,perf ./...
	go vet -C $(CONTRIB) -tags kube134 ./...
	$(GOLANGCI) run
	cd hack/tools && $(GOLANGCI) run
	cd hack/kind && $(GOLANGCI) run
	cd hack/livekit && $(GOLANGCI) run
	cd $(CONTRIB) && $(GOLANGCI) run --build-tags kube134

generate:: ## Rewrite the generated files
	$(TOOL) controller-gen object paths=./pkg/apis/...

verify: ## Check that generated files and go.mod files are up to date
	hack/verify.sh

clean: ## Remove what was built
	rm -rf bin dist

include $(sort $(wildcard hack/make/*.mk))
