.PHONY: test-upstream

# Kubernetes' own scheduler tests, with HostPorts in NodePorts' place. Only the tests
# and their two helper packages are copied and compiled anew. In the copies, two imports
# point to test/upstream, and an API server has two minutes to start, for a busy machine.
# Go's ./... skips a directory that starts with an underscore.
UPSTREAM := bin/_upstream
UPSTREAM_PACKAGES ?= . bind filters queueing preemption preemption/misc nominated_node_name preemption/nominatednodename preemption/podgroup
# Leaves out the tests of other plugins' filters and queueing hints.
UPSTREAM_RUN ?= Port|Bind|Preempt|Nominated|Requeue|Resize|SchedulingGates|BackoffQ|MultipleSchedul|NodeEvents|CycleState|TestCoreResourceEnqueue/NodePorts

test-upstream: ## Run Kubernetes' own port, binding, preemption and queueing tests on HostPorts
	rm -rf $(UPSTREAM) && mkdir -p $(UPSTREAM)
	go mod download k8s.io/kubernetes
	from=$$(go list -m -f '{{.Dir}}' k8s.io/kubernetes)/test/integration && \
	(cd "$$from" && find framework scheduler util -name '*.go') | while read -r file; do \
		mkdir -p $(UPSTREAM)/$${file%/*} && sed -E \
			-e 's#"k8s.io/kubernetes/test/integration/(framework|scheduler|util)#"hostports.dev/scheduler/$(UPSTREAM)/\1#' \
			-e 's#"k8s.io/kubernetes/pkg/(scheduler)"#"hostports.dev/scheduler/test/upstream/\1"#' \
			-e 's#"k8s.io/kubernetes/pkg/scheduler/framework/plugins/(defaultbinder)"#"hostports.dev/scheduler/test/upstream/\1"#' \
			-e '/PollUntilContextTimeout.*done bool/s#Millisecond, 10\*time.Second#Millisecond, 2*time.Minute#' \
			"$$from/$$file" >$(UPSTREAM)/$$file || exit; \
	done
	ln -s "$$(go tool -n go.etcd.io/etcd/server/v3)" $(UPSTREAM)/etcd
	@# Given no address, the tests would fill any etcd on port 2379. Given one that cannot be dialled, they start their own.
	PATH="$(CURDIR)/$(UPSTREAM):$$PATH" KUBE_INTEGRATION_ETCD_URL=none \
		go test -vet=off -count=1 -timeout 1h -run '$(UPSTREAM_RUN)' $(UPSTREAM_FLAGS) $(addprefix ./$(UPSTREAM)/scheduler/,$(UPSTREAM_PACKAGES))
