"""Resources as the scheduler counts them: whole numbers, CPU in thousandths and the rest in units."""

from collections.abc import Iterable, Mapping
from enum import Enum
from functools import lru_cache
from typing import Any, TypeVar

from hwprofiles.model.quantity import Notation, Quantity

Amounts = Mapping[str, int]
"""Shared between objects, so never changed in place."""
WireAmounts = dict[str, str | int | float]

PODS = "pods"
MI, GI = 1024**2, 1024**3
_COARSE_FROM = 10 * GI  # From here on, dropping the part of a Gi loses less than a tenth.


def count(resource: str, quantity: Quantity) -> int:
    return quantity.millis if resource == "cpu" else quantity.units


def amounts_of(quantities: Mapping[str, Any] | None) -> dict[str, int]:
    """Raises ValueError at an amount that is no quantity."""
    return {resource: count(resource, Quantity.parse(amount)) for resource, amount in (quantities or {}).items()}


def as_quantity(resource: str, amount: int) -> Quantity:
    if resource == "cpu":
        return Quantity.from_millis(amount)
    if is_bytes(resource):
        return Quantity.from_units(amount, Notation.BINARY if amount % 1000 or amount % MI == 0 else Notation.DECIMAL)
    return Quantity.from_units(amount)


def is_bytes(resource: str) -> bool:
    return resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-")


def rounded_down(resource: str, amount: int) -> int:
    """An amount that a person would type, and that still fits: 117Gi for 123560520Ki."""
    if not is_bytes(resource) or amount < MI:
        return amount
    return amount - amount % (GI if amount >= _COARSE_FROM else MI)


def spelled(resource: str, amount: int) -> str:
    return f"{as_quantity(resource, amount)} {resource}"


def written(amounts: Amounts) -> dict[str, str]:
    """As in a manifest."""
    return {resource: str(as_quantity(resource, amount)) for resource, amount in amounts.items()}


def added(total: Amounts, more: Amounts, times: int = 1) -> dict[str, int]:
    result = dict(total)
    for resource, amount in more.items():
        result[resource] = result.get(resource, 0) + amount * times
    return result


def greater_of(one: Amounts, other: Amounts) -> dict[str, int]:
    return {**one, **{resource: max(amount, one.get(resource, 0)) for resource, amount in other.items()}}


@lru_cache(maxsize=2**15)
def shared(text: str) -> str:
    """One copy of a text that thousands of objects repeat. `sys.intern` would keep each for ever on Python 3.12."""
    return text


Amount = TypeVar("Amount", int, Quantity)


class Phase(Enum):
    RUNNING = "container"
    INIT = "init container"
    SIDECAR = "sidecar"
    """An init container that keeps running."""

    @classmethod
    def of_init(cls, restart_policy: object) -> "Phase":
        return cls.SIDECAR if restart_policy == "Always" else cls.INIT


def pod_total(containers: Iterable[tuple[Phase, Amount]], zero: Amount, pod_level: Amount | None = None) -> Amount:
    """The most of one resource that a pod holds at once. Init containers run one by one, beside earlier sidecars."""
    running = sidecars = while_starting = zero
    for phase, amount in containers:
        if phase is Phase.RUNNING:
            running += amount
        elif phase is Phase.SIDECAR:
            sidecars += amount
        else:
            while_starting = max(while_starting, sidecars + amount)
    return max(running + sidecars, while_starting) if pod_level is None else pod_level


def pod_level_request(request: Amount | None, limit: Amount | None, *, in_containers: bool) -> Amount | None:
    """The API server takes a missing pod-level request from the containers, and failing that from the limit."""
    return limit if request is None and not in_containers else request
