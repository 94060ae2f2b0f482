"""What each consumer gave before the change, kept aside to be compared with what it gives after."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence

from dpone_impact_dagster.apply.rehearsal.differences import Tables
from dpone_impact_dagster.model.blast_radius import Derivation
from dpone_impact_dagster.model.comparisons import Comparison
from dpone_impact_dagster.model.tables import TableName
from dpone_impact_dagster.targets import SqlError, Target

_SCHEMA = "dpone_impact_baselines"
_COARSE_CLOCK = re.compile(r"(?i)\b(now|current_timestamp|current_time|localtimestamp)\b")


class Baselines:
    """Each is taken twice. What differs between the two, such as a clock, is not the change's."""

    def __init__(self, scratch: Target, parents: Mapping[str, Sequence[str]]) -> None:
        self._scratch, self._parents = scratch, parents
        self._taken: dict[str, list[TableName]] = {}
        self._count = 0
        # Why a consumer cannot be compared, and why those that read it cannot.
        self._spoilt: dict[str, str] = {}
        self._misleading: set[str] = set()

    def take(self, consumer: str, select: str) -> None:
        scratch, dialect = self._scratch, self._scratch.dialect
        self._count += 1
        table = scratch.locate(TableName(f"rows_{self._count}", _SCHEMA))
        if self._count == 1:
            scratch.create_schema(table)
        name = dialect.quote_table(table)
        scratch.execute(f"CREATE TABLE {name}{dialect.table_options()} AS {select}")
        self._taken.setdefault(consumer, []).append(table)

    def spoil(self, consumer: str, why: str) -> None:
        self._spoilt.setdefault(consumer, why)
        self._misleading.add(consumer)

    def let_the_clock_move(self, derivations: Sequence[Derivation]) -> None:
        """Some clocks count whole seconds, and two quick builds would read the same time."""
        if any(_COARSE_CLOCK.search(derivation.sql) for derivation in derivations):
            time.sleep(1)

    def check_stand_in(self, derivation: Derivation) -> None:
        """Its readers were built on what the copy holds under its name, which can be stale."""
        try:
            if self._against(derivation).differs:
                self._misleading.add(derivation.id)
        except SqlError:
            self._misleading.add(derivation.id)

    def compare(self, built: Sequence[Derivation], every: Sequence[Derivation]) -> list[Comparison]:
        """`built` are those that were built after the change. `every` has parents first."""
        for derivation in every:
            for parent in self._parents[derivation.id]:
                if parent in self._misleading:
                    why = f"it reads {parent}, whose earlier rows could not be rebuilt"
                    self.spoil(derivation.id, why)
        found = {derivation.id: self._compare(derivation) for derivation in built}
        return [*found.values(), *_of_dashboards(every, found)]

    def _compare(self, derivation: Derivation) -> Comparison:
        consumer = derivation.id
        try:
            if consumer not in self._spoilt:
                return self._against(derivation)
        except SqlError as error:
            self._spoilt[consumer] = f"the comparison failed: {error}"
        return Comparison(consumer=consumer, not_compared=self._spoilt[consumer])

    def _against(self, derivation: Derivation) -> Comparison:
        consumer, scratch = derivation.id, self._scratch
        if len(taken := self._taken.get(consumer, [])) < 2:
            return Comparison(consumer=consumer, not_compared="it has no earlier rows")
        twice = Tables(scratch, taken[0], taken[1]).compare(consumer)
        unstable = [column.name for column in twice.columns]
        shape = scratch.shape(taken[0])
        if twice.differs and (
            len(unstable) == len(shape.columns if shape else ())
            or Tables(scratch, taken[0], taken[1], unstable).compare(consumer).differs
        ):
            return Comparison(consumer=consumer, not_compared="two builds of it give other rows")
        return Tables(scratch, taken[1], scratch.locate(derivation.table), unstable).compare(
            consumer
        )


def _of_dashboards(
    derivations: Sequence[Derivation], found: Mapping[str, Comparison]
) -> Iterator[Comparison]:
    shown: dict[str, list[str]] = {}
    for derivation in derivations:
        for dashboard in derivation.shown_in:
            shown.setdefault(dashboard, []).append(derivation.id)
    for dashboard, models in sorted(shown.items()):
        compared = [found[model] for model in models if model in found]
        if differing := tuple(one.consumer for one in compared if one.differs):
            yield Comparison(consumer=dashboard, judged_by=differing)
        elif len(compared) == len(models) and all(one.identical for one in compared):
            yield Comparison(consumer=dashboard, identical=True, judged_by=tuple(models))
