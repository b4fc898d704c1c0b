# shellcheck shell=bash disable=SC2154 # scripts/setup sets $tools.
# Builds the image for the tests, and names it in EVIE_TEST_IMAGE. Much of the build uses one core, so it runs in the
# background until wait_for_image.

prepare_image() {
  if ! use_engine; then
    lacking "the tests in the image" "Start a Docker engine that you may use, or run this as root on Debian."
    return
  fi
  if ! docker compose version >/dev/null 2>&1 && ! from_conda docker-compose; then
    lacking "the tests in the image" "Install Docker Compose 2.24.4 or later."
    return
  fi
  # Without buildx only the classic builder works, and Compose has to be told so.
  docker buildx version >/dev/null 2>&1 || export DOCKER_BUILDKIT=0
  choose_base_images
  say "Building the image. The first build takes about a quarter of an hour on two cores."
  docker build --quiet --network host --build-arg RUST_IMAGE --build-arg NODE_IMAGE --target default --tag evie-test:latest . &
  image_build=$!
  export EVIE_TEST_IMAGE=evie-test:latest

  local path=$tools/engine/programs/usr/sbin:$PATH
  if [ "$(id -u)" = 0 ] && PATH=$path has dockerd; then
    export EVIE_TEST_DOCKERD_PATH=$path
  else
    lacking "the test on a bridge network" "It starts a Docker engine of its own, so run this as root."
  fi
}

wait_for_image() {
  [ -z "${image_build:-}" ] || wait "$image_build"
}
