"""An attribute that is computed when it is first read."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Lazy(Generic[T]):
    """Python 3.11's `cached_property` has one lock for all instances, so one slow API call would stall every review."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute

    def __get__(self, instance: object, _owner: type | None = None) -> T:
        value = vars(instance)[self._compute.__name__] = self._compute(instance)
        return value


def looked_up(results: dict[Any, Any], key: object, compute: Callable[[], T]) -> T:
    """The result under this key, which is computed and stored if it is missing."""
    if key not in results:
        results[key] = compute()
    result: T = results[key]
    return result
