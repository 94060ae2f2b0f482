"""Links to a verdict in Dagster, and to its Launchpad with a decision filled in."""

from typing import Any
from urllib.parse import quote, urlencode

import yaml
from msgspec import Struct

from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.model.ids import short

# Ahead of approvals and applies in the run queue.
OBJECTION_PRIORITY = "2"
_HINT = "# Type your name. A reason goes last."


class Launchpad(Struct, frozen=True):
    """With no `base` the links are relative, and with no `location` Dagster finds the job."""

    base: str = ""
    location: str | None = None
    prefix: tuple[str, ...] = ()

    def review(self, migration: str) -> str:
        asset = "/".join((*self.prefix, "gate_verdict"))
        return f"{self.base}/assets/{asset}?view=partitions&partition={quote(migration, safe='')}"

    def approve(self, plan: Plan) -> str:
        decision = {"impact_plan_id": brief(plan.impact_plan_id), "approved_by": None}
        return self._link(plan.migration, "approve", "approval", {"decision": decision})

    def respond(self, plan: Plan, verb: str) -> str:
        return self._link(plan.migration, verb, verb, {"pack_id": brief(plan.pack_id), "by": None})

    def accept_drift(self, target: str, seen: str) -> str:
        config = {"target": target, "drift_id": seen, "by": None}
        return self._link(None, "accept_drift", "accept_drift", config)

    def _link(self, partition: str | None, verb: str, op: str, config: dict[str, Any]) -> str:
        run_config = {"ops": {"__".join((*self.prefix, op)): {"config": config}}}
        # A null name keeps Launch disabled until one is typed. An empty one would not.
        text = yaml.safe_dump(run_config, sort_keys=False, width=200).replace(" null\n", " \n")
        # In a block, `#` and `:` are text. After a key they would cut the reason short.
        indent = " " * (8 if verb == "approve" else 6)
        query = {"config": f"{_HINT}\n{text}{indent}reason: |\n{indent}  "}
        if partition:
            query |= {"tags[0][key]": "dagster/partition", "tags[0][value]": partition}
        if partition and verb != "approve":
            # A run from a link does not carry its job's tags.
            query |= {"tags[1][key]": "dagster/priority", "tags[1][value]": OBJECTION_PRIORITY}
        job = "_".join((*self.prefix, verb, "job"))
        place = f"locations/{quote(self.location, safe='')}/jobs" if self.location else "guess"
        return f"{self.base}/{place}/{job}/playground/setup?{urlencode(query, safe=':/,')}"


def brief(content_id: str) -> str:
    """For Dagster, where a whole id would widen a table, or put a link behind a click."""
    return f"sha256:{short(content_id)}"
