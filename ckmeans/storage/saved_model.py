"""Writes and reads the file of `save`."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..model.editable_centers import EditableCenters
from ..model.result import FitResult
from .archive import read_archive, write_archive
from .entries import FORMAT_KEY, Entries, add_manifest, get_value, translate_entry_errors
from .model_entries import decode_model, encode_model
from .param_entries import decode_params, encode_params


class SavedModel(NamedTuple):
    class_name: str
    centers: EditableCenters
    fit_result: FitResult | None
    solver_entries: Entries
    params: dict[str, Any]
    output_config: dict[str, str]
    weight_requests: dict[str, bool | str | None]


def write_model(model: SavedModel, labels: Any, path: Any) -> None:
    entries = encode_model(model.centers, model.fit_result, model.solver_entries, labels)
    entries |= encode_params(model.params, model.centers.original)
    entries |= {"estimator": model.class_name, "output": model.output_config, "weight_requests": model.weight_requests}
    write_archive(add_manifest(entries), path)


def read_model(path: Any) -> tuple[SavedModel, str]:
    """Return the model, and the name of its source for error messages."""
    entries, source = read_archive(path)
    centers, fit_result, solver_entries = decode_model(entries, source)
    with translate_entry_errors(source):
        params = decode_params(entries, centers.original.predictor.schema)
        class_name = get_value(entries, "estimator", str) if entries[FORMAT_KEY] > 1 else "KMeans"
        output_config = get_value(entries, "output", dict)
        weight_requests = get_value(entries, "weight_requests", dict)
    return SavedModel(class_name, centers, fit_result, solver_entries, params, output_config, weight_requests), source
