# Each platform other than this machine's compiles all of Kubernetes again, so none is a default.
PLATFORMS ?= $(shell go env GOOS)/$(shell go env GOARCH)
IMAGE_PLATFORMS ?= linux/$(shell go env GOARCH)
DIST ?= dist

CHART_VERSION := $(shell awk '$$1 == "appVersion:" { print $$2 }' manifests/chart/Chart.yaml)
# The name that the chart and install.yaml pull.
IMAGE ?= muster-scheduler:$(CHART_VERSION)

# A copy of the source without its history has no version but the chart's.
RELEASE = muster-$(or $(VERSION),$(CHART_VERSION))

# Each takes OS/ARCH.
staged = $(DIST)/$(subst /,-,$1)
archive = $(DIST)/$(RELEASE)-$(subst /,-,$1).tar.gz
build-for = GOOS=$(patsubst %/,%,$(dir $1)) GOARCH=$(notdir $1) go build -ldflags '$(LDFLAGS)' -o $(call staged,$1)/

define image-program
	$(call build-for,$1) ./cmd/muster-scheduler

endef

define dist-archive
	$(call build-for,$1) $(PROGRAMS:%=./cmd/%)
	go run ./hack/release archive $(call archive,$1) $(call staged,$1)/* LICENSE $(wildcard *.md) docs manifests

endef

.PHONY: image dist

image: ## Build the scheduler's OCI image as dist/muster-scheduler.tar, without Docker
	$(foreach platform,$(IMAGE_PLATFORMS),$(call image-program,$(platform)))
	go run ./hack/release image $(DIST)/muster-scheduler.tar $(IMAGE) \
		$(foreach platform,$(IMAGE_PLATFORMS),$(platform)=$(call staged,$(platform))/muster-scheduler)

dist: ## Build a release archive for each of PLATFORMS into dist/
	$(foreach platform,$(PLATFORMS),$(call dist-archive,$(platform)))
	go run ./hack/release checksums $(DIST)/SHA256SUMS $(foreach platform,$(PLATFORMS),$(call archive,$(platform)))
