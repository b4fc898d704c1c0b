# shellcheck shell=bash disable=SC2154 # scripts/setup sets $tools.
# Builds stand-ins for the official base images: Debian trixie with this machine's Rust or Node.

has_image() { docker image inspect "$1" >/dev/null 2>&1; }

debian_stand_in() {
  has_image evie-stand-in:debian && return
  from_debian mmdebstrap
  # Behind a proxy, the registries are only trusted with this machine's own certificates.
  # shellcheck disable=SC2016 # mmdebstrap gives the hook its $1.
  mmdebstrap --quiet --variant=minbase --include=ca-certificates \
    --customize-hook='cp -rL /usr/local/share/ca-certificates "$1/usr/local/share/" || true' \
    --customize-hook='chroot "$1" update-ca-certificates >/dev/null' \
    trixie "$tools/debian.tar" >&2
  docker import "$tools/debian.tar" evie-stand-in:debian >/dev/null
  rm "$tools/debian.tar"
}

# stand_in IMAGE GATHER INSTRUCTION: GATHER fills a directory that becomes /usr/local.
stand_in() {
  has_image "$1" && return
  debian_stand_in
  local context=$tools/stand-in
  rm -rf "$context" && mkdir -p "$context"/local/{bin,lib}
  "$2" "$context/local"
  printf '%s\n' 'FROM evie-stand-in:debian' "$3" 'COPY local /usr/local' >"$context/Dockerfile"
  docker build --quiet --network host --tag "$1" "$context" >/dev/null
  rm -rf "$context"
}

gather_rust() {
  local root host
  root=$(rustc --print sysroot) host=$(rustc --print host-tuple)
  mkdir "$1/lib/rustlib"
  cp -L "$root"/bin/{cargo,rustc} "$1/bin"
  cp -a "$root"/lib/*.so* "$1/lib"
  cp -a "$root/lib/rustlib/$host" "$1/lib/rustlib"
}

gather_node() {
  local node home=$1/lib/node
  node=$(node -p process.execPath)
  mkdir -p "$home"/{bin,lib}
  cp "$node" "$home/bin"
  # conda-forge's Node brings its own libraries, which in /usr/local/lib would shadow Debian's.
  ldd "$node" | awk -v own="${node%/bin/node}/" 'index($3, own) == 1 { print $3 }' | xargs -r cp -L -t "$home/lib"
  cp -a "$(dirname "$(realpath "$(command -v npm)")")/.." "$home/npm"
  ln -s ../lib/node/bin/node "$1/bin/node"
  ln -s ../lib/node/npm/bin/npm-cli.js "$1/bin/npm"
}

# Exports the Dockerfile's build arguments, unless the official images can be had.
choose_base_images() {
  local rust node image is_official=1
  rust=evie-stand-in:rust-$(rustc --version | cut -d' ' -f2) node=evie-stand-in:node-$(node --version)
  while read -r image; do
    has_image "$image" || timeout 600 docker pull --quiet "$image" >/dev/null 2>&1 || is_official=
  done < <(sed -n 's/^ARG [A-Z]*_IMAGE=//p' Dockerfile)
  [ -z "$is_official" ] || return 0

  say "The official base images cannot be pulled. Using stand-ins: Debian trixie with this machine's Rust and Node."
  stand_in "$rust" gather_rust \
    'RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev'
  # conda-forge's OpenSSL would look for its config where it was installed.
  stand_in "$node" gather_node 'ENV OPENSSL_CONF=/dev/null NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt'
  export RUST_IMAGE=$rust NODE_IMAGE=$node
}
