PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
SOURCES := setup.py pyproject.toml $(wildcard fastrec/capi.p* fastrec/_kernels/*.pyx fastrec/_kernels/include/*)
# Where pip compiles implicit, only its CPU models are needed.
export IMPLICIT_DISABLE_CUDA := 1
# On shared cores, times on several threads swing by half with where the threads land.
THREADS ?= 1
BENCH := OMP_NUM_THREADS=$(THREADS) $(BIN)/python -m pytest benchmarks -k "$(ONLY)" \
	--benchmark-min-rounds=2 --benchmark-max-time=0.3 --benchmark-columns=min,rounds

.PHONY: demo test test-wheel lint docs sanitize compare bench-save bench-check bench-smoke clean

demo: $(VENV)/built
	$(BIN)/fastrec demo

test: $(VENV)/tools
	$(BIN)/python -m pytest -q

test-wheel: $(VENV)/tools
	$(BIN)/python -m pytest -q tests/packaging

lint: $(VENV)/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint $$(find fastrec tests benchmarks -name '*.pyx' -o -name '*.pxd' -o -name '*.pxi')
	$(BIN)/mypy
	$(BIN)/lint-imports

# A full build each time: an incremental one does not recheck the links of unchanged pages.
docs: $(VENV)/docs-tools
	rm -rf build/site
	$(BIN)/sphinx-build --quiet --jobs auto --fail-on-warning --conf-dir docs/site . build/site

sanitize: $(VENV)/tools
	PYTHON=$(abspath $(BIN)/python) tests/sanitize.sh

compare: $(VENV)/tools
	$(BIN)/python -m benchmarks.compare

bench-save: $(VENV)/tools
	$(BENCH) --benchmark-save=baseline

bench-check: $(VENV)/tools
	$(BENCH) --benchmark-compare --benchmark-compare-fail=min:33%

bench-smoke: $(VENV)/tools
	$(BIN)/python -m pytest benchmarks --tiny --benchmark-disable -q

clean:
	rm -rf $(VENV) build *.egg-info fastrec/*.so fastrec/_kernels/*.so

$(VENV)/created:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --upgrade "pip>=25.1"
	touch $@

$(VENV)/built: $(SOURCES) | $(VENV)/created
	@echo "Compiling the kernels, which takes a minute or two"
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/tools: $(VENV)/built
	$(BIN)/pip install --quiet --group dev
	touch $@

$(VENV)/docs-tools: $(VENV)/built
	$(BIN)/pip install --quiet --group docs
	touch $@
