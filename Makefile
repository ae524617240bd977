# Each target sets up what it needs in .venv. Choose the interpreter with `make PYTHON=python3.12 test`.

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Most of the time goes on compiling kernels, which takes one core.
PYTEST := $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile
PEPTIDE := data/peptide.pdb --forcefield amber14-all.xml --forcefield amber14/tip3p.xml

.PHONY: demo test test-slow lint clean

demo: $(VENV)/installed
	mkdir -p demo
	$(BIN)/nbocl run $(PEPTIDE) --steps 2500 --pressure 1 --seed 1 -o demo/run.nc --force
	$(BIN)/nbocl rerun $(PEPTIDE) -t demo/run.nc --bonded -o demo/energies.csv --force
	@cat demo/energies.csv

test: $(VENV)/installed-test
	$(PYTEST) -m "not slow and not exhaustive"

# The second run gives the GPU's kernels a test on any device.
test-slow: $(VENV)/installed-test
	$(PYTEST) -m slow
	NBOCL_KERNELS=portable $(PYTEST) tests/engine/test_pair_list.py tests/dynamics/test_stepping.py

lint: $(VENV)/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

clean:
	rm -rf .conda .venv build demo dist

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(VENV)/installed-%: $(VENV)/installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[$*]"
	touch $@
