# compose.yaml picks one of these by whether .env has TELEGRAM_BOT_TOKEN (-bot) and EVIE_WEB_URL (-on).
services:
  # With only a token, no port is published.
  web-bot:
    extends:
      file: image.yaml
      service: image${EVIE_DOCKER_IMAGE:+-named}
  published:
    extends: web-bot
    ports:
      - ${EVIE_WEB_PORT:-7463}:7463
  # With neither, the web app is the way in. Evie does not listen if her config has a token.
  web:
    extends: published
    environment:
      EVIE_SETUP_LISTEN: 0.0.0.0:7463
      EVIE_PUBLISHED_PORT: ${EVIE_WEB_PORT:-7463}
  web-on:
    extends: published
    environment:
      EVIE_WEB_LISTEN: 0.0.0.0:7463
  web-bot-on:
    extends: web-on
