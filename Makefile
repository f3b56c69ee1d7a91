# PYTHON only installs uv. uv then finds or downloads the interpreter PYTHON_VERSION.
PYTHON ?= python3
PYTHON_VERSION ?= $(shell cat .python-version)
VENV ?= .venv
# How to choose the dependencies' versions.
VERSIONS ?= --constraints constraints.txt
BIN = $(VENV)/bin
UV = .venv-uv/bin/uv
INSTALL = $(UV) pip install --quiet --compile-bytecode --python $(BIN)/python $(VERSIONS) --editable

.PHONY: demo test test-all lint docs dist test-oldest test-newest constraints

demo: $(VENV)/.installed
	$(BIN)/ascjax demo

test: $(VENV)/.installed-dev
	$(BIN)/pytest -n 2 --dist loadfile -m 'not slow'

test-all: $(VENV)/.installed-dev
	$(BIN)/pytest -n 2 --dist loadfile

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.installed-dev
	$(BIN)/mkdocs build --strict --quiet

dist: | $(UV)
	$(UV) build --python $(PYTHON_VERSION)

test-oldest:
	$(MAKE) test VENV=.venv-oldest PYTHON_VERSION=3.12 VERSIONS='--resolution lowest-direct'

test-newest:
	$(MAKE) test VENV=.venv-newest VERSIONS=--upgrade

constraints: | $(UV)
	$(UV) pip compile --quiet --upgrade --extra dev --universal --python-version 3.12 --no-header --no-annotate \
		--output-file constraints.txt pyproject.toml

# Run outside the clone: pyenv's python3 fails beside a .python-version that names a version it lacks.
$(UV):
	cd / && $(PYTHON) -m venv "$(CURDIR)/.venv-uv"
	.venv-uv/bin/python -m pip install --quiet uv

$(VENV)/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv --quiet --clear --python $(PYTHON_VERSION) $(VENV)

$(VENV)/.installed: $(VENV)/pyvenv.cfg pyproject.toml constraints.txt
	$(INSTALL) .
	touch $@

$(VENV)/.installed-dev: $(VENV)/pyvenv.cfg pyproject.toml constraints.txt
	$(INSTALL) '.[dev]'
	touch $@ $(VENV)/.installed
