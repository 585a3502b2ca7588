# Two replicas behind a proxy, on one S3 store. Set NORMTRACE_API_KEYS and S3_SECRET, then:
# docker compose -f docker/compose.replicas.yaml up --build
name: normtrace-replicas

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: normtrace
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?set S3_SECRET to a secret for the store}

x-replica: &replica
  build:
    context: ..
    dockerfile: docker/Dockerfile
  environment:
    <<: *s3-keys
    NORMTRACE_API_KEYS: ${NORMTRACE_API_KEYS:?set NORMTRACE_API_KEYS to one or more keys}
    NORMTRACE_TEAM_KEYS: ${NORMTRACE_TEAM_KEYS:-}
    NORMTRACE_STORE: s3://normtrace
    AWS_ENDPOINT_URL: http://store:8333
    AWS_REGION: us-east-1
    AWS_ALLOW_HTTP: "true"
  depends_on:
    bucket: {condition: service_completed_successfully}
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  stop_grace_period: 40s # longer than NORMTRACE_DRAIN_SECONDS

services:
  replica-1: *replica
  replica-2: *replica

  proxy:
    image: caddy:2
    environment:
      REPLICAS: replica-1:8000 replica-2:8000
    ports:
      - 127.0.0.1:8000:8000
    volumes:
      - ./Caddyfile:/etc/caddy/Caddyfile:ro
    depends_on: [replica-1, replica-2]
    restart: unless-stopped

  # In production, use your own store in place of these two.
  store:
    image: chrislusf/seaweedfs:4.18
    command: server -dir=/data -s3 -master.telemetry=false -master.volumeSizeLimitMB=1024 -volume.max=200
    environment: *s3-keys
    volumes:
      - store:/data
    restart: unless-stopped

  bucket:
    image: chrislusf/seaweedfs:4.18
    entrypoint: [sh, -c]
    command:
      - |
        ask() { echo "$$1" | weed shell -master=store:9333; }
        until ask s3.bucket.list | grep -qw normtrace; do
          ask "s3.bucket.create -name normtrace"
          sleep 1
        done
    depends_on: [store]

volumes:
  store:
