# `make up` writes the secrets to .env on first use.
name: syncledger

x-database: &database
  image: ${POSTGRES_IMAGE:-postgres:17}
  restart: unless-stopped
  healthcheck:
    # Over TCP: the server that runs during initialisation listens on its socket only.
    test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "syncledger", "--dbname", "postgres"]
    interval: 2s
    retries: 30

x-telemetry: &telemetry
  SYNCLEDGER_TRACES:
  OTEL_EXPORTER_OTLP_ENDPOINT:
  SYNCLEDGER_METRICS_PORT:
  # A container's loopback is out of a scraper's reach. The port is not published.
  SYNCLEDGER_METRICS_HOST: ${SYNCLEDGER_METRICS_HOST:-0.0.0.0}

x-service: &service
  image: syncledger:local
  pull_policy: never
  environment: &environment
    <<: *telemetry
    SYNCLEDGER_DATABASE_URL: postgresql://syncledger:${LEDGER_PASSWORD:?run make up}@ledger/ledger
    SYNCLEDGER_FOUNDATION_URL: ${FOUNDATION_SERVICE_URL:-postgresql://syncledger:${FOUNDATION_PASSWORD}@foundation/foundation}
    SYNCLEDGER_FOUNDATION_TOKEN: ${FOUNDATION_TOKEN:-}
    SYNCLEDGER_ADMIN_KEY: ${SYNCLEDGER_ADMIN_KEY:?run make up}
    SYNCLEDGER_AUTHORITY_TIMEOUT:
    SYNCLEDGER_LEDGER_TIMEOUT:
    SYNCLEDGER_CLAIM_SECONDS:
    SYNCLEDGER_MAX_REQUESTS:
    SYNCLEDGER_MAX_STREAMS:
    SYNCLEDGER_OIDC_ISSUER:
    SYNCLEDGER_OIDC_AUDIENCE:
    SYNCLEDGER_OIDC_SUBJECT_CLAIM:
    SYNCLEDGER_OIDC_ACCEPT_ID_TOKENS:
    SYNCLEDGER_PUBLIC_URL:
    SYNCLEDGER_CORS_ORIGINS:
    SYNCLEDGER_MCP:
    SYNCLEDGER_MCP_SCOPES:
    SYNCLEDGER_PRIVATE_NETWORK:
    SYNCLEDGER_POOL_SIZE:
    OTEL_SERVICE_NAME: ${OTEL_SERVICE_NAME:-syncledger}

services:
  ledger:
    <<: *database
    environment:
      POSTGRES_USER: syncledger
      POSTGRES_PASSWORD: ${LEDGER_PASSWORD:?run make up}
      POSTGRES_DB: ledger
      PGDATA: /var/lib/postgresql/data
    ports: ["127.0.0.1:${LEDGER_PORT:-5441}:5432"]
    volumes: ["ledger:/var/lib/postgresql/data"]

  foundation:
    <<: *database
    environment:
      POSTGRES_USER: syncledger
      POSTGRES_PASSWORD: ${FOUNDATION_PASSWORD:?run make up}
      POSTGRES_DB: foundation
      PGDATA: /var/lib/postgresql/data
    ports: ["127.0.0.1:${FOUNDATION_PORT:-5442}:5432"]
    volumes: ["foundation:/var/lib/postgresql/data"]

  migrate:
    <<: *service
    build:
      context: .
      args: [PYTHON_IMAGE]
    command: ["migrate"]
    environment:
      <<: *environment
      SYNCLEDGER_FOUNDATION_URL: &foundation-database postgresql://syncledger:${FOUNDATION_PASSWORD:?run make up}@foundation/foundation
    depends_on:
      ledger: { condition: service_healthy }
      foundation: { condition: service_healthy }

  api:
    <<: *service
    restart: unless-stopped
    stop_grace_period: 30s
    ports: ["127.0.0.1:${API_PORT:-8000}:8000"]
    depends_on:
      migrate: { condition: service_completed_successfully }
    healthcheck:
      test: ["CMD", "python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 2s
      retries: 30

  executor:
    <<: *service
    command: ["executor"]
    environment:
      <<: *environment
      OTEL_SERVICE_NAME: ${OTEL_SERVICE_NAME:-syncledger}-executor
    restart: unless-stopped
    stop_grace_period: 30s
    depends_on:
      migrate: { condition: service_completed_successfully }

  # SYNCLEDGER_PRIVATE_NETWORK=true COMPOSE_PROFILES=foundation-service FOUNDATION_SERVICE_URL=http://foundation-service:8001 make up
  foundation-service:
    <<: *service
    profiles: [foundation-service]
    command: ["foundation", "serve", "--host", "0.0.0.0"]
    restart: unless-stopped
    environment:
      <<: *telemetry
      OTEL_SERVICE_NAME: ${OTEL_SERVICE_NAME:-syncledger}-foundation
      SYNCLEDGER_FOUNDATION_URL: *foundation-database
      SYNCLEDGER_FOUNDATION_TOKEN: ${FOUNDATION_TOKEN:-}
      SYNCLEDGER_AUTHORITY_TIMEOUT:
    depends_on:
      migrate: { condition: service_completed_successfully }
    healthcheck:
      test: ["CMD", "python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:8001/healthz')"]
      interval: 2s
      retries: 30

volumes:
  ledger:
  foundation:
