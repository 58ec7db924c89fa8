# make demo      install into a virtual environment and run `dfccl demo`
# make test      every check: lint, test-go, test-c, test-python, test-hosts and test-torch
# make install   build what changed, and install the wheel into the virtual environment
# make wheel     build the wheel into dist/
# make kernels   compile the GPU kernel alone, and print its registers and spills
# make lint      lint-go, lint-python and lint-c
# make format    rewrite the sources as the linters want them
# make tools     install the linters: golangci-lint into build/tools, the rest into $(VENV)
#
# test-torch runs tests/pytorch on the oldest and the newest PyTorch that dfccl supports, each in an
# environment of its own. test-torch-2.10 and test-torch-newest run one.
#
# test-network is not part of test. It makes network namespaces the hosts, and loses packets,
# resets connections and cuts a host off. See tests/network.py for what it needs.
#
# ARCHS=90 builds the kernel for fewer GPUs. PYTEST_ARGS goes to pytest.

PYTHON ?= python3
# The oldest PyTorch has no build for a later one.
OLD_PYTHON ?= python3.14
VENV ?= .venv

# go-nvml wraps NVML's deprecated functions too, and would warn about each.
export CGO_CFLAGS ?= -O2 -g -Wno-deprecated-declarations

BIN := $(abspath $(VENV))/bin
PIP_INSTALL := pip --quiet --disable-pip-version-check install
BUILD_TOOLS := $(VENV)/build.installed
TEST_TOOLS := $(VENV)/test.installed

TORCH_VERSIONS := 2.10 newest
TORCH_ENVS := $(TORCH_VERSIONS:%=build/torch-%)
TORCH_TESTS := $(TORCH_VERSIONS:%=test-torch-%)

# dist/ may hold the wheels of earlier versions too.
WHEEL = "$$(ls -t dist/*.whl | head -1)"

GOLANGCI_VERSION := v2.16.0
GOLANGCI := build/tools/golangci-lint-$(GOLANGCI_VERSION)/golangci-lint

# The *_amd64.h files are macros for Go's assembler.
C_SOURCES = $(shell find $(wildcard benchmarks capi cuda gocore python tests) \
	-regextype posix-extended -regex '.*\.(c|cc|cpp|cu|cuh|h|hpp)' -not -name '*_amd64.h')

.PHONY: demo test install wheel kernels lint lint-go lint-python lint-c format tools \
	test-go test-c test-python test-hosts test-network test-torch $(TORCH_TESTS) $(TORCH_ENVS) emulator clean

demo: install
	$(BIN)/dfccl demo

test: lint test-go test-c test-python test-hosts test-torch

wheel: $(BUILD_TOOLS)
	$(BIN)/hatchling build --target wheel

install: $(BUILD_TOOLS)
	$(BIN)/python -m $(PIP_INSTALL) --no-build-isolation --no-deps --force-reinstall .

kernels: $(BUILD_TOOLS)
	$(BIN)/python python/hatch_build.py kernels
	$(BIN)/python cuda/compile.py --report

lint: lint-go lint-python lint-c

lint-go: $(GOLANGCI)
	$(GOLANGCI) run
	GOARCH=arm64 CGO_ENABLED=0 go vet \
		$$(go list -deps -f '{{with .Module}}{{if .Main}}{{$$.ImportPath}}{{end}}{{end}}' ./gocore/host)

lint-python: $(BUILD_TOOLS) $(TEST_TOOLS)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/mypy --allow-subclassing-any benchmarks/train.py benchmarks/training

lint-c: $(TEST_TOOLS)
	@$(BIN)/clang-format --dry-run --Werror $(C_SOURCES)

format: tools
	$(GOLANGCI) fmt
	$(BIN)/ruff check --select I --fix
	$(BIN)/ruff format
	@$(BIN)/clang-format -i $(C_SOURCES)

test-go:
	go test -race ./...
	go test ./gocore/verify # Without the race detector it covers every rank count.
	go test ./gocore/comm -run AcrossHosts/more -effort 2

# The example builds as a user's program would: against the installed wheel alone. The header also
# serves programs in older C.
test-c: install
	include=$$($(BIN)/python -c 'import dfccl; print(dfccl.include_dir())') && \
	lib=$$($(BIN)/python -c 'import dfccl; print(dfccl.library_dir())') && \
	$(CC) -std=c11 -Wall -Wextra -Wpedantic -Werror -fsyntax-only "$$include/dfccl.h" && \
	$(CC) -std=c23 -Wall -Wextra -Wpedantic -Werror capi/examples/any_order.c -o build/any_order \
		-I"$$include" -L"$$lib" -Wl,-rpath,"$$lib" -ldfccl
	build/any_order

test-python: install emulator $(TEST_TOOLS)
	LD_LIBRARY_PATH=$(abspath build/emulator) go test ./gocore/cli
	$(BIN)/pytest $(PYTEST_ARGS)

ACROSS_HOSTS := $(patsubst %,tests/test_%.py,random_programs point_to_point in_order graphs cycles)

test-hosts: install emulator $(TEST_TOOLS)
	$(BIN)/pytest --hosts abab $(ACROSS_HOSTS) $(PYTEST_ARGS)

NETWORK := $(BIN)/python tests/network.py
MISHAPS := --loss 1 --resets 0.5

test-network: install $(TEST_TOOLS) build/torch-2.10 wheel
	$(NETWORK) -- $(BIN)/pytest -m host --netns host- tests/test_hosts.py
	$(NETWORK) $(MISHAPS) -- $(BIN)/pytest -m host --netns host- --hosts abab $(ACROSS_HOSTS)
	$(NETWORK) $(MISHAPS) -- $(BIN)/pytest -m host --netns host- --hosts abaa $(ACROSS_HOSTS)
	build/torch-2.10/bin/python -m $(PIP_INSTALL) --no-deps --force-reinstall $(WHEEL)
	$(NETWORK) $(MISHAPS) -- build/torch-2.10/bin/pytest tests/pytorch/test_torchrun.py

test-torch: $(TORCH_TESTS)


$(TORCH_TESTS): test-torch-%: build/torch-% wheel
	$</bin/python -m $(PIP_INSTALL) --no-deps --force-reinstall $(WHEEL)
	$</bin/pytest tests/pytorch $(PYTEST_ARGS)

$(TORCH_ENVS): %: %/installed

build/torch-2.10/installed: PYTHON = $(OLD_PYTHON)
build/torch-%/installed: tests/pytorch/requirements-%.txt tests/pytorch/requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m $(PIP_INSTALL) --requirement $<
	touch $@

# After install, which writes the layout.h that the kernel's source includes.
emulator: install
	$(MAKE) -C tests/emulator

tools: $(GOLANGCI) $(BUILD_TOOLS) $(TEST_TOOLS)

$(GOLANGCI):
	GOBIN=$(abspath $(@D)) go install \
		github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)

$(VENV)/%.installed: python/requirements-%.txt | $(VENV)/bin/pip
	$(BIN)/python -m $(PIP_INSTALL) --requirement $<
	touch $@

$(VENV)/bin/pip:
	$(PYTHON) -m venv $(VENV)

clean:
	rm -rf build dist gocore/gpu/images/*.gz
