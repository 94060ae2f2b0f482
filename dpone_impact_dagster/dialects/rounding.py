"""A number as text, to 12 significant digits, which the order of a sum does not reach."""

from dpone_impact_dagster.dialects.dialect import Dialect


def significant_digits(number: str, dialect: Dialect) -> str:
    # Adding zero turns a negative zero into a plain one.
    double = f"({dialect.as_double(number)} + 0)"
    if dialect.engine == "postgres":
        return f"to_char({double}, '9.99999999999EEEE')"
    return f"printf('%.11e', {double})"
