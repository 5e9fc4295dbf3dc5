"""The key of an output: a hash of everything that determines its content."""

import json
import os
from collections.abc import Mapping
from hashlib import sha256
from importlib.metadata import version
from typing import Any

from tvseg.core.files import hash_content
from tvseg.core.params import Params
from tvseg.imaging.raster import Content
from tvseg.imaging.readers.vrt import list_named_files
from tvseg.jobs.inputs import InputFiles
from tvseg.jobs.options import Choice, Job, Options


def get_canonical_options(job: Job, options: Options) -> dict[str, Any]:
    """Return the `options` that `job` was parsed from, with validated values, by public name.

    Defaults are omitted, so a new option changes no key. Giving an option can differ from omitting
    it even at its default value, as `format=png` does for `smooth`.
    """
    values = dict(options)
    for part in vars(job).values():
        params = part.params if isinstance(part, Choice) else part
        if isinstance(params, Params):
            values |= params.get_explicit_values()
    return values


def hash_job_config(operation: str, options: Mapping[str, Any], models: Mapping[str, str]) -> str:
    """Hash the version of tvseg, the canonical `options` and the SHA-256 of the job's `models`."""
    return _hash_json([version("tvseg"), operation, options, models])


def hash_uploads(files: InputFiles) -> dict[str, str]:
    return {upload: _hash_upload(content) for upload, (content,) in files.contents.items()}


def hash_sidecars(files: InputFiles) -> dict[str, str]:
    return {kind: sha256(content).hexdigest() for kind, content in files.sidecars.items()}


def compute_key(config_hash: str, name: str, stem: str, hashes: Mapping[str, str]) -> str:
    """Hash the configuration, the input `name`, the output `stem` and the input `hashes`."""
    return _hash_json([config_hash, name, stem, hashes])


def _hash_upload(content: Content) -> str:
    """A VRT includes the files that it names. If one is not local, the hash never repeats."""
    if isinstance(content, bytes):
        return hash_content(content)
    paths = list_named_files(content)
    return "".join(map(hash_content, paths)) if paths else os.urandom(16).hex()


def _hash_json(value: object) -> str:
    return sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
