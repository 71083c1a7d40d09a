PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# Naming another Python makes the environment anew.
INSTALLED := $(VENV)/installed-$(shell $(PYTHON) -c 'import sys; print(sys.implementation.cache_tag)')

.PHONY: demo test test-all lint reference

demo: $(INSTALLED)
	$(BIN)/leansvm train digits
	$(BIN)/leansvm select digits --budget 100

test: CHOSEN = -m 'not slow'

# Idle threads of BLAS and LIBSVM would spin on the cores that the other tests need.
test test-all: $(INSTALLED)-test
	OPENBLAS_NUM_THREADS=1 OMP_WAIT_POLICY=passive \
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(CHOSEN)

lint: $(INSTALLED)-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

reference: $(INSTALLED)
	$(BIN)/pip install --quiet --editable '.[reference]'
	$(BIN)/python docs/reference.py

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv $(if $(wildcard $(VENV)/installed*),--clear) $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(INSTALLED)-test: $(INSTALLED)
	$(BIN)/pip install --quiet --editable '.[test]'
	$(BIN)/pip install --quiet --no-deps --group imbalanced-learn
	touch $@
