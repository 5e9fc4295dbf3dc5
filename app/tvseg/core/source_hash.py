"""A cache key that changes with any source file of a package."""

from functools import cache
from hashlib import sha256
from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).parents[1]


@cache
def hash_sources(package_directory: Path = PACKAGE_DIRECTORY) -> str:
    """Return the SHA-256 of the relative path and content of every `.py` file in the package."""
    digest = sha256()
    for directory, subdirectories, names in package_directory.walk():
        subdirectories[:] = sorted(set(subdirectories) - {"__pycache__"})
        relative = directory.parts[len(package_directory.parts) :]
        for name in sorted(name for name in names if name.endswith(".py")):
            with open(f"{directory}/{name}", "rb", buffering=0) as file:  # pathlib is slower.
                content = file.read()
            digest.update(repr((relative, name, len(content))).encode() + content)
    return digest.hexdigest()
