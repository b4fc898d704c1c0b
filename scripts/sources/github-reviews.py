#!/usr/bin/env -S python3 -I
"""A `command` source: one event for each open pull request that asks for your review.

Set GITHUB_TOKEN in .env; GITHUB_API_URL is for GitHub Enterprise.
"""

import json
import os
import sys
import urllib.parse
import urllib.request


def main() -> None:
    token = os.environ.get("GITHUB_TOKEN") or sys.exit("GITHUB_TOKEN is not set; add it to .env")
    api = (os.environ.get("GITHUB_API_URL") or "https://api.github.com").rstrip("/")
    query = urllib.parse.urlencode({"q": "is:open is:pr review-requested:@me", "sort": "updated", "per_page": 100})
    request = urllib.request.Request(f"{api}/search/issues?{query}", headers={"Accept": "application/vnd.github+json"})
    request.add_unredirected_header("Authorization", f"Bearer {token}")
    with urllib.request.urlopen(request, timeout=30) as response:
        for item in json.load(response)["items"]:
            author = (item.get("user") or {}).get("login")
            print(json.dumps({"id": item["id"], "title": item["title"], "url": item["html_url"], "author": author}))


if __name__ == "__main__":
    main()
