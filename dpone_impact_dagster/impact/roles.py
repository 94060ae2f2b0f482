"""The role that made a view is seldom a team. It is an owner only where `owners` maps it."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from msgspec.structs import replace

from dpone_impact_dagster.impact.policy import Policy
from dpone_impact_dagster.model.blast_radius import BlastRadius, Bystander, Consumer, Node

Owned = TypeVar("Owned", Consumer, Bystander, Node)


def with_teams_of_roles(
    radius: BlastRadius, roles: Mapping[str, str], policy: Policy
) -> BlastRadius:
    """`roles` holds each consumer's database role. A role is a team's name, or a member of one."""
    teams = {
        role: next((team for team in sorted(policy.teams) if policy.speaks_for(role, team)), None)
        for role in set(roles.values())
    }

    def owned(entries: Sequence[Owned]) -> tuple[Owned, ...]:
        return tuple(
            replace(one, owner=teams[roles[one.id]]) if one.id in roles and not one.owner else one
            for one in entries
        )

    return replace(
        radius,
        consumers=owned(radius.consumers),
        stale=owned(radius.stale),
        writers=owned(radius.writers),
        nodes=owned(radius.nodes),
    )
