# A gateway on a volume, and workers in containers of their own, so that no task can read the store or the admin token.
# Further settings go into gateway.env and worker.env, beside this file.
name: porpoise

x-common: &common
  image: ${IMAGE:-porpoise}
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # The image has its own. The engine's would show its variables to tasks.
  init: false

services:
  gateway:
    <<: *common
    command: [gateway]
    env_file: [{ path: gateway.env, required: false }]
    environment:
      PORPOISE_PLAINTEXT: "true"
      PORPOISE_WORKER_TOKEN: "${WORKER_TOKEN:?put one into .env, as from openssl rand -hex 32}:*"
    # Without TLS, only for this machine or a proxy on it.
    ports: ["127.0.0.1:${PORT:-7470}:7470"]
    volumes: ["data:/var/lib/porpoise", /tmp, /home/porpoise]
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:7470/readyz"]
      interval: 5s
      # A migration comes before the first answer.
      start_period: 1h

  worker:
    <<: *common
    command: [worker]
    # So that the gateway stops last, and records what the drain reports.
    depends_on: [gateway]
    env_file: [{ path: worker.env, required: false }]
    environment:
      PORPOISE_URL: http://gateway:7470
      PORPOISE_TOKEN: ${WORKER_TOKEN:?put one into .env, as from openssl rand -hex 32}
      PORPOISE_DRAIN_GRACE: 10m
    # Keep it above the drain grace and the kill grace together.
    stop_grace_period: 11m
    volumes: [/tmp, /home/porpoise]

volumes:
  data:
