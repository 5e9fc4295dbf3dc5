"""The images of /select, kept between requests with their indices.

Workers write and memory-map the files, in one private temporary directory per image. This process
only names, measures and deletes them. It runs on the event loop, and needs no lock.
"""

import asyncio
import hmac
import os
import secrets
from collections import OrderedDict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tvseg.api.cache_directory import CacheDirectory, delete_abandoned_directories
from tvseg.api.storage import translate_storage_errors
from tvseg.core.files import hash_content
from tvseg.errors import BadOption, UnknownImage
from tvseg.jobs.inputs import InputFiles
from tvseg.jobs.memory_limit import MB
from tvseg.jobs.registry import OPERATIONS
from tvseg.jobs.select_job import IMAGE_KEY
from tvseg.jobs.spec import JobSpec
from tvseg.selection.caches import MAX_CACHE_BYTES

ID_OPTION = "image_id"
ID_LENGTH = 32
MEMORY_FRACTION, MAX_BYTES = 0.1, 1000 * MB
MAX_IMAGE_COUNT = 1000
BLOCK_BYTES = 4096
"""Added to the size of each file, so that small files are not free."""


def compute_cache_limit(worker_bytes: float) -> float:
    """Return the part of `worker_bytes` that the cache takes from the jobs."""
    return min(MEMORY_FRACTION * worker_bytes, MAX_BYTES)


@dataclass
class CachedImage:
    name: str
    read_options: dict[str, Any]
    directory: TemporaryDirectory[str]
    used_bytes: int = 0
    request_count: int = 0
    """The requests in progress, during which the image is not evicted."""


class ImageCache:
    """Evicts the least recently used images beyond `max_bytes`."""

    def __init__(self, max_bytes: float) -> None:
        self.max_bytes = max_bytes
        self._images: OrderedDict[str, CachedImage] = OrderedDict()
        self._secret = secrets.token_bytes()
        self._root: CacheDirectory | None = None
        delete_abandoned_directories()

    @property
    def used_bytes(self) -> int:
        return sum(image.used_bytes for image in self._images.values())

    @asynccontextmanager
    async def attach(self, spec: JobSpec) -> AsyncIterator[JobSpec]:
        """Yield `spec` with the directory of its image, which it uploads or names by `image_id`."""
        operation = OPERATIONS[spec.operation]
        if not operation.caches_image:
            yield spec
            return
        options = {name: value for name, value in spec.options.items() if name != ID_OPTION}
        read_options = operation.parse_job(options).read.model_dump(exclude_defaults=True)
        if ID_OPTION in spec.options:
            image_id = spec.options[ID_OPTION]
            image = self._find_image(image_id, read_options)
        else:
            image_id = await asyncio.to_thread(self._compute_id, spec.files, read_options)
            image = self._images.get(image_id) or CachedImage(
                spec.files.name, read_options, self._create_directory()
            )
        self._images[image_id] = image
        self._images.move_to_end(image_id)
        directory = Path(image.directory.name)
        files = replace(spec.files, name=image.name, image_id=image_id, cache_directory=directory)
        image.request_count += 1
        try:
            yield replace(spec, options=options, files=files)
        finally:
            image.request_count -= 1
            image.used_bytes = _trim_directory(directory, min(MAX_CACHE_BYTES, self.max_bytes / 4))
            if not 0 < image.used_bytes <= self.max_bytes:  # It must not evict all the others.
                self._evict_image(image_id)
            self._enforce_limits()

    def clear(self) -> None:
        for image in self._images.values():
            image.directory.cleanup()
        self._images.clear()
        if self._root:
            self._root.delete()
            self._root = None

    def _create_directory(self) -> TemporaryDirectory[str]:
        if self._root and not self._root.path.exists():  # The system cleans TMPDIR of old files.
            self._root.delete()
            self._root = None
        with translate_storage_errors():
            self._root = self._root or CacheDirectory()
            return TemporaryDirectory(dir=self._root.path, ignore_cleanup_errors=True)

    def _find_image(self, image_id: str, read_options: dict[str, Any]) -> CachedImage:
        if not (image := self._images.get(image_id)):
            raise UnknownImage
        for name, value in read_options.items():
            if image.read_options.get(name) != value:
                raise BadOption(
                    f"{name}={value} differs from the request that returned this {ID_OPTION}. "
                    "Send the image again."
                )
        return image

    def _compute_id(self, files: InputFiles, read_options: dict[str, Any]) -> str:
        """Return a keyed hash: the same for the same upload, and unguessable without the key."""
        hashes = {name: hash_content(each[0]) for name, each in files.contents.items()}
        message = repr((files.name, sorted(hashes.items()), read_options)).encode()
        return hmac.new(self._secret, message, "sha256").hexdigest()[:ID_LENGTH]

    def _enforce_limits(self) -> None:
        for image_id in list(self._images):
            if self.used_bytes <= self.max_bytes and len(self._images) <= MAX_IMAGE_COUNT:
                return
            self._evict_image(image_id)

    def _evict_image(self, image_id: str) -> None:
        if image_id in self._images and not self._images[image_id].request_count:
            self._images.pop(image_id).directory.cleanup()


def _trim_directory(directory: Path, max_bytes: float) -> int:
    """Keep the image and the most recently used `max_bytes` of other files. Return their size."""
    files = []
    with suppress(OSError), os.scandir(directory) as entries:
        for entry in entries:
            with suppress(OSError):  # Another request's worker may be renaming it.
                files.append((entry.stat(), entry))
    image_bytes = other_bytes = 0
    for status, entry in sorted(files, key=lambda file: -file[0].st_mtime_ns):
        size = status.st_size + BLOCK_BYTES
        if entry.name == IMAGE_KEY:
            image_bytes = size
        elif other_bytes + size <= max_bytes:
            other_bytes += size
        else:
            with suppress(OSError):
                os.unlink(entry)
    return image_bytes + other_bytes
