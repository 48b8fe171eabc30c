.PHONY: verify-api

verify: verify-api

verify-api: ## Check that pkg/ is compatible with the last release, which must be in Git's history
	@old=$$(mktemp -d) && trap 'rm -rf "$$old"' EXIT && \
	git archive --output="$$old/source.tar" $(RELEASED) && tar -x -f "$$old/source.tar" -C "$$old" && \
	go run -C hack/tools ./apicheck "$$old" "$(CURDIR)"
