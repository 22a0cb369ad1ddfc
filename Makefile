PYTHON ?= python3
BIN := .venv/bin
# MEMD_TEST_ALL=1 adds the slow cases. MEMD_TEST_MODEL=1 adds the test that downloads and runs the real embedding model.
SEMANTIC := .venv/.semantic

.PHONY: run test test-macos lint bench bench-peers e2e soak fuzz clean

run: .venv/.installed
	$(BIN)/python examples/demo.py

# Four workers even on two cores, since many tests wait for a daemon or the disk.
test: .venv/.installed $(if $(MEMD_TEST_MODEL),$(SEMANTIC))
	$(BIN)/pytest -q -n 4 --dist worksteal

# On Linux: the tests of the store, the daemon and the hooks again, under the conditions of macOS.
test-macos: .venv/.installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[macos-tests]'
	MEMD_TEST_MACOS=1 $(BIN)/pytest -q -n 4 tests/store tests/daemon tests/hooks tests/macos

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(SEMANTIC)
	$(BIN)/python -m bench

bench-peers: .venv/.installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[peers]'
	$(BIN)/python -m bench.peers

e2e: .venv/.installed
	$(BIN)/pytest -q e2e

soak: .venv/.installed
	$(BIN)/python -m soak

fuzz: .venv/.installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[fuzz]'
	$(BIN)/python -m fuzz
	$(BIN)/python -m fuzz limits

clean:
	rm -rf .venv

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@

$(SEMANTIC): .venv/.installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[semantic]'
	touch $@
