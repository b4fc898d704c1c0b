# The image is built from this checkout, unless .env names one in EVIE_DOCKER_IMAGE.
services:
  image:
    build:
      context: ..
      target: ${EVIE_IMAGE_TARGET:-default}
      args:
        AGENTS: ${EVIE_AGENTS:-}
  image-named:
    image: ${EVIE_DOCKER_IMAGE:-none}
