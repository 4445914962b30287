PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
IMAGE := syncledger:local

.PHONY: run test demo install check openapi pins up down image test-compose test-install chaos bench

run: $(INSTALLED)
	$(BIN)/syncledger serve $(ARGS)

# With more workers than cores, healthy calls would miss the fault tests' short deadlines.
test: $(INSTALLED)
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal $(ARGS)

test-install: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 tests/install $(ARGS)

demo: $(INSTALLED)
	$(BIN)/syncledger demo

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

check: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m migrations check

openapi: $(INSTALLED)
	$(BIN)/python -m openapi

pins:
	$(BIN)/pip freeze --exclude-editable > constraints.txt

chaos: $(INSTALLED)
	$(BIN)/python -m tests.faults.chaos $(ARGS)

bench: $(INSTALLED)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[bench]'
	$(BIN)/python -m benchmarks $(ARGS)

up: .env
	docker compose up --build --detach --wait
	@echo "Serving on http://$$(docker compose port api 8000). The admin key is in .env."

down:
	docker compose --profile foundation-service down

.env:
	umask 077 && $(PYTHON) -c 'import secrets; [print(f"{name}={secrets.token_hex(24)}") for name in ("LEDGER_PASSWORD", "FOUNDATION_PASSWORD", "FOUNDATION_TOKEN", "SYNCLEDGER_ADMIN_KEY")]' > $@.partial
	mv $@.partial $@

image:
	docker build --tag $(IMAGE) .

# Uses the image as it is, if there is one. `make image` rebuilds it.
test-compose: $(INSTALLED)
	docker image inspect $(IMAGE) > /dev/null 2>&1 || $(MAKE) image
	$(BIN)/pytest --compose tests/outage $(ARGS)
