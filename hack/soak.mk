FAULTS ?= 200
CLUSTERS ?= 3
SEED ?= $(shell date +%s)

.PHONY: soak

soak: build ## Inject at least FAULTS=200 faults into CLUSTERS=3 at once, drawn from SEED; logs and profiles go to bin/_artifacts
	go test -count 1 -timeout 0 -parallel $(CLUSTERS) -v -run '^TestFaults$$' -artifacts -outputdir '$(CURDIR)/bin' ./test/faults -faults $(FAULTS) -clusters $(CLUSTERS) -seed $(SEED)
