"""Running `mitrace export`, and reading what it offers."""

import re
import socket
import time
import urllib.request
from contextlib import suppress

from prometheus_client.parser import text_string_to_metric_families

from tests.support.cli import PATIENCE_S, Trace
from tests.support.waiting import wait_until

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Export(Trace):
    """Serves on a free port of loopback."""

    def __init__(self, *arguments, **options):
        super().__init__("export", "--listen", "0", *arguments, format=None, **options)

    @property
    def port(self):
        return int(re.search(r"Serving http://127\.0\.0\.1:(\d+)/metrics", self.stderr)[1])

    def text(self):
        return fetch(f"http://127.0.0.1:{self.port}/metrics")

    def scrape(self):
        return samples(self.text())

    def after_an_interval(self):
        """A scrape that holds all that has happened until now."""
        now = time.time()
        for _ in range(2):  # the first update may have been read from the kernel already
            now = wait_until(lambda then=now: _updated_after(self.scrape(), then))
        return self.scrape()

    def stall(self):
        """A scraper that begins a request and never finishes it."""
        connection = socket.create_connection(("127.0.0.1", self.port))
        connection.sendall(b"GET /metrics HTTP/1.1\r\n")
        return connection


def fetch(url):
    with DIRECT.open(url, timeout=PATIENCE_S) as response:
        return response.read().decode()


def samples(text):
    """{"name label-value...": value}, without `mitrace_` and the label `target`."""
    return {
        " ".join([sample.name.removeprefix("mitrace_"), *_label_values(sample)]): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def gone_down(earlier, later):
    """The counters that are lower in the later scrape, or missing from it."""
    counters = (key for key in earlier if re.match(r"\w+_(total|count|sum|bucket)\b", key))
    return [key for key in counters if later.get(key, -1) < earlier[key]]


def fill(path):
    """Appends to this file until its disk is full. False if it was full already."""
    grew = False
    with open(path, "ab", buffering=0) as file, suppress(OSError):
        while file.write(bytes(4096)):
            grew = True
    return grew


def _label_values(sample):
    return [value for name, value in sorted(sample.labels.items()) if name != "target"]


def _updated_after(scrape, then):
    updated = scrape["last_update_timestamp_seconds"]
    return updated > then and updated
