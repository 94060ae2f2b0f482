"""Where unqualified names are looked up, and how sure that is."""

from msgspec.structs import replace

from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.model.tables import EVERY_TABLE, TableName

_DEFAULT = act.UseSchema("search_path")
# `$user` stands in PostgreSQL's default path, so each of these can change what a name means.
_ROLES = ("role", "authorization", "session_authorization")


class SearchPath:
    def __init__(self) -> None:
        self._session = _DEFAULT
        self._local: act.UseSchema | None = None
        self._has_local_role = False
        # The transaction that set the local path may have ended.
        self._is_lapsing = False
        # Grows each time that a name may have come to mean another table, with no path being set.
        self.shifts = 0

    def follow(self, action: act.Action) -> None:
        if isinstance(action, act.Transaction) and action.verb in ("commit", "rollback"):
            self.shifts += self._has_local_role
            self._local, self._is_lapsing, self._has_local_role = None, False, False
        elif isinstance(action, act.UseSchema):
            database = self._session.path[0].database if self._session.path else ""
            path = tuple(replace(s, database=s.database or database) for s in action.path)
            use = replace(action, path=path)
            self._local, self._is_lapsing = use if action.local else None, False
            self._session = self._session if action.local else use
        elif isinstance(action, act.SessionSetting) and action.name in _ROLES:
            self._has_local_role = action.local
            self.shifts += 1

    def may_commit(self) -> None:
        """The transaction may end here, though the script does not say so."""
        self._is_lapsing = self._local is not None
        self.shifts += self._is_lapsing or self._has_local_role

    @property
    def _current(self) -> act.UseSchema:
        return self._local or self._session

    @property
    def meaning(self) -> object:
        """While this stays equal, a name goes on meaning the same table."""
        return self._current.path, self._current.partial, self.shifts

    @property
    def is_in_doubt(self) -> bool:
        """Whether a name may mean something other than its first candidate, even if that exists."""
        return self._is_lapsing or self._current.partial

    @property
    def is_exact(self) -> bool:
        return bool(self._current.path) and not self.is_in_doubt

    @property
    def finds_temporary_first(self) -> bool:
        return not (self._current.places_temporary or self._session.places_temporary)

    def candidates(self, table: TableName) -> list[TableName]:
        """Each table that the name can mean, the likeliest first."""
        uses = (self._current, self._session) if self._is_lapsing else (self._current,)
        path = [schema for use in uses for schema in use.path or [TableName("")]]
        if table.schema or table.name == EVERY_TABLE:
            return [replace(table, database=table.database or path[0].database)]
        return list(dict.fromkeys(replace(schema, name=table.name) for schema in path))

    def qualify(self, table: TableName) -> TableName:
        return self.candidates(table)[0]
