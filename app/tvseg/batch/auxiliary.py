"""Matching images to the files in a directory of masks, depth maps, markers or labels."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from tvseg.batch.naming import strip_suffix
from tvseg.errors import BadFile

NAME_TAGS = {
    "mask": ("mask", "masks"),
    "depth": ("depth",),
    "markers": ("markers", "marker", "seeds"),
    "labels": ("labels", "label", "cp_masks", "masks"),
}
"""The words that other tools add to an image's stem, by upload, as in Cellpose's `a_masks.png`."""

SEPARATORS = "_-. "


class AuxiliaryIndex:
    """The image files `paths` below `directory`, which was given for `upload`.

    With `tagged_only`, the directory also holds the images, so an equal stem is not a match.
    """

    def __init__(
        self, upload: str, directory: Path, paths: Iterable[Path], tagged_only: bool
    ) -> None:
        self.upload, self.directory, self.tagged_only = upload, directory, tagged_only
        self.tags = NAME_TAGS.get(upload, (upload,))
        self.by_stem: dict[str, list[Path]] = defaultdict(list)
        self.by_tagged_stem: dict[str, list[Path]] = defaultdict(list)
        for path in paths:
            stem = strip_suffix(path.relative_to(directory).as_posix())
            if not tagged_only:
                self.by_stem[stem].append(path)
            if image_stem := self._remove_tag(stem):
                self.by_tagged_stem[image_stem].append(path)

    def list_paths(self) -> list[Path]:
        """Return every file that could be matched to an image."""
        groups = [*self.by_stem.values(), *self.by_tagged_stem.values()]
        return [path for paths in groups for path in paths]

    def match_image(self, input_name: str) -> Path:
        """Return the one file for the image at the relative path `input_name`."""
        stem = strip_suffix(input_name)
        for index in self.by_stem, self.by_tagged_stem:
            candidates = index.get(input_name) or index.get(stem, [])
            if self.directory / input_name in candidates:
                return self.directory / input_name
            if len(candidates) > 1:
                names = " and ".join(path.name for path in candidates)
                raise BadFile(f"--{self.upload} is ambiguous: both {names} match. Keep one.")
            if candidates:
                return candidates[0]
        examples = [f"{stem}.png"] * (not self.tagged_only) + [f"{stem}_{self.tags[0]}.png"]
        raise BadFile(
            f"--{self.upload} has no file for this image in {self.directory}. "
            f"Name it {' or '.join(examples)}, with any image suffix."
        )

    def _remove_tag(self, stem: str) -> str | None:
        parent, name = posixpath.split(stem)
        for tag in self.tags:
            for separator in SEPARATORS:
                if name.lower().endswith(separator + tag):
                    return posixpath.join(parent, name[: -len(tag) - 1])
                if name.lower().startswith(tag + separator):
                    return posixpath.join(parent, name[len(tag) + 1 :])
        return None
