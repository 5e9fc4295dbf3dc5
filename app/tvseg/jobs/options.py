"""Flat options, from a query string, flags or keywords, validated against the registries."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from pydantic import ValidationError

from tvseg.core.params import Params
from tvseg.errors import BadOption, NotInstalled
from tvseg.export.registry import FORMATS, IMAGE_FORMATS
from tvseg.export.stacks import STACK_FORMATS, STACK_IMAGE_FORMATS
from tvseg.imaging.options import ReadParams, StackParams
from tvseg.segmentation.edges import EdgeParams
from tvseg.segmentation.registry import DEFAULT_METHOD, METHODS, VOLUME_METHODS
from tvseg.smoothing.registry import SMOOTHERS, VOLUME_SMOOTHERS

Options = Mapping[str, Any]

DEFAULT_SMOOTHER = "cae"
DEFAULT_FORMAT = "png"
DEFAULT_STACK_FORMAT = "tiff"
DEFAULT_VOLUME_SMOOTHER = "tv"


@dataclass(frozen=True)
class Choice:
    """A registry entry, with its validated options."""

    name: str
    params: Any


NO_SMOOTHER = Choice("none", SMOOTHERS["none"].params())


@dataclass(frozen=True)
class Job:
    """The validated options of an operation."""

    read: ReadParams

    stack: StackParams | None = field(default=None, kw_only=True)
    """None if the job reads a single page."""


@dataclass(frozen=True)
class SmoothJob(Job):
    smoother: Choice
    format: Choice
    format_given: bool


@dataclass(frozen=True)
class EdgesJob(Job):
    smoother: Choice
    canny: EdgeParams


@dataclass(frozen=True)
class SegmentJob(Job):
    smoother: Choice
    method: Choice
    format: Choice
    format_given: bool = True


def parse_smooth_job(options: Options) -> SmoothJob:
    with OptionsParser(options) as parser:
        read, stack = parser.parse_params(ReadParams), parser.parse_stack_params()
        is_volume = stack and stack.stack == "volume"
        job = SmoothJob(
            read,
            parser.choose(
                "smoother", SMOOTHERS, DEFAULT_VOLUME_SMOOTHER if is_volume else DEFAULT_SMOOTHER
            ),
            parser.choose(
                "format", IMAGE_FORMATS, DEFAULT_STACK_FORMAT if stack else DEFAULT_FORMAT
            ),
            "format" in options,
            stack=stack,
        )
        _check_stack_job(job, STACK_IMAGE_FORMATS)
        return job


def parse_edges_job(options: Options) -> EdgesJob:
    with OptionsParser(options) as parser:
        return EdgesJob(
            parser.parse_params(ReadParams),
            parser.choose("smoother", SMOOTHERS, "tv"),
            parser.parse_params(EdgeParams),
        )


def parse_segment_job(options: Options) -> SegmentJob:
    with OptionsParser(options) as parser:
        job = parser.parse_segment_job(parser.parse_stack_params())
        _check_stack_job(job, STACK_FORMATS)
        return job


class OptionsParser:
    """Passes options to the models that declare them, and rejects the unused ones on exit."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.known_names: list[str] = []
        self.chosen: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        unknown = [name for name in self.options if name not in self.known_names]
        if unknown and not error_type:
            raise BadOption(
                f"Unknown option {', '.join(map(repr, unknown))}. With {', '.join(self.chosen)} "
                f"the valid options are: {', '.join(self.known_names)}."
            )

    def parse_params[Model: Params](
        self, model: type[Model], rejected: Container[str] = ()
    ) -> Model:
        """Parse the fields of `model`. Those that are `rejected` remain unknown options."""
        names = [name for name in model.model_fields if name not in rejected]
        self.known_names += names
        values = {name: self.options[name] for name in names if name in self.options}
        try:
            return model(**values)
        except ValidationError as error:
            raise BadOption(" ".join(map(_format_validation_error, error.errors()))) from None

    def choose(self, option: str, registry: Mapping[str, Any], default: str) -> Choice:
        """Select the entry of `registry` that `option` names, and parse its options."""
        name = self.options.get(option, default)
        if name not in registry:
            raise BadOption(f"Unknown {option} {name!r}. Choose one of: {', '.join(registry)}.")
        self.known_names.append(option)
        self.chosen.append(f"{option}={name}")
        return Choice(name, self.parse_params(registry[name].params))

    def parse_stack_params(self) -> StackParams | None:
        params = self.parse_params(StackParams)
        return params if params.stack else None

    def parse_segment_job(self, stack: StackParams | None = None) -> SegmentJob:
        method = self.choose("method", METHODS, DEFAULT_METHOD)
        if install_hint := METHODS[method.name].get_install_hint():
            raise NotInstalled(install_hint)
        smoother = self.choose("smoother", SMOOTHERS, METHODS[method.name].smoother)
        if defaults := SMOOTHERS[smoother.name].method_defaults.get(method.name):
            method = Choice(method.name, _replace_defaults(method.params, defaults))
        format_ = self.choose("format", FORMATS, DEFAULT_STACK_FORMAT if stack else DEFAULT_FORMAT)
        read = self.parse_params(ReadParams)
        return SegmentJob(read, smoother, method, format_, "format" in self.options, stack=stack)


def _check_stack_job(job: SmoothJob | SegmentJob, formats: Mapping[str, Any]) -> None:
    """Reject the options that cannot apply to `job.stack`. `formats` can hold a stack."""
    if not job.stack:
        return
    has_png = getattr(job.format.params, "include_labels", False)
    if job.format.name not in formats or has_png:
        option = "include_labels" if has_png else f"format={job.format.name}"
        raise BadOption(
            f"{option} holds a single page, and stack={job.stack.stack} gives all of them. "
            f"Use format={', '.join(formats)}; or page in place of stack."
        )
    if job.stack.stack != "volume":
        return
    choices: list[tuple[str, Choice, Mapping[str, Any]]] = [
        ("smoother", job.smoother, VOLUME_SMOOTHERS)
    ]
    if isinstance(job, SegmentJob):
        choices.insert(0, ("method", job.method, VOLUME_METHODS))
    for option, choice, registry in choices:
        if choice.name not in registry:
            raise BadOption(
                f"{option}={choice.name} works only in 2-D. With stack=volume, use "
                f"{option}={' or '.join(registry)}; or use stack=pages."
            )
    if job.read.max_side:
        raise BadOption("max_side works only in 2-D. With stack=volume, use overview or omit it.")
    if isinstance(job, SegmentJob) and job.method.params.regions:
        raise BadOption("regions works only in 2-D. With stack=volume, use min_size.")


def _replace_defaults(params: Params, defaults: Options) -> Params:
    """Return `params` with `defaults` for the options that were not given. They remain unset."""
    explicit_values = params.get_explicit_values()
    return type(params).model_construct(set(explicit_values), **{**defaults, **explicit_values})


def _format_validation_error(error: Mapping[str, Any]) -> str:
    message = error["msg"].removeprefix("Value error, ").rstrip(".")
    return f"{error['loc'][0]}={error['input']!r}: {message}." if error["loc"] else f"{message}."
