# The system's Python starts faster than a version manager's, and guests and sudo can reach it.
PYTHON ?= $(firstword $(wildcard /usr/bin/python3) python3)
BIN := .venv/bin
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
CARGO_FLAGS := --manifest-path python/native/Cargo.toml

NATIVE := python/mitrace/_native.abi3.so
BPF := $(shell find bpf -name "*.[ch]")
NATIVE_SOURCES := $(BPF) $(wildcard python/native/Cargo.*) python/native/build.rs \
	python/native/stacks/Cargo.toml $(shell find python/native/src python/native/stacks/src -name '*.rs')
ARCH := $(shell uname -m)
WORKLOAD_DIR := build/workloads/$(ARCH)
WORKLOADS := $(patsubst tests/workloads/%.c,$(WORKLOAD_DIR)/%,$(wildcard tests/workloads/*.c))
ifneq ($(ARCH),x86_64)
WORKLOADS := $(filter-out %_x86 %_i386,$(WORKLOADS))
endif

# The tests start mitrace hundreds of times, and it should not be compiled anew for each.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: all demo check test test-unit test-crates test-host test-guests test-runtimes \
	bench score soak lint format workloads test-tools pictures clean

all: $(NATIVE)

demo: all
	$(SUDO) $(BIN)/mitrace demo

check: lint test-crates test-unit workloads
	$(SUDO) $(BIN)/python -m pytest -q tests/live/test_smoke.py

# What measures no time can share the machine.
test: all test-tools build/speedscope
	$(MAKE) --jobs 2 --output-sync test-unit lint test-crates workloads
	$(MAKE) test-host test-guests

# Not optimised, so that an overflow on bad input fails a test.
test-crates: test-tools
	cargo test $(CARGO_FLAGS) --package mitrace-stacks --locked --quiet

test-unit: all test-tools build/speedscope
	$(BIN)/python -m pytest -q -n auto --dist worksteal tests/replays tests/unit

# One at a time: tests that measure where time goes must not compete for a CPU.
test-host: all test-tools workloads
	$(SUDO) $(BIN)/python -m pytest -m 'not slow' tests/live tests/servers tests/runtimes

# Each kernel's verifier has limits of its own. `make test-kernels` runs all tests on five.
test-guests: all test-tools
	$(BIN)/python -m tests.vm --kernel 5.10,6.1 --jobs 2 tests/live/test_smoke.py
	$(BIN)/python -m tests.vm --kernel 6.12 --jobs 2 tests/live/test_smoke.py \
		tests/vm/test_fault_incidents.py

# Every version of every runtime. It downloads 5 GB of them, and needs micromamba for some.
test-runtimes: all test-tools workloads
	scripts/install-packages applications
	$(SUDO) $(BIN)/python -m pytest tests/runtimes
	cargo test $(CARGO_FLAGS) --package mitrace-stacks --locked --quiet -- --ignored

bench: all test-tools workloads
	scripts/install-packages bench
	$(SUDO) $(BIN)/python -m tests.bench $(SECTIONS)

score: all test-tools
	$(SUDO) $(BIN)/python -m tests.score $(SCORE)

SOAK ?= 20m
soak: all test-tools workloads
	$(SUDO) unshare --mount $(BIN)/python -m tests.soak $(SOAK)

lint: all test-tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	cargo fmt $(CARGO_FLAGS) --all --check
	cargo clippy $(CARGO_FLAGS) --workspace --all-targets --release --locked --quiet -- -D warnings
	clang-format --dry-run --Werror $(BPF) tests/workloads/*.[ch]

format: test-tools
	$(BIN)/ruff check --fix-only --quiet
	$(BIN)/ruff format --quiet
	cargo fmt $(CARGO_FLAGS) --all
	clang-format -i $(BPF) tests/workloads/*.[ch]

pictures: all test-tools
	$(BIN)/python -m scripts.pictures.top
	$(BIN)/python -m scripts.pictures.page

clean:
	rm -rf .venv build dist python/native/target $(NATIVE)

$(BIN)/maturin: scripts/packages/build.txt
	scripts/install-packages build
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet 'maturin>=1.8,<2' 'pip>=25.1'
	touch $@

$(NATIVE): $(NATIVE_SOURCES) pyproject.toml $(BIN)/maturin
	@echo "Building mitrace. The first time takes a few minutes."
	PATH="$(CURDIR)/$(BIN):$$PATH" CARGO_INCREMENTAL=1 \
		$(BIN)/pip install --quiet --no-build-isolation --editable .
	touch $@

test-tools: .venv/test-tools
.venv/test-tools: pyproject.toml scripts/packages/test.txt $(BIN)/maturin
	scripts/install-packages test
	$(BIN)/pip install --quiet --group dev
	touch $@

# For its schema. Debian's npm conflicts with any other Node.js, so it is installed only if needed.
build/speedscope:
	command -v npm >/dev/null || scripts/install-packages npm
	rm -rf $@.part && mkdir -p $@.part
	cd $@.part && tar xzf "$$(npm pack --silent speedscope@1.25.0)" --strip-components=1
	mv $@.part $@

# gcc-multilib would supply asm/, but cannot be installed beside a cross compiler.
I386 := -m32 -idirafter /usr/include/x86_64-linux-gnu
# No frame pointers, as in most distributions' binaries.
workloads: $(WORKLOADS) build/workloads/java
build/workloads/java: $(wildcard tests/runtimes/programs/*.java) | test-tools
	javac -source 11 -target 11 -Xlint:none -XDignore.symbol.file -d $@ $^
	touch $@
$(WORKLOAD_DIR)/%: tests/workloads/%.c $(wildcard tests/workloads/*.h) | test-tools
	@mkdir -p $(@D)
	$(CC) -O2 -fomit-frame-pointer -Wall -Werror -pthread $(if $(filter %_i386,$*),$(I386)) -o $@ $<

include scripts/release/release.mk
