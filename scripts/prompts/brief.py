#!/usr/bin/env -S python3 -I
"""A morning brief, from today's note and the open checkboxes.

The agent can write the notes, and this runs there with Evie's rights. So -I keeps Python from
importing anything from them, and no link is followed.
"""

import datetime
import os
import re
import stat
from collections.abc import Iterator

MAX_BOXES = 50
MAX_NOTE_BYTES = 200_000
OPEN_BOX = re.compile(r"\s*(?:[-*+]|\d+[.)]) \[ \] (.+)")


def notes() -> Iterator[tuple[str, str]]:
    """The path and text of each Markdown note outside hidden folders."""
    for folder, folders, names, folder_fd in os.fwalk("."):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(name for name in names if name.lower().endswith(".md")):
            try:
                fd = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder_fd)
            except OSError:
                continue
            with open(fd, "rb") as file:
                if stat.S_ISREG(os.fstat(fd).st_mode):
                    path = os.fsencode(os.path.join(folder, name)[2:]).decode(errors="replace")
                    yield path, file.read(MAX_NOTE_BYTES).decode("utf-8-sig", errors="replace")


def main() -> None:
    today = datetime.datetime.now().astimezone().date()
    print(f"Write my morning brief for {today:%A, %d %B %Y}: what is on today, then the few open tasks")
    print("that matter most. Keep it under 120 words.")
    boxes: list[str] = []
    for path, text in notes():
        if os.path.basename(path).startswith(today.isoformat()):
            print(f"\nToday's note, {path}:\n{text.strip()[:5000]}")
        else:
            boxes += [f"- {box[1][:200]} ({path})" for line in text.splitlines() if (box := OPEN_BOX.match(line))]
    print(f"\nOpen tasks ({len(boxes)}):", *boxes[:MAX_BOXES], sep="\n")


if __name__ == "__main__":
    main()
