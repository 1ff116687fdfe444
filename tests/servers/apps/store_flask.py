"""The store on Flask."""

import functools
import http.client
import itertools
import mmap
import os
import socket
import threading
import time
from contextlib import closing

import psycopg2
import sqlalchemy
from flask import Flask, request

app = Flask(__name__)
models = []
converters = []
uploads = []
stock = threading.Lock()
engines = []


def number(name):
    return int(request.args[name])


def call_peer(ms, status=200):
    with closing(http.client.HTTPConnection("127.0.0.1", 9000)) as peer:
        peer.request("GET", f"/?ms={ms}&status={status}")
        answer = peer.getresponse()
        answer.read()
        return answer.status == 200


@functools.cache
def database():
    connection = psycopg2.connect(host="127.0.0.1", user="shop", dbname="postgres")
    connection.autocommit = True
    return connection


@functools.cache
def audit_log():
    connection = socket.create_connection(("127.0.0.1", 5140))
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 16)
    return connection


def send_to_audit_log(record):
    audit_log().sendall(record)


def load_item(ms):
    with database().cursor() as cursor:
        cursor.execute("SELECT pg_sleep(%s)", [ms / 1000])


def reserve(ms, call_under_lock):
    if not call_under_lock:
        call_peer(ms)
    with stock:
        if call_under_lock:
            call_peer(ms)


def load_pooled_item(ms):
    with engines[-1].connect() as connection:
        connection.execute(sqlalchemy.text("SELECT pg_sleep(:s)"), {"s": ms / 1000})


def charge_with_retry(failures, ms):
    for attempt in itertools.count():
        if call_peer(2, 503 if attempt < failures else 200):
            return
        time.sleep(ms / 1000)


def refresh_token(ms):
    with closing(http.client.HTTPConnection("127.0.0.1", 9000)) as peer:
        peer.request("GET", f"/token?ms={ms}")
        peer.getresponse().read()


def rank_results(ms):
    """It runs by the clock, so that it takes as long on any machine."""
    rank, end_s = 0, time.thread_time() + ms / 1000
    while time.thread_time() < end_s:
        for result in range(5000):
            rank = (rank * 31 + result) % 1009


def remember_upload(body):
    uploads.append(bytearray(body))


def run_converter(spawns):
    if spawns:
        child = os.posix_spawn("/bin/true", ["true"], {})
    elif not (child := os.fork()):
        os.execv("/bin/true", ["true"])
    converters[:] = [it for it in (*converters, child) if not os.waitpid(it, os.WNOHANG)[0]]


@app.get("/delay")
def delay():
    time.sleep(number("ms") / 1000)
    return "ok"


@app.get("/price")
def price():
    call_peer(number("ms"))
    return "ok"


@app.get("/audit")
def audit():
    send_to_audit_log(b"x" * 1024 * number("kb"))
    return "ok"


@app.get("/items")
def items():
    for _ in range(number("items")):
        load_item(number("ms"))
    return "ok"


@app.get("/reserve")
@app.get("/reserve-locked")
def reserve_stock():
    reserve(number("ms"), request.path.endswith("locked"))
    return "ok"


@app.get("/item")
def item():
    load_pooled_item(number("ms"))
    return "ok"


@app.get("/set-pool")
def set_pool():
    url = "postgresql://shop@127.0.0.1/postgres"
    engines.append(sqlalchemy.create_engine(url, pool_size=number("size"), max_overflow=0))
    return "ok"


@app.get("/charge")
def charge():
    charge_with_retry(number("failures"), number("ms"))
    return "ok"


@app.get("/search")
def search():
    if number("n") % number("every") == 0:
        refresh_token(number("ms"))
    return "ok"


@app.get("/rank")
def rank():
    rank_results(number("ms"))
    return "ok"


@app.get("/load")
def load_model():
    """Pages that are only read fill the page tables of a large process, and take no memory."""
    model = mmap.mmap(-1, number("mb") << 20, flags=mmap.MAP_PRIVATE)
    model.madvise(mmap.MADV_NOHUGEPAGE)
    model[0] = 1
    models.append(model)
    return str(len(model[:: mmap.PAGESIZE]))


@app.get("/convert")
def convert():
    run_converter(number("spawn"))
    return "ok"


@app.get("/upload")
def upload():
    body = os.urandom(1024) * number("kb")
    if number("keep"):
        remember_upload(body)
    return "ok"
