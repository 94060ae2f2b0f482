"""The PostgreSQL triggers that keep an old column and its replacement in step."""

from collections.abc import Iterator

from msgspec import Struct

from dpone_impact_dagster.dialects import Dialect
from dpone_impact_dagster.model.ids import fingerprint, short
from dpone_impact_dagster.model.tables import TableName


class Copier(Struct, frozen=True, kw_only=True):
    """Sets `column` whenever a writer changes `source`. On an insert, OLD is all NULL."""

    table: TableName
    source: str
    column: str
    # SQL over the row's columns, where the value is converted and not just copied.
    conversion: str | None = None
    # Triggers fire in the order of their names. The table's own must see the old column filled,
    # and the new one must get what they make of it.
    fires_first: bool = False

    def create(self, dialect: Dialect) -> Iterator[str]:
        table, name = dialect.quote_table(self.table), dialect.quote(self._name)
        function, body = self._function(dialect), self._body(dialect)
        tag = next(tag for tag in (f"${'_' * n}$" for n in range(len(body))) if tag not in body)
        yield f"CREATE FUNCTION {function} RETURNS trigger LANGUAGE plpgsql AS {tag}\n{body}\n{tag}"
        yield (
            f"CREATE TRIGGER {name} BEFORE INSERT OR UPDATE ON {table}\n"
            f"FOR EACH ROW EXECUTE FUNCTION {function}"
        )
        # Logical replication and most replicators write in a role that fires no ordinary trigger.
        yield f"ALTER TABLE {table} ENABLE ALWAYS TRIGGER {name}"

    def drop(self, dialect: Dialect) -> Iterator[str]:
        yield f"DROP TRIGGER {dialect.quote(self._name)} ON {dialect.quote_table(self.table)}"
        yield f"DROP FUNCTION {self._function(dialect)}"

    @property
    def _name(self) -> str:
        """Within the 63 bytes that a name may have, and the only one in its schema."""
        column = self.column.encode()[:30].decode(errors="ignore")
        unique = short(fingerprint([self.table.name, self.source, self.column]))[-8:]
        return f"{'00' if self.fires_first else 'zz'}_fill_{column}_{unique}"

    def _function(self, dialect: Dialect) -> str:
        return f"{dialect.quote_table(TableName(self._name, self.table.schema))}()"

    def _body(self, dialect: Dialect) -> str:
        source, column = dialect.quote(self.source), dialect.quote(self.column)
        # As text, because not every type can be compared.
        condition = f"NEW.{source}::text IS DISTINCT FROM OLD.{source}::text"
        value = f"NEW.{source}"
        if self.conversion:
            untouched = f"NEW.{column}::text IS NOT DISTINCT FROM OLD.{column}::text"
            condition = f"(TG_OP = 'INSERT' OR {condition})\n        AND {untouched}"
            value = f"(SELECT {self.conversion} FROM (SELECT NEW.*) AS written)"
        return (
            ("#variable_conflict use_column\n" if self.conversion else "")
            + f"BEGIN\n    IF {condition} THEN\n        NEW.{column} := {value};\n    END IF;\n"
            "    RETURN NEW;\nEND"
        )
