# The node image of the kind clusters. The default is the one that kind publishes.
export KIND_NODE_IMAGE ?=

.PHONY: kind-up kind-down kind-node-image e2e-kind need-docker released-images

# These load the images into their nodes, under the chart's default names.
kind-up e2e-kind: override REGISTRY = localhost

kind-up: need-docker e2e-images bin/e2e/kind bin/kubectl-hostports ## Leave a kind cluster running, with the chart and an example (Docker)
	@hack/kind/cluster.sh up

kind-down: need-docker bin/e2e/kind ## Remove that cluster
	@hack/kind/cluster.sh down

e2e-kind: need-docker e2e-images released-images bin/e2e/kind ## Run the cluster tests on kind, with node restarts and an upgrade (Linux, Docker)
	$(E2E_TEST) -tags e2e,kind -exec '$(CURDIR)/hack/kind/cluster.sh run' ./test/e2e

kind-node-image: need-docker e2e-programs bin/e2e/server ## Build localhost/hostport-kind-node, pulling nothing (Debian, root, Docker)
	go build -C hack/kind -ldflags '$(call version_flags,$(call kubernetes_of,hack/kind))' -o $(CURDIR)/bin/e2e/ tool ./...
	hack/kind/node-image.sh localhost/hostport-kind-node

need-docker:
	$(if $(shell docker info >/dev/null 2>&1 && echo yes),,$(error kind needs Docker, and "docker info" failed: install or start Docker, or try "make demo", which needs none))

# The last release, built by its own Makefile, for the upgrade test.
released-images: bin/released/$(RELEASED)/dist/$(E2E_ARCH).done
	for name in scheduler agent; do cp $(<D)/hostport-$$name-image.tar bin/e2e/released-$$name-image.tar; done
	ln -sfn ../released/$(RELEASED)/manifests/chart bin/e2e/released-chart

bin/released/$(RELEASED)/dist/%.done:
	mkdir -p bin/e2e bin/released/$(RELEASED)
	git archive --output=bin/released/source.tar $(RELEASED)
	tar -x -f bin/released/source.tar -C bin/released/$(RELEASED)
	env -u MAKEFLAGS -u VERSION make -C bin/released/$(RELEASED) image ARCHES=$* REGISTRY=localhost
	touch $@

bin/e2e/kind: FORCE
	go build -C hack/tools -o $(CURDIR)/$@ sigs.k8s.io/kind
