PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo servers quick test lint bench torture live fuzz limits breaks slips compat install-check docs pins

demo: .venv/product
	@$(BIN)/python examples/handbook/demo.py .demo

servers:
	tests/servers/install.sh

QUICK := model job ledger access clients pipeline/test_archives.py pipeline/test_rules.py pipeline/test_attributes.py \
	sync safety cli released sources/sql sources/files/test_source.py sources/web targets/test_local.py \
	test_any_system.py test_breaks.py test_docs.py test_imports.py

quick: .venv/development
	INDEXFEED_SKIP_SERVERS=1 $(BIN)/pytest -q -rfE -n 3 --dist loadgroup $(addprefix tests/,$(QUICK)) \
		--ignore tests/sync/test_convergence.py

test: .venv/development
	$(BIN)/pytest -q -n 3 --dist loadgroup

lint: .venv/development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/development
	@status=0; for one in start rows checksums 'files first' 'files unchanged' office scans 'growth rows' 'growth files' \
		'shapes readers' 'shapes archives' 'shapes sources' plugins opensearch live trimming hybrid smb web service operating cluster; do \
		$(BIN)/python -m benchmarks.$$one || status=1; done; exit $$status

torture live fuzz limits breaks slips compat: .venv/development
	$(BIN)/python -m proof.$@

install-check: .venv/development
	$(BIN)/python -m proof.install

docs: .venv/development
	$(BIN)/python -m docs.settings_page > docs/settings.md

pins: .venv/development
	$(BIN)/pip install -q uv
	echo '# Exact versions for `make test` and `make demo`. `make pins` writes this file.' > requirements.new
	$(BIN)/uv pip compile pyproject.toml --all-extras --group dev --universal --python-version 3.11 \
		--no-header --no-annotate >> requirements.new
	mv requirements.new requirements.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("indexfeed needs Python 3.11 or later; name one with make PYTHON=...")'
	$(PYTHON) -m venv .venv

.venv/product: pyproject.toml requirements.txt | $(BIN)/python
	$(BIN)/pip install -q -c requirements.txt -e .
	@touch $@

.venv/development: pyproject.toml requirements.txt | $(BIN)/python
	$(BIN)/pip install -q -r requirements.txt -e .
	@touch $@
