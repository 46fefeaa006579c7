GO ?= go
BUILD := build

# The packages whose tests use the real driver when there is one.
GPU_PACKAGES = $(shell $(GO) list -f '{{.ImportPath}} {{.TestImports}} {{.XTestImports}}' ./... | \
	grep -E ' .*(cudatest|ranktest|transporttest)' | cut -d' ' -f1)

CLUSTER_PACKAGES = $(sort $(dir $(shell grep -rl --include='*_test.go' '^func TestCluster' .)))

# gorgonia.org/cu, unlike gorun, is built against CUDA 12: this is the folder of its cuda.h.
CUDA_INCLUDE ?= /usr/local/cuda/include
IN_GORGONIA = cd interop/gorgonia && \
	export CGO_ENABLED=1 CGO_CPPFLAGS=-I$(CUDA_INCLUDE) CGO_LDFLAGS=-L$(CUDA_INCLUDE)/../lib/stubs &&

.PHONY: all install demo test test-cluster gpu-tests test-gpu gorgonia demo-gorgonia lint lint-gorgonia clean

# The launcher has a thread for each rank, and without cgo they need no large stacks.
all:
	CGO_ENABLED=0 $(GO) build -o $(BUILD)/ ./cmd/gorun
	$(GO) build -o $(BUILD)/ ./bench ./examples/cg ./examples/fft ./examples/heat ./examples/train

install:
	CGO_ENABLED=0 $(GO) install ./cmd/gorun

demo: all
	$(BUILD)/gorun -n 4 $(BUILD)/heat

test:
	$(GO) test ./...

# These need root, and the programs that .ci/run installs. One that is missing is a failure.
test-cluster:
	GORUN_TEST_CLUSTER=1 $(GO) test -run '^TestCluster' $(CLUSTER_PACKAGES)
	$(GO) test ./internal/ucx -run '^TestABI'

# A folder that can be copied to a machine with a GPU and no Go.
gpu-tests:
	rm -rf $(BUILD)/gpu-tests
	CGO_ENABLED=1 $(GO) test -c -ldflags='-s -w' -o $(BUILD)/gpu-tests/ $(GPU_PACKAGES)
	cp scripts/run-gpu-tests $(BUILD)/gpu-tests/run

test-gpu: gpu-tests
	$(BUILD)/gpu-tests/run

gorgonia:
	CGO_ENABLED=0 $(GO) build -o $(BUILD)/ ./cmd/gorun
	$(IN_GORGONIA) $(GO) build -o $(abspath $(BUILD))/gorgonia-example ./example

demo-gorgonia: gorgonia
	$(BUILD)/gorun -n 2 $(BUILD)/gorgonia-example

lint:
	@unformatted=$$(gofmt -l .) && [ -z "$$unformatted" ] || { echo "gofmt would change: $$unformatted"; exit 1; }
	$(GO) vet ./...
	golangci-lint run

lint-gorgonia:
	$(IN_GORGONIA) $(GO) vet ./... && golangci-lint run

clean:
	rm -rf $(BUILD) heat.png
