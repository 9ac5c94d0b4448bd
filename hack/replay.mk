.PHONY: replay

replay: build ## Replay a job trace through the scheduler: TRACE=path [ARGS=--help]
	go run ./test/replay "$(TRACE)" $(ARGS)
