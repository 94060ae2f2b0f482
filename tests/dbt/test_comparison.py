"""What differs between two versions of a model, and what does not."""

import pytest

from tests.dbt.projects import MODELS, effects, kinds, manifest, plan

ROWS, UNKNOWN = [("change_rows", None)], [("redefine_model", None)]
JOINED = "select o.id, c.name from {orders} o join {customers} c on o.customer_id = c.customer_id"
RANK = "row_number() over (order by id) as n"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("select id from {orders}", "SELECT o.ID -- the key\nFROM {orders} AS o"),
        ("select * from {orders}", "select id, customer_id, amount, status from {orders}"),
        ("select id, amount from {orders}", "select amount, id from {orders}"),
        (JOINED, "select id, name from {orders} inner join {customers} using (customer_id)"),
        (JOINED, f"with j as ({JOINED}), unused as (select 1) select * from j"),
        (
            "select id from {orders} where amount > 1 and status = 'paid'",
            "select id from (select * from {orders} where 'paid' = status) where (1 < amount)",
        ),
        (
            "select status, sum(amount) as s from {orders} group by 1 having sum(amount) > 1",
            "select * from (select status, sum(amount) s from {orders} group by all) where s > 1",
        ),
        (
            "select id from {orders} qualify row_number() over (order by id) = 1",
            f"with r as (select id, {RANK} from {{orders}}) select id from r where n = 1",
        ),
        ("select amount::int as a from {orders}", "select cast(amount as integer) a from {orders}"),
        ("select id from {orders}", "select id from {orders} order by amount"),
        ("select id from {orders} natural join", "select id /* c */ from {orders}  natural join"),
    ],
)
def test_a_refactor_is_no_change(tmp_path, old, new):
    found = plan(tmp_path, {"m": old}, {"m": new})
    assert (kinds(found), found["required_approvals"]) == ([], [])


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("id, amount", "id", [("drop_column", "amount")]),
        ("id", "id, amount", [("add_column", "amount")]),
        ("id, amount", "id, amount as cents", [("rename_column", "amount")]),
        ("amount", "amount::text as amount", [("change_type", "amount")]),
        ("amount::int as a", "amount::bigint as a", [("change_type", "a")]),
        ("amount", "amount / 100 as amount", [("redefine_column", "amount")]),
        ("amount - id as a", "id - amount as a", [("redefine_column", "a")]),
        ("'a' as a", "'A' as a", [("redefine_column", "a")]),
        ("log2(id, 1) as a", "log2(id, 2) as a", None),
        ("year(status, 'UTC') as a", "year(status, 'CET') as a", None),
        ("id as a, a + 1 as b", "2 as a, a + 1 as b", [("redefine_column", n) for n in "ab"]),
        ("*", "* exclude (status)", [("drop_column", "status")]),
        ("*", "* replace (0 as amount)", [("redefine_column", "amount")]),
        ("id", "distinct id", ROWS),
        ("id", "id, unnest([1, 2]) as n", [("add_column", "n"), *ROWS]),
        ("1 as a", "1 as a, count(*) as n", [("add_column", "n"), *ROWS]),
        ("id + 1", "id + 2", UNKNOWN),
        ("columns('a.*')", "columns('s.*')", UNKNOWN),
    ],
)
@pytest.mark.parametrize("catalog", [True, False])
def test_an_edit_of_the_select_list(tmp_path, old, new, expected, catalog):
    base, head = ({"m": f"select {items} from {{orders}}"} for items in (old, new))
    found = kinds(plan(tmp_path, base, head, catalog=catalog))
    # sqlglot refuses some calls with too many arguments, and drops an argument of others.
    assert found == expected if expected else found in (UNKNOWN, [("redefine_column", "a")])


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (JOINED, JOINED.replace("join", "left join"), ROWS),
        (JOINED, JOINED + " where amount > 0", ROWS),
        ("select id from {orders}", "select id from {archive}", [("redefine_column", "id"), *ROWS]),
        (
            "select id from {orders} order by id limit 1",
            "select id from {orders} order by id desc limit 1",
            ROWS,
        ),
        (
            "select id from {orders} union all select id from {archive}",
            "select id from {orders} union select id from {archive}",
            ROWS,
        ),
        (
            "select a.amount from {orders} a join {orders} b on a.id = b.id + 1",
            "select b.amount from {orders} a join {orders} b on a.id = b.id + 1",
            [("redefine_column", "amount")],
        ),
        (
            f"select {RANK} from {{orders}} where amount > 1",
            f"select n from (select amount, {RANK} from {{orders}}) where amount > 1",
            [("redefine_column", "n")],
        ),
        (
            "select coalesce(name, '') n from {orders} left join {customers} using (customer_id)",
            "select n from {orders} left join "
            "(select customer_id, coalesce(name, '') n from {customers}) using (customer_id)",
            [("redefine_column", "n")],
        ),
        (
            "select to_json(t) as j from (select id, amount from {orders}) t",
            "select to_json(t) as j from (select id, amount as cents from {orders}) t",
            [("redefine_column", "j")],
        ),
        (
            "select v from (select amount + 1 as a from {orders}) t, (select a as v) u",
            "select v from (select amount + 2 as a from {orders}) t, (select a as v) u",
            [("redefine_column", "v")],
        ),
        (
            "with recursive r(n) as (select 1 union select n + 1 from r where n < 3) from r",
            "with recursive r(n) as (select 1 union select n + 1 from r where n < 4) from r",
            ROWS,
        ),
        ("select id from {orders}", "select id from {orders} where (", UNKNOWN),
    ],
)
def test_an_edit_that_looks_like_a_refactor_is_a_change(tmp_path, old, new, expected):
    found = plan(tmp_path, {"m": old}, {"m": new})
    assert kinds(found) == expected
    assert found["required_approvals"] == ["compatibility_breaking"]


