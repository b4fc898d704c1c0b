# shellcheck shell=bash disable=SC2154 # scripts/setup sets $tools.
# Finds a Docker engine: the user's, or else, for root, a private one that ends with this shell.

engine_answers() { has docker && docker version >/dev/null 2>&1; }

stop_engine() {
  kill "$engine_pid" 2>/dev/null || true
  wait "$engine_pid" || true
  # The engine leaves this behind.
  umount /run/evie-engine/netns/default 2>/dev/null || true
}

use_engine() {
  if engine_answers; then
    # testcontainers does not know the client's contexts.
    DOCKER_HOST=$(docker context inspect --format '{{.Endpoints.docker.Host}}')
    export DOCKER_HOST
    return
  fi
  can_apt || return

  # A socket's path has to be short, which one in the cache may not be.
  local home=$tools/engine run=/run/evie-engine
  [ -d "$home/programs" ] || unpack_debian "$home/programs" docker.io containerd runc
  PATH=$PATH:$home/programs/usr/bin
  export DOCKER_HOST=unix://$run/docker.sock
  engine_answers && return

  say "No Docker engine answers, so a private one runs until this ends. Its log is $home/log."
  mkdir -p "$run"
  echo '{}' >"$home/daemon.json"
  # It leaves the host's network alone, so its containers can only share that network.
  PATH=$home/programs/usr/sbin:$home/programs/usr/bin:$PATH setsid dockerd --config-file "$home/daemon.json" \
    --data-root "$home/data" --exec-root "$run" --pidfile "$run/pid" --host "$DOCKER_HOST" \
    --bridge none --iptables=false --ip6tables=false --ip-forward=false --ip-masq=false >"$home/log" 2>&1 &
  engine_pid=$!
  trap stop_engine EXIT
  local deadline=$((SECONDS + 60))
  until engine_answers; do
    if ! kill -0 "$engine_pid" 2>/dev/null || [ $SECONDS -gt $deadline ]; then
      die "The private Docker engine did not start. $home/log says why."
    fi
    sleep 0.2
  done
}
