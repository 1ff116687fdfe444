"""Too little CPU, code that needs too much, and collectors' pauses."""

from tests.servers import stores
from tests.servers.incidents.scene import WEB, Incident, doing, incident, together
from tests.servers.stores import APP
from tests.support import flood
from tests.support.cgroup import Cgroup
from tests.support.workload import ON_ONE_CPU


def _work(stage):
    return stage.load(f"{WEB}/?work=100000", clients=1, pause_s=0.01)


@incident
def cpu_quota_on_php(stage):
    cgroup = stage.enter_context(Cgroup("cpu"))
    sick = together(cgroup.cpu_quota(10_000), _work(stage))
    return Incident(
        stage.php_fpm(cgroup.prefix), _work(stage), sick, "cpu.throttled", "0.1 CPUs", net=True
    )


@incident
def noisy_neighbour_of_php(stage):
    hog = [*ON_ONE_CPU, "sh", "-c", "echo ready; exec sha256sum /dev/zero"]
    sick = together(*(stage.running(*hog) for _ in range(4)), _work(stage))
    return Incident(
        stage.php_fpm(ON_ONE_CPU), _work(stage), sick, "cpu.waiting", "behind sha256sum", net=True
    )


@incident
def packet_flood_on_the_cpu_of_php(stage):
    stage.run(*flood.wiring(rules=5000))
    healthy, load = (stage.load(f"{WEB}/?work=100000", clients=1) for _ in range(2))
    trickle, torrent = (stage.running(*flood.flood(pause_us)) for pause_us in (20_000, 0))
    pid = stage.php_fpm(ON_ONE_CPU)
    return Incident(
        pid, together(trickle, healthy), together(torrent, load), "cpu.interrupts", "NET_RX"
    )


@incident
def hot_loop_in_node(stage):
    pid, healthy = stage.node(), stage.load(f"{APP}/2", warm_up_s=2)
    sick = together(stage.load(f"{APP}/spin", clients=1), stage.load(f"{APP}/2"))
    return Incident(pid, healthy, sick, "cpu.hot", function="recomputePrices", net=True)


@incident
def hot_function_in_flask(stage):
    healthy, sick = (stage.load(f"{APP}/rank?ms={ms}", clients=1) for ms in (3, 140))
    return Incident(stores.flask(stage), healthy, sick, "cpu.hot", function="rank_results")


@incident
def hot_function_in_go(stage):
    healthy, sick = (stage.load(f"{APP}/rank?ms={ms}", 1, 0.1, keep_alive=True) for ms in (2, 260))
    return Incident(stores.go(stage), healthy, sick, "cpu.hot", function="rankResults")


ORDERS = """CREATE UNLOGGED TABLE orders AS SELECT n::numeric FROM generate_series(1, 1500000) n;
CREATE INDEX by_number ON orders (n); ANALYZE orders"""


@incident
def dropped_index_in_postgres(stage):
    pid = stage.postgres("max_parallel_workers_per_gather=0", "autovacuum=off", "jit=off")
    database = "postgres://127.0.0.1"
    stage.ask(f"{database}/{ORDERS}")
    query = f"{database}/SELECT * FROM orders WHERE n = {{n}}"
    healthy, load = (stage.load(query, clients=3) for _ in range(2))
    sick = together(doing(stage.ask, f"{database}/DROP INDEX by_number"), load)
    scan = "Scan|SeqNext|heap|ExecInterpExpr|slot_|numeric"
    return Incident(pid, healthy, sick, "cpu.hot", function=scan)


@incident
def thrashing_collector_in_java(stage):
    healthy = stage.load(f"{APP}/nothing", warm_up_s=1.5)
    sick = stage.load(f"{APP}/fill-heap", clients=1, pause_s=0.001, warm_up_s=2)
    return Incident(
        stage.java("-Xmx64m", "-XX:+UseG1GC"),
        healthy,
        sick,
        "cpu.gc",
        "garbage collector",
        net=True,
    )


def _full_collections(stage, pid, items, every_ms):
    stage.ask(f"{APP}/load-catalogue?items={items}")
    healthy, load = (
        stage.load(f"{APP}/delay?ms=2", 48, rate=100, keep_alive=True) for _ in range(2)
    )
    sick = together(load, doing(stage.ask, f"{APP}/collect-regularly?ms={every_ms}"))
    return Incident(pid, healthy, sick, "cpu.gc", "garbage collector")


@incident
def full_collections_in_tomcat(stage):
    pid = stores.tomcat(stage, "-XX:+UseSerialGC", "-Xms600m", "-Xmx600m")
    return _full_collections(stage, pid, 1_500_000, 900)


@incident
def full_collections_in_node(stage):
    return _full_collections(stage, stores.node(stage), 1_500_000, 600)