def test_a_redefinition_in_a_cte_shows_both_expressions_and_lists_only_its_readers(tmp_path):
    sql = "with c as (select id, customer_id, amount {} as amount, status from {{orders}}) from c"
    found = plan(tmp_path, *(MODELS | {"stg": sql.format(e)} for e in ("* 1", "/ 100")))
    summary = found["subjects"][0]["summary"]
    assert summary == "Redefines stg.amount from `amount * 1` to `amount / 100`"
    assert effects(found) == {"revenue": "changes"}


@pytest.mark.parametrize("catalog", [True, False])
def test_a_reader_that_follows_a_rename_is_neither_broken_nor_changed(tmp_path, catalog):
    renamed = MODELS | {"stg": MODELS["stg"].replace("amount", "amount as cents")}
    assert effects(plan(tmp_path, MODELS, renamed, catalog=catalog)) == {"revenue": "breaks"}
    renamed["revenue"] = MODELS["revenue"].replace("amount", "cents")
    found = plan(tmp_path, MODELS, renamed, catalog=catalog)
    assert kinds(found) == [("rename_column", "amount")]
    assert "breaks" not in effects(found).values()


def test_a_new_order_of_columns_counts_for_a_reader_that_takes_them_by_position(tmp_path):
    union = {"copy": "select * from {stg}", "both": "from {archive} union all select * from {copy}"}
    moved = {"stg": "select amount, customer_id, id, status from {orders}"}
    found = plan(tmp_path, MODELS | union, MODELS | union | moved)
    assert (kinds(found), "both" in effects(found)) == ([("move_column", None)], True)


def test_a_cte_that_becomes_a_model_changes_no_reader(tmp_path):
    head = {"paid": "select * from {orders} where status = 'paid'", "m": "select id from {paid}"}
    found = plan(tmp_path, {"m": "select id from {orders} where status = 'paid'"}, head)
    assert (kinds(found), found["required_approvals"]) == ([("create_table", None)], [])


def test_an_ephemeral_model_is_traced_like_any_other(tmp_path):
    def models(sql):
        return MODELS | {"stg": {"sql": sql, "config": {"materialized": "ephemeral"}}}

    found = plan(tmp_path, models(MODELS["stg"]), models(MODELS["stg"].replace(" amount,", "")))
    assert (kinds(found), effects(found)) == ([("drop_column", "amount")], {"revenue": "breaks"})


@pytest.mark.parametrize(
    ("config", "kind"),
    [
        ({"alias": "orders_v2"}, "rename_table"),
        ({"schema": "staging"}, "rename_table"),
        ({"materialized": "view"}, "rematerialize_model"),
        ({"materialized": "ephemeral"}, "inline_model"),
        ({"post-hook": [{"sql": "delete from {{ this }}"}]}, "reconfigure_model"),
    ],
)
def test_a_setting_is_a_change_whatever_schema_ci_compiles_in(tmp_path, config, kind):
    head = MODELS | {"stg": {"sql": MODELS["stg"], "config": config}}
    plans = [plan(tmp_path, MODELS, manifest(head, schema)) for schema in ("prod", "ci_7", "ci_8")]
    assert [kinds(one) for one in plans] == [[(kind, None)]] * 3
    assert "breaks" not in effects(plans[0]).values()
    assert len({one["impact_plan_id"] for one in plans}) == 1


def test_the_schema_of_ci_changes_no_effect_and_no_id(tmp_path):
    head = MODELS | {"stg": "select id, customer_id, status from {orders}", "new": "from {stg}"}
    one, other = (plan(tmp_path, MODELS, manifest(head, schema)) for schema in ("prod", "ci_7"))
    assert one == other
    assert effects(one)["revenue"] == "breaks"


