"""ClickHouse over HTTP, where answers get lost and the lock outlives its holder."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from dpone_impact_dagster.model.errors import Refusal
from tests import packs
from tests.apply.shop import codes, ids, pack, run, stock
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
