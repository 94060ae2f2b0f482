"""Checking a change of type on PostgreSQL."""

from dpone_impact_dagster.targets.casts import Cast, CastChecks
from dpone_impact_dagster.targets.errors import SqlError

_COUNT = "dpone_impact.rejected"


class PostgresCasts(CastChecks):
    type_function = "pg_typeof"

    def altered_as_text(self, cast: Cast) -> str:
        return self.differs_as(cast, "text")

    def altered_as_json(self, cast: Cast) -> str:
        """jsonb keeps only the last value of a repeated key, and so has fewer strings."""
        return self.differs(self._quotes(cast.result, cast.new), self._quotes(cast.value, cast.old))

    def _quotes(self, value: str, type_: str) -> str:
        """Only the quotation marks that open and close the strings of a JSON text."""
        is_array = self.dialect.stored_type(type_).item
        text = f"array_to_string({value}, '')" if is_array else f"CAST({value} AS text)"
        escapes_and_others = self.dialect.literal(r'\\.|[^"]')
        return f"regexp_replace({text}, {escapes_and_others}, '', 'g')"

    def count_rejected(self, cast: Cast) -> int | None:
        try:
            self.query(f"DO {self.dialect.literal(_tried_one_by_one(cast))}")
            return int(self.query(f"SELECT current_setting('{_COUNT}')")[0][0])
        except SqlError:
            return None


def _tried_one_by_one(cast: Cast) -> str:
    """PostgreSQL has no cast that gives NULL, and a DO block returns nothing."""
    return f"""
        DECLARE _found record; _rejected bigint := 0;
        BEGIN
            FOR _found IN SELECT {cast.value} AS value, count(*) FROM {cast.rows} GROUP BY 1 LOOP
                BEGIN
                    PERFORM CAST(_found.value AS {cast.new});
                EXCEPTION WHEN data_exception OR check_violation THEN
                    _rejected := _rejected + _found.count;
                END;
            END LOOP;
            PERFORM set_config('{_COUNT}', _rejected::text, false);
        END
    """
