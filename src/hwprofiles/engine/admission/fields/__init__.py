"""The fields of a pod template that admission injects or watches. To add one, define it and list it here."""

from hwprofiles.engine.admission.fields.amounts import Resources
from hwprofiles.engine.admission.fields.base import InjectedField, Part, SpecField, WatchedField
from hwprofiles.engine.admission.fields.binding_annotations import BindingAnnotations
from hwprofiles.engine.admission.fields.claims import Claims, DeviceAnnotations, MultiNodeSize
from hwprofiles.engine.admission.fields.deadline import Deadline
from hwprofiles.engine.admission.fields.placement import NodeSelector, Tolerations
from hwprofiles.engine.admission.fields.priority import PriorityClassName
from hwprofiles.engine.admission.fields.queue import QueueLabels
from hwprofiles.engine.workloads.templates import Template

WATCHED: tuple[WatchedField, ...] = (
    Resources(),
    Claims(),
    DeviceAnnotations(),
    MultiNodeSize(),
    NodeSelector(),
    Tolerations(),
    SpecField("nodeName", "", Part.PLACEMENT),
    SpecField("runtimeClassName", "", Part.PLACEMENT),
    PriorityClassName(),
    Deadline(),
    QueueLabels(),
    BindingAnnotations(),
)
INJECTED = tuple(field for field in WATCHED if isinstance(field, InjectedField))
ANNOTATIONS = tuple(key for field in WATCHED for key in field.annotations)
LABELS = tuple(key for field in WATCHED for key in field.labels)


def agree(template: Template, other: Template, *parts: Part) -> bool:
    return all(field.value(template) == field.value(other) for field in WATCHED if field.part in parts)