def test_a_source_that_points_elsewhere_changes_its_readers(tmp_path):
    head = manifest(MODELS, "ci")
    head["sources"]["source.shop.raw.orders"] |= {"schema": "v2", "relation_name": "db.v2.orders"}
    head["nodes"]["model.shop.stg"]["compiled_code"] = MODELS["stg"].format(orders="db.v2.orders")
    assert effects(plan(tmp_path, MODELS, head)) == {"revenue": "changes", "statuses": "changes"}
    del head["nodes"]["model.shop.stg"]["compiled_code"]
    assert kinds(plan(tmp_path, MODELS, head)) == UNKNOWN


def test_an_incremental_block_is_compared_whether_or_not_it_was_compiled(tmp_path):
    def models(operator, is_built, schema):
        block = f"where id {operator} (select max(id) from {{this}})"
        written = block.format(this="{{ this }}")
        model = {
            "sql": "select id from {orders} " + block * is_built,
            "raw_code": f"select id from t {{% if is_incremental() %}} {written} {{% endif %}}",
            "config": {"materialized": "incremental"},
        }
        return manifest({"m": model}, schema)

    base = models(">", True, "prod")
    assert kinds(plan(tmp_path, base, models(">", False, "ci"))) == []
    plans = [plan(tmp_path, base, models(">=", is_built, "ci")) for is_built in (True, False)]
    assert [kinds(one) for one in plans] == [ROWS, ROWS]
    assert plans[0]["impact_plan_id"] == plans[1]["impact_plan_id"]


@pytest.mark.parametrize(("condition", "macro"), [(" and false", "id > 1"), ("", "id > 2")])
def test_what_decides_an_uncompiled_block_is_compared_too(tmp_path, condition, macro):
    def project(condition, macro):
        block = f"{{% if is_incremental(){condition} %}} where {{{{ recent() }}}} {{% endif %}}"
        model = {"sql": "select id from {orders}", "raw_code": f"select id from t {block}"}
        return manifest({"m": model}, macros={"macro.shop.recent": {"macro_sql": macro}})

    assert kinds(plan(tmp_path, project("", "id > 1"), project(condition, macro))) == ROWS


def test_the_id_of_a_compile_is_no_change(tmp_path):
    def run(number):
        run_id = f"{number:08}-0000-4000-8000-123456789abc"
        found = manifest({"m": f"select '{run_id}' as run from {{orders}}"})
        found["metadata"]["invocation_id"] = run_id
        return found

    assert kinds(plan(tmp_path, run(1), run(2))) == []


def test_without_compiled_sql_an_edited_macro_is_a_change_that_cannot_be_compared(tmp_path):
    def project(text, compiled):
        macros = {"outer": {"depends_on": {"macros": ["inner"]}}, "inner": {"macro_sql": text}}
        models = MODELS | {"stg": {"sql": MODELS["stg"], "macros": ["outer"]}}
        return manifest(models, compiled=compiled, macros=macros)

    assert kinds(plan(tmp_path, project("a", True), project("a", False))) == []
    found = plan(tmp_path, project("a", True), project("b", False))
    assert (kinds(found), set(effects(found).values())) == (UNKNOWN, {"unknown"})
    neither = plan(tmp_path, project("a", False), project("a", False))
    assert neither["warnings"] == ["schema_impact.dbt_not_compiled"]


def test_a_renamed_file_moves_its_table_unless_it_keeps_the_alias(tmp_path):
    def head(config):
        readers = {name: sql.replace("{stg}", "{base}") for name, sql in MODELS.items()}
        return {"base": {"sql": readers.pop("stg"), "config": config}} | readers

    assert kinds(plan(tmp_path, MODELS, head({}))) == [("rename_table", None)]
    assert kinds(plan(tmp_path, MODELS, head({"alias": "stg"}))) == []


def test_seeds_python_models_and_hooks_are_changes_when_their_files_are(tmp_path):
    def project(version):
        seed = {"sql": "", "resource_type": "seed", "checksum": {"checksum": version}}
        found = manifest({"seed": seed, "py": {"sql": f"x = {version}", "language": "python"}})
        hook = {"resource_type": "operation", "name": "end", "raw_code": f"grant {version}"}
        found["nodes"]["operation.shop.end"] = hook
        return found

    assert kinds(plan(tmp_path, project("1"), project("1"))) == []
    found = [kind for kind, _ in kinds(plan(tmp_path, project("1"), project("2")))]
    assert found == ["redefine_model", "reconfigure_model", "change_hook"]
