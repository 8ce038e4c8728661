PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c requirements.lock
# pip compiles what it installs, but not an editable checkout, and Python may be told not to.
COMPILE := $(BIN)/python -m compileall -q src

.PHONY: demo serve test lint bench lock

# Status 3 means done, with rejects, and the example's input has flaws on purpose.
demo: .venv/.installed build/orders.csv
	@$(COMPILE)
	$(BIN)/rowlift run examples/orders/pipeline.yaml -i build/orders.csv -o build/clean.csv || [ $$? = 3 ]

serve: .venv/.installed
	@$(COMPILE)
	$(BIN)/python examples/devices/simulate.py $(ARGS)

test: .venv/.installed-dev
	@$(COMPILE)
	$(BIN)/pytest -q -n auto --dist loadgroup $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

# Needs uv.
lock:
	uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header \
		--no-annotate --output-file requirements.lock pyproject.toml

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) -e .
	touch $@

.venv/.installed-dev: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) -e '.[dev]'
	touch $@ .venv/.installed

build/orders.csv: examples/orders/make_orders.py
	mkdir -p build
	$(PYTHON) $< $@ 500000
