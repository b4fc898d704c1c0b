# shellcheck shell=bash disable=SC2154 # scripts/setup sets $tools.
# Gets programs from Debian and conda-forge.

can_apt() { [ "$(id -u)" = 0 ] && has apt-get; }

apt_update() {
  # One unreachable source must not stop the others from being used.
  [ -n "${apt_is_updated:-}" ] || apt-get update -qq >&2 || true
  apt_is_updated=1
}

# from_debian PROGRAM[:PACKAGE]…
from_debian() {
  local wanted lacking=()
  for wanted; do
    has "${wanted%:*}" || lacking+=("${wanted#*:}")
  done
  [ ${#lacking[@]} -gt 0 ] || return 0
  can_apt || die "Programs are missing. Install them (on Debian: sudo apt install ${lacking[*]}), then run this again."
  say "Installing ${lacking[*]}."
  apt_update
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${lacking[@]}" >&2
}

# unpack_debian DIRECTORY PACKAGE…, which starts no service and replaces no installed program.
unpack_debian() {
  local into=$1 archive
  shift
  apt_update
  rm -rf "$into.part" && mkdir -p "$into.part"
  (cd "$into.part" && apt-get download -qq -o APT::Sandbox::User=root "$@" >&2)
  for archive in "$into.part"/*.deb; do
    dpkg-deb --extract "$archive" "$into.part"
    rm "$archive"
  done
  mv "$into.part" "$into"
}

# from_conda PROGRAM[=VERSION] puts it on PATH. Fails where it is missing and so is micromamba.
from_conda() {
  local program=${1%%=*} prefix=$tools/conda/${1/=/-}
  has "$program" && return
  if [ ! -x "$prefix/bin/$program" ]; then
    has micromamba || return
    say "Installing $1 in $prefix."
    rm -rf "$prefix"
    micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$1" >&2 || return
  fi
  PATH=$PATH:$prefix/bin
}

# lacking WHAT ADVICE: a developer may go without a check; CI may not.
lacking() {
  [ -z "${CI:-}" ] || die "$1 cannot run. $2"
  say "Skipping $1. $2"
}
