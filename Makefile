# Each target installs what it needs into $(VENV). To use another environment: make test VENV=path
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
INSTALL := "$(BIN)/python" -m pip install --quiet --disable-pip-version-check
# The release that the tests and benchmarks compare against.
TORCH := torch==2.13.0

.PHONY: demo test lint bench gpu-check

demo: $(VENV)/.installed
	"$(BIN)/python" examples/demo.py

test: $(VENV)/.installed-test
	"$(BIN)/pytest" -n 2 --dist worksteal $(ARGS)

# The repository is the package, and mypy takes a package's name from its folder.
lint: $(VENV)/.installed-test $(VENV)/.installed-lint
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	folder=$$(mktemp -d) && trap 'rm -r "$$folder"' EXIT && cd "$$folder" \
		&& ln -s "$(CURDIR)" cellc && "$(BIN)/mypy" --config-file cellc/pyproject.toml -p cellc

bench: $(VENV)/.installed-bench
	"$(BIN)/python" -m benchmarks $(ARGS)

gpu-check: $(VENV)/.installed-test
	"$(BIN)/python" -m benchmarks.gpu $(ARGS)

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv "$(VENV)"

$(VENV)/.installed: pyproject.toml | $(VENV)/pyvenv.cfg
	$(INSTALL) --editable .
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(VENV)/pyvenv.cfg
	$(INSTALL) $(TORCH) --editable ".[$*]"
	touch $@
