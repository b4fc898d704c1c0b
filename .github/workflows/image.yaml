# Publishes the image for amd64 and arm64 when a tag such as v0.2.0 is pushed.
#
# The repository's variable REGISTRY names the registry's host. For another registry than GitHub's own, also set the
# secrets REGISTRY_USER and REGISTRY_PASSWORD.
name: Publish the image

on:
  push:
    tags: ["v*"]

permissions:
  contents: read
  packages: write

env:
  REGISTRY: ${{ vars.REGISTRY }}
  REGISTRY_USER: ${{ secrets.REGISTRY_USER || github.actor }}

jobs:
  build:
    strategy:
      matrix:
        # Each on a machine of its own kind: under emulation the build takes hours.
        include:
          - { arch: amd64, runner: ubuntu-24.04 }
          - { arch: arm64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: scripts/publish build "$ARCH"
        env:
          ARCH: ${{ matrix.arch }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}

  join:
    needs: build
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: scripts/publish join amd64 arm64
        env:
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
