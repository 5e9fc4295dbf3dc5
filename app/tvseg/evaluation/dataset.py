"""Images paired with their ground truths, from BSDS500 or a directory with the same layout."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from tvseg.core.suffixes import IMAGE_SUFFIXES, LABEL_MAP_SUFFIXES
from tvseg.errors import BadFile, BadOption

TRUTH_DIRECTORIES = "groundTruth", "truths", "labels", "masks"


@dataclass(frozen=True)
class Example:
    name: str
    image: Path
    truths: tuple[Path, ...]


def find_examples(data: Path, split: str | None = None) -> list[Example]:
    """Return the images of the data set at `data` that have a ground truth, sorted by path."""
    return [
        example for example in pair_files(*find_split_directories(data, split)) if example.truths
    ]


def find_split_directories(data: Path, split: str | None = None) -> tuple[Path, Path]:
    """Return the image and ground-truth directories. `split` defaults to `test` if it exists."""
    for root in data, data / "data", data / "BSDS500" / "data":
        truths = [root / name for name in TRUTH_DIRECTORIES if (root / name).is_dir()]
        if truths and (root / "images").is_dir():
            split = split or ("test" if (root / "images" / "test").is_dir() else "")
            return root / "images" / split, truths[0] / split
    raise BadOption(
        f"{data} is not a data set. It needs a directory named images, and one of: "
        f"{', '.join(TRUTH_DIRECTORIES)}."
    )


def resolve_split(data: Path, split: str | None) -> str | None:
    """Return `split` if the data set at `data` has it, and else "": for sets of mixed layouts."""
    return split if find_split_directories(data, split)[0].is_dir() else ""


def pair_files(image_directory: Path, truth_directory: Path) -> list[Example]:
    """Return every image. The ground truths of NAME.jpg are NAME.* or all files in NAME/."""
    images: dict[str, Path] = {}
    for path in find_files(image_directory, IMAGE_SUFFIXES):
        if (other := images.setdefault(_get_relative_stem(path, image_directory), path)) != path:
            raise BadFile(f"{other} and {path} would share their truths. Rename one.")
    truths = defaultdict(list)
    for path in find_files(truth_directory, LABEL_MAP_SUFFIXES):
        name = _get_relative_stem(path, truth_directory)
        truths[name if name in images else name.rpartition("/")[0]].append(path)
    if not truths.keys() & images:
        raise BadOption(
            f"No image in {image_directory} has a truth in {truth_directory}. "
            "A truth must have its image's name, or be in a directory of that name."
        )
    return [Example(name, path, tuple(truths[name])) for name, path in images.items()]


def find_files(directory: Path, suffixes: frozenset[str]) -> list[Path]:
    """Return the sorted files below `directory` that have one of `suffixes` and are not hidden."""
    if not directory.is_dir():
        raise BadOption(f"There is no directory {directory}.")
    return sorted(
        path
        for path in directory.rglob("*")
        if path.suffix.lower() in suffixes
        and path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(directory).parts)
    )


def _get_relative_stem(path: Path, directory: Path) -> str:
    return path.relative_to(directory).with_suffix("").as_posix()
