"""ClickHouse over HTTP, where answers get lost and the lock outlives its holder."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from dpone_impact_dagster.model.errors import Refusal
from dpone_impact_dagster.targets.clickhouse import outcomes
from tests import packs
from tests.apply.shop import codes, ids, pack, rebuild_sql, run, stock
from tests.apply.standin import serving

DOUBLE = "INSERT INTO shop.orders SELECT * FROM shop.orders"


@pytest.fixture
def server(tmp_path):
    with serving(tmp_path) as standin:
        stock(standin.database)
        yield standin


@pytest.mark.parametrize(("when", "sent"), [("drop_after", 1), ("drop_before", 2)])
def test_a_connection_dropped_around_exchange_swaps_once(server, when, sent):
    migration = pack(packs.shadow_pack())
    setattr(server, when, "EXCHANGE")
    lost = run(server.database, migration)
    assert (codes(lost.blockers), lost.transient) == (["connection_lost"], True)
    assert run(server.database, migration).status == "applied"
    assert len(server.sent("EXCHANGE")) == sent
    tables = "SELECT name, sorting_key, total_rows FROM system.tables WHERE database = 'shop'"
    assert server.database.rows(tables) == [("orders", "customer_id, id", 3)]


def test_mutations_are_waited_for_whatever_the_servers_default(server):
    assert run(server.database, "ALTER TABLE shop.orders DELETE WHERE id = 1").status == "applied"
    [parameters] = server.sent("ALTER")
    assert (parameters["mutations_sync"], parameters["alter_sync"]) == ("2", "2")


def race(database):
    start = threading.Barrier(8)

    def applier(_):
        start.wait()
        return run(database.but(lock_timeout="2m"), DOUBLE).status

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(applier, range(8))) == ["already_applied"] * 7 + ["applied"]
    assert len(ids(database)) == 6


def test_of_eight_appliers_on_a_server_one_applies(server):
    race(server.database)


def test_of_eight_appliers_one_applies(shop):
    race(shop)


def test_the_lock_of_a_dead_applier_is_named_and_can_be_freed(server):
    database = server.database.but(lock_timeout=0)
    with database.open() as dead, dead.lock("ana's laptop"):
        with pytest.raises(Refusal, match=r"ana's laptop.*dpone-impact unlock"):
            run(database, DOUBLE)
        with database.open() as target:
            assert target.unlock().startswith("Freed the lock held by ana's laptop")
        assert run(database, DOUBLE).status == "applied"
        with pytest.raises(Refusal, match="taken from this applier"):
            dead.check_lock()


def test_a_cluster_needs_one_named_host(server):
    sql = "ALTER TABLE shop.orders ON CLUSTER main ADD COLUMN x Int8"
    with pytest.raises(Refusal, match="add `replicated_host"):
        run(server.database, sql)
    with pytest.raises(Refusal, match="not a load balancer"):
        run(server.database.but(replicated_host="elsewhere"), sql)
    assert not server.sent("ALTER")


TIMES_100 = "ALTER TABLE shop.orders ON CLUSTER main UPDATE amount = amount * 100 WHERE 1"
QUEUED = (
    b"Code: 159. DB::Exception: Distributed DDL task /ddl/query-1 is not finished on 1 of 2 hosts. "
    b"They are going to execute the query in background. (TIMEOUT_EXCEEDED)"
)


def on_one_host(server):
    [(host,)] = server.database.rows("SELECT hostName()")
    return server.database.but(replicated_host=host, statement_timeout="1s")


@pytest.mark.parametrize(
    ("other_host", "status"),
    [
        ("'Finished', 0", "applied"),
        ("'Finished', 241", "outcome_unknown"),
        (None, "outcome_unknown"),
    ],
)
def test_a_queued_statement_is_sent_once_and_done_only_if_every_host_says_so(
    server, other_host, status
):
    def queue(_, parameters):
        mark = f"map('log_comment', '{parameters['log_comment']}')"
        if other_host:
            rows = f"({mark}, 'Finished', 0), ({mark}, {other_host})"
            server.answer(f"INSERT INTO shop.queue VALUES {rows}", {})
        return 408, QUEUED

    columns = "settings Map(String, String), status String, exception_code UInt16"
    server.database.run(f"CREATE TABLE shop.queue ({columns}) ENGINE = Memory")
    server.system_tables["system.distributed_ddl_queue"] = "shop.queue"
    server.intercept["ALTER"] = queue
    database = on_one_host(server)
    assert run(database, TIMES_100).status == status
    assert run(database, TIMES_100).status in ("already_applied", status)
    assert len(server.sent("ALTER")) == 1


@pytest.mark.parametrize(("logged", "status"), [(True, "applied"), (False, "outcome_unknown")])
def test_a_proxys_504_is_never_taken_for_not_run(server, monkeypatch, logged, status):
    def give_up(sql, parameters):
        if logged:
            server.answer(sql, {})
            entry = f"(today(), '{parameters['query_id']}', 'QueryFinish')"
            server.answer(f"INSERT INTO shop.log VALUES {entry}", {})
        return 504, b"<html>Gateway Time-out</html>"

    monkeypatch.setattr(outcomes, "LOG_FLUSH_SECONDS", 0)
    columns = "event_date Date, query_id String, type String"
    server.database.run(f"CREATE TABLE shop.log ({columns}) ENGINE = Memory")
    server.system_tables["system.query_log"] = "shop.log"
    server.intercept[DOUBLE] = give_up
    assert run(server.database, DOUBLE).status == status
    assert run(server.database, DOUBLE).status in ("already_applied", status)
    assert len(server.sent(DOUBLE)) == 1


def test_probes_read_every_shard_and_a_rebuild_on_shards_is_refused(server):
    server.system_tables = {
        "system.clusters": "values('cluster String, shard_num UInt8', ('main', 1), ('main', 2))",
        "cluster('main', 'shop', 'orders')": "merge('shop', '^orders')",
    }
    server.database.run(
        "CREATE TABLE shop.orders_elsewhere AS shop.orders",
        "INSERT INTO shop.orders_elsewhere (id) VALUES (5000000000)",
    )
    database = on_one_host(server).but(statement_timeout="1m")
    narrowed = run(database, "ALTER TABLE shop.orders ON CLUSTER main MODIFY COLUMN id Int32")
    assert codes(narrowed.blockers) == ["probe.values_changed:shop.orders.id"]
    rebuild = rebuild_sql("clickhouse").replace(
        "AND shop.shadow", "AND shop.shadow ON CLUSTER main"
    )
    assert codes(run(database, rebuild).blockers) == ["probe.sharded:shop.orders"]
    assert not server.sent("ALTER") + server.sent("EXCHANGE")
