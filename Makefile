BIN := .conda/bin
INSTALL := $(BIN)/python -m pip install -q --root-user-action=ignore

.PHONY: env extras demo test test-all lint gallery benchmark

env: .conda/.built .conda/.compiled

.conda/.compiled: $(shell find meanfield -name '*.py') | .conda/.built
	$(BIN)/python -m compileall -q meanfield
	$(BIN)/python scripts/compile_kernels.py
	@touch $@

.conda/.built: environment.yml pyproject.toml
	python3 scripts/make_env.py environment.yml $(if $(wildcard .conda/.extras),environment-extras.yml)
	$(INSTALL) --no-deps --no-build-isolation -e .
	touch $@

# PyTorch, VTK and Selenium, without which a few tests are skipped.
extras: .conda/.extras

.conda/.extras: environment-extras.yml | env
	python3 scripts/make_env.py environment.yml environment-extras.yml
	$(INSTALL) import-linter
	touch $@

demo: env
	@$(BIN)/meanfield demo

test: env
	$(BIN)/python -m pytest -q -n 2 -m "not full"

test-all: extras
	$(BIN)/python -m pytest -q -n 2

lint: extras
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

gallery: extras
	$(BIN)/python docs/make_gallery.py

.peers/.built: benchmarks/peers/requirements.txt | env
	$(BIN)/python -m venv .peers
	.peers/bin/python -m pip install -q -r $<
	touch $@

benchmark: extras .peers/.built
	@$(BIN)/python benchmarks/side_by_side.py $(ARGS)
