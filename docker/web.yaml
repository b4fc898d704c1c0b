# compose.yaml takes the second of these once .env has EVIE_WEB_URL, and until then publishes no port.
services:
  web:
    extends:
      file: image.yaml
      service: image${EVIE_DOCKER_IMAGE:+-named}
  web-on:
    extends: web
    environment:
      EVIE_WEB_LISTEN: 0.0.0.0:7463
    ports:
      - ${EVIE_WEB_PORT:-7463}:7463
