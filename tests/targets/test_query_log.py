"""Readers that nobody declared, from a real `pg_stat_statements`."""

from pathlib import Path

from dpone_impact_dagster.targets import open_target
from dpone_impact_dagster.targets.postgres.cluster import run, throwaway_server


def restart(data):
    owner = {"user": data.owner()} if data.owner() == "nobody" else {}
    run("pg_ctl", "restart", "--wait", "-D", data, "-l", data / "log", cwd=data, **owner)


def test_who_read_which_columns(postgres_server):
    with throwaway_server() as server:
        with open_target(server) as target:
            assert "not installed" in target.snapshot(query_log=True).query_log_problem
            target.execute("ALTER SYSTEM SET shared_preload_libraries = pg_stat_statements")
            [(data,)] = target.query("SHOW data_directory")
        restart(Path(data))
        with open_target(server) as target:
            for sql in (
                "CREATE EXTENSION pg_stat_statements",
                "CREATE TABLE orders (id int, amount int, note text)",
                "CREATE TABLE customers (id int, orders int)",
                "CREATE ROLE metabase IN ROLE pg_read_all_data",
                "SET ROLE metabase",
                "SELECT sum(o.amount) FROM public.orders o WHERE id = 1",
                "SELECT sum(o.amount) FROM public.orders o WHERE id = 2",
                "SELECT c.* FROM customers c WHERE c.orders > 0",
            ):
                target.execute(sql)
            assert "pg_read_all_stats" in target.snapshot(query_log=True).query_log_problem
            target.execute("RESET ROLE")
            log = target.snapshot(query_log=True).query_log
    read = {one.read.table.name: (one.user, one.read.columns, one.queries) for one in log}
    assert read == {
        "orders": ("metabase", ("amount", "id"), 2),
        "customers": ("metabase", ("id", "orders"), 1),
    }
