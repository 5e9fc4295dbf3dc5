# Replicas of the service behind nginx, at http://localhost:8000.

x-hardening: &hardening
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  tvseg:
    <<: *hardening
    build:
      context: .
      target: ${TVSEG_TARGET:-runtime}
    environment:
      - TVSEG_API_KEY
      - TVSEG_CORS_ORIGINS
      - TVSEG_DEADLINE_SECONDS
      - TVSEG_LABEL_STUDIO_TOKEN
      - TVSEG_LABEL_STUDIO_URL
      - TVSEG_MAX_MEGAPIXELS
      - TVSEG_MAX_UPLOAD_MB
      - TVSEG_MEMORY_MB
      - TVSEG_QUEUE_SIZE
      - TVSEG_MODEL_DIR=/models
    volumes:
      - models:/models:ro
    deploy:
      replicas: ${TVSEG_REPLICAS:-2}
      resources:
        limits:
          memory: ${TVSEG_REPLICA_MEMORY:-6g}
    init: true
    restart: unless-stopped
    stop_grace_period: 1h  # A replica exits by itself, within 3 x TVSEG_DEADLINE_SECONDS.

  nginx:
    <<: *hardening
    image: nginx:stable-alpine
    entrypoint: [nginx, -p, /tmp, -e, stderr, -c, /etc/tvseg/nginx.conf]
    user: nginx
    ports:
      - 127.0.0.1:${TVSEG_PORT:-8000}:8080
    depends_on:
      tvseg:
        condition: service_healthy
    read_only: true
    volumes:
      - ./deploy/nginx.conf:/etc/tvseg/nginx.conf:ro
      - /tmp
    restart: unless-stopped
    stop_signal: SIGQUIT  # Finish accepted requests.
    stop_grace_period: 1h

  # Trains into the volume that the replicas read: see docs/deployment.md.
  train:
    <<: *hardening
    profiles: [train]
    build:
      context: .
      target: train
    environment:
      - TVSEG_MODEL_DIR=/models
    volumes:
      - models:/models
    init: true
    network_mode: none

volumes:
  models:
