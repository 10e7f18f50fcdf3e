PYTHON ?= python3
BIN := .venv/bin

# Real Gateway API schemas make the cluster tests stricter. Without them, open ones are used.
export SHORTTAIL_UPSTREAM_CRDS ?= $(abspath $(wildcard ../shared/upstream-crds))
# Sizes of real requests for engine-test. Without them, generated ones are used.
export SHORTTAIL_REQUESTS ?= $(abspath $(wildcard ../shared/traces/requests_azure_chat.csv))

.PHONY: setup demo test quick lint cluster engine-test image-test generate format constraints

setup: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Shorttail needs Python 3.11 or later: make PYTHON=...")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[frontdoor,sandbox,dev]'
	@touch $@

demo: setup
	@$(BIN)/shorttail sandbox demo $(if $(TRACE),--trace="$(TRACE)") $(if $(ENGINE),--engine="$(ENGINE)")

test: quick cluster

# Everything that needs no cluster.
quick: lint
	$(BIN)/pytest tests/unit tests/scenarios -n 2

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python hack/generate.py --check

# Outside a sandbox the tests skip and say why, or fail if CI=true.
cluster: setup
	$(BIN)/python hack/fetch_tools.py $(BIN)
	$(BIN)/python -m tests.support.smollm
	$(BIN)/pytest tests/frontdoor tests/contract -n 2 --dist loadfile
	$(BIN)/pytest tests/sandbox
	$$($(BIN)/shorttail sandbox check && echo $(BIN)/shorttail sandbox run --) sh -ec '\
		$(BIN)/pytest tests/cluster -m "not alone" -n 5 --dist loadgroup; \
		$(BIN)/pytest tests/cluster -m alone'

# The engine contract and the main job on real vLLM, which is installed on first use.
engine-test: setup
	$(BIN)/python -m tests.support.sglang --install
	$(BIN)/pytest tests/contract --engine=vllm
	$(BIN)/shorttail sandbox run --engine=vllm -- $(BIN)/pytest tests/engine

# Builds the image and runs it under a real kubelet. For root, with the programs in docs/sandbox.md.
image-test: setup
	$(BIN)/python -m tests.image.build $(BUILD_FLAGS)
	SHORTTAIL_REAL_ROOT=1 $(BIN)/shorttail sandbox run --no-install -- $(BIN)/python -m tests.image.run

generate: setup
	$(BIN)/python hack/generate.py

format: setup
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

# Pins what is installed now. Upgrade with pip first.
constraints:
	$(BIN)/pip list --format=freeze --exclude-editable --exclude pip --exclude setuptools > constraints.txt
