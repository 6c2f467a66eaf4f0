"""Readers of the annotations that size, share, price and retire a profile. Each raises ValueError with the way out."""

import re
from collections.abc import Callable
from datetime import timedelta
from decimal import Decimal
from typing import Any

from hwprofiles.model import names, syntax
from hwprofiles.model.objects import json_or_none
from hwprofiles.model.profile_quota import QuotaLimits
from hwprofiles.model.quantity import ZERO, Quantity
from hwprofiles.model.request_ids import REQUEST_IDS
from hwprofiles.model.selectors import Selector, parse_selector

_LEAST_ACCELERATOR_MEMORY = Quantity.parse("1M")  # Less is a number without its unit.
_PRICE = re.compile(r"[0-9]{1,12}(\.[0-9]{1,12})?")
_COUNT = re.compile(r"[0-9]{1,6}")
_QUOTA_KEYS = {"gpus", "per-person", "borrow"}
_DURATION = re.compile(r"(?:([0-9]{1,4})d)?(?:([0-9]{1,5})h)?(?:([0-9]{1,6})m)?(?:([0-9]{1,8})s)?")


def amounts_in(text: str) -> dict[str, Any] | None:
    """Takes `{"cpu": "4", "memory": "8Gi"}`, or kubectl's `cpu=4,memory=8Gi`. The amounts are as written."""
    pairs = [pair.partition("=") for pair in text.split(",")]
    if all(equals for _, equals, _ in pairs):
        return {name.strip(): amount for name, _, amount in pairs}
    amounts = json_or_none(text)
    return amounts if isinstance(amounts, dict) else None


def _shares(text: str) -> dict[str, Quantity]:
    written = amounts_in(text) or {}
    shares = {resource: share for resource, value in written.items() if (share := _above_zero(value))}
    if not shares or len(shares) < len(written):
        raise ValueError("Give each resource an amount above zero, such as cpu=21,memory=219Gi.")
    return shares


def _memory(text: str) -> Quantity:
    if (amount := _above_zero(text)) is None or amount < _LEAST_ACCELERATOR_MEMORY:
        raise ValueError("Write one accelerator's memory with its unit, such as 80Gi.")
    return amount


def _above_zero(value: object) -> Quantity | None:
    amount = Quantity.parse_or_none(value)
    return amount if amount is not None and amount > ZERO else None


def _projects(text: str) -> tuple[str, ...]:
    patterns = tuple(part.strip() for part in text.split(","))
    if not all(map(syntax.is_namespace_pattern, patterns)):
        raise ValueError("Give project names or prefix*, separated by commas, or remove it to allow every project.")
    return patterns


def _selector(text: str) -> Selector:
    try:
        return parse_selector(text)
    except ValueError as error:
        raise ValueError(f"{error}. Write a label selector as kubectl takes it, such as team=vision.") from error


def _quota(text: str) -> QuotaLimits:
    written = {key: str(value).strip() for key, value in (amounts_in(text) or {}).items()}
    if not (written and written.keys() <= _QUOTA_KEYS and all(map(_COUNT.fullmatch, written.values()))):
        raise ValueError("Give gpus, per-person or borrow a whole number, such as gpus=4,per-person=1.")
    return QuotaLimits(**{key.replace("-", "_"): int(value) for key, value in written.items()})  # type: ignore[arg-type]


def _flavor(text: str) -> str:
    if not syntax.is_object_name(text):
        raise ValueError("Give the name of a ResourceFlavor. `hwp queue enable` writes both.")
    return text


def _priority_class(text: str) -> str:
    if not syntax.is_object_name(text) or text.startswith("system-"):
        raise ValueError("Give the name of a PriorityClass, other than Kubernetes' own system- classes.")
    return text


def _successor(text: str) -> str:
    namespace, slash, name = text.rpartition("/")
    if not syntax.is_object_name(name) or (slash and not syntax.is_namespace_name(namespace)):
        raise ValueError("Give a profile as NAME or NAMESPACE/NAME.")
    return text


def _price(text: str) -> Decimal:
    if not _PRICE.fullmatch(text):
        raise ValueError("Write a number with a point and no currency, such as 2.50.")
    return Decimal(text)


def _duration(text: str) -> timedelta:
    match = _DURATION.fullmatch(text)
    days, hours, minutes, seconds = (int(part) for part in match.groups("0")) if match else (0, 0, 0, 0)
    if not (duration := timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)):
        raise ValueError("Write a duration above zero, such as 12h, 90m or 2d.")
    return duration


READERS: dict[str, tuple[str, Callable[[str], Any]]] = {
    names.DEFAULT_PER_ACCELERATOR: ("default_per_accelerator", _shares),
    names.MAX_PER_ACCELERATOR: ("max_per_accelerator", _shares),
    names.ACCELERATOR_MEMORY: ("accelerator_memory", _memory),
    names.PROJECTS: ("projects", _projects),
    names.PROJECT_SELECTOR: ("project_selector", _selector),
    names.DEFAULT_QUOTA: ("default_quota", _quota),
    names.FLAVOR: ("flavor", _flavor),
    names.POD_PRIORITY_CLASS: ("pod_priority_class", _priority_class),
    names.REPLACED_BY: ("replaced_by", _successor),
    names.HOURLY_PRICE: ("hourly_price", _price),
    names.STOP_WORKBENCHES_AFTER: ("stop_workbenches_after", _duration),
    names.STOP_IDLE_WORKBENCHES_AFTER: ("stop_idle_workbenches_after", _duration),
    names.MAX_RUNTIME: ("max_runtime", _duration),
}
"""By annotation: the field of `Profile`, which also names the flag, and its reader."""
SETTING_ANNOTATIONS = (names.DEFAULT_LIMITS, *READERS)
BOOKKEEPING_ANNOTATIONS = (
    names.STOP_WORKBENCHES_SINCE,
    names.STOP_IDLE_WORKBENCHES_SINCE,
    names.FROM_FABRIC,
    REQUEST_IDS,
)
"""Together these are all that a profile may have under our prefix."""
