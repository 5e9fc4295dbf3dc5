"""The models that a job needs, the ones that are installed, and the files that cannot be used."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from socket import gethostname

from tvseg.core.model_files import MANIFEST_SUFFIX, Model, read_model
from tvseg.core.models import (
    SHIPPED_DIRECTORY,
    find_model,
    get_model_store,
    load_model,
    track_models,
)
from tvseg.errors import ExecutorFailed, NotInstalled
from tvseg.jobs.options import Job
from tvseg.jobs.select_job import SELECT_METHODS, SelectJob
from tvseg.segmentation.registry import METHODS
from tvseg.selection.engine import get_model_names
from tvseg.smoothing.registry import SMOOTHERS
from tvseg.smoothing.smoother import MODEL_NAME_PATTERN

MAX_SEARCH_DEPTH = 3
"""The number of directory levels in which misplaced models are looked for."""


def get_job_models(job: Job) -> dict[str, str]:
    """Return the SHA-256 of every model that can affect the result of `job`, by name."""
    job = getattr(job, "segment", job)
    names: list[str] = []
    if smoother := getattr(job, "smoother", None):
        names += SMOOTHERS[smoother.name].get_model_names(smoother.params)
    if method := getattr(job, "method", None):
        is_select = isinstance(job, SelectJob)
        names += get_model_names(method.name) if is_select else METHODS[method.name].models
    return {name: load_model(name).manifest.sha256 for name in sorted(names)}


@contextmanager
def require_models(expected_models: Mapping[str, str]) -> Iterator[None]:
    """In a worker, raise ExecutorFailed unless each model has its caller's SHA-256."""
    try:
        with track_models():
            for name, digest in expected_models.items():
                if load_model(name).manifest.sha256 != digest:
                    raise ExecutorFailed(
                        f"A worker on {gethostname()} has another version of the model {name} than "
                        "this command started with. Install the same models on every machine."
                    )
            yield
    except NotInstalled as error:
        raise ExecutorFailed(f"A worker on {gethostname()} lacks a model: {error}") from None


def get_installed_models() -> dict[str, str]:
    """Return the SHA-256 of every model that a job can use, by name."""
    hashes = {}
    for name in _list_installed_names():
        with suppress(NotInstalled):  # `find_model_problems` reports it.
            hashes[name] = load_model(name).manifest.sha256
    return hashes


def find_model_problems() -> list[str]:
    """Return one message for each model file that is invalid, misnamed or misplaced."""
    store, problems, used_files = get_model_store(), [], set()
    for name in _list_installed_names():
        try:
            model = store.load(name)
            used_files.add(Path(name).with_name(model.path.name))
            _check_inputs(name, model)
        except NotInstalled as error:
            problems.append(str(error))
        if error_message := store.errors.get(name):
            problems.append(f"{error_message} The previous version of {name} stays in use.")
    expected = (
        f"Expected the two files of {', '.join(_list_smoother_models())}, at the top level or, "
        f"for model=NAME, in the subdirectory NAME; or of {', '.join(_list_method_models())}, "
        "at the top level."
    )
    for name, file in _find_model_files():
        if not (_is_selectable(name) or file in used_files):
            problems.append(f"{file.as_posix()!r} in the model directory is ignored. {expected}")
    return problems


def _check_inputs(name: str, model: Model) -> None:
    """Reject the files of one network under the name of another."""
    network = name.rpartition("/")[2]
    if network in _list_smoother_models():
        expected = read_model(SHIPPED_DIRECTORY, network).manifest.inputs
        if model.manifest.inputs != expected:
            raise NotInstalled(
                f"The model {name} has the inputs {model.manifest.inputs}; expected {expected}."
            )


def _list_smoother_models() -> list[str]:
    return sorted({name for smoother in SMOOTHERS.values() for name in smoother.models})


def _list_method_models() -> list[str]:
    names = {name for method in METHODS.values() for name in method.models}
    return sorted(names.union(*map(get_model_names, SELECT_METHODS)))


def _list_installed_names() -> list[str]:
    names = {*_list_smoother_models(), *_list_method_models()}
    names |= {name for name, _ in _find_model_files() if _is_selectable(name)}
    return sorted(filter(find_model, names))


def _is_selectable(name: str) -> bool:
    subdirectory, _, stem = name.rpartition("/")
    if subdirectory:
        is_valid = re.fullmatch(MODEL_NAME_PATTERN, subdirectory) is not None
        return is_valid and stem in _list_smoother_models()
    return stem in _list_smoother_models() + _list_method_models()


def _find_model_files() -> Iterator[tuple[str, Path]]:
    """Yield the model name and the relative path of each graph, weights file and manifest."""
    for directory in get_model_store().directories:
        for parent, subdirectories, file_names in directory.walk(follow_symlinks=True):
            relative = parent.relative_to(directory)
            subdirectories[:] = sorted(name for name in subdirectories if name[0] != ".")
            if len(relative.parts) + 1 == MAX_SEARCH_DEPTH:
                subdirectories.clear()
            for file_name in sorted(file_names):
                is_model = file_name.lower().endswith((".onnx", "manifest.json", "_weights.json"))
                if is_model and file_name[0] != ".":
                    stem = re.sub(rf"({re.escape(MANIFEST_SUFFIX)}|\.onnx|\.json)$", "", file_name)
                    yield (relative / stem).as_posix(), relative / file_name
