"""Finding where a migration builds a new table to take the name of an old one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from dpone_impact_dagster.apply.ledger import events
from dpone_impact_dagster.apply.ledger.state import History
from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.steps import MOVES, WRITES, Step, between
from dpone_impact_dagster.model.tables import TableName
from dpone_impact_dagster.targets import Target


@dataclass(eq=False)
class Life:
    """One table, followed through the names that the migration gives it."""

    # The step after which it has the name; 0 for a table that was already there.
    names: list[tuple[int, TableName | None]]
    created: Step | None = None
    dropped: Step | None = None
    # Steps that put rows into it, or change its rows.
    writes: list[Step] = field(default_factory=list)
    moves: list[Step] = field(default_factory=list)

    def name_at(self, step: Step) -> TableName | None:
        """Its name just before the step."""
        return next((name for n, name in reversed(self.names) if n < step.number), None)

    def fills_from(self, source: "Life") -> tuple[Step, ...]:
        return tuple(
            step
            for step in self.writes
            if step.does(act.Insert, act.CreateTable)
            and (name := source.name_at(step))
            and step.mentions(name)
        )


@dataclass(frozen=True, eq=False)
class Rebuild:
    old: Life
    new: Life
    # The name that readers know.
    table: TableName
    # The steps that copy from the old table into the new one.
    fills: tuple[Step, ...]
    # The first step after those that takes the old table's name away.
    cutover: Step

    @property
    def source(self) -> TableName:
        return self.old.name_at(self.cutover) or self.table

    @property
    def shadow(self) -> TableName:
        return self.new.name_at(self.cutover) or self.table


@dataclass(frozen=True, eq=False)
class Backfill:
    """A step that copies the rows of `table`, or of a copy of it, into its replacement."""

    table: TableName
    source: Life
    new: Life
    step: Step


def lives_in(steps: Sequence[Step]) -> list[Life]:
    lives: list[Life] = []
    named: dict[TableName, Life] = {}

    def life_of(name: TableName) -> Life:
        if name not in named:
            lives.append(named.setdefault(name, Life([(0, name)])))
        return named[name]

    def move(life: Life, step: Step, name: TableName | None) -> None:
        life.names.append((step.number, name))
        life.moves.append(step)
        if name:
            named[name] = life
        else:
            life.dropped = step

    for step in steps:
        for action in step.each(act.TableAction):
            name = step.full(action.table)
            if isinstance(action, act.CreateTable):
                if action.kind == "table" and not action.temporary:
                    if action.replace and action.query:
                        move(life_of(name), step, None)
                    named[name] = Life([(step.number, name)], created=step)
                    named[name].writes += [step] if action.query else []
                    lives.append(named[name])
            elif isinstance(action, act.ExchangeTables):
                other = step.full(action.other)
                one, two = life_of(name), life_of(other)
                move(one, step, other)
                move(two, step, name)
            elif isinstance(action, act.RenameTable | act.DropTable):
                life = life_of(name)
                del named[name]
                to = step.full(action.to) if isinstance(action, act.RenameTable) else None
                move(life, step, to)
            elif isinstance(action, WRITES) and step not in life_of(name).writes:
                life_of(name).writes.append(step)
    return lives


def rebuilds_in(lives: Sequence[Life]) -> Iterator[Rebuild]:
    for table, old, new in _replacements(lives):
        fills = new.fills_from(old)
        later = [step for step in old.moves if fills and step.number >= fills[-1].number]
        if later:
            yield Rebuild(old, new, table, fills, later[0])


def backfills_in(lives: Sequence[Life]) -> Iterator[Backfill]:
    for table, old, new in _replacements(lives):
        copies = [life for life in lives if life not in (old, new) and life.fills_from(old)]
        for source in (old, *copies):
            yield from (Backfill(table, source, new, step) for step in new.fills_from(source))


def _replacements(lives: Sequence[Life]) -> Iterator[tuple[TableName, Life, Life]]:
    """Each name that ends on another table than it began on, with the two tables."""
    for old in lives:
        table = old.names[0][1]
        if table and old.moves and not old.created:
            successors = (new for new in lives if new is not old and new.names[-1][1] == table)
            yield from ((table, old, new) for new in successors)


def is_private(target: Target, life: Life, history: History) -> bool:
    """Whether this migration made the table, and has yet to show it to readers or to drop it."""
    done = history.done.get(life.created.number) if life.created else None
    if not life.created or not life.moves or history.has_started(life.moves[0].number):
        return False
    name = life.names[0][1]
    assert name
    if done:
        made = [seen.state for seen in done.created if seen.table == name]
    elif history.in_doubt and history.in_doubt.step == life.created.number:
        return all(seen.state is None for seen in history.in_doubt.before)
    else:
        return False
    now = target.observe(name)
    return bool(
        made and made[0] and now and now.identity == made[0].identity and not now.feeds_views
    )


def reopening(
    target: Target, life: Life, steps: Sequence[Step], history: History, reason: str
) -> events.Reopened | None:
    """How to take back what was written to a private table, if that is sure to lose nothing."""
    if not (life.writes and life.created and is_private(target, life, history)):
        return None
    name = life.names[0][1]
    assert name
    started = [s for s in steps if history.has_started(s.number) and not s.validates]
    on_it = [s for s in started if s.number >= life.created.number and s.mentions(name)]
    # A view, a trigger or a foreign key could have carried rows into it, or out.
    if any(not s.changes_nothing and (s.tables - {name} or s.does(act.Unknown)) for s in on_it):
        return None
    since = [step for step in on_it if step.number >= life.writes[0].number]
    quoted = target.dialect.quote_table(name)
    if all(s.only(*WRITES, act.CreateIndex, act.AddConstraint, act.ObjectChange) for s in since):
        again, clear = [s for s in since if s in life.writes], f"TRUNCATE TABLE {quoted}"
    elif all(step.tables == {name} for step in on_it):
        again, clear = on_it, f"DROP TABLE IF EXISTS {quoted}"
    else:
        return None
    for step in started:
        if again and step.number > again[0].number and step not in on_it:
            feeds = any(redone.mentions(table) for redone in again for table in step.tables)
            if feeds or step.does(act.Unknown, act.UseSchema, *MOVES):
                return None
    if not again:
        return None
    checks = [s for s in between(steps, again[0], life.moves[0]) if s.validates]
    return events.Reopened(tuple(s.number for s in (*again, *checks)), reason, clear)
