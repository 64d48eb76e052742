# Needs only Python 3.15 and make. Each target installs what it needs, from wheels.
SYSTEM_PYTHON ?= $(if $(shell command -v python3.15),python3.15,python3)
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/uv pip install --quiet --only-binary :all: --compile-bytecode
RUNTIME := $(VENV)/runtime-installed
DEVELOPMENT := $(VENV)/development-installed
PEER_VENV := .venv-ivmodels
PUBLIC_MODULES := icuboost icuboost.errors icuboost.arrays icuboost.cohort.builder icuboost.cohort.concepts \
	icuboost.cohort.data icuboost.cohort.table icuboost.cohort.labels.labels icuboost.plugins.anchors.groups \
	icuboost.plugins.evaluations.scored icuboost.plugins.contracts icuboost.plugins.capabilities \
	icuboost.estimators.capabilities icuboost.estimators.states icuboost.estimators.linear \
	icuboost.estimators.plain_boosting icuboost.testing

.PHONY: run test test-slow lint docs benchmark native test-native constraints

run: $(RUNTIME)
	$(BIN)/icuboost run model=v4 task=sao2

test: $(DEVELOPMENT)
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

test-slow: $(DEVELOPMENT) $(PEER_VENV)/installed
	$(BIN)/pytest -m slow -rs

lint: $(DEVELOPMENT)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(DEVELOPMENT)
	$(BIN)/pdoc --output-directory build/api --no-show-source $(PUBLIC_MODULES)

benchmark: $(DEVELOPMENT) $(PEER_VENV)/installed
	$(BIN)/python -m benchmarks --write

native: $(RUNTIME)
	$(BIN)/python native/build.py

test-native: native $(DEVELOPMENT)
	$(BIN)/python native/build.py --stock
	$(BIN)/pytest native -s

# Pins today's newest versions, for every platform.
constraints: $(BIN)/uv
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.15 --upgrade \
		--no-header --no-annotate --quiet --output-file constraints.txt

$(BIN)/uv:
	@$(SYSTEM_PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15))' || \
		{ echo "icuboost needs Python 3.15. Name it with: make SYSTEM_PYTHON=PATH"; exit 1; }
	$(SYSTEM_PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --only-binary :all: --constraint constraints.txt uv

$(RUNTIME): PACKAGE := .
$(DEVELOPMENT): PACKAGE := .[dev,cluster]
$(RUNTIME) $(DEVELOPMENT): pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --python $(BIN)/python --constraint constraints.txt --editable '$(PACKAGE)'
	$(BIN)/python -m compileall -q icuboost
	touch $(RUNTIME) $@

# The peer ivmodels has no build for Python 3.15.
$(PEER_VENV)/installed: | $(BIN)/uv
	@if $(BIN)/uv venv --quiet --clear --no-project --no-python-downloads --python 3.14 $(PEER_VENV); then \
		$(INSTALL) --python $(PEER_VENV) ivmodels==0.10.0 && touch $@; \
	else \
		echo "Python 3.14 is absent, so the comparisons with ivmodels are skipped."; \
	fi
