.PHONY: bench bench-report bench-proxy fuzz test-race

REPEATS ?= 5
# More flags for the benchmarks on whole clusters, such as -profiles=/tmp.
BENCH_FLAGS ?=
BENCH := $(CURDIR)/bin/bench
BENCH_RESULTS := $(patsubst %,$(BENCH)/%.txt,Plugin Bind Bystander Annotations Preemption Waiting Packing Takeover Idle Writes Stranded Service ControllerMemory Features Group)
BENCH_SOURCES := $(shell find cmd internal pkg manifests/chart test/perf test/testenv -type f) go.mod

bench: $(BENCH_RESULTS) ## Measure beside a stock cluster, and rewrite the figures in docs/ (Linux; resumes if interrupted)
	go -C hack/tools run ./benchreport -docs $(CURDIR)/docs $^

bench-report: ## Rewrite only those figures in docs/ whose parts have a result in bin/bench
	go -C hack/tools run ./benchreport -docs $(CURDIR)/docs $(wildcard $(BENCH_RESULTS))

# Measures one part again, as in "make bench-Bind".
bench-%: FORCE
	rm -f $(BENCH)/$*.txt && $(MAKE) $(BENCH)/$*.txt && cat $(BENCH)/$*.txt

# A result gets its name once it is whole, and lasts until the source changes.
$(BENCH)/%.txt: $(BENCH_SOURCES)
	@mkdir -p $(BENCH)
	go test -vet=off -tags perf -timeout 40m -run '^$$' -bench '^Benchmark$*$$' -benchtime 1x ./test/perf -repeats $(REPEATS) $(BENCH_FLAGS) >$@.part || { cat $@.part; exit 1; }
	mv $@.part $@

# Each repeat runs every variant once, so a ratio compares neighbours in time.
$(BENCH)/Plugin.txt: $(BENCH_SOURCES)
	@mkdir -p $(BENCH)
	for i in $$(seq $(REPEATS)); do \
		go test -vet=off -p 1 -run '^$$' -bench . -benchtime 500ms ./internal/ports/allocator ./pkg/plugins/hostports || exit; \
	done >$@.part || { cat $@.part; exit 1; }
	mv $@.part $@

# The benchmark has no network, so every program that it runs is built first.
bench-proxy: e2e-packages bin/controller ## Measure what a Service of 5,000 assigned ports costs kube-proxy (Linux, root)
	for tool in go.etcd.io/etcd/server/v3 kube-apiserver kube-controller-manager kube-proxy; do go tool -n $$tool || exit; done && go tool -C hack/tools -n helm
	go test -vet=off -tags e2e,perf -timeout 40m -run '^$$' -bench '^BenchmarkProxy$$' -benchtime 1x ./test/perf

FUZZTIME ?= 10m

fuzz: ## Fuzz the parsers, admission and the renderer, each for FUZZTIME
	grep -ro --include='*_test.go' '^func Fuzz[A-Za-z]*' internal pkg | while IFS=': ' read -r file _ target; do \
		go test -vet=off -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 1s ./$$(dirname $$file) || exit; \
	done

test-race: ## Run the unit tests of the scheduler, the controller and the agent, and the scheduler's and the agent's integration tests, under the race detector (needs a C compiler)
	CGO_ENABLED=1 go test -race -vet=off -timeout 40m ./internal/ports/... ./pkg/plugins/... ./internal/scheduler/... ./internal/controller/... ./internal/agent/... ./internal/kube/... ./test/integration ./test/agent
