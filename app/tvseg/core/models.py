"""Finding models by name, and reloading them when their files change.

A name is the stem of a model's files, such as `cae`, or `cells/cae` in the subdirectory `cells`.
"""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_data_path

from tvseg.core.model_files import MANIFEST_SUFFIX, MODEL_SUFFIXES, Model, read_model
from tvseg.errors import NotInstalled
from tvseg.settings import get_settings

_PACKAGE = Path(__file__).parents[1]
SHIPPED_DIRECTORY = (_PACKAGE if (_PACKAGE / "model").is_dir() else _PACKAGE.parents[1]) / "model"
"""Inside the package in a wheel, and at the top level in a checkout."""

COPY_TIMEOUT_SECONDS = 2.0
"""An invalid model whose files changed this recently may still be being copied."""

RETRY_INTERVAL_SECONDS = 0.02

logger = logging.getLogger(__name__)
_tracked_models: ContextVar[dict[str, Model] | None] = ContextVar("tracked_models", default=None)


class FileVersion(NamedTuple):
    inode: int
    size: int
    modified: float
    changed: float


@dataclass
class ModelStore:
    """Loads each model from the first of `directories` that has any of its files."""

    directories: tuple[Path, ...]

    errors: dict[str, str] = field(default_factory=dict)
    """Why a model's current files are not used, by name, while its last valid version is."""

    _loaded: dict[str, tuple[list[FileVersion], Model]] = field(default_factory=dict)

    def find_directory(self, name: str) -> Path | None:
        return self._stat_model(name)[0]

    def load(self, name: str) -> Model:
        """Return the model `name`, which is read again only if its files have changed.

        While the files are invalid, as between the replacement of one and of the other, return
        the version loaded last. Without one, wait up to `COPY_TIMEOUT_SECONDS` for a copy to end.
        """
        deadline = time.monotonic() + COPY_TIMEOUT_SECONDS
        while True:
            directory, versions = self._stat_model(name)
            if directory is None:
                self._loaded.pop(name, None)
                self.errors.pop(name, None)
                raise NotInstalled(self._format_missing_error(name))
            loaded_versions, model = self._loaded.get(name, (None, None))
            try:
                if model is None or versions != loaded_versions:
                    model = read_model(directory, name)
                    self._loaded[name] = versions, model
                self.errors.pop(name, None)
                return model
            except NotInstalled as error:
                if model:
                    self._report_error(name, str(error))
                    return model
                age = time.time() - max(version.changed for version in versions)
                if age > COPY_TIMEOUT_SECONDS or time.monotonic() > deadline:
                    raise
            time.sleep(RETRY_INTERVAL_SECONDS)

    def _stat_model(self, name: str) -> tuple[Path | None, list[FileVersion]]:
        for directory in self.directories:
            versions = []
            for suffix in MODEL_SUFFIXES:
                with suppress(OSError):
                    stat = os.stat(f"{directory}/{name}{suffix}")
                    versions.append(
                        FileVersion(stat.st_ino, stat.st_size, stat.st_mtime, stat.st_ctime)
                    )
            if versions:  # One file is enough: an incomplete copy must not be ignored.
                return directory, versions
        return None, []

    def _format_missing_error(self, name: str) -> str:
        subdirectory, _, stem = name.rpartition("/")
        message = (
            f"The model {name} is not installed: TVSEG_MODEL_DIR has no {name}{MANIFEST_SUFFIX}."
        )
        if not subdirectory:
            return message
        pattern = f"[!.]*/{stem}{MANIFEST_SUFFIX}"
        names = {path.parent.name for each in self.directories for path in each.glob(pattern)}
        return f"{message} Valid values of model for {stem}: {', '.join(sorted(names)) or 'none'}."

    def _report_error(self, name: str, message: str) -> None:
        if self.errors.get(name) != message:
            self.errors[name] = message
            logger.warning("%s The previous version of %s stays in use.", message, name)


def get_user_directory() -> Path:
    """Return the directory for models that outlive an installation of tvseg."""
    return user_data_path("tvseg", appauthor=False) / "models"


def get_model_store() -> ModelStore:
    """Return the store over TVSEG_MODEL_DIR, the user's directory and the shipped models."""
    return _create_model_store(get_settings().model_dir)


@cache
def _create_model_store(model_directory: Path | None) -> ModelStore:
    directories = model_directory, get_user_directory(), SHIPPED_DIRECTORY
    return ModelStore(tuple(directory.absolute() for directory in directories if directory))


def find_model(name: str) -> Path | None:
    """Return the directory that provides the model `name`, or None if it is not installed."""
    return get_model_store().find_directory(name)


def load_model(name: str) -> Model:
    """Return the current version of the model `name`, or the one that `track_models` pinned."""
    tracked = _tracked_models.get()
    if tracked is None:
        return get_model_store().load(name)
    if name not in tracked:
        tracked[name] = get_model_store().load(name)
    return tracked[name]


@contextmanager
def track_models() -> Iterator[dict[str, Model]]:
    """Yield the models that the block loads, by name. Each keeps one version within the block."""
    tracked = dict(_tracked_models.get() or {})  # An enclosing block's versions still hold.
    token = _tracked_models.set(tracked)
    try:
        yield tracked
    finally:
        _tracked_models.reset(token)
