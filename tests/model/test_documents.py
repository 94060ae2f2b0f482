import pytest

from dpone_impact_dagster.model.documents import parse_yaml, read_document
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.settings import read_settings
from dpone_impact_dagster.model.sources import Sources


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
def test_any_unicode_encoding_reads_alike(tmp_path, encoding):
    path = tmp_path / "a.yaml"
    path.write_bytes("owner: Zoë\r\nsize: 3\r\n".encode(encoding))
    assert read_document(path) == {"owner": "Zoë", "size": 3}


def test_a_legacy_encoding_is_refused_with_its_line(tmp_path):
    path = tmp_path / "a.yaml"
    path.write_bytes("a: 1\nowner: Zoë\n".encode("cp1252"))
    with pytest.raises(InputError, match="line 2: not valid UTF-8"):
        read_document(path)


def test_scalars_keep_what_was_typed():
    value = parse_yaml("[no, 16:00, 007, 2026-01-01, 1.10, true, ~]", "f")
    assert value == ["no", "16:00", "007", "2026-01-01", 1.1, True, None]
    assert str(value[4]) == "1.10"


def test_merge_keys_work():
    assert parse_yaml("a: &a {x: 1, y: 1}\nb: {<<: *a, y: 2}", "f")["b"] == {"x": 1, "y": 2}


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("mode: gate\nmode: observe", "line 2: .* 'mode' is given twice"),
        (BOMB, "expands to more than"),
        ("[" * 150 + "]" * 150, "nested more than"),
        ("a: &a [*a]", "refers to itself"),
        ("a: 1\n---\nb: 2", "2 YAML documents"),
        ("```yaml\na: 1\n```", "Line 1 is a Markdown fence"),
        ("a:\n\tb: 1", "Line 2 is indented with a tab"),
        ("a:\xa01\nb: 2", "Line 1 has a non-breaking space"),
    ],
    ids=["repeat", "bomb", "deep", "cycle", "two", "fence", "tab", "nbsp"],
)
def test_bad_yaml_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_yaml(text, "f")


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"dbt_manifets": "x"}, "sources: unknown key 'dbt_manifets'. Did you mean 'dbt_manifest'"),
        (
            {"manual": {"consumers": [{"id": "a"}]}},
            r"consumers\[0\]: a needs `reads`, or its `sql`",
        ),
        ({"manifests": "some"}, "sources.manifests: expected true or false or a list"),
        ({"query_log": ["a"]}, "sources.query_log: expected true or false, found a list"),
    ],
)
def test_a_wrong_setting_names_its_key(value, message):
    with pytest.raises(InputError, match=message):
        read_settings(value, Sources, "f", "sources")


def test_settings_accept_yes_and_empty_keys():
    assert read_settings({"manifests": "Yes", "manual": None}, Sources, "f") == Sources(
        manifests=True
    )
