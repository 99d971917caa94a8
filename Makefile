# `make test` and `make demo` need only Go. `make tools` installs what the other targets need.

# Nothing run from here may reach real AWS or instance metadata.
unexport $(filter KUBERNETES_%,$(.VARIABLES)) AWS_PROFILE AWS_SESSION_TOKEN ECS_AGENT_URI ECS_CONTAINER_METADATA_URI_V4
override AWS_ENDPOINT_URL := http://127.0.0.1:1
override AWS_EC2_METADATA_SERVICE_ENDPOINT := http://127.0.0.1:1
override AWS_EC2_METADATA_DISABLED := true
override AWS_ACCESS_KEY_ID := test
override AWS_SECRET_ACCESS_KEY := test
override AWS_REGION := us-east-1
export AWS_ENDPOINT_URL AWS_EC2_METADATA_SERVICE_ENDPOINT AWS_EC2_METADATA_DISABLED
export AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_REGION
export CHECKPOINT_DISABLE := 1

# The race detector otherwise sleeps for a second as each test program exits.
export GORACE ?= atexit_sleep_ms=0

TOOLS ?= $(HOME)/.cache/holdfast-tools
export PATH := $(TOOLS)/bin:$(TOOLS)/lint/bin:$(TOOLS)/tofu/bin:$(PATH):$(TOOLS)/moto/bin:$(TOOLS)/postgres/bin:$(TOOLS)/kubernetes/bin

MODULES := $(patsubst %/go.mod,%,$(wildcard ./go.mod worker/*/go.mod internal/testground/*/go.mod internal/testground/*/*/go.mod))
need = @command -v $(1) >/dev/null || { echo "$(1) is missing: run 'make tools', which needs micromamba, or see docs/development.md"; exit 1; }

.PHONY: test test-slow test-commands demo lint compat interop kubernetes terraform adopt soak sim bench tools

# A test that calls testenv.Slow runs only with HOLDFAST_SLOW=1. The grids of figures are left to `make soak`.
test: ## the tests that need only Go, under the race detector
	go test -race -timeout 30m -skip 'OutageFigures|PoisonFigures' ./... $(ARGS)
	go test -C worker/otelworker -race ./...

test-slow: ## the same, with the slow scenarios
	HOLDFAST_SLOW=1 $(MAKE) test

test-commands: ## the tests of the benchmark's and the simulation's commands, which have heavy dependencies
	go test -C internal/testground/bench -race ./...
	go test -C internal/testground/sim/cmd -race ./...

demo: ## real workers on an emulated AWS; ARGS=-unprotected shows the difference
	go run ./examples/demo $(ARGS)

lint: ## type checks and the linter on every module, and builds for Windows and macOS
	$(call need,golangci-lint)
	for m in $(MODULES); do (cd $$m && go build -o /dev/null ./... && go vet -tags interop,adopt,compat,kubernetes ./... && go mod tidy -diff && golangci-lint run) || exit 1; done
	for os in windows darwin; do GOOS=$$os go vet ./... && GOOS=$$os go vet -C worker/otelworker ./... || exit 1; done

compat: ## each break since the last release is in docs/changelog.md, and copies resume both ways
	$(call need,apidiff)
	go test -count 1 -timeout 30m -tags compat -v ./internal/testground/compat $(ARGS)

interop: ## against moto and AWS's metadata mock, which the tests start and stop; and docs/first-run.md
	$(call need,moto_server)
	$(call need,ec2-metadata-mock)
	$(call need,aws)
	$(call need,postgres)
	go test -race -count 1 -parallel 8 -tags interop ./internal/testground/interop $(ARGS)
	go test -count 1 -tags interop -run FirstRun ./internal/testground/manual

kubernetes: ## real workers under a real control plane, which the tests start and stop on loopback
	$(call need,kube-apiserver)
	PATH=$(TOOLS)/kubernetes/bin:$$PATH go test -count 1 -parallel 32 -timeout 20m -tags kubernetes ./internal/testground/kubernetes $(ARGS)

terraform: ## lint the stacks, plan them on a mock provider, apply them to moto, and plan an upgrade
	$(call need,tofu)
	$(call need,tflint)
	$(call need,moto_server)
	TOFU_PLUGIN_DIR=$(wildcard $(TOOLS)/tofu/plugins) examples/terraform/check.sh

adopt: ## a new module installs Holdfast as the README says, and runs the common case
	go test -count 1 -timeout 30m -tags adopt -run Outside ./internal/testground/layout $(ARGS)

SEEDS ?= 10000
soak: ## the seeded fault test at length, the slowest fleet scenarios, and the grids of outages
	go test -count 1 -timeout 2h ./internal/testground/faulttest -seeds $(SEEDS) $(ARGS)
	go test -count 1 -timeout 1h ./protect -thorough
	HOLDFAST_SLOW=1 go test -count 1 -run 'OutageFigures|PoisonFigures' ./worker

sim: ## a day on a simulated fleet; ARGS=-help lists the flags
	go build -C internal/testground/sim/cmd -o sim .
	internal/testground/sim/cmd/sim -svg internal/testground/sim/cmd/day.svg $(ARGS)

bench: ## Holdfast beside three other consumers
	go run -C internal/testground/bench . $(ARGS)

tools: $(TOOLS)/lint $(TOOLS)/postgres $(TOOLS)/kubernetes $(TOOLS)/moto $(TOOLS)/tofu $(TOOLS)/bin/aws $(TOOLS)/bin/ec2-metadata-mock $(TOOLS)/bin/apidiff ## install the pinned tools

conda = micromamba create -q -y -p $@ --override-channels -c conda-forge $(1) || { rm -rf $@; exit 1; }

$(TOOLS)/lint:
	$(call conda,golangci-lint=2.12.2)

$(TOOLS)/moto:
	$(call conda,moto=5.1.22)

$(TOOLS)/postgres:
	$(call conda,postgresql=18)

$(TOOLS)/kubernetes:
	$(call conda,kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16)

$(TOOLS)/tofu:
	$(call conda,opentofu=1.11.5 terraform-provider-aws=6.46.0 tflint=0.62.1)

# Only the command is put on PATH, and not the Python that it comes with.
$(TOOLS)/bin/aws: | $(TOOLS)/aws
	mkdir -p $(@D) && ln -sf $(TOOLS)/aws/bin/aws $@

$(TOOLS)/aws:
	$(call conda,awscli=2.36.47)

$(TOOLS)/bin/ec2-metadata-mock:
	GOBIN=$(@D) go install github.com/aws/amazon-ec2-metadata-mock/cmd/ec2-metadata-mock@v1.13.0

$(TOOLS)/bin/apidiff:
	GOBIN=$(@D) go install golang.org/x/exp/cmd/apidiff@v0.0.0-20261121134650-e1094eeca1b5
