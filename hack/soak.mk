FAULTS ?= 200
SEED ?= $(shell date +%s)

.PHONY: soak

soak: build ## Inject at least FAULTS=200 faults, drawn from SEED; logs and profiles go to bin/_artifacts
	go test -count 1 -timeout 0 -v -run '^TestFaults$$' -artifacts -outputdir '$(CURDIR)/bin' ./test/faults -faults $(FAULTS) -seed $(SEED)
