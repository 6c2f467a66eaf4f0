"""Skips validation of a new Pod that no later webhook has changed.

A later webhook can change a pod after we have validated it, so the final object must be checked. We write down all that
we validated, and the API server calls the validating webhook only if the pod no longer reads the same. Nobody can forge
this: a pod that arrives with the annotation is sent to the mutating webhook, which replaces it.

The text is what CEL's `format` prints for the same fields. Where the two ever disagree, the cost is one more call.
"""

import msgspec

from hwprofiles.engine.admission import fields
from hwprofiles.engine.workloads.claims import has_kai_share
from hwprofiles.model import names
from hwprofiles.model.gpu_shares import is_kai_share
from hwprofiles.model.objects import Json, map_at

_IN_SPEC = {cel: read for field in fields.WATCHED for cel, read in field.checked.items()}
_FIELDS = (
    *(f"object.metadata.annotations[?'{key}'].orValue('')" for key in fields.ANNOTATIONS),
    *(f"object.metadata.labels[?'{key}'].orValue('')" for key in fields.LABELS),
    has_kai_share("object.metadata.?annotations"),
    *_IN_SPEC,
)
IS_CHECKED = (
    f"(oldObject == null && object.metadata.?annotations[?'{names.CHECKED}'].hasValue() && has(object.metadata.labels)"
    f" && object.metadata.annotations['{names.CHECKED}'] == '{' '.join(['%s'] * len(_FIELDS))}'"
    f".format([{', '.join(f'dyn({field})' for field in _FIELDS)}]))"
)
"""Whether the annotation equals `checked_value` of the pod."""


def checked_value(pod: Json) -> str:
    annotations, labels = map_at(pod, "metadata", "annotations"), map_at(pod, "metadata", "labels")
    spec = map_at(pod, "spec")
    values = (
        *[annotations.get(key) or "" for key in fields.ANNOTATIONS],
        *[labels.get(key) or "" for key in fields.LABELS],
        "true" if any(map(is_kai_share, annotations)) else "false",
        *[_formatted(read(spec)) for read in _IN_SPEC.values()],
    )
    return " ".join(map(str, values))


def _formatted(value: object) -> str:
    """None of these fields can hold a comma and still be stored."""
    if not value or isinstance(value, str):
        return str(value)
    return msgspec.json.encode(value, order="sorted").decode().replace(",", ", ")
