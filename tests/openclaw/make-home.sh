#!/bin/sh
# Has the real OpenClaw write $HOME/.openclaw. Run it only in a network namespace with loopback alone.
set -eu
export OPENCLAW_SKIP_CHANNELS=1 OPENCLAW_DISABLE_BONJOUR=1 OPENCLAW_NO_AUTO_UPDATE=1 OPENCLAW_NO_RESPAWN=1
openclaw onboard --non-interactive --accept-risk --skip-daemon --skip-health --skip-skills --skip-ui \
  --auth-choice apiKey --anthropic-api-key made-up-key-of-the-model

# Only a running gateway takes jobs.
log=$HOME/gateway.log
: >"$log"
openclaw gateway run >>"$log" 2>&1 &
gateway=$!
trap 'kill $gateway; wait $gateway || :' EXIT
timeout 300 tail -n+1 -f --pid=$gateway "$log" | grep -q '\[gateway\] ready'

add() { openclaw cron add --name "$@"; }
add news --cron '30 7 1 1 *' --tz America/New_York --message 'Sum up the news, or say HEARTBEAT_OK'
add inbox --every 2d --message 'Check the inbox'
add passport --at "$(($(date +%Y) + 2))-01-02T09:00:00+01:00" --session main --system-event 'Renew the passport'
add resting --every 1d --message 'Switched off' --disabled
add command --cron '0 3 1 1 *' --command 'echo hi' --no-deliver
echo 'json({fire:false})' | add trigger --every 1h --trigger-script - --message 'It changed'
heartbeat=$(openclaw cron list --all --json | jq -r '.jobs[] | select(.payload.kind == "heartbeat") | .id')
openclaw cron scratch "$heartbeat" --set '- Look at the calendar'
# With a channel that is skipped, it would refuse the jobs.
openclaw config set channels.telegram.botToken 123456789:made-up-token-of-the-bot
