"""Pages through an HTTP API, and writes each row as it comes, so that memory stays level."""

from __future__ import annotations

import json
from urllib.parse import urlencode, urljoin
from urllib.request import urlopen


def pull(api: str, after: int) -> int | None:
    """Gives the newest id, or `None` if there is nothing new, which leaves the state as it was."""
    newest, url = None, f"{api}/orders?{urlencode({'after': after})}"
    with open("orders.jsonl", "w", encoding="utf-8") as rows:
        while url:
            with urlopen(url, timeout=60) as response:
                page = json.load(response)
            for order in page["orders"]:
                print(json.dumps(order), file=rows)
                newest = max(order["id"], newest or after)
            url = urljoin(url, page["next"]) if page["next"] else ""
    return newest
