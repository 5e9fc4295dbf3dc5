"""Finding the images of a run, and accounting for every other file."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from tvseg.batch.auxiliary import AuxiliaryIndex
from tvseg.batch.journal import Journal
from tvseg.batch.naming import (
    AGGREGATE_NAMES,
    DEFAULT_NAME_PATTERN,
    JOURNAL_NAME,
    LOCK_NAME,
)
from tvseg.core.suffixes import IMAGE_SUFFIXES
from tvseg.errors import BadFile, BadOption
from tvseg.imaging.readers.sidecars import find_sidecars

HIDDEN = "Hidden."
OWN_OUTPUT = "An output of tvseg."
NOT_REGULAR = "Not a regular file."
UNKNOWN_SUFFIX = "No image format has this suffix."
LINK_CYCLE = "A link to a directory that contains it."


class BatchInputs:
    """The files in `sources`, which are files or directories. All paths are absolute.

    `auxiliary_sources` has, by upload, one file for all images or a directory of files.
    """

    def __init__(
        self, sources: Sequence[Path], auxiliary_sources: Mapping[str, Path], output_directory: Path
    ) -> None:
        sources = list(map(_make_absolute, sources))
        directories = {source if source.is_dir() else source.parent for source in sources}
        if output_directory.resolve() in {directory.resolve() for directory in directories}:
            raise BadOption(f"-o {output_directory} holds the inputs. Choose another directory.")
        self.root = Path(os.path.commonpath(directories))
        """The directory that input names are relative to."""
        self.auxiliary = {
            upload: index_auxiliary_files(upload, path, directories)
            if path.is_dir()
            else _check_regular_file(_make_absolute(path))
            for upload, path in auxiliary_sources.items()
        }
        skip_reasons = dict(_scan_sources(sources, output_directory.resolve()))
        self.used = self._find_used_files(skip_reasons)
        """The sidecars and auxiliary inputs that lie among the images."""
        others = {path: reason for path, reason in skip_reasons.items() if path not in self.used}
        self.images = [path for path, reason in others.items() if reason is None]
        self.skipped = {path: reason for path, reason in others.items() if reason}
        """The reason for skipping each remaining file."""
        if not self.images:
            raise BadOption(
                f"Found no image among the {len(skip_reasons)} files in {self.root}. "
                "A directory is searched by suffix; name any other file directly."
            )

    def adopt_earlier_root(self, journal: Journal) -> None:
        """Keep the input names of an earlier run, if this run repeats a part of it."""
        images = set(self.images)
        for entry in reversed(journal.entries.values()):
            root = entry.input_root
            is_repeated = root and entry.input and Path(root, entry.input) in images
            if root and is_repeated and self.root.is_relative_to(root):
                self.root = Path(root)
                return

    def get_name(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def match_uploads(self, image: Path) -> dict[str, list[Path]]:
        """Return the files of the job for `image`, by upload."""
        paths = {"image": [_check_regular_file(image)]}
        for upload, source in self.auxiliary.items():
            path = source if isinstance(source, Path) else source.match_image(self.get_name(image))
            paths[upload] = [path]
        return paths

    def list_paths(self) -> list[Path]:
        """Return every file that the run may read."""
        return [*self.images, *self.used, *self._list_auxiliary_paths()]

    def _list_auxiliary_paths(self) -> list[Path]:
        return [
            path
            for source in self.auxiliary.values()
            for path in ([source] if isinstance(source, Path) else source.list_paths())
        ]

    def _find_used_files(self, skip_reasons: Mapping[Path, str | None]) -> set[Path]:
        used = set(self._list_auxiliary_paths())
        if any(path.suffix.lower() not in IMAGE_SUFFIXES for path in skip_reasons):
            images = (path for path, reason in skip_reasons.items() if reason is None)
            # A shell glob passes sidecars as images too, and a .prj file would be its own sidecar.
            used.update(
                sidecar
                for image in images
                for sidecar in find_sidecars(image).values()
                if sidecar != image
            )
        return used & skip_reasons.keys()


def index_auxiliary_files(
    upload: str, directory: Path, image_directories: set[Path]
) -> AuxiliaryIndex:
    """Index the `upload` files below `directory`, for the images in `image_directories`."""
    directory = _make_absolute(directory)
    paths = [path for path, skip_reason in _walk_directory(directory) if skip_reason is None]
    holds_images = directory.resolve() in {other.resolve() for other in image_directories}
    return AuxiliaryIndex(upload, directory, paths, tagged_only=holds_images)


def _scan_sources(
    sources: Sequence[Path], output_directory: Path
) -> Iterator[tuple[Path, str | None]]:
    """Yield each file with the reason for skipping it, or with None if it is an image."""
    stems = {source.stem for source in sources}
    for source in sources:
        if not source.is_dir():
            # A shell glob also matches the outputs of single-file runs on the other arguments.
            match = DEFAULT_NAME_PATTERN.fullmatch(source.name)
            yield source, OWN_OUTPUT if match and match["stem"] in stems else None
            continue
        for path, skip_reason in _walk_directory(source):
            if skip_reason == OWN_OUTPUT and path.parent.resolve().is_relative_to(output_directory):
                continue  # The summary already lists it, as an output.
            yield path, OWN_OUTPUT if DEFAULT_NAME_PATTERN.fullmatch(path.name) else skip_reason


def _walk_directory(
    directory: Path, ancestors: tuple[Path, ...] = (), outputs: frozenset[Path] = frozenset()
) -> Iterator[tuple[Path, str | None]]:
    """Yield each file below `directory` with the reason for skipping it, or with None.

    `outputs` are the files in the journals of `ancestors`. The journal of the top directory is
    ignored, so that one run can read the outputs of another.
    """
    try:
        paths = sorted(directory.iterdir())
    except OSError:
        yield directory, None  # Reading it fails too, and is reported like any bad file.
        return
    if ancestors and directory / JOURNAL_NAME in paths:
        outputs |= {directory / name for name in Journal(directory).entries}
    ancestors += (directory.resolve(),)
    for path in paths:
        if path.name in (JOURNAL_NAME, LOCK_NAME):
            continue
        if path.name.startswith("."):
            yield path, HIDDEN
        elif path in outputs or path.name in AGGREGATE_NAMES:
            yield path, OWN_OUTPUT
        elif not path.is_dir():
            yield path, _get_skip_reason(path)
        elif path.resolve() in ancestors:
            yield path, LINK_CYCLE
        else:
            yield from _walk_directory(path, ancestors, outputs)


def _get_skip_reason(path: Path) -> str | None:
    if path.suffix.lower() not in IMAGE_SUFFIXES:
        return UNKNOWN_SUFFIX
    return NOT_REGULAR if path.exists() and not path.is_file() else None


def _check_regular_file(path: Path) -> Path:
    """Return `path`, unless it is missing, or is a pipe or a device, whose read could block."""
    path.stat()
    if not path.is_file() and not path.is_dir():
        raise BadFile(f"{path} is not a regular file.")
    return path


def _make_absolute(path: Path) -> Path:
    """Keep the names of symbolic links, except where `..` makes their targets matter."""
    if ".." not in path.parts:
        return path.absolute()
    end = len(path.parts) - path.parts[::-1].index("..")
    return Path(*path.parts[:end]).resolve().joinpath(*path.parts[end:])
