"""The rules of evolution: for each kind of difference, who is hurt and what to do instead."""

from typing import Literal

from msgspec import Struct

from dpone_impact_dagster.model.changes import Hazard

Compatibility = Literal["safe", "notice", "breaking"]
Audience = Literal["nobody", "readers", "writers", "both"]


class Difference(Struct, frozen=True, kw_only=True):
    """One change between two versions. `field` is a path such as `lines[].sku`, in the old names.

    `column` is the table's own column that holds the field.
    """

    rule: str
    verdict: Compatibility
    breaks: Audience
    table: str | None
    column: str | None
    field: str | None
    message: str
    instead: str
    before: str | None = None
    after: str | None = None


class EvolutionRule(Struct, frozen=True):
    verdict: Compatibility
    breaks: Audience = "nobody"
    hazard: Hazard = Hazard.NONE
    instead: str = ""


_NEW_COLUMN = (
    "Add a new column beside the old one, or serve both versions with 'dpone-impact conform'."
)
_RETIRE = "Mark it deprecated, tell its consumers, and remove it after the deprecation window."
_TELL = "Tell the consumers."
_VALUES = Hazard.COLUMN_VALUES

RULES = {
    "add_optional_column": EvolutionRule(
        "notice",
        hazard=Hazard.COLUMN_ADDED,
        instead="Tell those who use SELECT *, and give it a defaultValue or a nullMeaning.",
    ),
    "add_required_column": EvolutionRule(
        "breaking", "writers", Hazard.COLUMN_ADDED, "Add it as optional, or with a defaultValue."
    ),
    "remove_column": EvolutionRule("breaking", "both", Hazard.COLUMN_GONE, _RETIRE),
    "rename_column": EvolutionRule(
        "breaking",
        "both",
        Hazard.COLUMN_GONE,
        "Add the new name now and remove the old one later; 'dpone-impact conform' writes both.",
    ),
    "change_type": EvolutionRule("breaking", "both", _VALUES, _NEW_COLUMN),
    "lengthen_text": EvolutionRule("notice", instead="Tell those who copy it to a sized column."),
    "change_unit": EvolutionRule("breaking", "both", _VALUES, _NEW_COLUMN),
    "change_time_zone": EvolutionRule("breaking", "both", _VALUES, _NEW_COLUMN),
    "change_null_meaning": EvolutionRule("breaking", "both", _VALUES, _NEW_COLUMN),
    "change_meaning": EvolutionRule(
        "breaking",
        "readers",
        _VALUES,
        "If only the words changed, give both versions the same meaningVersion. Otherwise, add a "
        "new column beside the old one.",
    ),
    "change_grain": EvolutionRule(
        "breaking",
        "readers",
        Hazard.ROWS,
        "If only the words changed, give both versions the same meaningVersion. Otherwise, "
        "publish a new table.",
    ),
    "change_identity": EvolutionRule(
        "breaking", "both", Hazard.ROWS, "Publish a new table with the new key beside the old one."
    ),
    "narrow_enum": EvolutionRule(
        "breaking", "both", _VALUES, "Keep the value allowed until the deprecation window ends."
    ),
    "widen_closed_enum": EvolutionRule(
        "breaking", "readers", _VALUES, "Release 'enumOpen: true' first, and add values afterwards."
    ),
    "widen_open_enum": EvolutionRule("notice", hazard=_VALUES, instead=_TELL),
    "tighten_constraint": EvolutionRule(
        "breaking",
        "writers",
        instead="Fix the writers and the old rows first, then tighten it in a major version.",
    ),
    "loosen_constraint": EvolutionRule(
        "notice", hazard=_VALUES, instead="Tell those who rely on the old guarantee."
    ),
    "change_partitioning": EvolutionRule(
        "breaking", "readers", Hazard.ROWS, "Build a table with the new layout beside the old one."
    ),
    "change_sort_key": EvolutionRule(
        "breaking", "readers", Hazard.ROWS, "Build a table with the new order beside the old one."
    ),
    "add_table": EvolutionRule("safe"),
    "remove_table": EvolutionRule("breaking", "both", Hazard.TABLE_GONE, _RETIRE),
    "rename_table": EvolutionRule(
        "breaking", "both", Hazard.TABLE_GONE, "Keep a view under the old name during the window."
    ),
    "shorten_retention": EvolutionRule(
        "breaking", "readers", Hazard.ROWS, "Let consumers copy the history they need first."
    ),
    "change_service_level": EvolutionRule("notice", instead=_TELL),
    "change_default": EvolutionRule("notice", hazard=_VALUES, instead=_TELL),
    "deprecate": EvolutionRule("notice", instead="Tell the consumers when it will be removed."),
    "change_documentation": EvolutionRule("notice", instead="Check that the data has not changed."),
    "add_documentation": EvolutionRule("safe"),
}


class Element(Struct, frozen=True):
    """What a difference is about: the contract, a table, or a field of a table."""

    table: str | None = None
    column: str | None = None
    field: str | None = None

    def differs(
        self, rule: str, what: str, before: object = None, after: object = None
    ) -> Difference:
        name = ".".join(filter(None, (self.table, self.field))) or "the contract"
        return Difference(
            rule=rule,
            verdict=RULES[rule].verdict,
            breaks=RULES[rule].breaks,
            table=self.table,
            column=self.column,
            field=self.field,
            message=f"{name}: {what}",
            instead=RULES[rule].instead,
            before=None if before is None else str(before),
            after=None if after is None else str(after),
        )

    def goes(self, rule: str, what: str, before: object, after: object) -> Difference:
        old, new = ("not stated" if v in (None, "") else v for v in (before, after))
        return self.differs(rule, f"{what} goes from {old} to {new}", before, after)
