"""The annotations that a copy of a template, or of its pods, needs to be validated against the same profile."""

from collections.abc import Iterable

from hwprofiles.engine.admission.field_ownership import FieldOwnership
from hwprofiles.engine.admission.fields.base import InjectedField, Part, Source
from hwprofiles.engine.workloads.record import Applied, Record
from hwprofiles.engine.workloads.templates import Template
from hwprofiles.model import names
from hwprofiles.model.finding import Finding


class BindingAnnotations(InjectedField):
    """Templates can share their metadata, so `admit` writes these after all are injected."""

    part = Part.BINDING
    annotations = (names.PROFILE_NAME, names.PROFILE_NAMESPACE, names.MAIN_CONTAINER)

    def value(self, template: Template) -> object:
        return template.annotation(names.PROFILE_NAME), template.annotation(names.PROFILE_NAMESPACE)

    def inject(self, template: Template, source: Source, applied: Applied) -> Iterable[Finding]:
        wanted = {
            names.PROFILE_NAME: source.profile.name,
            names.PROFILE_NAMESPACE: source.profile.namespace,
            names.PURPOSE: source.binding.purpose if source.profile.visibility else "",
            names.DEFAULTED: "true" if source.binding.defaulted else "",
            names.MAIN_CONTAINER: template.annotation(names.MAIN_CONTAINER) or _main_container_name(template, applied),
        }
        applied.annotations |= _missing(template, wanted)
        return ()

    def replay(self, template: Template, earlier: Applied, applied: Applied) -> None:
        applied.annotations |= _missing(template, earlier.annotations)

    def revert(self, template: Template, applied: Applied, ownership: FieldOwnership) -> None:
        if template.metadata:
            declared = ownership.declared_template(template)
            own = declared.metadata.annotations.map() if declared and declared.metadata else {}
            ownership.revert_entries(template.metadata.annotations, applied.annotations, {}, own)

    def is_intact(self, template: Template, applied: Applied, record: Record) -> bool:
        return applied.profile == template.annotation(names.PROFILE_NAME)


def _missing(template: Template, wanted: dict[str, str]) -> dict[str, str]:
    own = template.metadata
    return {key: value for key, value in wanted.items() if value and own and not own.annotation(key)}


def _main_container_name(template: Template, applied: Applied) -> str:
    """Pods have no record, and gain sidecars. Metadata that several templates share cannot name each one's."""
    own = template.metadata
    others = (other.metadata for other in template.workload.templates if other is not template)
    if own is None or any(other and other.annotations.path == own.annotations.path for other in others):
        return ""
    return applied.container
