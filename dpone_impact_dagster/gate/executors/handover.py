"""The file that another tool is given to run: the SQL that was judged, and nothing else."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from dpone_impact_dagster.dialects import Dialect, dialect_for, inline_rows, split_script
from dpone_impact_dagster.model.documents import read_text
from dpone_impact_dagster.model.migration import Migration

_OUR_MARKER = re.compile(r"dpone[-_ ]impact[\s:]*rollback", re.IGNORECASE)


@contextmanager
def judged_file(migration: Migration, source: Path) -> Iterator[Path]:
    """A private copy under the same name, so that a later edit of `source` does not run either."""
    if migration.pack or source.suffix.lower() != ".sql":
        # No SQL client runs it, and the tool that reads it knows which part is the rollback.
        yield source.resolve()
        return
    text = read_text(source)
    if not _holds_only(migration, text):
        dialect = dialect_for(migration.engine)
        text = "".join(_ended(statement.sql, dialect) for statement in migration.statements)
    with tempfile.TemporaryDirectory(prefix="dpone-impact-") as folder:
        copy = Path(folder, source.name)
        copy.write_text(text, encoding="utf-8", newline="")
        yield copy


def undoes_itself(migration: Migration, source: Path) -> bool:
    """Whether a client that ran the whole file would run its rollback too."""
    is_script = migration.pack is None and source.suffix.lower() == ".sql"
    return is_script and bool(migration.rollback) and not _holds_only(migration, read_text(source))


def may_run_rollback(command: Sequence[str], migration: Migration, source: Path) -> bool:
    """Whether a command that finds the file by itself may not know where its rollback starts.

    A tool such as dbmate knows its own marker. None knows ours, and nor does a SQL client.
    """
    line = " ".join(command)
    if not command or "{path}" in line or not undoes_itself(migration, source):
        return False
    return ".sql" in line.lower() or bool(_OUR_MARKER.search(read_text(source)))


def _ended(sql: str, dialect: Dialect) -> str:
    if dialect.engine == "mssql":
        return f"{sql}\nGO\n"
    return f"{sql}\n" if inline_rows(sql, dialect) else f"{sql};\n"


def _holds_only(migration: Migration, text: str) -> bool:
    as_plain_sql = split_script(text, dialect_for(migration.engine))
    return [found.sql for found in as_plain_sql] == [judged.sql for judged in migration.statements]
