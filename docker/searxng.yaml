# A search server that only Evie reaches. compose.yaml takes the second of these once .env has EVIE_SEARXNG.
services:
  searxng:
    extends: searxng-on
    profiles: [searxng]
  searxng-on:
    image: searxng/searxng
    environment:
      SEARXNG_SETTINGS_PATH: /evie/settings.yml
    volumes:
      - ./searxng-settings.yml:/evie/settings.yml:ro
    restart: unless-stopped
    logging:
      driver: json-file
      options:
        max-size: 1m
