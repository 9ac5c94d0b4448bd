.PHONY: replay

replay: build ## Replay a job trace through the scheduler: TRACE=path [ARGS=--help]
	go run ./test/replay "$(TRACE)" $(ARGS)

.PHONY: simulate

simulate: ## Measure the error of learned estimates on a simulated clock: TRACE=path [ARGS=--help]
	go run ./plugins/internal/simulate --trace "$(TRACE)" $(ARGS)
