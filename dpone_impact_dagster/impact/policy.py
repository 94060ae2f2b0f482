"""The `schema_impact` block: what needs approval, and from whom."""

from datetime import timedelta
from typing import Annotated, Literal, TypeVar

from pydantic import Field, field_validator

from dpone_impact_dagster.model.changes import Risk
from dpone_impact_dagster.model.settings import Duration, RiskName, Settings, one_of
from dpone_impact_dagster.model.sources import Sources
from dpone_impact_dagster.model.times import parse_duration

T = TypeVar("T")
Mode = Literal["gate", "observe"]
_ModeName = Annotated[Mode, one_of("gate", "observe")]
_WarnOrBlock = Annotated[Literal["warn", "block"], one_of("warn", "block")]
_Tolerance = Annotated[Literal["allow", "warn", "block"], one_of("allow", "warn", "block")]
_LENIENT_FIRST = ("observe", "allow", "warn", "block", "gate")


class ApprovalRules(Settings):
    required_for: tuple[RiskName, ...] = tuple(Risk)
    auto_approve_safe: bool = False
    require_owners: bool = False
    require_plan_id: bool = False
    carry_over: bool = False
    require_mended: bool = False
    max_ttl: Duration | None = None
    allowed_signers: str | None = None
    emergency_approvers: tuple[str, ...] = ()

    @property
    def longest_life(self) -> timedelta | None:
        return parse_duration(self.max_ttl) if self.max_ttl else None


class Team(Settings):
    members: tuple[str, ...] = ()
    # An Apprise URL. It can hold a secret, so it reaches no plan.
    channel: str | None = None
    # The same, for the breach of a contract that should wake someone.
    pager: str | None = None


class Policy(Settings):
    enabled: bool = True
    mode: _ModeName = "gate"
    unknown_dependency: _WarnOrBlock = "warn"
    empty_graph: _Tolerance = "warn"
    blocking_locks: _WarnOrBlock = "warn"
    approval: ApprovalRules = Field(default_factory=ApprovalRules)
    sources: Sources = Field(default_factory=Sources)
    # `default` names the owner of consumers that have none; every other key is a team.
    owners: dict[str, str | Team] = {}
    rehearse: bool = False
    # In a contract's new version, a longer varchar is then a notice and not breaking.
    allow_longer_text: bool = False

    @field_validator("owners")
    @classmethod
    def _default_and_teams(cls, owners: dict[str, str | Team]) -> dict[str, str | Team]:
        for name, value in owners.items():
            if name == "default" and not isinstance(value, str):
                raise ValueError("owners.default must be the name of an owner")
            if name != "default" and isinstance(value, str):
                raise ValueError(
                    f"unknown key {name!r}. Expected 'default', "
                    "or a team with its members and channel."
                )
        return owners

    @property
    def enforced(self) -> bool:
        return self.enabled and self.mode == "gate"

    @property
    def default_owner(self) -> str | None:
        owner = self.owners.get("default")
        return owner if isinstance(owner, str) else None

    @property
    def teams(self) -> dict[str, Team]:
        return {name: team for name, team in self.owners.items() if isinstance(team, Team)}

    def team(self, owner: str) -> Team:
        return next((t for name, t in self.teams.items() if same_person(name, owner)), Team())

    def speaks_for(self, person: str, owner: str) -> bool:
        return any(same_person(person, name) for name in (owner, *self.team(owner).members))


class FloorRules(Settings):
    required_for: tuple[RiskName, ...] = ()
    auto_approve_safe: bool = True
    carry_over: bool = True
    require_mended: bool = False
    require_owners: bool = False
    require_plan_id: bool = False
    max_ttl: Duration | None = None
    allowed_signers: str | None = None


class Floor(Settings):
    """The least that an environment accepts. Each default is the most lenient value."""

    mode: _ModeName = "observe"
    unknown_dependency: _WarnOrBlock = "warn"
    empty_graph: _Tolerance = "allow"
    blocking_locks: _WarnOrBlock = "warn"
    approval: FloorRules = Field(default_factory=FloorRules)
    rehearse: bool = False

    @classmethod
    def of(cls, policy: Policy) -> "Floor":
        rules = {name: getattr(policy.approval, name) for name in FloorRules.model_fields}
        return cls(
            mode="gate" if policy.enforced else "observe",
            unknown_dependency=policy.unknown_dependency,
            empty_graph=policy.empty_graph,
            blocking_locks=policy.blocking_locks,
            approval=FloorRules(**rules),
            rehearse=policy.rehearse,
        )

    def applied_to(self, policy: Policy) -> Policy:
        mine, theirs = self.approval, policy.approval
        lives = [ttl for ttl in (mine.max_ttl, theirs.max_ttl) if ttl]
        return policy.but(
            enabled=policy.enabled or self.mode == "gate",
            mode=_stricter(self.mode, policy.mode),
            unknown_dependency=_stricter(self.unknown_dependency, policy.unknown_dependency),
            empty_graph=_stricter(self.empty_graph, policy.empty_graph),
            blocking_locks=_stricter(self.blocking_locks, policy.blocking_locks),
            rehearse=self.rehearse or policy.rehearse,
            approval=theirs.but(
                required_for=tuple(dict.fromkeys(theirs.required_for + mine.required_for)),
                auto_approve_safe=mine.auto_approve_safe and theirs.auto_approve_safe,
                carry_over=mine.carry_over and theirs.carry_over,
                require_mended=mine.require_mended or theirs.require_mended,
                require_owners=mine.require_owners or theirs.require_owners,
                require_plan_id=mine.require_plan_id or theirs.require_plan_id,
                max_ttl=min(lives, key=parse_duration, default=None),
                allowed_signers=mine.allowed_signers or theirs.allowed_signers,
            ),
        )


def same_person(one: str, other: str) -> bool:
    return one.strip().casefold() == other.strip().casefold()


def _stricter(one: T, other: T) -> T:
    return max(one, other, key=lambda value: _LENIENT_FIRST.index(str(value)))
