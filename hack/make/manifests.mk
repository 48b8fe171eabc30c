CHART := manifests/chart
KUBERNETES_MINOR := $(basename $(KUBERNETES:v%=%))

# Prints the chart for Kubernetes $(1), such as 1.37, with more Helm flags in $(2).
render = $(TOOL) helm template hostport-scheduler $(CHART) --namespace kube-system --kube-version $(1) $(2)

# Prints what "kubectl apply" installs, and what manifests/uninstall.sh runs afterwards.
render_install = { $(call render,$(1),--no-hooks $(2)) && echo --- && cat manifests/keep-pools.yaml; }
render_cleanup = $(call render,$(KUBERNETES_MINOR),--show-only=templates/cleanup.yaml $(1))
GENERATED := Generated from $(CHART) by "make generate"; do not edit.

.PHONY: manifests

generate:: manifests

manifests: ## Rewrite the CRDs, the plain manifests and the copies of the scheduler's profile
	$(TOOL) controller-gen crd paths=./pkg/apis/v1alpha1 output:crd:dir=$(CHART)/files
	sed -i.old -e 's/^version: .*/version: $(VERSION)/' -e 's/^appVersion: .*/appVersion: $(VERSION)/' $(CHART)/Chart.yaml && rm $(CHART)/Chart.yaml.old
	{ echo '# For Kubernetes $(KUBERNETES_MINOR). $(GENERATED)' && $(call render_install,$(KUBERNETES_MINOR)); } > manifests/install.yaml
	{ echo '# $(GENERATED)' && $(call render_cleanup); } > manifests/cleanup.yaml
	hack/copy-plugins.sh manifests/scheduler-config.yaml manifests/default-scheduler-config.yaml internal/sandbox/cluster.yaml
