# build, test and demo need only Go. e2e and lint need the programs that
# .ci/tools installs.

# Every target builds alike, so that they share one build cache.
export CGO_ENABLED := 0
export GOFLAGS := $(GOFLAGS) -trimpath
export PATH := $(CURDIR)/.tools/bin:$(PATH)
# The linter's cache records paths. If two checkouts shared one, it would report
# findings in the other's files, without their nolint comments.
export GOLANGCI_LINT_CACHE := $(CURDIR)/.tools/lint-cache

.PHONY: build test race bench bench-deep bench-archive e2e lint demo clean

build:
	go build -o bin/archcheck ./cmd/archcheck

test:
	go test ./...

# The race detector needs a C compiler.
race:
	CGO_ENABLED=1 go test -race -count=1 -timeout 20m ./verify ./inspect ./internal/registry/transport

bench: build
	go run ./tools/bench bin/archcheck

e2e:
	go test -tags e2e -count=1 -timeout 30m ./e2e

# Peak memory and throughput of --deep on 2 GB images, beside crane export.
bench-deep:
	go test -tags e2e -run '^$$' -bench '^BenchmarkDeep$$' -benchtime 1x -timeout 30m ./e2e

# Peak memory and throughput of verify on 2 GB archives.
bench-archive:
	go test -tags e2e -run '^$$' -bench '^BenchmarkArchive$$' -benchtime 1x -timeout 30m ./e2e

lint:
	golangci-lint run ./...
	go vet -tags e2e ./...

demo: build
	@go run ./tools/demo bin/archcheck testdata/demo

clean:
	rm -rf bin build dist
