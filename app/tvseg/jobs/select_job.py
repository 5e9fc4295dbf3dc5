"""The operation `select`: decode or restore the image > apply the prompts > encode."""

from dataclasses import dataclass

import numpy as np

from tvseg.core.arrays import Array
from tvseg.core.context import JobContext
from tvseg.core.decoded_image import DecodedImage, Segmentation
from tvseg.core.hierarchy import Hierarchy
from tvseg.core.params import Params
from tvseg.errors import NotInstalled, UnknownImage
from tvseg.export.cutout import CUTOUT_FORMATS
from tvseg.export.registry import FORMATS
from tvseg.imaging.options import ReadParams
from tvseg.imaging.uploads import decode_uploads
from tvseg.jobs.inputs import InputFiles
from tvseg.jobs.options import DEFAULT_FORMAT, Choice, Job, Options, OptionsParser
from tvseg.jobs.pipeline import EncodedResult
from tvseg.segmentation.registry import DEFAULT_METHOD, METHODS
from tvseg.selection.caches import DirectoryCache, MemoryCache
from tvseg.selection.engine import Selector
from tvseg.selection.prompts import Prompts

IMAGE_KEY = "image"

REJECTED_OPTIONS = ("max_side",)
"""The working resolution follows the selection."""


@dataclass(frozen=True)
class SelectMethod:
    summary: str
    params: type[Params] = Params


SELECT_METHODS = {
    "merge": SelectMethod("Colour, texture and edges. The fastest."),
    "deep": SelectMethod("Also self-supervised features, so an object takes fewer points."),
}
SELECT_FORMATS = FORMATS | CUTOUT_FORMATS


@dataclass(frozen=True)
class SelectJob(Job):
    method: Choice
    prompts: Prompts
    format: Choice


def parse_select_job(options: Options) -> SelectJob:
    with OptionsParser(options) as parser:
        method = parser.choose("method", SELECT_METHODS, DEFAULT_METHOD)
        if install_hint := METHODS[method.name].get_install_hint():
            raise NotInstalled(install_hint)
        prompts = parser.parse_params(Prompts)
        format_ = parser.choose("format", SELECT_FORMATS, DEFAULT_FORMAT)
        read = parser.parse_params(ReadParams, REJECTED_OPTIONS)
        return SelectJob(read, method, prompts, format_)


def select(files: InputFiles, job: SelectJob, context: JobContext) -> EncodedResult:
    job.prompts.check_has_object()
    cache = DirectoryCache(files.cache_directory) if files.cache_directory else MemoryCache()
    with context.time_stage("decode"):
        if (image := load_cached_image(files)) is None:
            image = decode_uploads(files.to_uploads(), job.read)
            if files.cache_directory:
                cache.put(IMAGE_KEY, image)
    with context.time_stage("segment"):
        mask = Selector(image, job.method.name, cache).select(job.prompts)
    with context.time_stage("encode"):
        # Widening a large mask takes as long as encoding it, and PNG takes any integer dtype.
        labels: Array = mask.view(np.uint8) if job.format.name == "png" else mask.astype(np.int32)
        format_ = SELECT_FORMATS[job.format.name]
        result = Segmentation(image, labels, int(mask.any()), Hierarchy(labels))
        context.reserve(format_.memory(result, job.format.params))
        content = format_.write(result, job.format.params)
    report = image.report | ({"id": files.image_id} if files.image_id else {})
    return EncodedResult(content, format_.media_type, format_.suffix, report, result.count)


def load_cached_image(files: InputFiles) -> DecodedImage | None:
    """Return the image from the cache of `files`, or None if its upload must be decoded."""
    image = DirectoryCache(files.cache_directory).get(IMAGE_KEY) if files.cache_directory else None
    if image is None and not files.contents:
        raise UnknownImage
    return image
