# NORMTRACE_API_KEYS=$(openssl rand -hex 32) docker compose -f docker/compose.yaml up --build
name: normtrace

services:
  normtrace:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    environment:
      NORMTRACE_API_KEYS: ${NORMTRACE_API_KEYS:?set NORMTRACE_API_KEYS to one or more keys}
      NORMTRACE_TEAM_KEYS: ${NORMTRACE_TEAM_KEYS:-}
    ports:
      - 127.0.0.1:8000:8000
    volumes:
      - data:/data
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    stop_grace_period: 40s # longer than NORMTRACE_DRAIN_SECONDS

volumes:
  data:
