"""Kubernetes' rules for names, labels and resource names."""

import hashlib
import re
from functools import lru_cache

_DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_is_dns_label = re.compile(_DNS_LABEL).fullmatch
_is_subdomain = re.compile(rf"{_DNS_LABEL}(?:\.{_DNS_LABEL})*").fullmatch
_is_label_part = re.compile(r"[A-Za-z0-9](?:[-A-Za-z0-9_.]*[A-Za-z0-9])?").fullmatch

DEVICE_CLASS_PREFIX = "deviceclass.resource.kubernetes.io/"
"""Kubernetes' own resource name for a DeviceClass is this, and then the class."""
LONGEST_LABEL = 63
LABEL_RULE = "up to 63 letters, digits, '-', '_' and '.', with a letter or digit first and last"


def is_namespace_name(text: str) -> bool:
    return len(text) <= LONGEST_LABEL and _is_dns_label(text) is not None


def is_namespace_pattern(text: str) -> bool:
    """A name, or a prefix with `*` after it."""
    return is_namespace_name(f"{text[:-1]}x" if text.endswith("*") else text)


def is_object_name(text: str) -> bool:
    return len(text) <= 253 and _is_subdomain(text) is not None


def is_label_value(text: str) -> bool:
    return text == "" or (len(text) <= LONGEST_LABEL and _is_label_part(text) is not None)


@lru_cache(maxsize=1024)
def is_label_key(text: str) -> bool:
    prefix, slash, name = text.rpartition("/")
    return name != "" and is_label_value(name) and (not slash or is_object_name(prefix))


def is_extended_resource(name: str) -> bool:
    """A resource that a device plugin offers: whole numbers only, and the request equals the limit."""
    return "/" in name and "kubernetes.io/" not in name


def is_device(name: str) -> bool:
    """An extended resource, or the name of a DeviceClass."""
    return is_extended_resource(name) or name.startswith(DEVICE_CLASS_PREFIX)


def is_container_resource(name: str) -> bool:
    if "/" in name:
        return is_label_key(name) and not name.startswith("requests.")
    return name in ("cpu", "memory", "ephemeral-storage") or (name.startswith("hugepages-") and is_label_key(name))


def may_overcommit(resource: str) -> bool:
    return not is_device(resource) and not resource.startswith("hugepages-")


def matches_any(name: str, patterns: tuple[str, ...]) -> bool:
    """Each pattern is a name, or a prefix with `*` after it."""
    exact, prefixes = split_patterns(patterns)
    return name in exact or name.startswith(prefixes)


@lru_cache(maxsize=32)
def split_patterns(patterns: tuple[str, ...]) -> tuple[frozenset[str], tuple[str, ...]]:
    """The whole names, and the prefixes."""
    prefixes = tuple(pattern[:-1] for pattern in patterns if pattern.endswith("*"))
    return frozenset(pattern for pattern in patterns if not pattern.endswith("*")), prefixes


def shortened(name: str, longest: int = 253) -> str:
    """An object name: cut, with a hash, where it is too long. No part of a name may begin with `-`."""
    return shortened_label(name, longest).replace(".-", "-")


def shortened_label(value: str, longest: int = LONGEST_LABEL) -> str:
    """A label value: cut, with a hash, where it is too long. Stored pods carry these, so they must not change."""
    if len(value) <= longest:
        return value
    digest = hashlib.sha256(value.encode()).hexdigest()[:8]
    return f"{value[: longest - len(digest) - 1]}-{digest}"
