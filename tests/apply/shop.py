"""A small warehouse on any engine, and short ways to migrate it."""

from contextlib import contextmanager

from dpone_impact_dagster import apply
from dpone_impact_dagster.changes import parse_script
from dpone_impact_dagster.changes.formats.packs import parse_pack
from dpone_impact_dagster.model.execution import Authorization

ROWS = "(1, 101, 19.99, 'paid', 'a'), (2, 5000000000, 25, 'paid', NULL), (3, 101, 7.55, 'new', 'x')"
LATE_ROW = "INSERT INTO shop.orders VALUES (4, 104, 1, 'new', NULL)"


def table(engine, name, customer_id="BIGINT", layout="MergeTree ORDER BY id"):
    clickhouse = engine == "clickhouse"
    return (
        f"CREATE TABLE shop.{name} (id BIGINT, customer_id {customer_id}, amount DECIMAL(18, 2),"
        f" status TEXT, note {'Nullable(String)' if clickhouse else 'TEXT'})"
        + (f" ENGINE = {layout}" if clickhouse else "")
    )


def stock(database, **options):
    kind = "DATABASE" if database.engine == "clickhouse" else "SCHEMA"
    database.run(
        f"CREATE {kind} shop",
        table(database.engine, "orders", **options),
        f"INSERT INTO shop.orders VALUES {ROWS}",
    )
    return database


def rebuild_sql(engine, *, select="*", **options):
    """A shadow migration as a plain script."""
    swap = back = "EXCHANGE TABLES shop.orders AND shop.shadow;"
    if engine != "clickhouse":
        swap = back = (
            "ALTER TABLE shop.orders RENAME TO parked; ALTER TABLE shop.shadow RENAME TO orders;"
            " ALTER TABLE shop.parked RENAME TO shadow;"
        )
    return f"""
        -- dpone-impact: phase backfill
        {table(engine, "shadow", **options)};
        ALTER TABLE shop.shadow ADD COLUMN channel TEXT;
        INSERT INTO shop.shadow (id, customer_id, amount, status, note)
        SELECT {select} FROM shop.orders;
        -- dpone-impact: phase check
        -- dpone-impact: validate
        SELECT count(*) FROM shop.orders; SELECT count(*) FROM shop.shadow;
        -- dpone-impact: phase cutover
        {swap}
        -- dpone-impact: phase contract
        DROP TABLE shop.shadow;
        -- dpone-impact: rollback
        {back}
    """


def script(database, text, name="V1__change"):
    return parse_script(text, name, database.engine)


def pack(document, name="pack"):
    return parse_pack(document, name, name)


def leave(**terms):
    fields = {"impact_plan_id": "sha256:plan", "plan": "{}", "approvers": ("ana",)} | terms
    return Authorization(basis="approved", environment="test", **fields)


def run(database, migration, *, phase=None, execute=True, on_step=None, **terms):
    if isinstance(migration, str):
        migration = script(database, migration)
    with database.open(read_only=not execute) as target:
        return apply.apply_migration(
            target,
            migration,
            lambda _: leave(**terms),
            phase=phase,
            execute=execute,
            on_step=on_step,
        )


def call(database, function, migration, **arguments):
    with database.open() as target:
        return function(target, migration, **arguments)


def codes(findings):
    return [finding.code for finding in findings]


def said(outcome):
    return " ".join(finding.message for finding in (*outcome.blockers, *outcome.warnings))


def ids(database, name="orders"):
    return [id_ for (id_,) in database.rows(f"SELECT id FROM shop.{name} ORDER BY id")]


class Died(BaseException):
    pass


def die(database, migration, *, before=None, after=None, instead=()):
    """Apply until the statement that starts so, and stop as a dead process does: saying nothing."""
    with database.open() as target, _expecting_death():
        execute = target.execute

        def mortal(sql):
            if before and sql.startswith(before):
                for part in instead:
                    execute(part)
                raise Died
            execute(sql)
            if after and sql.startswith(after):
                raise Died

        target.execute = mortal
        apply.apply_migration(target, migration, lambda _: leave(), execute=True)


@contextmanager
def _expecting_death():
    try:
        yield
    except Died:
        return
    raise AssertionError("the statement was never reached")
