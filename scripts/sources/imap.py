#!/usr/bin/env -S python3 -I
"""A `command` source: one event for each unread mail. Reading them here leaves them unread.

Set IMAP_HOST, IMAP_USER and IMAP_PASSWORD in .env; IMAP_PORT and IMAP_FOLDER are optional.
IMAP_TLS=off is for a bridge on this machine.
"""

import base64
import email
import email.policy
import imaplib
import json
import os
import re
import ssl
import sys

MAX_MAILS = 50


def setting(name: str) -> str:
    return os.environ.get(name) or sys.exit(f"{name} is not set; add it to .env")


def encoded(folder: str) -> str:
    """In IMAP's own kind of UTF-7. A name that is written so already stays as it is."""

    def run(found: re.Match[str]) -> str:
        return "&" + base64.b64encode(found[0].encode("utf-16-be"), b"+,").decode().rstrip("=") + "-"

    return re.sub(r"[^ -~]+", run, re.sub(r"&(?![A-Za-z0-9+,]*-)", "&-", folder))


def connect() -> imaplib.IMAP4:
    host, port = setting("IMAP_HOST"), os.environ.get("IMAP_PORT")
    if os.environ.get("IMAP_TLS") == "off":
        return imaplib.IMAP4(host, int(port or 143), timeout=30)
    # Without a context of its own, imaplib checks no certificate.
    return imaplib.IMAP4_SSL(host, int(port or 993), ssl_context=ssl.create_default_context(), timeout=30)


def main() -> None:
    folder = os.environ.get("IMAP_FOLDER") or "INBOX"
    with connect() as server:
        server.login(setting("IMAP_USER"), setting("IMAP_PASSWORD"))
        if server.select(json.dumps(encoded(folder)), readonly=True)[0] != "OK":
            sys.exit(f"there is no folder {folder}; check IMAP_FOLDER")
        # A mail's number only means something together with this.
        validity = int(server.response("UIDVALIDITY")[1][0] or 0)
        # iCloud sends no list at all where nothing matches.
        unseen = server.uid("SEARCH", "UNSEEN")[1][0] or b""
        for uid in unseen.decode().split()[-MAX_MAILS:]:
            parts = server.uid("FETCH", uid, "(BODY.PEEK[HEADER.FIELDS (FROM SUBJECT DATE)])")[1]
            for _, headers in (part for part in parts if isinstance(part, tuple)):
                mail = email.message_from_bytes(headers, policy=email.policy.default)
                fields = {name: str(mail.get(name, "")) for name in ("from", "subject", "date")}
                print(json.dumps({"id": f"{validity}/{uid}", **fields}))


if __name__ == "__main__":
    main()
