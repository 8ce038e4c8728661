# The example project, with its store in a volume. Set ROWLIFT_TOKEN, then: docker compose up
name: rowlift
services:
  rowlift:
    build: ..
    image: rowlift:0.2.0
    init: true
    restart: unless-stopped
    stop_grace_period: 90s
    ports: ["127.0.0.1:9898:9898"]
    environment:
      ROWLIFT_TOKEN: ${ROWLIFT_TOKEN:?set it to a long random text}
      ROWLIFT_PROJECT_ID: devices
      ROWLIFT_ALLOW_HOST: rowlift
    volumes:
      - project:/opt/app/project
      - ../examples/devices/pipelines:/opt/app/project/pipelines:ro
      - ./derived/transformers:/opt/app/custom:ro
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
volumes:
  project:
