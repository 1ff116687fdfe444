"""Paced HTTP clients: `load.py URL CLIENTS PAUSE_S`. {client} and {n} in the URL are filled in."""

import itertools
import random
import sys
import threading
import time
from contextlib import suppress
from urllib.request import ProxyHandler, build_opener


def ask_for_ever(url, client, pause_s, numbers):
    opener = build_opener(ProxyHandler({}))
    while True:
        time.sleep(pause_s * random.uniform(0.5, 1.5))
        with suppress(OSError), opener.open(url.format(client=client, n=next(numbers))) as page:
            page.read()


if __name__ == "__main__":
    url, clients, pause_s = sys.argv[1:]
    numbers = itertools.count()
    for client in range(int(clients)):
        threading.Thread(target=ask_for_ever, args=(url, client, float(pause_s), numbers)).start()
    print("ready", flush=True)
