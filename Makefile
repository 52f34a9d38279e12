GOLANGCI_LINT_VERSION := v2.16.0
GOLANGCI_LINT := .tools/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint

# Pebble would otherwise link C code wherever a compiler is installed.
export CGO_ENABLED := 0

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
PLATFORMS ?= $(shell go env GOOS)/$(shell go env GOARCH)

.PHONY: help demo dist test test-race test-mysql test-image chaos fuzz lint bench bench-scale bench-breadth up down

help: ## List the targets
	@awk -F':.*## ' '/^[a-z-]+:.*## / { printf "  make %-10s %s\n", $$1, $$2 }' Makefile

demo: ## Watch orderjoin on the embedded broker; needs only Go
	go run ./services/orderjoin demo

dist: ## Build static binaries and their checksums in dist/ (PLATFORMS="linux/amd64 linux/arm64")
	rm -rf dist
	for platform in $(PLATFORMS); do \
		GOOS=$${platform%/*} GOARCH=$${platform#*/} go build -trimpath \
			-ldflags "-s -w -X github.com/millrace-go/millrace/internal/cli.version=$(VERSION)" \
			-o dist/$${platform%/*}-$${platform#*/}/ ./services/... ./cmd/millrace || exit 1; \
	done
	cd dist && shasum -a 256 */* >SHA256SUMS

test: ## Run every test, on real servers where they can start (TEST_FLAGS=-race)
	@scripts/test.sh $(TEST_FLAGS)

test-race: ## Run the concurrent packages' tests under the race detector; needs a C compiler
	CGO_ENABLED=1 go test -race -count=1 -timeout=10m . ./internal/driver ./internal/console ./internal/task ./service

test-mysql: ## Run the MySQL reader's tests on MySQL 8.0 and on MariaDB, which must be installed
	@scripts/test-mysql.sh $(TEST_FLAGS)

test-image: up ## Run orderjoin from the Dockerfile's final stage, as two containers; needs podman and runc
	env $$(scripts/servers.sh env) MILLRACE_TEST_PODMAN=1 go test -count=1 -timeout=20m -v -run TestTwoContainers ./deploy

chaos: ## Inject faults on three brokers; needs Java 25 and Maven 3.10 (FAULTS=500 SEED=1 KAFKA_VERSION=3.9.1)
	@scripts/chaos.sh

fuzz: ## Run every fuzz target for a while (FUZZ_TIME=30s)
	@scripts/fuzz.sh

lint: $(GOLANGCI_LINT) ## Run go vet and golangci-lint on all code
	scripts/each-module.sh go vet ./...
	scripts/each-module.sh "$(CURDIR)/$(GOLANGCI_LINT)" run ./...

bench: up ## Measure Millrace beside Kafka Streams and Flink; needs Java 25 and Maven 3.10 (BENCH_FLAGS=-help)
	cd bench && go run . $(BENCH_FLAGS)

bench-scale: up ## Measure large state, restarts, hand-overs and idling against their targets (BENCH_FLAGS=-help)
	cd bench && go run ./cmd/scale $(BENCH_FLAGS)

bench-breadth: up ## Rank every operator, codec and connector by its cost (BENCH_FLAGS=-help)
	cd bench && go run ./cmd/breadth $(BENCH_FLAGS)

up: ## Start Kafka, MySQL and Redis on loopback (SERVERS=kafka KAFKA_VERSION=3.9.1 KAFKA_PORT=19092)
	@scripts/servers.sh up $(SERVERS)

down: ## Stop them and delete their data; takes the same SERVERS and ports as up
	@scripts/servers.sh down $(SERVERS)

$(GOLANGCI_LINT):
	GOBIN="$(CURDIR)/$(@D)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
