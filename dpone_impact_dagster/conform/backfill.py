"""The migration that creates or extends a conformed table, fills it, and reconciles it."""

from collections.abc import Iterator

from dpone_impact_dagster.conform.column_types import column_type
from dpone_impact_dagster.conform.layout import Column
from dpone_impact_dagster.conform.loading import Loading
from dpone_impact_dagster.conform.script import SIGNATURE, Script, indented, problems
from dpone_impact_dagster.conform.spec import VERSION_COLUMN
from dpone_impact_dagster.model.tables import TableName

# The table beside the target that keeps what each version held when it was backfilled.
TALLY_SUFFIX = "__backfill"
TALLY_COLUMNS = ("version", "raw_rows", "skipped_times", "repeated_times")


class Backfill(Loading):
    def script(self) -> str:
        spec, positions = self.spec, range(len(self.versions))
        sources = ", ".join(f"{v.source} ({v.label})" for v in self.versions)
        script = Script(
            self.dialect,
            f"Conforms {spec.target} from {sources}.",
            f"{SIGNATURE} with the strategy {spec.strategy}.",
        )
        if obstacles := self.obstacles(extended=False):
            script.part("phase check", [], "Nothing is changed unless every raw row fits.")
            script.part("validate", [obstacles])
        script.part("phase prepare", self._extension() if spec.held else self._creation())
        filling = [
            f"INSERT INTO {self._tally_sql}\n{self.tally(position)}" for position in positions
        ]
        filling += self.updates()
        filling += [
            self.insert(position, only_new=position < spec.held)
            for position in positions
            if not self.is_resident(position) and (self.identity or position >= spec.held)
        ]
        script.part("phase backfill", filling, "Count the raw rows, then convert them.")
        script.part(
            "validate",
            [problems(self.dialect, self._shortfalls())],
            "Raw rows may still arrive, so each version has between its counts before and after.",
        )
        if not spec.held:
            tables = (self.target, self._tally_sql)
            script.rollback(f"DROP TABLE IF EXISTS {table}" for table in tables)
        return str(script)

    @property
    def tally_table(self) -> TableName:
        target = self.spec.target
        # PostgreSQL would cut a name of more than 63 bytes short.
        stem = target.name.encode()[:44].decode(errors="ignore")
        if self.spec.held:
            stem += f"_v{self.versions[-1].major}"
        return TableName(stem + TALLY_SUFFIX, target.schema, target.database)

    @property
    def _tally_sql(self) -> str:
        return self.dialect.quote_table(self.tally_table)

    def _creation(self) -> Iterator[str]:
        target, dialect = self.spec.target, self.dialect
        if target.schema:
            yield dialect.create_schema(target)
        lines = [self._definition(column) for column in self.layout.columns]
        if self.layout.is_versioned:
            constraint = "" if self.dialect.null_in_type else " NOT NULL"
            lines.append(f"{dialect.quote(VERSION_COLUMN)} {self.version_type}{constraint}")
        key = ", ".join(self.identity)
        if key and dialect.declares_keys:
            lines.append(f"PRIMARY KEY ({key})")
        yield f"CREATE TABLE {self.target} (\n{indented(lines)}\n){dialect.table_options(key)}"
        yield dialect.comment_on_table(target, self.spec.served)
        yield from self._documentation()

    def _extension(self) -> Iterator[str]:
        alter, held = f"ALTER TABLE {self.target}", self.spec.held
        if not self.spec.has_version_column:
            # The default marks the rows that are there, and those that old writers still add.
            major = self.versions[0].major
            default = f"'{major}'" if self.version_is_text else major
            column = f"{self.dialect.quote(VERSION_COLUMN)} {self.version_type} DEFAULT {default}"
            yield f"{alter} ADD COLUMN {column}"
        for old in self.layout.columns:
            if old.since >= held:
                yield f"{alter} ADD COLUMN {self._definition(old)}"
            elif self.loosens(old) and self.dialect.null_in_type:
                yield f"{alter} MODIFY COLUMN {self._definition(old)}"
            elif self.loosens(old):
                yield f"{alter} ALTER COLUMN {self.dialect.quote(old.name)} DROP NOT NULL"
        yield from self._documentation()

    def _documentation(self) -> Iterator[str]:
        comments = {column.name: self.layout.comment(column) for column in self.layout.columns}
        if self.layout.is_versioned:
            comments[VERSION_COLUMN] = f"The version that the row came in. {self.spec.served}"
        for name, text in comments.items():
            if text:
                yield self.dialect.comment_on_column(self.spec.target, name, text)
        version, *counts = TALLY_COLUMNS
        columns = [f"{version} {self.dialect.text_type}"]
        columns += [f"{count} {self.dialect.count_type}" for count in counts]
        yield f"CREATE TABLE {self._tally_sql} ({', '.join(columns)}){self.dialect.table_options()}"

    def _definition(self, column: Column) -> str:
        spelling = column_type(column.field, self.dialect, nullable=not column.required)
        constraint = " NOT NULL" if column.required and not self.dialect.null_in_type else ""
        return f"{self.dialect.quote(column.name)} {spelling}{constraint}"

    def _shortfalls(self) -> Iterator[tuple[str, str]]:
        for positions, loaded in self._groups():
            labels = [self.versions[position].label for position in positions]
            before = (
                f"SELECT sum(raw_rows) FROM {self._tally_sql}"
                f" WHERE version IN ({', '.join(map(self.dialect.literal, labels))})"
            )
            after = " + ".join(f"(SELECT count(*) FROM {self.rows(i)})" for i in positions)
            keys = f"count(DISTINCT ({', '.join(self.identity)}))" if self.identity else "count(*)"
            yield (
                f"the rows and keys of {', '.join(labels)} do not add up",
                f"(\n    SELECT count(*) AS row_count, {keys} AS key_count\n"
                f"    FROM {self.target} WHERE {loaded}\n) AS loaded\n"
                f"WHERE key_count <> row_count\n    OR row_count < ({before})\n"
                f"    OR row_count > {after}",
            )

    def _groups(self) -> Iterator[tuple[list[int], str]]:
        """Versions, with the condition for their rows in the target. No key may merge some."""
        positions = list(range(len(self.versions)))
        if self.identity:
            for i in positions:
                theirs = f"SELECT {', '.join(self.identity_values(i))} FROM {self.rows(i)}"
                yield [i], f"({', '.join(self.identity)}) IN ({theirs})"
        elif self.layout.is_versioned and not any(v.version_column for v in self.versions):
            for major in dict.fromkeys(version.major for version in self.versions):
                same = [i for i in positions if self.versions[i].major == major]
                yield same, self.of_version(VERSION_COLUMN, same[0])
        else:
            yield positions, "1 = 1"
