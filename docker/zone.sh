# shellcheck shell=sh
# Prints the name of the zone in the host's /etc/localtime, or nothing.
host_zone() {
  [ -f /host/localtime ] || return 0
  # A mounted link loses its name, but the mount table says which file it led to.
  zone=$(sed -En 's,^([^ ]+ ){3}[^ ]*/zoneinfo[^/]*/(posix/)?([^ ]+) /host/localtime .*,\3,p' /proc/self/mountinfo)
  zone=${zone%//deleted}
  if [ -f "/usr/share/zoneinfo/$zone" ]; then
    echo "$zone"
  else
    # Some hosts keep a copy in place of a link.
    find /usr/share/zoneinfo -type f -size "$(stat --format %s /host/localtime)c" \
      -exec cmp --silent /host/localtime {} \; -printf '%P\n' -quit
  fi
}
