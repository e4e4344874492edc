# `docker compose up` serves config/ on http://127.0.0.1:8080. docs/operations.md lists the variables.

name: toolyard

services:
  toolyard:
    build:
      context: .
      target: ${TOOLYARD_TARGET:-runtime}
      args: [BUILD_IMAGE, RUNTIME_IMAGE]
    env_file:
      - {path: .env, required: false} # for the variables that your config names
    environment:
      DATABASE_URL: postgres://toolyard:${POSTGRES_PASSWORD:-toolyard}@postgres/toolyard
      # A key turns auth on. Without one anybody who reaches the port is let in, so it is on loopback only.
      TOOLYARD_API_KEY: ${TOOLYARD_API_KEY:-}
      TOOLYARD_ANONYMOUS: "true"
      TOOLYARD_ALLOWED_HOSTS: ${TOOLYARD_ALLOWED_HOSTS:-toolyard}
    ports:
      - 127.0.0.1:${TOOLYARD_PORT:-8080}:8080
    volumes:
      - ${TOOLYARD_CONFIG_DIR:-./config}:/app/config:ro
      - data:/data
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, toolyard, health]
      interval: 5s
      timeout: 5s
      start_period: 30s
    restart: unless-stopped
    stop_grace_period: 1m # for running batches to finish
    init: true
    read_only: true
    tmpfs: ["/tmp:exec,mode=1777"] # sandboxed processes have their private folders here
    cap_drop: [ALL]
    security_opt: [no-new-privileges]

  postgres:
    image: ${POSTGRES_IMAGE:-postgres:17-bookworm}
    user: postgres
    environment:
      POSTGRES_USER: toolyard
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-toolyard}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because while it sets itself up it already answers on its Unix socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=toolyard]
      interval: 2s
      timeout: 5s
      start_period: 60s
    restart: unless-stopped
    cap_drop: [ALL]
    security_opt: [no-new-privileges]

volumes:
  data:
  postgres:
