.PHONY: bench bench-plugin bench-throughput bench-processes bench-report fuzz test-race

REPEATS ?= 5
THROUGHPUT_NODES ?= 500 5000
WORKLOADS ?= BasicStock,BasicDynamic PortlessStock,PortlessOurs AnnotatedStock,AnnotatedDynamic \
	NearlyFullStock,NearlyFullDynamic PreemptionStock,PreemptionDynamic
# Nodes, of 30 pods each, in the cluster that a start is timed on.
START_NODES ?= 5000
START_REPEATS ?= 30
BENCH := $(CURDIR)/bin/bench

bench: bench-plugin bench-throughput bench-processes bench-report ## Measure beside the stock scheduler (about 90 minutes), and rewrite the figures in docs/

# Each repeat runs every variant once, so a ratio compares neighbours in time.
bench-plugin:
	mkdir -p $(BENCH)
	for i in $$(seq $(REPEATS)); do \
		go test -vet=off -p 1 -run '^$$' -bench . -benchtime 500ms ./pkg/allocator ./pkg/plugins/hostports || exit; \
	done >$(BENCH)/plugin.txt

# The two of a pair run at the same time; workloads.yaml says why. Pairs that are
# left out of WORKLOADS keep their last results.
bench-throughput:
	mkdir -p $(BENCH)/throughput
	echo $(WORKLOADS) | tr ', ' '\n\n' | xargs -I {} rm -f $(BENCH)/throughput/{}.txt
	ln -sf "$$(go tool -n go.etcd.io/etcd/server/v3)" $(BENCH)/etcd
	go test -vet=off -tags perf -c -o $(BENCH)/schedulerperf.test ./test/perf/schedulerperf
	cd test/perf/schedulerperf && export PATH="$(BENCH):$$PATH" ARTIFACTS=$(BENCH)/throughput && \
	for i in $$(seq $(REPEATS)); do for nodes in $(THROUGHPUT_NODES); do for pair in $(WORKLOADS); do \
		echo $$pair | tr , '\n' | xargs -P 2 -I {} sh -c \
			"$(BENCH)/schedulerperf.test -test.run '^$$' -test.bench 'PerfScheduling/^{}$$/^$$nodes$$' -test.benchtime 1x \
			-data-items-dir $$ARTIFACTS $(PERF_FLAGS) >>$$ARTIFACTS/{}.txt" || exit; \
	done; done; done
	cat $(BENCH)/throughput/*.txt >$(BENCH)/throughput.txt

bench-processes:
	mkdir -p $(BENCH)
	go test -vet=off -tags perf -timeout 2h -run '^$$' -bench . -benchtime 1x ./test/perf -repeats $(REPEATS) -start.nodes $(START_NODES) -start.repeats $(START_REPEATS) >$(BENCH)/processes.txt

bench-report:
	go -C hack/tools run ./benchreport -docs $(CURDIR)/docs $(addprefix $(BENCH)/,plugin.txt throughput.txt processes.txt)

FUZZTIME ?= 10m

fuzz: ## Fuzz the range, request and record parsers, each for FUZZTIME
	go test -run '^$$' -fuzz '^FuzzParse$$' -fuzztime $(FUZZTIME) ./pkg/portset
	go test -run '^$$' -fuzz '^FuzzParseRequest$$' -fuzztime $(FUZZTIME) ./pkg/podports
	go test -run '^$$' -fuzz '^FuzzParseRecord$$' -fuzztime $(FUZZTIME) ./pkg/podports

test-race: ## Run the scheduler's unit and integration tests under the race detector (needs a C compiler)
	CGO_ENABLED=1 go test -race -vet=off -timeout 40m ./pkg/allocator ./pkg/plugins/... ./internal/scheduler/... ./internal/informer ./test/integration
