# The supported Kubernetes versions before the one in go.mod, oldest first. One
# module cannot hold two releases, so each has a small module of its own.
OLDER_KUBERNETES := $(sort $(notdir $(wildcard hack/apiservers/1.*)))

.PHONY: test-older test-oldest

test-older: $(OLDER_KUBERNETES:%=test-kubernetes-%) ## Run the chart's tests on a real API server of each older Kubernetes

test-oldest: test-kubernetes-$(firstword $(OLDER_KUBERNETES)) ## Run them on the oldest alone

test-kubernetes-%: FORCE
	go build -C hack/apiservers/$* -ldflags '$(call version_flags,$(call kubernetes_of,hack/apiservers/$*))' \
		-o $(CURDIR)/bin/kubernetes-$*/kube-apiserver k8s.io/kubernetes/cmd/kube-apiserver
	go test -vet=off -count=1 -timeout 20m ./test/install -apiserver $(CURDIR)/bin/kubernetes-$*/kube-apiserver
