"""Score a directory of images, and write their heat maps."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from forewarn.core import storage
from forewarn.data.sources.image_directory import find_image_files, find_mask_names
from forewarn.detectors.image.anomaly_model import ImageAnomalyModel
from forewarn.detectors.image.embedding import map_in_threads
from forewarn.scoring.image_scoring import (
    ImagePrediction,
    InspectionResult,
    inspect_image_file,
    select_images_to_label,
)

_LABEL_SUGGESTION_COUNT = 10


def find_images_to_score(location: str) -> dict[str, str]:
    """Return the URIs of the images at `location` by name, without the ground-truth masks."""
    image_uris = find_image_files(location)
    mask_names = find_mask_names(image_uris)
    return {name: uri for name, uri in image_uris.items() if name not in mask_names}


def get_heat_map_uri(directory_uri: str, image_name: str) -> str:
    """Return the URI of the heat map of `image_name` in `directory_uri`."""
    return f"{directory_uri}/{image_name}.jpg"


def inspect_image_batch(
    model: ImageAnomalyModel, image_uris: Mapping[str, str], heat_maps_uri: str | None
) -> list[InspectionResult]:
    """Score `image_uris` with `model` in parallel, and return the results by descending score.

    If `heat_maps_uri` is set, heat maps are written to it, and any stale heat map of an unreadable image is deleted.
    """

    def inspect_named_image(name: str) -> InspectionResult:
        result = inspect_image_file(model, name, image_uris[name], draw_heat_map=bool(heat_maps_uri))
        if heat_maps_uri:
            uri = get_heat_map_uri(heat_maps_uri, result.prediction.image)
            if result.heat_map:
                storage.write_bytes(uri, result.heat_map)
            else:
                storage.remove_file(uri)
        # The heat maps of a large batch would not fit in memory.
        return replace(result, heat_map=b"")

    results = map_in_threads(inspect_named_image, list(image_uris))
    return sorted(results, key=lambda result: -(result.prediction.score or 0))


def build_prediction_table(model: ImageAnomalyModel, results: Sequence[InspectionResult]) -> pa.Table:
    """Return a table with a row for each of `results`. `label_next` is the rank in `select_images_to_label`."""
    suggested_indices = select_images_to_label(model, results, _LABEL_SUGGESTION_COUNT)
    ranks_by_index = {index: rank for rank, index in enumerate(suggested_indices, start=1)}
    rows = [
        dict(result.prediction)
        | {
            "boxes": json.dumps(result.prediction.boxes) if result.prediction.boxes else "",
            "label_next": ranks_by_index.get(index),
        }
        for index, result in enumerate(results)
    ]
    column_types = dict.fromkeys(ImagePrediction.model_fields, pa.string()) | {
        "score": pa.float64(),
        "label_next": pa.int64(),
    }
    return pa.Table.from_pylist(rows, pa.schema(column_types))
