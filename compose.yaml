# It needs no change. Settings go in the web app or in .env (see .env.example), and all else in compose.override.yaml.
services:
  evie:
    extends:
      file: docker/web.yaml
      service: web${TELEGRAM_BOT_TOKEN:+-bot}${EVIE_WEB_URL:+-on}
    env_file:
      - path: .env
        required: false
    environment:
      # In .env these name directories of the host.
      EVIE_NOTES_DIR: /notes
      EVIE_STATE_DIR: /state
      EVIE_MEMBERS_DIR: /members
      EVIE_SEARXNG_URL: ${EVIE_SEARXNG:+http://searxng:8080}
    volumes:
      - ${EVIE_NOTES_DIR:-./data/notes}:/notes
      - ${EVIE_SCRIPTS_DIR:-./data/scripts}:/scripts:ro
      - ${EVIE_CONFIG_DIR:-./data/config}:/config
      - ${EVIE_STATE_DIR:-./data/state}:/state
      - ${EVIE_MEMBERS_DIR:-./data/members}:/members
      # Only its owner is looked at: new notes belong to whoever owns the checkout.
      - ./compose.yaml:/host/checkout:ro
      - type: bind
        source: ${EVIE_LOCALTIME:-/etc/localtime}
        target: /host/localtime
        read_only: true
    extra_hosts:
      - host.docker.internal:host-gateway
    read_only: true
    tmpfs:
      - /tmp:mode=1777
    cap_drop: [ALL]
    # For the entrypoint, which hands over new directories and becomes the user. Evie has none.
    cap_add: [CHOWN, SETUID, SETGID]
    # The entrypoint also sets no-new-privileges. Docker from Ubuntu's snap cannot start a container with that option.
    pids_limit: 1024
    restart: unless-stopped
    # A shutdown takes under 20 seconds.
    stop_grace_period: 30s
    logging:
      driver: json-file
      options:
        max-size: 10m
        max-file: "3"

  # It starts only if .env has EVIE_SEARXNG.
  searxng:
    extends:
      file: docker/searxng.yaml
      service: searxng${EVIE_SEARXNG:+-on}

  # docker compose run --rm -T restore < BACKUP. Unlike Evie, it may write .env and the scripts.
  restore:
    extends: evie
    profiles: [restore]
    entrypoint: [/usr/local/lib/evie/restore]
    restart: "no"
    volumes:
      - ${EVIE_SCRIPTS_DIR:-./data/scripts}:/scripts
      - .:/clone
