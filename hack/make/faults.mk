.PHONY: soak soak-servers takeover

SEED ?= $(shell date +%s)
ROUNDS ?= 50
BINDS ?= 1000

soak: ## Churn pods under random faults, with a new leader each round (SEED=n ROUNDS=n, and BINDS=n in each)
	GOGC=400 go test -v -count=1 -timeout 0 -run '^TestRandomFaults$$' ./test/faults -seed $(SEED) -rounds $(ROUNDS) -binds $(BINDS)

soak-servers: ROUNDS = 20
soak-servers: ## The same on two API servers and three etcd members, which are killed and paused
	GOGC=400 go test -v -count=1 -timeout 0 -run '^TestSeveralServers$$' ./test/faults -several-servers \
		-seed $(SEED) -rounds $(ROUNDS) -binds 2000

takeover: ## Measure how long a standby takes to replace the leader
	go test -timeout 30m -run '^$$' -bench Takeover -benchtime 7x ./test/faults
