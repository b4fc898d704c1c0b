# shellcheck shell=sh
# Who Evie runs as. Sets $uid and $gid. Only root needs to ask.

# Prints the ids of the first of these that belongs to somebody other than root.
first_owner() {
  stat --dereference --format '%u %g' "$@" 2>/dev/null | grep --max-count 1 --invert-match '^0 ' || echo 1000 1000
}

owner=$(first_owner /notes /host/checkout)
uid=${EVIE_UID:-${owner% *}}
gid=$uid
[ "$uid" != "${owner% *}" ] || [ "${owner#* }" = 0 ] || gid=${owner#* }
gid=${EVIE_GID:-$gid}

case $uid:$gid in
  *[!0-9:]* | *:*:* | 0*)
    echo "evie: EVIE_UID=$uid with EVIE_GID=$gid will not do: Evie needs numbers, and never runs as root." \
      "Put what \`id -u\` and \`id -g\` print for your user in .env, then run \`docker compose up -d\`." >&2
    exit 1
    ;;
esac
