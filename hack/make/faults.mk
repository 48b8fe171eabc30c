.PHONY: soak soak-servers takeover

SEED ?= $(shell date +%s)
ROUNDS ?= 50

soak: ## Churn pods under random faults, 1,000 binds and a new leader each round (SEED=n ROUNDS=n)
	GOGC=400 go test -v -count=1 -timeout 0 -run '^TestRandomFaults$$' ./test/faults -seed $(SEED) -rounds $(ROUNDS) -binds 1000

soak-servers: ROUNDS = 20
soak-servers: ## The same on two API servers and three etcd members, which are killed and paused (OLD_SCHEDULER=path for one replica)
	GOGC=400 go test -v -count=1 -timeout 0 -run '^TestSeveralServers$$' ./test/faults -several-servers \
		-seed $(SEED) -rounds $(ROUNDS) -binds 2000 -old-scheduler '$(abspath $(OLD_SCHEDULER))'

takeover: ## Measure how long a standby takes to replace the leader
	go test -timeout 30m -run '^$$' -bench Takeover -benchtime 7x ./test/faults
