"""Names and shapes of tables."""

from msgspec import Struct

EVERY_TABLE = "*"


class TableName(Struct, frozen=True, order=True, omit_defaults=True):
    """A table or view, spelt as its engine's catalog would store it. Unknown parts are empty.

    A ClickHouse database is a `schema`. The name `EVERY_TABLE` stands for all that a schema holds.
    """

    name: str
    schema: str = ""
    database: str = ""

    @property
    def parts(self) -> tuple[str, ...]:
        return tuple(part for part in (self.database, self.schema, self.name) if part)

    def __str__(self) -> str:
        return ".".join(self.parts)

    def may_be(self, other: "TableName") -> bool:
        """Whether the two can name one table: letter case and unknown parts never rule it out."""
        mine, theirs = (self.database, self.schema), (other.database, other.schema)
        pairs = [(a, b) for a, b in zip(mine, theirs, strict=True) if a and b]
        if EVERY_TABLE not in (self.name, other.name):
            pairs.append((self.name, other.name))
        return all(a.casefold() == b.casefold() for a, b in pairs)


class Column(Struct, frozen=True, omit_defaults=True):
    name: str
    type: str
    nullable: bool = True


class TableShape(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A table's columns and layout, as a pack or a live catalog describes them."""

    columns: tuple[Column, ...]
    engine: str | None = None
    order_by: tuple[str, ...] = ()
    primary_key: tuple[str, ...] = ()
    partition_by: str | None = None
    ttl: str | None = None
    settings: dict[str, str] = {}
