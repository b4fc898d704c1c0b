#!/bin/sh
# A weekly review. Of the notes it lists only names, and the agent reads the notes inside its sandbox.
# find follows no link, and no git runs here: a planted .git/config could make git run anything.
set -eu

echo "Review my week. Read the notes below, which changed in the last seven days. Tell me what got"
echo "done, what is still open, and three things for next week. Change no notes."
echo
find . -name '.?*' -prune -o -type f -name '*.md' -mtime -7 -printf '%T@\t%P\n' | sort -rn | cut -f 2- |
  awk 'NR <= 100 { print "- " $0 } END { if (NR > 100) print "… and " NR - 100 " that changed earlier" }'
echo
echo "Overdue, or due in the coming week:"
agenda=$("$EVIE_BIN" agenda --json --overdue --to "$(date -d '+7 days' +%F)")
printf '%s' "$agenda" | jq -r '.[-50:][] | "- \(.start) \(.title)"'
