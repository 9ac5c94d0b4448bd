.PHONY: bench bench-quick bench-growth bench-publish dist/kube-scheduler

# SCENARIOS and CONTENDERS are comma-separated names; PROFILE=1 also saves Muster's CPU and heap profiles.
# OPENB is the directory of Alibaba's files. BASELINE is another build of muster-scheduler, and REPEAT a number of rounds.
BENCH = go run ./test/bench --scenarios='$(SCENARIOS)' --contenders='$(CONTENDERS)' --openb='$(OPENB)' \
	--baseline='$(BASELINE)' --repeat='$(or $(REPEAT),1)' $(if $(PROFILE),--profile)

bench: build dist/kube-scheduler ## Measure Muster beside its rivals; takes SCENARIOS, CONTENDERS, OPENB, BASELINE, REPEAT and PROFILE=1
	$(BENCH)

bench-quick: build dist/kube-scheduler ## The same at a tenth of the size
	$(BENCH) --quick

bench-growth: ## Measure how the cost of deciding grows, against a simulated API
	go test ./plugins/internal/scale -run '^$$' -bench . -benchtime 1x

bench-publish: ## Copy the results of `make bench` and their chart into docs/
	go run ./test/bench --report
	cp dist/bench/full/results.json docs/performance.json
	cp dist/bench/full/burst.svg docs/performance.svg

dist/kube-scheduler:
	go build -ldflags '$(LDFLAGS)' -o $@ k8s.io/kubernetes/cmd/kube-scheduler
