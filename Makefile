# Each target sets up what it needs in .venv. Choose the interpreter with `make PYTHON=python3.12 test`.

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Much of the time goes on compiling kernels, which takes one core. With a worker on each, numpy's threads only spin.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile
PEPTIDE := data/peptide.pdb --forcefield amber14-all.xml --forcefield amber14/tip3p.xml

# Without bytecode, each process that the tests start would compile the package anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-sample docs lint clean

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

# A few of the exhaustive tests: every kernel under Oclgrind, runs that are killed, and GROMACS's function types.
test-sample: $(VENV)/installed-test
	$(PYTEST) -m sample

docs: $(VENV)/installed-docs
	$(BIN)/sphinx-build --quiet --fail-on-warning docs build/manual
	@echo "The manual is build/manual/index.html"

lint: $(VENV)/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

clean:
	rm -rf .conda .venv build demo dist

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(VENV)/installed-%: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[$*]"
	touch $@ $(VENV)/installed
