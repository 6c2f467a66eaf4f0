# Needs Python 3.11 or later, and nothing else: no root, Docker or conda. Only test-node needs more.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/python -m pytest --numprocesses=2 --dist=loadgroup

.PHONY: help demo test-unit test test-long test-node test-operators test-kueue test-fit test-guards test-upgrade bench faults lint format generate samples

help:  ## List these targets.
	@sed -n 's/^\([a-z-]*\):.*## /make \1\t/p' Makefile

demo: $(VENV)/installed-sandbox  ## Show the main job on a sandbox. ARGS=--once exits afterwards.
	@$(BIN)/hwp demo $(ARGS)

test-unit: $(VENV)/installed-dev  ## Run the tests that need no cluster. ARGS goes to pytest, here and below.
	$(PYTEST) -m "not cluster and not long" $(ARGS)

test: $(VENV)/installed-dev  ## Run all tests but the long ones, with a local Kubernetes.
	$(PYTEST) -m "not long" $(ARGS)

test-long: $(VENV)/installed-dev  ## Run the rest: packaging, the guides, the life cycles of Helm and the sandbox, every page, Argo CD, KubeSpawner.
	$(PYTEST) -m long $(ARGS)

test-node: $(VENV)/installed-dev  ## Build the image, and run it under a real kubelet. Needs root, and names the packages it lacks.
	$(BIN)/python -m tests.node.run $(ARGS)

test-operators: $(VENV)/installed-dev  ## Test the real operators of the cluster that KUBECONFIG names.
	$(BIN)/python -m pytest tests/operators/suite.py tests/operators/lending.py $(ARGS)

test-kueue: $(VENV)/installed-dev  ## Hold queue answers to the Kueue of the sandbox that KUBECONFIG names.
	$(BIN)/python -m tests.kueue.compare $(ARGS)

faults: $(VENV)/installed-dev  ## Harm a sandbox under load, and print what held. ARGS="-m quick" runs the quickest.
	$(BIN)/python -m pytest tests/faults/survive.py $(ARGS)

test-fit: $(VENV)/installed-dev  ## Hold predictions to the real scheduler on 200 clusters and 500 workloads.
	HWP_FIT_CLUSTERS=200 HWP_FIT_WORKLOADS=500 $(BIN)/python -m pytest -s tests/operations/test_against_scheduler.py

test-guards: $(VENV)/installed-dev  ## Compare the API server with the engine on 20,000 generated requests.
	HWP_GUARD_REQUESTS=20000 $(BIN)/python -m pytest -s tests/admission/test_conditions_agree.py

test-upgrade: $(VENV)/installed-dev  ## Upgrade what each earlier release made with its own code. Needs the git history.
	$(BIN)/python -m pytest tests/compatibility/upgrade.py $(ARGS)

bench: $(VENV)/installed-dev  ## Measure every target of docs/reference/performance.md. ARGS names rows, as in ARGS="fit lint".
	$(BIN)/python -m benchmarks $(ARGS)

lint: $(VENV)/installed-dev  ## Check style, types and layers.
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/installed-dev  ## Format the code.
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

generate: $(VENV)/installed-dev  ## Write deploy/, the generated reference pages and the chart's values schema.
	$(BIN)/python -m tools.generate

samples: $(VENV)/installed-dev  ## Store this version's interfaces, which later versions must still accept.
	$(BIN)/python -m tests.compatibility.take_samples

# One stamp for each extra, so that the demo does not wait for the development tools.
$(VENV)/installed-%: pyproject.toml | $(BIN)/pip
	@echo "Installing hwprofiles[$*] into $(VENV)"
	@$(BIN)/python -m pip install --quiet --editable ".[$*]"
	@touch $@

$(BIN)/pip:
	@$(PYTHON) tools/make_venv.py $(VENV)
