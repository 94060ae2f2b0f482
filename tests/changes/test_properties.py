from contextlib import suppress

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dpone_impact_dagster.changes import find_changes, parse_script, touched_tables
from dpone_impact_dagster.dialects import dialect_for, tokenize
from dpone_impact_dagster.model.errors import InputError
from tests.changes.examples import CASES, changes_of, risks_of

ENGINES = sorted({case.engine for case in CASES})
WORDS = sorted({t.text for case in CASES for t in tokenize(case.sql, dialect_for(case.engine))})
GAPS = [" ", "\n", "\t\r\n  ", "/* DROP TABLE t; ' */", " -- it's; DROP TABLE t\n"]


def judge(sql, engine):
    with suppress(InputError):
        migration = parse_script(sql, "change", engine)
        find_changes(migration)
        touched_tables(migration)


def verdict(sql, engine):
    return [(c.kind, c.table, c.column, c.hazard, c.risks) for c in changes_of(sql, engine)]


@given(st.text(), st.sampled_from([*ENGINES, "other"]))
def test_any_text_is_judged_or_refused(text, engine):
    judge(text, engine)


@settings(max_examples=500)
@given(st.sampled_from(CASES), st.sampled_from(ENGINES), st.data())
def test_a_damaged_script_is_judged_or_refused(case, engine, data):
    words = [token.text for token in tokenize(case.sql, dialect_for(case.engine))]
    for _ in range(data.draw(st.integers(1, 3))):
        at = data.draw(st.integers(0, len(words)))
        words[at : at + 1] = data.draw(st.lists(st.sampled_from(WORDS), max_size=2))
    judge(" ".join(words), engine)


@pytest.mark.parametrize("engine", ENGINES)
@settings(max_examples=5)
@given(random=st.randoms(use_true_random=True))
def test_comments_spacing_and_keyword_case_never_change_a_verdict(engine, random):
    dialect = dialect_for(engine)
    for case in (case for case in CASES if case.engine == engine and "\nGO" not in case.sql):
        text, end = "", 0
        for token in tokenize(case.sql, dialect):
            if token.start > end or token.key in (",", ";", "(", ")"):
                text += "\n" * ("\n" in case.sql[end : token.start]) + random.choice(GAPS)
            # The cases write keywords in capitals, and names otherwise.
            recase = token.kind == "word" and token.text.isupper() and token.text != "SHOP"
            text += random.choice([str.lower, str.title])(token.text) if recase else token.text
            end = token.end
        assert verdict(text, engine) == verdict(case.sql, engine), text


TABLES, COLUMNS = st.sampled_from(["a", "b", "n"]), st.sampled_from(["x", "y", "z"])
STATEMENTS = st.builds(
    str.format,
    st.sampled_from(
        [
            "CREATE TABLE {0} AS SELECT 0 AS x, 0 AS y",
            "CREATE TABLE IF NOT EXISTS {0} (x INT)",
            "CREATE OR REPLACE TABLE {0} (x INT)",
            "CREATE TEMP TABLE {0} (x INT)",
            "DROP TABLE IF EXISTS {0}",
            "ALTER TABLE {0} RENAME TO {1}",
            "ALTER TABLE {0} RENAME TO n",
            "ALTER TABLE n RENAME TO {0}",
            "ALTER TABLE {0} ADD COLUMN {2} INT",
            "ALTER TABLE {0} ADD COLUMN IF NOT EXISTS {2} INT",
            "ALTER TABLE {0} DROP COLUMN {2}",
            "ALTER TABLE {0} RENAME {2} TO {3}",
            "UPDATE {0} SET {2} = 0",
            "TRUNCATE {0}",
            "BEGIN",
            "ROLLBACK",
        ]
    ),
    *(TABLES, TABLES, COLUMNS, COLUMNS),
)
CELLS = {("a", "x"): 1, ("a", "y"): 2, ("b", "x"): 3, ("b", "y"): 4}


@pytest.fixture(scope="module")
def server():
    with duckdb.connect() as connection:
        yield connection


@settings(max_examples=300)
@given(statements=st.lists(STATEMENTS, min_size=2, max_size=10))
def test_no_harm_that_duckdb_really_does_goes_without_its_risk(server, statements):
    ran, cells = run_on_duckdb(server, statements)
    risks = risks_of(changes_of(";\n".join(ran), "duckdb"))
    if not set(CELLS.values()) <= set(cells.values()):
        assert "data_destructive" in risks, ran
    if any(cells.get(place) != value for place, value in CELLS.items()):
        assert risks & {"compatibility_breaking", "shadow_cutover"}, ran


def run_on_duckdb(server, statements):
    """The statements that ran, and the value that each column then holds."""
    with server.cursor() as db:
        db.execute("DROP TABLE IF EXISTS n; CREATE OR REPLACE TABLE a AS SELECT 1 AS x, 2 AS y")
        db.execute("CREATE OR REPLACE TABLE b AS SELECT 3 AS x, 4 AS y")
        ran, open_transaction = [], False
        for sql in statements:
            with suppress(duckdb.Error):
                if not (sql == "BEGIN" and open_transaction):
                    db.execute(sql)
                    ran.append(sql)
                    open_transaction = {"BEGIN": True, "ROLLBACK": False}.get(sql, open_transaction)
        if open_transaction:
            db.execute("COMMIT")
    cells = {}
    for (table,) in server.execute("SHOW TABLES").fetchall():
        row = server.execute(f"FROM {table}").fetchone() or ()
        cells |= {(table, c[0]): value for c, value in zip(server.description, row, strict=False)}
    return ran, cells
