"""How one value gets into a conformed table, and which rows it would not survive."""

from msgspec import Struct

# An SQL condition, and what is wrong with a row that meets it.
Misfit = tuple[str, str]


class Conversion(Struct, frozen=True):
    """`how` is empty for a plain copy. `skipped` and `repeated` find clock changes' times."""

    sql: str
    how: str = ""
    misfits: tuple[Misfit, ...] = ()
    skipped: str = ""
    repeated: str = ""
    # The old column, where the result is NULL exactly when that is.
    passes_null: str = ""

    @property
    def is_null(self) -> str:
        """Where it can, it spares the conversion, which a value that is out of range would fail."""
        return f"{self.passes_null or self.sql} IS NULL"
