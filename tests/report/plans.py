"""Plans to render: a small shop, a large warehouse, and one whose every name is syntax."""

import random
from datetime import UTC, datetime, timedelta
from functools import cache

from dpone_impact_dagster.impact.decisions import Approval
from dpone_impact_dagster.impact.planner import build_plan
from dpone_impact_dagster.impact.policy import ApprovalRules, Policy
from dpone_impact_dagster.impact.validity import decisions_in_force
from dpone_impact_dagster.impact.verdict import Circumstances, judge
from dpone_impact_dagster.model.blast_radius import (
    BlastRadius,
    Bystander,
    Consumer,
    Coverage,
    Effect,
    Node,
)
from dpone_impact_dagster.model.changes import Change, Risk
from dpone_impact_dagster.model.findings import Finding
from dpone_impact_dagster.model.ids import fingerprint
from dpone_impact_dagster.model.migration import Migration, Phase, Statement
from dpone_impact_dagster.model.tables import TableName

NOW = datetime(2026, 6, 1, 9, tzinfo=UTC)
POLICY = Policy(approval=ApprovalRules(require_owners=True))
ORDERS = TableName("orders", "raw")
SQL = (
    "ALTER TABLE raw.orders ADD COLUMN channel text",
    "ALTER TABLE raw.orders DROP COLUMN discount",
    "ALTER TABLE raw.orders\n  ALTER COLUMN amount TYPE numeric(18, 4)",
)
CHANGES = (
    Change(kind="add_column", table=ORDERS, column="channel", summary="Adds channel.", statement=1),
    Change(
        kind="drop_column",
        table=ORDERS,
        column="discount",
        summary="Drops raw.orders.discount and its data.",
        risks=(Risk.COMPATIBILITY_BREAKING, Risk.DATA_DESTRUCTIVE),
        statement=2,
        recommendation="Move the readers off discount first, and drop it in a later migration.",
    ),
    Change(
        kind="change_type",
        table=ORDERS,
        column="amount",
        summary="Changes the type of raw.orders.amount to numeric(18, 4).",
        risks=(Risk.COMPATIBILITY_BREAKING,),
        statement=3,
    ),
)
SYNTAX = (
    "<script>window.injected=1</script><img src=x onerror=window.injected=1>",
    '"><svg onload=window.injected=1></title></style></pre>&amp;',
    "**bold** _it_ ~~gone~~ `code` [a](https://a.invalid) ![i](x) a|b $x$ \\",
    "```\n# heading\n- item\n````",
    '"] --> z["z"]; click z call x() %%{init: {}}%% #35; fa:fa-car $$x$$ end',
    "<!channel> <@U1> <https://a.invalid|here> @everyone www.a.invalid",
    "\x1b[2J\x1b]8;;x\x07[bold red]x[/] \r\x9b1m \u202egpj :smile:",
    "{{ 7 * 7 }} {% raw %} \ufffe \x00",
    "fa:fa-car a\\nb #12 postgres://db.invalid/a_b",
    "12. ordered",
    "+ listed",
    "    --- indented",
)


def consumer(id, via="raw.orders", effect="breaks", owner="finance", kind="dbt_model", **rest):
    fields = {"columns": ("discount",), "reason": "selects discount", "causes": (1,), **rest}
    return Consumer(id=id, node_type=kind, effect=Effect(effect), owner=owner, via=via, **fields)


def bystander(id, via, reason, owner="growth", kind="dbt_model"):
    return Bystander(id=id, node_type=kind, owner=owner, via=via, reason=reason)


def plan_of(consumers=(), *, changes=CHANGES, sql=SQL, policy=POLICY, name="0007_orders", **radius):
    steps = tuple(Statement(number=n, name=f"s{n}", sql=text) for n, text in enumerate(sql, 1))
    migration = Migration(
        name=name,
        engine="postgres",
        pack_id=fingerprint(sql),
        phases=(Phase(name="main", operations=steps),),
    )
    reached = BlastRadius(consumers=tuple(consumers), **radius)
    return build_plan(migration, changes, reached, policy, "production")


