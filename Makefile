PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-long quick quick-tests gpu lint

demo: .venv/installed
	$(BIN)/hotfire run matrices/quickstart.yaml
	$(BIN)/hotfire explain matrices/quickstart.yaml --only matrix=streams --only concurrency=4 --set probes=false --set stress=false --set workload.requests=4

# Four workers suit two cores: the tests wait for engines half of the time.
test: .venv/installed-dev
	$(BIN)/pytest tests -m 'not long' -n 4 --dist loadfile --no-loadscope-reorder

test-long: .venv/installed-dev
	$(BIN)/pytest tests -m long -n 2 --dist loadfile

quick: .venv/installed-dev
	$(MAKE) --jobs 2 --output-sync --no-print-directory lint quick-tests

quick-tests: .venv/installed-dev
	$(BIN)/pytest tests -m quick -n 2 --quiet

gpu: .venv/installed-dev
	HOTFIRE_TESTS_NEED_GPU=1 $(BIN)/pytest tests -m gpu

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed
