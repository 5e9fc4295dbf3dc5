"""Combining the outputs of several images into one file, for the formats that can hold them."""

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import orjson

from tvseg.batch.summary import Outcome, encode_csv, escape_formula
from tvseg.errors import BadFile, BadOption

MAX_CSV_FIELD_LENGTH = 2**31 - 1  # A background region can have 100,000 neighbours.


def combine_csv(directory: Path, outcomes: Sequence[Outcome]) -> bytes:
    """Concatenate the tables, with the union of their columns after `image` and `page`."""
    csv.field_size_limit(MAX_CSV_FIELD_LENGTH)
    headers = []
    for outcome in outcomes:
        with (directory / outcome.output).open(encoding="utf-8", newline="") as file:
            headers.append(next(csv.reader(file)))
    names = dict.fromkeys(chain(*sorted(headers, key=len, reverse=True)))
    columns = [name for name in names if name != "page"]  # A table of stack=pages has its own.
    chunks = [encode_csv([["image", "page", *columns]])]
    for outcome in outcomes:
        image, page = escape_formula(outcome.input), outcome.page or 1
        with (directory / outcome.output).open(encoding="utf-8", newline="") as file:
            rows = (
                [image, row.get("page", page), *map(row.get, columns)]
                for row in csv.DictReader(file)
            )
            chunks.append(encode_csv(rows))
    return b"".join(chunks)


def combine_json(directory: Path, outcomes: Sequence[Outcome]) -> bytes:
    """Return an array of the region tables, each with its `image` and `page`."""
    documents = _read_documents(directory, outcomes)
    return _encode_array([_describe_source(outcome) | table] for outcome, table in documents)


def combine_labelstudio(directory: Path, outcomes: Sequence[Outcome]) -> bytes:
    """Return one array of tasks."""

    def read_tasks() -> Iterator[list[Any]]:
        for outcome, tasks in _read_documents(directory, outcomes):
            if not isinstance(tasks, list):
                raise BadFile(f"{directory / outcome.output} is not a JSON array of tasks.")
            yield tasks

    return _encode_array(read_tasks())


def combine_geojson(directory: Path, outcomes: Sequence[Outcome]) -> bytes:
    """Return one feature collection, with `image` and `page` among each feature's properties."""
    members: dict[str, Any] = {}

    def read_features() -> Iterator[list[Any]]:
        for outcome, collection in _read_documents(directory, outcomes):
            features = collection.pop("features")
            if members and members.get("crs") != collection.get("crs"):
                raise BadOption(
                    f"{outcomes[0].input} and {outcome.input} have different coordinate systems, "
                    "and a GeoJSON file has one. Pass --coordinates lonlat, or a directory as -o."
                )
            members.update(collection)
            for feature in features:
                feature["properties"] |= _describe_source(outcome)
            yield features

    features = orjson.Fragment(_encode_array(read_features()))
    return orjson.dumps(members | {"features": features})


def combine_coco(directory: Path, outcomes: Sequence[Outcome]) -> bytes:
    """Return one data set, with new ids. Categories of the same name are merged."""
    images: list[dict[str, Any]] = []
    categories: dict[str, dict[str, Any]] = {}

    def renumber_annotations(outcome: Outcome, document: Any, first_id: int) -> list[Any]:
        page = {"page": outcome.page} if outcome.page else {}
        images.append(document["images"][0] | {"id": len(images) + 1} | page)
        category_ids = {}
        for category in document["categories"]:
            merged = categories.setdefault(category["name"], category | {"id": len(categories) + 1})
            category_ids[category["id"]] = merged["id"]
        for annotation_id, annotation in enumerate(document["annotations"], first_id):
            category_id = category_ids[annotation["category_id"]]
            annotation |= {"id": annotation_id, "image_id": len(images), "category_id": category_id}
        return document["annotations"]

    def read_annotations() -> Iterator[list[Any]]:
        next_id = 1
        for outcome, document in _read_documents(directory, outcomes):
            try:
                annotations = renumber_annotations(outcome, document, next_id)
            except (LookupError, TypeError) as error:
                path = directory / outcome.output
                raise BadFile(f"{path} is not a valid COCO file: {error!r}.") from None
            next_id += len(annotations)
            yield annotations

    annotations = orjson.Fragment(_encode_array(read_annotations()))
    return orjson.dumps(
        {
            "annotations": annotations,
            "images": images,
            "categories": list(categories.values()),
            "info": {"description": "Regions found by tvseg"},
            "licenses": [],
        }
    )


COMBINERS: dict[str, Callable[[Path, Sequence[Outcome]], bytes]] = {
    "csv": combine_csv,
    "json": combine_json,
    "coco": combine_coco,
    "geojson": combine_geojson,
    "labelstudio": combine_labelstudio,
}
"""By format. Each reads the `output` of every outcome from the given directory."""


def _read_documents(directory: Path, outcomes: Iterable[Outcome]) -> Iterator[tuple[Outcome, Any]]:
    for outcome in outcomes:
        path = directory / outcome.output
        try:  # An editor may have added a byte order mark.
            document = orjson.loads(path.read_text(encoding="utf-8-sig"))
        except ValueError as error:
            raise BadFile(f"{path} is not valid JSON: {error}.") from None
        yield outcome, document


def _encode_array(batches: Iterable[list[Any]]) -> bytes:
    """Encode the concatenation of `batches`, with only one of them in memory as objects."""
    return b"[" + b",".join(orjson.dumps(batch)[1:-1] for batch in batches if batch) + b"]"


def _describe_source(outcome: Outcome) -> dict[str, object]:
    name = outcome.input.encode(errors="backslashreplace").decode()
    return {"image": name, "page": outcome.page or 1}
