PYTHON ?= python3
BIN := .venv/bin
# `make UV=uv` installs with uv, which is several times quicker than pip.
pip_install = $(if $(UV),$(UV) pip install --python $(1)/bin/python,$(1)/bin/python -m pip install) --quiet
# Three workers for two cores, since some tests mostly wait for a server.
IN_PARALLEL := --numprocesses 3 --dist loadfile --no-loadscope-reorder

export DAGSTER_DISABLE_TELEMETRY := 1
export DBT_SEND_ANONYMOUS_USAGE_STATS := false
export DO_NOT_TRACK := 1
# Many images set this. uv installs no bytecode, so each process would compile Dagster afresh.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-oldest test-oldest-quick test-cluster lint

install: .venv/installed .tools/dpone/installed

.venv/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(call pip_install,.venv) --editable '.[dev]'
	$(BIN)/python -m compileall -q dpone_impact_dagster
	touch $@

# dpone pins an older sqlglot, so the interop tests run it from an environment of its own.
# It does not run on Python 3.13, and with no older one at hand those tests skip.
.tools/dpone/installed:
	mkdir -p .tools/dpone
	for python in $(PYTHON) python3.12 python3.11; do \
		$$python -c 'import sys; sys.exit(sys.version_info >= (3, 13))' 2>/dev/null || continue; \
		$$python -m venv .tools/dpone && $(call pip_install,.tools/dpone) dpone==0.88.0; \
		exit; \
	done
	touch $@

# moto and s3fs want different versions of botocore, so the S3 server lives apart.
.tools/cluster/installed: pyproject.toml
	$(PYTHON) -m venv .tools/cluster
	.tools/cluster/bin/python -m pip install --quiet --editable '.[postgres,s3]' \
		'dagster-celery>=0.29.27' 'dagster-postgres>=0.29.27' redis pytest hypothesis
	$(PYTHON) -m venv .tools/s3
	.tools/s3/bin/python -m pip install --quiet 'moto[s3]' flask flask-cors
	touch $@

# Every dependency that pyproject.toml names, at its floor. pip cannot resolve downwards, and uv can.
.tools/oldest/installed: pyproject.toml
	$(PYTHON) -m venv .tools/oldest
	.tools/oldest/bin/python -m pip install --quiet uv
	.tools/oldest/bin/uv pip install --quiet --python .tools/oldest/bin/python \
		--resolution lowest-direct --editable '.[chdb,dbt,demo,dev,postgres]'
	touch $@

demo: .venv/installed
	$(BIN)/dpone-impact demo .demo

test: install
	$(BIN)/pytest $(IN_PARALLEL)

test-oldest: .tools/oldest/installed .tools/dpone/installed
	.tools/oldest/bin/pytest $(IN_PARALLEL)

# What differs most between versions: SQL's forms, typer's flags, Dagster's definitions, and what
# we ask of croniter and Apprise.
test-oldest-quick: .tools/oldest/installed
	.tools/oldest/bin/pytest --numprocesses 2 tests/released tests/notify \
		tests/lineage/test_sql_dialects.py tests/lineage/test_dbt.py \
		'tests/lineage/test_sql_forms.py::test_the_engine_agrees[duckdb]' \
		tests/gate/test_environments.py tests/orchestration/test_private_api.py

# Needs PostgreSQL and Redis: apt-get install postgresql redis-server
test-cluster: .tools/cluster/installed
	.tools/cluster/bin/pytest tests/cluster/end_to_end.py --capture=no

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
