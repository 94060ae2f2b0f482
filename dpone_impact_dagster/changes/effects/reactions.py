"""All that a statement calls or sets off, judged as if the statement had said it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.background import Background, Inventory
from dpone_impact_dagster.changes.background.hooks import Hook
from dpone_impact_dagster.changes.background.inventory import KnownRoutine
from dpone_impact_dagster.changes.effects.journal import Journal
from dpone_impact_dagster.changes.parsing.built_ins import COLUMN_FILLERS
from dpone_impact_dagster.changes.search_path import SearchPath
from dpone_impact_dagster.model.tables import TableName

# Code that calls code can multiply without end.
MAX_CALLS, MAX_DEPTH = 1000, 40

_ROW_EVENTS: dict[str, tuple[act.Event, ...]] = {
    "insert_rows": ("insert",),
    "delete_rows": ("delete",),
    "overwrite_rows": ("update", "delete"),
}


class Reactions:
    """`judge` takes actions, and whether they are sure to happen. `own` is the script so far."""

    def __init__(
        self,
        background: Background,
        own: Inventory,
        path: SearchPath,
        journal: Journal,
        judge: Callable[[Sequence[act.Action], bool], None],
    ) -> None:
        self._background, self._own, self._path = background, own, path
        self._journal, self._judge = journal, judge
        self._running: list[object] = []
        self._fired: set[tuple[Hook, act.Event]] = set()
        self._dropped: set[tuple[str, str | None]] = set()
        # For each hook that is running, the table whose old row it is handed.
        self._updating: list[TableName | None] = []
        self._calls = 0

    def start_statement(self) -> None:
        self._calls = 0

    def on_code(self, action: act.Unknown) -> None:
        if isinstance(action, act.Block):
            self._judge(action.actions, action.straight)
            self.on_read(action.reads)
        elif isinstance(action, act.Call) and self._only_fills_columns(action.routine):
            self.on_assignment(act.AssignNew(""))
        elif isinstance(action, act.Call) and (routines := self._routines(action.routine)):
            for routine in routines:
                self._call(routine, action)
        else:
            self._unknown(action.reason)

    def on_assignment(self, action: act.AssignNew) -> None:
        if self._updating and (table := self._updating[-1]):
            self._judge([act.Update(table, (action.column,) if action.column else ())], False)

    def on_read(self, tables: Iterable[TableName]) -> None:
        for table in tables if self._own.dialect.engine == "postgres" else ():
            self._fire(self._path.candidates(table), "read", (), is_own=False)

    def on_change(self, action: act.TableAction, names: list[TableName], *, is_own: bool) -> None:
        """`names` are those that its table has now and had before the script."""
        if isinstance(action, act.DropTrigger | act.CreateTrigger) and self._journal.is_certain:
            self._dropped.add((action.table.name, action.detail))
        columns = action.columns if isinstance(action, act.Update) else ()
        for event in _events(action):
            self._fire(names, event, columns, is_own=is_own)

    def _fire(
        self, names: list[TableName], event: act.Event, columns: tuple[str, ...], *, is_own: bool
    ) -> None:
        hooks = [hook for name in names for hook in self._own.hooks_on(name)]
        for name in () if is_own else names:
            standing = self._background.hooks_on(name, event)
            hooks += (hook for hook in standing if (name.name, hook.label) not in self._dropped)
        if not self._updating:
            self._fired.clear()
        # All are claimed first, so that none is taken to be set off by the one before it.
        firing = []
        for hook in hooks:
            misses = columns and hook.columns and not set(columns) & set(hook.columns)
            if event in hook.events and not misses and (hook, event) not in self._fired:
                self._fired.add((hook, event))
                firing.append(hook)
        for hook in firing:
            self._updating.append(names[0] if event == "update" else None)
            self._run(hook, hook.label, hook.runs, hook.reads)
            self._updating.pop()

    def _only_fills_columns(self, function: TableName) -> bool:
        return function.name in COLUMN_FILLERS and not any(r.body for r in self._routines(function))

    def _routines(self, name: TableName) -> list[KnownRoutine]:
        """Every overload. The script's own takes the place of one with the same arguments."""
        candidates = self._path.candidates(name)
        found = (r for candidate in candidates for r in self._own.named("function", candidate))
        own = [routine for routine in found if isinstance(routine, KnownRoutine)]
        replaced = {routine.signature for routine in own}
        older = (r for candidate in candidates for r in self._background.routines(candidate))
        return own + [routine for routine in older if routine.signature not in replaced]

    def _call(self, routine: KnownRoutine, call: act.Call) -> None:
        if routine.only_reads or routine in self._running:
            return
        self._calls += 1
        code = routine.code
        if not isinstance(code, act.Block):
            self._unknown(call.reason)
        elif self._calls > MAX_CALLS:
            self._unknown(f"it makes more than {MAX_CALLS} calls")
        elif routine.has_own_path and any(map(_changes_bare_name, code.actions)):
            self._unknown(f"{call.routine}() looks its tables up along a path of its own")
        else:
            self._run(routine, f"{call.routine}()", code.actions, code.reads)

    def _run(
        self, what: object, label: str, actions: Sequence[act.Action], reads: Iterable[TableName]
    ) -> None:
        if len(self._running) >= MAX_DEPTH:
            self._unknown(f"it sets off a chain of more than {MAX_DEPTH} others")
            return
        with self._inside(what, label):
            self._judge(actions, False)
            self.on_read(reads)

    @contextmanager
    def _inside(self, what: object, label: str) -> Iterator[None]:
        cause = self._journal.cause
        self._journal.cause = cause or label
        self._running.append(what)
        yield
        self._running.pop()
        self._journal.cause = cause

    def _unknown(self, reason: str) -> None:
        self._journal.add("unknown_statement", None, detail=reason)


def _events(action: act.TableAction) -> tuple[act.Event, ...]:
    match action:
        case act.Insert():
            return ("insert",)
        case act.Update():
            return ("update",)
        case act.Delete():
            return ("delete",)
        case act.Truncate():
            return ("truncate", "cascade") if action.cascade else ("truncate",)
        case act.Refresh():
            return ("refresh",)
        case act.Alteration():
            return _ROW_EVENTS.get(action.rule, ())
    return ()


def _changes_bare_name(action: act.Action) -> bool:
    if isinstance(action, act.Block):
        return any(map(_changes_bare_name, action.actions))
    if not isinstance(action, act.TableAction) or isinstance(action, act.Insert):
        return False
    return not action.table.schema
