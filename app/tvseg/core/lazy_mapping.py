"""A read-only mapping whose values are computed at their first use."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from importlib import import_module
from typing import Any


class LazyMapping[Value](Mapping[str, Value]):
    def __init__(self, factories: Mapping[str, Callable[[], Value]]) -> None:
        self._factories = {key: cache(factory) for key, factory in factories.items()}

    def __getitem__(self, key: str) -> Value:
        return self._factories[key]()

    def __contains__(self, key: object) -> bool:
        return key in self._factories

    def __iter__(self) -> Iterator[str]:
        return iter(self._factories)

    def __len__(self) -> int:
        return len(self._factories)


def import_lazily(package: str, references: Mapping[str, str]) -> LazyMapping[Any]:
    """Return the objects that `references` names as `module.NAME`, relative to `package`.

    A command then imports only the entries that it uses.
    """

    def import_object(reference: str) -> Any:
        module, _, name = f"{package}.{reference}".rpartition(".")
        return getattr(import_module(module), name)

    return LazyMapping({key: partial(import_object, value) for key, value in references.items()})
