"""Whatever happens in whatever order, SQL runs exactly when a matching approval is current."""

import tempfile
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from dpone_impact_dagster.gate.decisions import Seen
from dpone_impact_dagster.gate.executors.base import Request
from dpone_impact_dagster.gate.terms import Terms
from dpone_impact_dagster.model.errors import Refusal
from tests.shop import COLUMNS, Shop

PEOPLE = st.sampled_from(["ana", "ben"])
DROPPED = st.sampled_from(["note", "amount"])


class Decisions(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.held = ExitStack()
        self.shop = Shop(Path(self.held.enter_context(tempfile.TemporaryDirectory())))
        # While one connection is open, the others need not start DuckDB again.
        self.held.enter_context(self.shop.db.open())
        self.now = datetime(2030, 1, 1, tzinfo=UTC)
        self.readers = {"note": 0, "amount": 0}
        # Each person's last word on each SQL: a rejection, or the graph and expiry approved.
        self.words = {}
        self.applied = None

    def teardown(self):
        self.held.close()

    def open(self):
        self.now += timedelta(seconds=1)
        gate = self.shop.gate(clock=lambda: self.now)
        return gate, gate.proposal("m")

    @initialize(column=DROPPED)
    def propose(self, column):
        self.edit(column)

    @rule(column=DROPPED)
    def edit(self, column):
        self.column = column
        self.shop.migration("m", f"ALTER TABLE shop.orders DROP COLUMN {column}")

    @rule(column=DROPPED)
    def change_the_graph(self, column):
        self.readers[column] += 1
        self.shop.add_consumer(f"{column}{self.readers[column]}", "team", column)

    @rule(by=PEOPLE, hours=st.sampled_from([1, 48]))
    def approve(self, by, hours):
        gate, proposal = self.open()
        seen = Seen(plan_id=gate.plan(proposal).plan.impact_plan_id)
        gate.approve(proposal, Terms(by=by, expires=f"{hours}h"), seen)
        self.words[self.column, by] = (dict(self.readers), self.now + timedelta(hours=hours))

    @rule(by=PEOPLE, kind=st.sampled_from(["rejected", "revoked"]))
    def respond(self, by, kind):
        gate, proposal = self.open()
        if self.applied:
            with pytest.raises(Refusal, match="applied already"):
                gate.respond(proposal, kind, by, "a reason")
        else:
            gate.respond(proposal, kind, by, "a reason")
            self.words[self.column, by] = kind

    @rule()
    def expire(self):
        self.now += timedelta(hours=2)

    @rule()
    def apply(self):
        gate, proposal = self.open()
        outcome, _ = gate.apply(proposal, Request(execute=True))
        words = [word for (column, _), word in self.words.items() if column == self.column]
        approved = "rejected" not in words and any(
            word != "revoked" and word[0] == self.readers and word[1] > self.now for word in words
        )
        assert (outcome.status == "applied") == (approved and not self.applied)
        self.applied = self.applied or (approved and self.column)
        assert self.shop.columns() == [name for name in COLUMNS if name != self.applied]
        assert self.shop.gate().statuses.named("m").stage.is_applied == bool(self.applied)


TestDecisions = Decisions.TestCase
TestDecisions.settings = settings(max_examples=40, stateful_step_count=20)
