VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
VENV ?= .venv
BIN = $(VENV)/bin
INTERPRETER = $(BIN)/python$(VERSION)
LABEL_STUDIO_PYTHON ?= python3.13
LABEL_STUDIO_VENV ?= $(VENV)/label-studio

.PHONY: serve test test-label-studio test-qgis lint deep install install-test

serve: install
	$(BIN)/tvseg serve $(ARGS)

test: install-test
	$(BIN)/python -m pytest --numprocesses auto --dist loadfile $(ARGS)

test-label-studio: install-test $(LABEL_STUDIO_VENV)/bin/label-studio
	TVSEG_TEST_LABEL_STUDIO=$(LABEL_STUDIO_VENV)/bin/label-studio \
	    $(BIN)/python -m pytest tests/annotation/real_label_studio.py $(ARGS)

# Needs Debian's python3-qgis and qgis-providers.
test-qgis: install-test
	$(BIN)/python -m pytest tests/export/real_qgis.py $(ARGS)

# Label Studio needs an older NumPy than tvseg, which has no wheel for Python 3.14.
$(LABEL_STUDIO_VENV)/bin/label-studio: | $(INTERPRETER)
	$(LABEL_STUDIO_PYTHON) -m venv --clear $(LABEL_STUDIO_VENV)
	$(LABEL_STUDIO_VENV)/bin/pip install --no-compile --only-binary numpy label-studio

lint: install-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

deep: install
	$(BIN)/tvseg install deep $(ARGS)

install: $(VENV)/.installed
install-test: $(VENV)/.installed-test

# An environment of another Python version is replaced.
$(INTERPRETER):
	@$(PYTHON) -c '' 2>/dev/null || { echo "tvseg needs Python $(VERSION): install it (uv python install $(VERSION)), or run make with PYTHON=/path/to/it." >&2; exit 1; }
	$(PYTHON) -m venv $(if $(wildcard $(VENV)/pyvenv.cfg),--clear) $(VENV)

$(VENV)/.installed: pyproject.toml | $(INTERPRETER)
	$(BIN)/pip install --editable .
	touch $@

$(VENV)/.installed-test: pyproject.toml | $(INTERPRETER)
	$(BIN)/pip install --no-compile --editable ".[test]"
	touch $@ $(VENV)/.installed
