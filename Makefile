VENV := .venv
BIN := $(VENV)/bin
PYTHON ?= python3 python3.13 python3.12 python3.11 python3.14 python
SEED ?= 1
AIRFLOW_VENV ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/streamlineage/airflow
DBT_VENV ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/streamlineage/dbt
SPARK_VENV ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/streamlineage/spark
ENGINES ?= dbt spark airflow debezium kafka flink keycloak
COMPOSE ?= docker compose
# It depends only on its own binaries, at the same version, so this pin needs no lock file.
BIOME := @biomejs/biome@2.6.12

.DEFAULT_GOAL := help
.PHONY: help demo quick test test-long bytecode e2e e2e-dbt e2e-spark e2e-airflow e2e-debezium e2e-kafka e2e-flink e2e-keycloak test-airflow bench chaos fuzz lint reference schemas vendor screenshot check-deploy

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "make %-14s%s\n", $$1, $$2 }' Makefile

demo: $(VENV)/.installed ## Run the processor on sample events, with a local Kafka
	$(BIN)/streamlineage demo

quick: bytecode ## Run the tests that need no Kafka, browser or other server, in about a minute
	$(BIN)/pytest -n 2 --dist worksteal --quick

test: bytecode ## Run the tests, on real Kafka
	$(BIN)/pytest -n 3 --dist worksteal -m 'not long'

test-long: bytecode ## Run the long fault and outage tests, and the costliest property tests at full size
	FULL_SIZE=1 $(BIN)/pytest -n 3 --dist worksteal -m 'long or sized'

# Where PYTHONDONTWRITEBYTECODE is set, each of the hundreds of processes that tests start would compile the source again.
bytecode: $(VENV)/.installed-dev
	@$(BIN)/python -m compileall -q src

e2e: $(ENGINES:%=e2e-%) ## Run real engines, which it installs, and check their graph; ENGINES=dbt runs one

e2e-dbt: $(VENV)/.installed-dev $(DBT_VENV)/.installed
	DBT_VENV=$(DBT_VENV) $(BIN)/pytest tests/e2e/run_dbt.py

e2e-spark: $(VENV)/.installed-dev $(SPARK_VENV)/.installed
	SPARK_VENV=$(SPARK_VENV) $(BIN)/pytest tests/e2e/run_spark.py

e2e-airflow: $(VENV)/.installed-dev $(AIRFLOW_VENV)/.installed $(SPARK_VENV)/.installed
	AIRFLOW_VENV=$(AIRFLOW_VENV) SPARK_VENV=$(SPARK_VENV) $(BIN)/pytest tests/e2e/run_airflow.py

e2e-debezium: $(VENV)/.installed-dev
	$(BIN)/pytest tests/e2e/run_debezium.py

e2e-kafka: $(VENV)/.installed-dev
	$(BIN)/pytest tests/e2e/run_kafka.py

e2e-flink: $(VENV)/.installed-dev
	$(BIN)/pytest tests/e2e/run_flink.py

e2e-keycloak: $(VENV)/.installed-dev
	$(BIN)/pytest tests/e2e/run_keycloak.py

test-airflow: $(VENV)/.installed-dev $(AIRFLOW_VENV)/.installed ## Reconcile with a real Airflow, which it installs
	AIRFLOW_VENV=$(AIRFLOW_VENV) $(BIN)/pytest -rP tests/e2e/reconcile_airflow.py

bench: $(VENV)/.installed-dev ## Measure speed and memory; PARTS=throughput runs one part (Linux)
	$(BIN)/python -m benchmarks $(PARTS)

chaos: $(VENV)/.installed-dev ## Inject faults into real workers and brokers; SEED=2 picks another run, LOAD=backlog one load (Linux)
	$(BIN)/python -m tests.chaos --seed $(SEED) $(LOAD:%=--load %)

fuzz: $(VENV)/.installed-dev ## Send the HTTP API generated requests; SEED=2 picks another run
	FUZZ_EXAMPLES=150 FUZZ_SEED=$(SEED) $(BIN)/pytest -rP --show-capture=stdout tests/server/test_fuzz.py

lint: $(VENV)/.installed-dev ## Check style, formatting, types, the direction of imports and the page's JavaScript (needs npm)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy src
	$(BIN)/lint-imports --no-cache --no-logo
	@command -v npx >/dev/null || { echo "linting the page's JavaScript needs npm: install Node.js" >&2; exit 1; }
	npx --yes $(BIOME) lint --error-on-warnings

reference: $(VENV)/.installed-dev ## Write docs/reference/ from the commands' help, the settings and the metrics
	$(BIN)/python -m tools.reference

schemas: $(VENV)/.installed ## Write schemas/, the rules' structs and the readers' defaults from the record models
	$(BIN)/python -m streamlineage.records.generate
	$(BIN)/python -m streamlineage.records.schemas schemas

vendor: | $(BIN)/pip ## Fetch the web page's libraries again, as tools/vendor.py pins them (needs npm)
	$(BIN)/python tools/vendor.py

screenshot: $(VENV)/.installed-dev ## Take the README's picture of the web page (needs Chromium)
	$(BIN)/python -m tools.screenshot

check-deploy: ## Validate docker-compose.yml (needs Docker Compose, but no engine)
	$(COMPOSE) config --quiet

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	@echo "Installing streamlineage into $(VENV)"
	@$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/pip
	@echo "Installing streamlineage and its development tools into $(VENV)"
	@$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@ $(VENV)/.installed

$(AIRFLOW_VENV)/.installed: tests/e2e/airflow-requirements.txt | $(BIN)/pip
	@echo "Installing Airflow into $(AIRFLOW_VENV)"
	@$(BIN)/python -m venv $(AIRFLOW_VENV)
	@$(AIRFLOW_VENV)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@

$(DBT_VENV)/.installed: tests/e2e/dbt-requirements.txt | $(BIN)/pip
	@echo "Installing dbt into $(DBT_VENV)"
	@$(BIN)/python -m venv $(DBT_VENV)
	@$(DBT_VENV)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@

$(SPARK_VENV)/.installed: tests/e2e/spark-requirements.txt | $(BIN)/pip
	@echo "Installing PySpark into $(SPARK_VENV)"
	@$(BIN)/python -m venv $(SPARK_VENV)
	@$(SPARK_VENV)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@

# The target is pip because a Python without ensurepip fails after it has made the rest.
$(BIN)/pip:
	@for python in $(PYTHON); do \
		if "$$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then \
			exec "$$python" -m venv $(VENV); \
		fi; \
	done; \
	echo "streamlineage needs Python 3.11 or newer: install it, or name it with make PYTHON=/path/to/python" >&2; \
	exit 1
