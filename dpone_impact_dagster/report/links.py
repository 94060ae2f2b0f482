"""Links that open Dagster's Launchpad with a decision filled in."""

from typing import Any
from urllib.parse import quote, urlencode

import yaml
from msgspec import Struct

from dpone_impact_dagster.impact.plan import Plan

# Ahead of approvals and applies in the run queue.
OBJECTION_PRIORITY = "2"


class Launchpad(Struct, frozen=True):
    """With no `base` the links are relative, and with no `location` Dagster finds the job."""

    base: str = ""
    location: str | None = None
    prefix: tuple[str, ...] = ()

    def approve(self, plan: Plan) -> str:
        ids = {"pack_id": plan.pack_id, "impact_plan_id": plan.impact_plan_id}
        decision = {"decision": {"approved_by": None, **ids}}
        return self._link(plan, "approve", "approval", decision, "Type your name, then launch.")

    def respond(self, plan: Plan, verb: str) -> str:
        config = {"by": None, "reason": None if verb == "reject" else "", "pack_id": plan.pack_id}
        return self._link(plan, verb, verb, config, "Type your name and reason, then launch.")

    def _link(self, plan: Plan, verb: str, op: str, config: dict[str, Any], hint: str) -> str:
        run_config = {"ops": {"__".join((*self.prefix, op)): {"config": config}}}
        # A null name keeps Launch disabled until one is typed. An empty one would not.
        text = yaml.safe_dump(run_config, sort_keys=False, width=200).replace(" null\n", " \n")
        query = {
            "config": f"# {hint}\n{text}",
            "tags[0][key]": "dagster/partition",
            "tags[0][value]": plan.migration,
        }
        if verb != "approve":
            # A run from a link does not carry its job's tags.
            query |= {"tags[1][key]": "dagster/priority", "tags[1][value]": OBJECTION_PRIORITY}
        job = "_".join((*self.prefix, verb, "job"))
        place = f"locations/{quote(self.location, safe='')}/jobs" if self.location else "guess"
        return f"{self.base}/{place}/{job}/playground/setup?{urlencode(query, quote_via=quote)}"