def approval_of(plan, by, **rest):
    return Approval(
        pack_id=plan.pack_id,
        impact_plan_id=plan.impact_plan_id,
        approved_by=by,
        approved_at=NOW,
        expires_at=NOW + timedelta(hours=1),
        approved_risks=plan.required_approvals,
        **rest,
    )


def verdict_of(plan, *approvals, policy=POLICY, earlier=None, responses=(), **circumstances):
    decided = decisions_in_force(plan, policy, approvals, responses, NOW, lambda _: earlier)
    return judge(plan, policy, decided, Circumstances(**circumstances))


def shop(policy=POLICY):
    staging, margin = "model.shop.stg_orders", "model.shop.fct_margin"
    amount = {"causes": (2,), "columns": ("amount",)}
    return plan_of(
        [
            consumer(
                "exposure.shop.weekly_margin", margin, kind="dashboard", reason="shows margin"
            ),
            consumer(margin, staging, reason="computes margin from discount"),
            consumer(staging, owner="data-platform"),
            consumer("revenue_export", "raw.orders", "changes", reason="sums amount", **amount),
            consumer(
                "airflow/churn_features",
                effect="unknown",
                owner=None,
                kind="job",
                reason="its SQL is not known",
                columns=(),
            ),
        ],
        policy=policy,
        stale=(bystander("model.shop.dim_customers", staging, "waits for stg_orders"),),
        writers=(bystander("load_orders", "raw.orders", "inserts discount", "ingest", "job"),),
        coverage=Coverage(by_column=6, untraced=1, reasons={"The job reports no SQL.": 1}),
    )


def two_columns():
    """One column reaches the dashboard by a long chain, and the other by a short one."""
    board = "exposure.shop.takings"
    chain = [consumer(f"m{n}", f"m{n - 1}" if n else "stg_orders", "changes") for n in range(5)]
    routes = {"causes": (1, 2), "routes": ((1, "m4"), (2, "stg_amounts"))}
    known = {"label": "Weekly takings", "url": "https://bi.example.com/boards/41"}
    return plan_of(
        [
            consumer("stg_orders"),
            consumer("stg_amounts", causes=(2,), columns=("amount",), reason="selects amount"),
            *chain,
            consumer(board, "stg_amounts", "changes", "treasury", "exposure", **routes),
        ],
        nodes=(Node(id=board, node_type="exposure", **known),),
    )


@cache
def warehouse(size=5000, owners=12):
    pick = random.Random(7)
    consumers = []
    for n in range(size):
        parent = pick.choice(consumers[: size // 2]) if n > 20 else None
        dashboard = n > size * 0.8
        consumers.append(
            consumer(
                f"exposure.shop.board_{n}" if dashboard else f"model.shop.int_orders_step_{n}",
                parent.id if parent else "raw.orders",
                parent.effect if parent else pick.choice(list(Effect)),
                f"team-{pick.randrange(owners)}",
                "dashboard" if dashboard else "dbt_model",
                causes=parent.causes if parent else (pick.choice((1, 2)),),
            )
        )
    return plan_of(consumers, coverage=Coverage(by_column=size))


def made_of(text, policy=POLICY):
    """A plan with `text` wherever a user's words can go."""
    change = Change(
        kind=text,
        table=TableName(text),
        column=text,
        summary=text,
        risks=(Risk.DATA_DESTRUCTIVE,),
        statement=1,
        recommendation=text,
    )
    other = bystander(f"{text} 2", text, text, text, text)
    return plan_of(
        [
            consumer(
                text, f"{text} 0", owner=text, kind=text, reason=text, causes=(0,), columns=(text,)
            )
        ],
        changes=(change,),
        sql=(text,),
        policy=policy,
        name=text,
        stale=(other,),
        writers=(other,),
        query_log_readers=(other,),
        coverage=Coverage(untraced=1, reasons={text: 1}),
        notices=(Finding("notice", text),),
    )
