"""The PriorityClass of a profile's pods."""

from collections.abc import Iterator, Mapping

from hwprofiles.engine.admission.codes import Code
from hwprofiles.engine.admission.field_ownership import FieldOwnership
from hwprofiles.engine.admission.fields.base import InjectedField, Part, Slot, Source, SpecField
from hwprofiles.engine.workloads.record import Applied, Record
from hwprofiles.engine.workloads.templates import Template
from hwprofiles.model.cluster import PriorityClass
from hwprofiles.model.finding import Finding, warning
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.text import quoted

_FIELD = "priorityClassName"


class PriorityClassName(SpecField, InjectedField):
    def __init__(self) -> None:
        super().__init__(_FIELD, "", Part.PRIORITY)

    def inject(self, template: Template, source: Source, applied: Applied) -> Iterator[Finding]:
        name, snapshot = source.profile.pod_priority_class, source.snapshot
        if not name:
            _drop_stale_priority(template, snapshot)
            return
        stored = snapshot.get(PriorityClass, name)
        if stored is None and snapshot.knows(PriorityClass):
            message = (
                f"profile {quoted(applied.profile)} gives its pods the PriorityClass {quoted(name)}, which does not "
                f"exist. Ask {snapshot.settings.whom_to_ask} to create it."
            )
            yield Finding(Code.PRIORITY_CLASS_MISSING, message, source.binding.path)
        self._set(template, name, applied)
        own = applied.displaced_priority_class
        # A Pod arrives with the cluster's default class filled in, and with the priority of whichever it has.
        if template.workload.kind.is_pod:
            (template.spec / "priority").set(stored.value if stored else None)
            (template.spec / "preemptionPolicy").set(stored.preemption_policy if stored else None)
            own = "" if (displaced := snapshot.get(PriorityClass, own)) and displaced.is_default else own
        if own not in ("", name):
            message = (
                f"profile {quoted(applied.profile)} sets {_FIELD} to {quoted(name)}, in place of the workload's "
                f"{quoted(own)}. Remove it from the manifest, or use another profile."
            )
            yield warning(Code.OVERRIDDEN, message, (template.spec / _FIELD).path)

    def replay(self, template: Template, earlier: Applied, applied: Applied) -> None:
        if earlier.priority_class:
            self._set(template, earlier.priority_class, applied)

    def revert(self, template: Template, applied: Applied, ownership: FieldOwnership) -> None:
        if applied.priority_class:
            displaced = {_FIELD: own} if (own := applied.displaced_priority_class) else {}
            declared = ownership.declared_template(template)
            written = declared.spec.map() if declared else {}
            ownership.revert_entries(template.spec, {_FIELD: applied.priority_class}, displaced, written)

    def is_intact(self, template: Template, applied: Applied, record: Record) -> bool:
        """A custom resource's schema may have pruned it, which `dropped_class` is for."""
        may_lack = [] if template.workload.kind.is_built_in else [""]
        return not applied.priority_class or self.value(template) in (applied.priority_class, *may_lack)

    def slots(self, template: Template) -> Mapping[Slot, object]:
        return {Slot(template.title, _FIELD, _FIELD): self.value(template) or None}

    def _set(self, template: Template, name: str, applied: Applied) -> None:
        """The class is recorded even where the user wrote the same, so that they cannot later change it."""
        own = template.spec.map().get(_FIELD) or ""
        applied.priority_class, applied.displaced_priority_class = name, str(own)
        if template.row.takes_priority_class:
            (template.spec / _FIELD).set(name)


def _drop_stale_priority(template: Template, snapshot: Snapshot) -> None:
    """A copy of a Pod has the priority of a class that we have just reverted. The API server fills it in anew."""
    spec = template.spec.map()
    if template.workload.kind.is_pod and spec.get("priority"):
        stored = snapshot.get(PriorityClass, spec.get(_FIELD) or "")
        if not spec.get(_FIELD) or (stored and stored.value != spec["priority"]):
            (template.spec / "priority").clear()
            (template.spec / "preemptionPolicy").clear()


def dropped_class(template: Template, applied: Applied) -> Iterator[Finding]:
    name = applied.priority_class
    if name and template.row.takes_priority_class and not template.spec.map().get(_FIELD):
        message = (
            f"a {template.workload.kind.name} has no place for the PriorityClass {quoted(name)} of profile "
            f"{quoted(applied.profile)}, so its pods will not have it."
        )
        yield warning(Code.PRIORITY_CLASS_DROPPED, message, template.spec.path)
