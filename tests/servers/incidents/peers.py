"""Requests that wait for another service: once, many times, or only now and then."""

import sys

from tests.servers import stores
from tests.servers.incidents.scene import WEB, Incident, doing, incident, together
from tests.servers.stores import APP, PEER


@incident
def slow_database_behind_php(stage):
    stage.mariadb()
    healthy, sick = (stage.load(f"{WEB}/?query={seconds}") for seconds in (0.002, 0.2))
    return Incident(
        stage.php_fpm(), healthy, sick, "waits.dependency", "127.0.0.1:3306 (mariadbd)", net=True
    )


@incident
def slow_backend_behind_node(stage):
    healthy, sick = stage.load(f"{APP}/2", warm_up_s=2), stage.load(f"{APP}/200")
    return Incident(
        stage.node(), healthy, sick, "waits.dependency", "127.0.0.1:8081 (node)", net=True
    )


@incident
def slow_backend_behind_nginx(stage):
    stage.node()
    nginx = stage.nginx("proxy_pass http://127.0.0.1:8081;")
    healthy, sick = (stage.load(f"{WEB}/{delay_ms}") for delay_ms in (2, 200))
    return Incident(nginx, healthy, sick, "waits.dependency", "127.0.0.1:8081 (node)", net=True)


@incident
def connect_that_times_out(stage):
    stage.run(
        "nft", "table ip t { chain c { type filter hook input priority 0; tcp dport 81 drop; }; }"
    )
    healthy, sick = (stage.load(f"{WEB}/?connect={port}") for port in (80, 81))
    return Incident(
        stage.php_fpm(), healthy, sick, "waits.dependency", "connecting to 127.0.0.1:81", net=True
    )


@incident
def twenty_slower_queries_in_flask(stage):
    stage.postgres()
    healthy, sick = (stage.load(f"{APP}/items?items=20&ms={ms}", 2) for ms in (0, 30))
    return Incident(
        stores.flask(stage), healthy, sick, "waits.dependency", "127.0.0.1:5432", "load_item"
    )


@incident
def a_query_for_each_item_in_go(stage):
    stage.postgres()
    healthy, sick = (stage.load(f"{APP}/items?items={it}&ms=2", 2) for it in (2, 70))
    return Incident(
        stores.go(stage), healthy, sick, "waits.dependency", "127.0.0.1:5432", "loadItem"
    )


# It reads quickly until the file `slow` exists.
LOG_COLLECTOR = """
import os, socket, sys, threading, time
def collect(connection):
    while connection.recv(1 << 16):
        time.sleep(0.2 * os.path.exists(sys.argv[1] + "/slow"))
listener = socket.create_server(("127.0.0.1", 5140))
listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
print("ready", flush=True)
while True:
    threading.Thread(target=collect, args=listener.accept()[:1]).start()
"""


@incident
def slow_log_collector_behind_flask(stage):
    stage.start(sys.executable, "-c", LOG_COLLECTOR, stage.folder)
    healthy, load = (stage.load(f"{APP}/audit?kb=100", clients=1, pause_s=0.01) for _ in range(2))
    sick = together(doing((stage.folder / "slow").touch), load)
    pid = stores.flask(stage, workers=1)
    return Incident(pid, healthy, sick, "waits.dependency", "window is closed", "send_to_audit_log")


def _token_refreshes(stage, every, ms, **plan):
    stores.peer(stage)
    url = f"{APP}/search?n={{n}}&every={every}"
    return (stage.load(f"{url}&ms={it}", clients=16, **plan) for it in (3, ms))


@incident
def slow_token_refresh_in_flask(stage):
    healthy, sick = _token_refreshes(stage, 50, 350, rate=120)
    return Incident(stores.flask(stage), healthy, sick, "waits.dependency", PEER, "refresh_token")


@incident
def slow_token_refresh_in_go(stage):
    healthy, sick = _token_refreshes(stage, 70, 180, rate=300, keep_alive=True)
    return Incident(stores.go(stage), healthy, sick, "waits.dependency", PEER, "refreshToken")


@incident
def slow_token_refresh_in_tomcat(stage):
    healthy, sick = _token_refreshes(stage, 60, 600, rate=200, keep_alive=True)
    return Incident(stores.tomcat(stage), healthy, sick, "waits.dependency", PEER, "refreshToken")
