"""The job of /evaluate: score a label map, or segment an image with and without smoothing."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import orjson

from tvseg.core.arrays import Labels
from tvseg.core.context import JobContext
from tvseg.core.decoded_image import DecodedImage, Segmentation
from tvseg.core.labels import compute_areas
from tvseg.core.params import Params, Schema
from tvseg.errors import BadOption
from tvseg.evaluation.comparison import compare_segmentation
from tvseg.evaluation.instances import IOU_THRESHOLDS, compute_instance_curves
from tvseg.export.label_maps import embed_labels
from tvseg.export.registry import FORMATS
from tvseg.imaging.auxiliary import Alignment, read_auxiliary
from tvseg.imaging.label_maps import read_label_map
from tvseg.imaging.masks import decode_mask
from tvseg.imaging.raster import Source
from tvseg.imaging.uploads import decode_uploads
from tvseg.imaging.validity import intersect_masks
from tvseg.jobs.ground_truths import EvaluateParams, GroundTruths
from tvseg.jobs.inputs import InputFiles
from tvseg.jobs.options import Choice, Job, Options, OptionsParser, SegmentJob
from tvseg.jobs.pipeline import EncodedResult, segment_image

Body = dict[str, Any]

PNG_FORMATS = {name: entry for name, entry in FORMATS.items() if entry.media_type == "image/png"}
LABELS_OPTIONS = (*EvaluateParams.model_fields, "page", "axes")
"""The options that apply to an upload of labels."""


class InstanceCurves(Schema):
    iou_threshold: list[float]
    true_positives: list[int]
    false_positives: list[int]
    false_negatives: list[int]
    f1: list[float]
    average_precision: list[float]


class SegmentationScores(Schema):
    regions: int
    scores: dict[str, float] | None = None
    """Over all truths. Absent without a truth."""
    per_truth: list[dict[str, float]] | None = None
    scored_pixels: list[int] | None = None
    """For each truth."""
    instances: InstanceCurves | None = None
    boundary_stride: int | None = None
    """Present if the boundary scores are estimates from every n-th boundary pixel."""
    timings_ms: dict[str, float]
    labels_format: str | None = None
    labels_png: str | None = None
    """With an image: the result in base64."""


class Evaluation(SegmentationScores):
    unsmoothed: SegmentationScores | None = None
    """With an image: the result for smoother=none."""
    warnings: list[str] | None = None


@dataclass(frozen=True)
class EvaluateJob(Job):
    segment: SegmentJob
    scoring: EvaluateParams

    image_options: tuple[str, ...] = ()
    """The names of the given options that apply only to an upload of an image."""


def parse_evaluate_job(options: Options) -> EvaluateJob:
    with OptionsParser(options) as parser:
        scoring, segment = parser.parse_params(EvaluateParams), parser.parse_segment_job()
    if segment.format.name not in PNG_FORMATS:
        raise BadOption(
            f"labels_png cannot be format={segment.format.name}. "
            f"Choose one of: {', '.join(PNG_FORMATS)}."
        )
    image_options = tuple(name for name in options if name not in LABELS_OPTIONS)
    return EvaluateJob(segment.read, segment, scoring, image_options)


def evaluate(files: InputFiles, job: EvaluateJob, context: JobContext) -> EncodedResult:
    truths = files.contents.get("truth", [])
    if (labels := files.get_content("labels")) is None:
        body = _evaluate_image(files, truths, job, context)
    elif unused := files.contents.keys() - {"labels", "truth", "mask"}:
        raise BadOption(f"{min(unused)!r} needs an image. With labels, send only truth and mask.")
    else:
        body = evaluate_labels(labels, truths, files.get_content("mask"), job, context)
    content, warnings = orjson.dumps(body), tuple(body.get("warnings", ()))
    return EncodedResult(
        content, "application/json", ".json", regions=body["regions"], warnings=warnings
    )


def evaluate_labels(
    source: Source,
    truth_sources: Sequence[Source],
    mask_source: Source | None,
    job: EvaluateJob,
    context: JobContext,
) -> Body:
    """Score an existing label map. Its transparent and nodata pixels are masked."""
    if job.image_options:
        raise BadOption(
            f"Unknown option {', '.join(map(repr, job.image_options))}. With labels instead of an "
            f"image, the valid options are: {', '.join(LABELS_OPTIONS)}."
        )
    page = job.read.page if "page" in job.read.model_fields_set else None
    with context.time_stage("decode"):
        label_map = read_label_map(source, Alignment(page=page, axes=job.read.axes))
        alignment = Alignment(
            label_map.labels.shape, label_map.georeference, page, 1, job.read.axes
        )
        valid = label_map.valid
        if mask_source is not None:
            mask = read_auxiliary("mask", mask_source, alignment, decode_mask)
            valid = intersect_masks(valid, mask)
        labels = job.scoring.split_labels(label_map.labels)
        truths = GroundTruths(truth_sources, alignment, valid, job.scoring)
    with context.time_stage("score"):
        areas = compute_areas(labels) if valid is None else np.bincount(labels[valid])
        body = {"regions": int(np.count_nonzero(areas))} | _score(labels, truths, job.scoring)
    return body | {"timings_ms": dict(context.milliseconds)} | _list_warnings(truths)


def _evaluate_image(
    files: InputFiles, truth_sources: Sequence[Source], job: EvaluateJob, context: JobContext
) -> Body:
    with context.time_stage("decode"):
        image = decode_uploads(files.to_uploads(), job.read)
        alignment = Alignment.from_image(image, job.read.axes)
        truths = GroundTruths(truth_sources, alignment, image.valid, job.scoring)
    unsmoothed_context = context.copy()
    body = unsmoothed = _segment_and_score(image, job, truths, context)
    if job.segment.smoother.name != "none":
        job = replace(job, segment=replace(job.segment, smoother=Choice("none", Params())))
        unsmoothed = _segment_and_score(image, job, truths, unsmoothed_context)
    return body | {"unsmoothed": unsmoothed} | _list_warnings(truths)


def _segment_and_score(
    image: DecodedImage, job: EvaluateJob, truths: GroundTruths, context: JobContext
) -> Body:
    result = segment_image(image, job.segment, context)
    with context.time_stage("score"):
        scores = _score(job.scoring.split_labels(result.labels), truths, job.scoring)
    with context.time_stage("encode"):
        png = _embed_png(result, job.segment.format)
    return {"regions": result.count, **scores, "timings_ms": dict(context.milliseconds), **png}


def _score(labels: Labels, truths: GroundTruths, params: EvaluateParams) -> Body:
    if not truths:
        return {}
    result = compare_segmentation(labels, truths, params.boundaries)
    counts = np.asarray(result.instance_counts)
    curves = IOU_THRESHOLDS, *counts.T, *compute_instance_curves(counts)
    body: Body = {
        "scores": result.scores,
        "per_truth": result.per_truth,
        "scored_pixels": result.pixel_counts,
        "instances": {
            name: curve.tolist()
            for name, curve in zip(InstanceCurves.model_fields, curves, strict=True)
        },
    }
    return body | (
        {"boundary_stride": result.boundary_stride} if result.boundary_stride > 1 else {}
    )


def _embed_png(result: Segmentation, format_: Choice) -> dict[str, str]:
    if format_.name == "png":
        return embed_labels(result)
    content = FORMATS[format_.name].write(result, format_.params)
    return {"labels_format": format_.name, "labels_png": b64encode(content).decode()}


def _list_warnings(truths: GroundTruths) -> Body:
    return {"warnings": list(truths.warnings.values())} if truths.warnings else {}
