"""ClickHouse's spelling."""

from collections.abc import Sequence

from msgspec.structs import replace

from dpone_impact_dagster.dialects.dialect import Dialect
from dpone_impact_dagster.dialects.times import TimeSql
from dpone_impact_dagster.dialects.types import Kind, ValueType, aliases
from dpone_impact_dagster.model.tables import TableName

_PLAIN = {Kind.BOOLEAN: "Bool", Kind.DATE: "Date32", Kind.UUID: "UUID"}


class ClickHouse(Dialect):
    sqlglot = "clickhouse"
    case = "keep"
    name_quotes = '`"'
    backslash_quotes = "'`\""
    line_comments = r"--|//|#[ !]"
    nested_comments = True
    default_schema = "default"
    type_names = aliases(("datetime", "DateTime"))
    stored_names = {
        **aliases(
            ("int8", "tinyint"),
            ("mediumint", "int"),
            ("single", "real"),
            ("decimal numeric dec fixed", "decimal(10,0)"),
            ("char character blob bytea", "text"),
            ("timestamp datetime32", "DateTime"),
        ),
        # These two reach further than Date and DateTime.
        "date32": ValueType(Kind.DATE, name="date32"),
        "datetime64": ValueType(Kind.TIMESTAMP, scale=3, name="datetime64"),
    }
    keeps_text_length = False
    null_in_type = True
    times_are_instants = True
    text_type, integer_type, count_type = "String", "Int32", "UInt64"
    instant_type = "DateTime64(6, 'UTC')"

    def spell_type(self, value: ValueType) -> str | None:
        match value.kind:
            case Kind.TEXT | Kind.JSON | Kind.BINARY:
                return "String"
            case Kind.INTEGER:
                return f"{'U' if value.unsigned else ''}Int{value.size or 64}"
            case Kind.FLOAT:
                return f"Float{value.size}"
            case Kind.DECIMAL:
                return f"Decimal({value.size}, {value.scale or 0})" if value.size else "Decimal"
            case Kind.TIMESTAMP:
                # A time with no zone is kept as if in UTC, where no hour is skipped or repeated.
                return f"DateTime64({value.scale}, {self.literal(value.zone or 'UTC')})"
            case Kind.LIST if value.item and (item := self.spell_type(value.item)):
                return f"Array({item})"
        return _PLAIN.get(value.kind)

    def times(self, digits: int = 6) -> TimeSql:
        return _Times(self.literal, digits)

    def as_text(self, value: str) -> str:
        return f"toString({value})"

    def as_date(self, value: str) -> str:
        return f"toDate32({value})"

    def as_double(self, value: str) -> str:
        return f"toFloat64({value})"

    def as_decimal(self, value: str, scale: int) -> str:
        return f"toDecimal128({value}, {scale})"

    def as_integer(self, boolean: str) -> str:
        return boolean

    def as_list(self, item: str, source: str, list_type: str, *, required: bool) -> str:
        # There is no NULL list.
        return f"CAST(if({source} IS NULL, [], [assumeNotNull({item})]) AS {list_type})"

    def decimal_literal(self, text: str) -> str:
        # A literal with a point is a float, and would not equal the decimal that it spells.
        digits = len(text.partition(".")[2])
        return self.as_decimal(f"'{text}'", digits) if digits else text

    def is_unset(self, column: str) -> str:
        return f"ifNull({column} = defaultValueOfArgumentType({column}), {column} IS NULL)"

    def text_length(self, text: str) -> str:
        return f"lengthUTF8({text})"

    def distinct_items(self, items: str) -> str:
        return f"length(arrayDistinct({items}))"

    def matches(self, text: str, pattern: str) -> str:
        return f"match({text}, {self.literal(pattern)})"

    def count_if(self, condition: str) -> str:
        return f"countIf({condition})"

    def count_distinct_if(self, value: str, condition: str) -> str:
        return f"uniqExactIf({value}, {condition})"

    def absent_from(self, values: Sequence[str], columns: Sequence[str], source: str) -> str:
        present = " AND ".join(f"{column} IS NOT NULL" for column in columns)
        known = f"SELECT {', '.join(columns)} FROM {source} WHERE {present}"
        return f"({', '.join(values)}) NOT IN ({known})"

    def create_schema(self, table: TableName) -> str:
        return f"CREATE DATABASE IF NOT EXISTS {self.quote(table.schema)}"

    def table_options(self, key: str = "") -> str:
        return f" ENGINE = MergeTree ORDER BY {f'({key})' if key else 'tuple()'}"

    def rename_table(self, table: TableName, name: str) -> str:
        renamed = replace(table, name=name)
        return f"RENAME TABLE {self.quote_table(table)} TO {self.quote_table(renamed)}"

    def update(self, table: TableName, column: str, value: str, condition: str) -> str:
        change = f"{self.quote(column)} = {value}"
        return f"ALTER TABLE {self.quote_table(table)}\nUPDATE {change}\nWHERE {condition}"

    def comment_on_table(self, table: TableName, text: str) -> str:
        return f"ALTER TABLE {self.quote_table(table)} MODIFY COMMENT {self.literal(text)}"

    def comment_on_column(self, table: TableName, column: str, text: str) -> str:
        comment = f"{self.quote(column)} {self.literal(text)}"
        return f"ALTER TABLE {self.quote_table(table)} COMMENT COLUMN {comment}"


class _Times(TimeSql, frozen=True):
    """Both an instant and a wall-clock time are a DateTime64 in UTC."""

    def stored_instant(self, column: str) -> str:
        return f"toDateTime64({column}, {self.digits}, 'UTC')"

    def stored_wall(self, column: str, *, in_utc: bool = False) -> str:
        # ClickHouse has only instants. It shows them in the column's zone, or else the server's.
        own = "'UTC'" if in_utc else f"timezoneOf({column})"
        zone = f"if(toTypeName({column}) LIKE '%''%', {own}, serverTimezone())"
        return self.stored_instant(f"toString({column}, {zone})")

    def stored_date(self, column: str) -> str:
        return self.midnight(column)

    def midnight(self, date: str) -> str:
        return self.stored_instant(f"toDate32({date})")

    def to_wall(self, instant: str, zone: str) -> str:
        return instant if zone == "UTC" else f"addSeconds({instant}, {self._offset(instant, zone)})"

    def to_instant(self, wall: str, zone: str) -> str:
        if zone == "UTC":
            return wall
        # Its own parser picks the other side of a clock change. Tomorrow's offset gives ours.
        guess = f"subtractSeconds({wall}, {self._offset(self.shifted(wall, 24), zone)})"
        return f"subtractSeconds({wall}, {self._offset(guess, zone)})"

    def truncated(self, time: str) -> str:
        return self.stored_instant(time)

    def shifted(self, time: str, hours: int) -> str:
        return f"addHours({time}, {hours})"

    def wall_literal(self, text: str) -> str:
        return f"toDateTime64({self.literal(text)}, 6, 'UTC')"

    def _offset(self, instant: str, zone: str) -> str:
        return f"timezoneOffset(toTimeZone({instant}, {self.literal(zone)}))"
