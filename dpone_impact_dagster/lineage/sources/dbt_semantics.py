"""dbt's semantic layer: which columns a semantic model names, and which of its parts a metric."""

import re
from collections.abc import Iterator, Mapping, Sequence

import msgspec

from dpone_impact_dagster.lineage.names import RESULT, Name, result_of, words
from dpone_impact_dagster.lineage.nodes import Reach, Read, Use
from dpone_impact_dagster.lineage.sources.dbt_artifacts import Element, Resource

_TEXT = re.compile(r"'[^']*'")


class SemanticLayer:
    def __init__(self, models: Mapping[str, Resource]) -> None:
        self._models = models
        # A filter can reach, through an entity, the dimensions of any semantic model.
        self._homes: dict[str, list[str]] = {}
        for unique_id, model in models.items():
            for dimension in _dimensions(model):
                self._homes.setdefault(dimension.name.lower(), []).append(unique_id)

    def reads(self, resource: Resource, parents: Sequence[Name]) -> list[Read]:
        if resource.resource_type == "semantic_model":
            uses = tuple(_columns_named(resource))
            return [Read(parent, Reach.NOTHING, uses) for parent in parents]
        spec = msgspec.json.encode([resource.type_params, resource.filter]).decode()
        filtered = {word.rpartition("__")[2] for word in words(spec) if "__" in word}
        reads = [self._read_of(parent, resource) for parent in parents]
        return reads + [
            Read(result_of(home), Reach.NOTHING, (Use(dimension, "filters on"),))
            for dimension in sorted(filtered)
            for home in self._homes.get(dimension, ())
        ]

    def _read_of(self, parent: Name, metric: Resource) -> Read:
        model = self._models.get(parent.table)
        params = metric.type_params if isinstance(metric.type_params, dict) else {}
        inputs = [*(params.get("input_measures") or ()), params.get("measure")]
        measures = {str(one.get("name")) for one in inputs if isinstance(one, dict)}
        if model is None:
            return Read(parent, Reach.NAMES_ALL if parent.engine == RESULT else Reach.WHOLE)
        if not measures:
            return Read(parent, Reach.WHOLE)
        # Every metric is also queried along the time dimensions of its model.
        times = [one.name for one in _dimensions(model) if one.type == "time"]
        uses = [Use(name, "aggregates") for name in sorted(measures)]
        return Read(parent, Reach.NOTHING, (*uses, *(Use(name, "groups by") for name in times)))


def _dimensions(model: Resource) -> list[Element]:
    try:
        return msgspec.convert(model.dimensions or [], list[Element])
    except msgspec.ValidationError:
        return []


def _columns_named(model: Resource) -> Iterator[Use]:
    for element in (*(model.entities or ()), *_dimensions(model), *(model.measures or ())):
        expression = element.name if element.expr is None else str(element.expr)
        for word in dict.fromkeys(words(_TEXT.sub("", expression))):
            if not word.isdigit():
                yield Use(word, f"defines {element.name} from", element.name)
