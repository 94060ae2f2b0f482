"""Small contracts, written to files as a team would."""

from itertools import count

import yaml

from dpone_impact_dagster.contracts import read_contract

_numbers = count()


def custom(**properties):
    return {"customProperties": [{"property": k, "value": v} for k, v in properties.items()]}


def column(name, physical=None, logical=None, options=None, **rest):
    entry = {"physicalType": physical, "logicalType": logical, "logicalTypeOptions": options}
    return {"name": name, **{k: v for k, v in entry.items() if v}, **rest}


def enum(*values):
    return {"enum": [{"value": value} for value in values]}


def valid_values(*values, **rule):
    rule = rule or {"mustBe": 0}
    arguments = {"validValues": list(values)}
    return {"quality": [{"metric": "invalidValues", "arguments": arguments, **rule}]}


def document(*columns, table=None, others=(), version="1.0.0", **root):
    return {
        "apiVersion": "v3.2.0",
        "kind": "DataContract",
        "id": "orders",
        "version": version,
        "schema": [{"name": "orders", "properties": list(columns), **(table or {})}, *others],
        **root,
    }


def write(folder, content):
    path = folder / f"{next(_numbers)}.odcs.yaml"
    path.write_text(content if isinstance(content, str) else yaml.safe_dump(content))
    return path


def contract(folder, *columns, **rest):
    return read_contract(write(folder, document(*columns, **rest)))
