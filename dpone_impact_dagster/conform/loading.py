"""The rows of each version on their way into a conformed table: checked, converted, inserted."""

from collections.abc import Iterator

from dpone_impact_dagster.conform.conversions import nothing
from dpone_impact_dagster.conform.layout import Column, Layout
from dpone_impact_dagster.conform.script import indented, problems, where
from dpone_impact_dagster.conform.spec import VERSION_COLUMN
from dpone_impact_dagster.dialects.types import Kind
from dpone_impact_dagster.model.errors import Refusal
from dpone_impact_dagster.model.findings import Code

_NOT_RESTATED = (Kind.LIST, Kind.TIMESTAMP, Kind.OTHER)
_STRING_TYPES = "^(LowCardinality[(])?(Nullable[(])?String[)]*$"


class Loading:
    """A version is known by its position in the spec."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self.spec = layout, layout.spec
        self.dialect, self.versions = self.spec.dialect, self.spec.versions
        self.target = self.dialect.quote_table(self.spec.target)
        declared = (v.table.field(v.version_column or "") for v in self.versions)
        if self.spec.has_version_column:
            declared = (v.table.field(v.version_column or VERSION_COLUMN) for v in self.versions)
        self.version_is_text = any(f and f.type.kind != Kind.INTEGER for f in declared)
        self.version_type = (
            self.dialect.text_type if self.version_is_text else self.dialect.integer_type
        )
        names = [column.name for column in layout.key]
        if names and layout.is_versioned:
            names.append(VERSION_COLUMN)
        self.identity = [self.dialect.quote(name) for name in names]

    def is_resident(self, position: int) -> bool:
        """Whether the version's raw table is the target itself."""
        return self.versions[position].source.may_be(self.spec.target)

    def loosens(self, column: Column) -> bool:
        """Whether a column that the target has must come to admit NULL, for the newer rows."""
        held, field = self.spec.held, column.field
        if not column.since < held <= column.until + 1:
            return False
        retired = column.until < len(self.versions) - 1
        needed = retired or (column.line[held - 1].required and not field.required)
        # ClickHouse needs the whole type again, and a guess at it could change the old rows.
        is_stated = bool(field.physical_type) and field.type.kind not in _NOT_RESTATED
        return needed and (
            is_stated or field.type.kind == Kind.TEXT or not self.dialect.null_in_type
        )

    def rows(self, position: int, condition: str = "", *, extended: bool = True) -> str:
        """What follows FROM. Until the target is `extended`, it may have no version column."""
        version = self.versions[position]
        shared = sum(version.source.may_be(other.source) for other in self.versions) > 1
        own = ""
        if self.is_resident(position) and (extended or self.spec.has_version_column):
            own = self.of_version(VERSION_COLUMN, position)
        elif shared and version.version_column:
            own = self.of_version(version.version_column, position)
        return self.dialect.quote_table(version.source) + where(own, condition)

    def of_version(self, column: str, position: int) -> str:
        name, major = self.dialect.quote(column), self.versions[position].major
        if not self.version_is_text:
            return f"{name} = {major}"
        text = self.dialect.as_text(name)
        return f"({text} = '{major}' OR {text} LIKE '{major}.%')"

    def version_value(self, position: int) -> str:
        version = self.versions[position]
        if version.version_column:
            kind = self.dialect.nullable(self.version_type)
            return f"CAST({self.dialect.quote(version.version_column)} AS {kind})"
        return f"'{version.major}'" if self.version_is_text else str(version.major)

    def identity_values(self, position: int) -> list[str]:
        values = [column.fills[position].sql for column in self.layout.key]
        if values and self.layout.is_versioned:
            values.append(self.version_value(position))
        return values

    def obstacles(self, *, extended: bool) -> str | None:
        """A query for what would be lost or misread, or None where nothing can be."""
        cases = [case for i in range(len(self.versions)) for case in self._misfits(i, extended)]
        if self.identity:
            names = [f"key_{i}" for i in range(1, len(self.identity) + 1)]
            keys = "\n    UNION ALL ".join(
                "SELECT "
                + ", ".join(map("{} AS {}".format, self.identity_values(position), names))
                + f" FROM {self.rows(position, extended=extended)}"
                for position in range(len(self.versions))
            )
            repeats = f"GROUP BY {', '.join(names)} HAVING count(*) > 1"
            rows = f"(SELECT 1 AS one FROM (\n    {keys}\n) AS incoming {repeats}) AS repeated"
            cases.append(("keys that come more than once", rows))
        return problems(self.dialect, cases) if cases else None

    def insert(self, position: int, *, only_new: bool) -> str:
        columns = self.layout.columns
        fills = [c.fills.get(position) or nothing(c.field, self.dialect) for c in columns]
        names, values = [column.name for column in columns], [fill.sql for fill in fills]
        remarks = [
            f"{c.name}: {f.how}" if f.how else "" for c, f in zip(columns, fills, strict=True)
        ]
        if self.layout.is_versioned:
            names, values = [*names, VERSION_COLUMN], [*values, self.version_value(position)]
        return (
            f"INSERT INTO {self.target} ({', '.join(map(self.dialect.quote, names))})\n"
            f"SELECT\n{indented(values, remarks)}\n"
            f"FROM {self.rows(position, self.not_loaded(position) if only_new else '')}"
        )

    def not_loaded(self, position: int) -> str:
        if not self.identity:
            raise Refusal(
                Code.CONFORM_NO_KEY.finding(
                    source=self.versions[position].source, target=self.spec.target
                )
            )
        values = self.identity_values(position)
        return self.dialect.absent_from(values, self.identity, self.target)

    def updates(self) -> Iterator[str]:
        """Fill the new columns of the rows that the target holds already. Twice does no harm."""
        for column in self.layout.columns:
            for position, conversion in column.updates.items():
                rows = self.of_version(VERSION_COLUMN, position)
                condition = f"{rows} AND {self._unfilled(column, conversion.sql)}"
                yield self.dialect.update(self.spec.target, column.name, conversion.sql, condition)

    def increment(self) -> list[str]:
        """The statements that add what has arrived since, and nothing that is there."""
        inserts = [
            self.insert(position, only_new=True)
            for position in range(len(self.versions))
            if not self.is_resident(position)
        ]
        return [*self.updates(), *inserts]

    def tally(self, position: int, condition: str = "") -> str:
        """One row: the version, its rows, and how many times in them a clock change touches."""
        fills = [c.fills[position] for c in self.layout.columns if position in c.fills]
        counts = [
            " + ".join(f"count(CASE WHEN {test} THEN 1 END)" for test in tests if test) or "0"
            for tests in ([fill.skipped for fill in fills], [fill.repeated for fill in fills])
        ]
        label = self.dialect.literal(self.versions[position].label)
        values = indented([label, "count(*)", *counts], ["", "", "skipped", "repeated"])
        return f"SELECT\n{values}\nFROM {self.rows(position, condition)}"

    def _unfilled(self, column: Column, value: str) -> str:
        name = self.dialect.quote(column.name)
        if self.dialect.null_in_type and column.field.type.kind == Kind.LIST:
            return f"empty({name}) AND notEmpty({value})"
        return f"{name} IS NULL AND {value} IS NOT NULL"

    def _misfits(self, position: int, extended: bool) -> Iterator[tuple[str, str]]:
        version = self.versions[position]
        for column in self.layout.columns:
            fill = column.fills.get(position)
            if self.dialect.null_in_type and column.since < self.spec.held <= position:
                yield from self._silent_default(column, position)
            if not fill:
                continue
            found = list(fill.misfits)
            if column.required or column in self.layout.key:
                found.append((fill.is_null, "is NULL, and is required"))
            for condition, problem in found:
                subject = f"{version.source}: {column.line.get(position, column.field).name}"
                yield f"{subject} {problem}", self.rows(position, condition, extended=extended)
        sharing = [i for i, v in enumerate(self.versions) if v.source.may_be(version.source)]
        if (name := version.version_column) and position == sharing[0]:
            stray = [f"{self.dialect.quote(name)} IS NULL"]
            if len(sharing) > 1:
                stray.append(f"NOT ({' OR '.join(self.of_version(name, i) for i in sharing)})")
            rows = self.dialect.quote_table(version.source) + where(" OR ".join(stray))
            yield f"{version.source}: {name} names no version of the spec", rows

    def _silent_default(self, column: Column, position: int) -> Iterator[tuple[str, str]]:
        """ClickHouse would store '' or 0 for a NULL that an existing column cannot hold."""
        if column.field.type.kind == Kind.LIST:
            return
        target, literal, fill = self.spec.target, self.dialect.literal, column.fills.get(position)
        database = literal(target.schema) if target.schema else "currentDatabase()"
        stored = (
            f"system.columns WHERE database = {database}"
            f" AND table = {literal(target.name)} AND name = {literal(column.name)}"
        )
        subject, strict = f"{target}: {column.name}", f"{stored} AND type NOT LIKE '%Nullable(%'"
        if self.loosens(column):
            if not column.field.physical_type and position == self.spec.held:
                other = f"{stored} AND NOT match(type, {literal(_STRING_TYPES)})"
                yield f"{subject} is not a String. Declare its physicalType", other
        elif fill:
            rows = self.rows(position, f"{fill.is_null} AND (SELECT count() FROM {strict}) > 0")
            yield f"{subject} must be made Nullable for these rows", rows
        else:
            # Also while this version has no rows, because they will come.
            yield f"{subject} must be made Nullable for {self.versions[position].label}", strict
