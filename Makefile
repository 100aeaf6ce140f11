# Every target creates the environment that it needs, in .venv. CONTRIBUTING.md says what each is for.
PYTHON ?= python3
BIN := .venv/bin
IN_VENV := PATH="$(CURDIR)/$(BIN):$$PATH"
INSTALL_GROUP := $(BIN)/pip install -q "pip>=25.1" && $(BIN)/pip install -q --group
CORE_SOURCES := ckmeans/_core/kernel.pxi $(wildcard $(addprefix ckmeans/_core/*/*.,pyx pxd pxi h))
CORE := pyproject.toml setup.py ckmeans/_core/instruction_sets.py $(CORE_SOURCES)

.PHONY: demo test test-slow lint docs wheels sanitize portability mutants clean

demo: .venv/demo-ready
	$(BIN)/python examples/three_gaussians.py

test: .venv/ready
	$(BIN)/python -m pytest -q -n 2 --dist loadfile $(ARGS)

test-slow: .venv/ready
	$(BIN)/python -m pytest -q -m slow $(ARGS)

lint: .venv/ready
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(IN_VENV) cython-lint $(filter-out %.h,$(CORE_SOURCES))
	$(BIN)/python scripts/core_imports.py --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: .venv/demo-ready
	$(INSTALL_GROUP) docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --conf-dir docs . build/docs
	cp build/docs/README.html build/docs/index.html

wheels: | $(BIN)/python
	$(INSTALL_GROUP) wheels
	$(IN_VENV) scripts/wheels $(ARGS)

portability: | $(BIN)/python
	$(IN_VENV) scripts/portability $(ARGS)

sanitize: .venv/ready
	$(IN_VENV) scripts/sanitize $(ARGS)

mutants: .venv/ready
	$(BIN)/python scripts/mutants.py $(ARGS)

clean:
	rm -rf .venv build dist *.egg-info ckmeans/_core/*/*.so

$(BIN)/python:
	$(PYTHON) -m venv .venv

# Old kernels are removed first, because a build with CKMEANS_KERNELS would leave the others outdated.
.venv/demo-ready: $(CORE) | $(BIN)/python
	rm -f ckmeans/_core/targets/*.so
	$(BIN)/pip install -q -e ".[plot]"
	touch $@

.venv/ready: $(CORE) | $(BIN)/python
	rm -f ckmeans/_core/targets/*.so
	$(BIN)/pip install -q -e ".[plot,dask,test,lint]"
	touch $@ .venv/demo-ready
