.PHONY: bench-scale

# Other sizes, as in BENCH_FLAGS='-nodes=200 -pods=6000' REPEATS=1, leave the figures in docs/ alone.
bench-scale: bench-Scale ## Measure 5,000 nodes and 150,000 pods beside a stock cluster, and a tenth of that (Linux, 16 GiB)
	$(if $(BENCH_FLAGS),,go -C hack/tools run ./benchreport -docs $(CURDIR)/docs $(BENCH)/Scale.txt)
