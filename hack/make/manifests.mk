CHART := manifests/chart
KUBERNETES_MINOR := $(basename $(KUBERNETES:v%=%))

# Prints the chart for Kubernetes $(1), such as 1.37, with more Helm flags in $(2).
render = $(TOOL) helm template hostport-scheduler $(CHART) --namespace kube-system --kube-version $(1) $(2)

.PHONY: manifests

generate:: manifests

manifests: ## Rewrite the CRD and manifests/install.yaml
	$(TOOL) controller-gen crd paths=./pkg/apis/v1alpha1 output:crd:dir=$(CHART)/files
	sed -i.old -e 's/^version: .*/version: $(VERSION)/' -e 's/^appVersion: .*/appVersion: $(VERSION)/' $(CHART)/Chart.yaml && rm $(CHART)/Chart.yaml.old
	{ echo '# For Kubernetes $(KUBERNETES_MINOR). Generated from $(CHART) by "make generate"; do not edit.' && \
		$(call render,$(KUBERNETES_MINOR)); } > manifests/install.yaml
