"""Kueue's labels. They stand once on a workload, whichever of its templates has the Queue profile."""

from collections.abc import Iterable, Iterator, Mapping

from hwprofiles.engine.admission.codes import Code
from hwprofiles.engine.admission.field_ownership import FieldOwnership
from hwprofiles.engine.admission.fields.base import InjectedField, Part, Slot, Source
from hwprofiles.engine.workloads.paths import Place
from hwprofiles.engine.workloads.record import Applied, Record
from hwprofiles.engine.workloads.templates import Template, Workload
from hwprofiles.model import names
from hwprofiles.model.cluster import Namespace
from hwprofiles.model.finding import FieldPath, Finding, warning
from hwprofiles.model.kueue import LocalQueue, WorkloadPriorityClass
from hwprofiles.model.profile import Profile
from hwprofiles.model.snapshot import Availability, Snapshot
from hwprofiles.model.text import did_you_mean, quoted

_DEFAULT_PRIORITY = "default"
_LABELS = (names.QUEUE_LABEL, names.PRIORITY_LABEL)


class QueueLabels(InjectedField):
    """A template only notes that it is queued. `set_labels` writes the labels once every template has its profile."""

    part = Part.QUEUE
    labels = _LABELS

    def value(self, template: Template) -> object:
        return template.queue, template.workload.queue_labels

    def inject(self, template: Template, source: Source, applied: Applied) -> Iterable[Finding]:
        applied.queued = bool(source.profile.queue)
        if source.profile.queue:
            return _queue_warnings(source.profile, source.project, source.snapshot, source.binding.path)
        return _unqueued_warnings(source)

    def replay(self, template: Template, earlier: Applied, applied: Applied) -> None:
        applied.queued = earlier.queued

    def revert(self, template: Template, applied: Applied, ownership: FieldOwnership) -> None:
        if template.metadata:
            ownership.revert_entries(template.metadata.labels, applied.labels, applied.displaced_labels, {})

    def is_intact(self, template: Template, applied: Applied, record: Record) -> bool:
        return record.labels.items() <= template.workload.queue_labels.items()

    def slots(self, template: Template) -> Mapping[Slot, object]:
        return {Slot("", "labels", key): value for key, value in template.workload.queue_labels.items()}


def labels_of(profile: Profile, *present: dict[str, str]) -> dict[str, str]:
    """Kueue gives the class `default`, if there is one, to work that has none. That stays where it is `present`."""
    default = next(
        (_DEFAULT_PRIORITY for labels in present if labels.get(names.PRIORITY_LABEL) == _DEFAULT_PRIORITY), ""
    )
    labels = {names.QUEUE_LABEL: profile.queue, names.PRIORITY_LABEL: profile.priority_class or default}
    return {key: value for key, value in labels.items() if value}


def set_labels(workload: Workload, wanted: dict[str, str], record: Record) -> Iterator[Finding]:
    """The profile owns both labels, so a priority that it does not give is taken off."""
    for key in _LABELS:
        yield from _set_label(workload.queue_metadata.labels, key, wanted.get(key), record)


def correct_pod_labels(
    template: Template, wanted: dict[str, str], stored: dict[str, str], applied: Applied
) -> Iterator[Finding]:
    """Kueue would queue a pod by its own labels. It also copies the `stored` ones there, so those draw no warning."""
    labels = template.metadata.labels if template.metadata else None
    for key in _LABELS:
        if labels and (own := labels.map().get(key)):
            findings = list(_set_label(labels, key, wanted.get(key), applied))
            yield from findings if own != stored.get(key) else ()


def _set_label(labels: Place, key: str, value: str | None, noted: Record | Applied) -> Iterator[Finding]:
    place = labels / key
    own = place.get()
    if own == value:
        return
    place.set(value)
    if value is not None:
        noted.labels[key] = value
    if own is not None:
        noted.displaced_labels[key] = own
        change = f"replaces it with {quoted(value)}" if value else "gives none, so it is removed"
        message = f"the label {key} is {quoted(own)}, but the profile {change}. Remove it from the manifest."
        yield warning(Code.OVERRIDDEN, message, place.path)


def _unqueued_warnings(source: Source) -> Iterator[Finding]:
    namespace = source.snapshot.get(Namespace, source.project)
    if namespace and namespace.managed_by_kueue:
        message = (
            f"Kueue manages project {quoted(source.project)}, but profile {quoted(source.profile.name)} names no "
            "queue, so the work may run unqueued or be held with no queue to admit it. Use a profile that has a queue."
        )
        yield warning(Code.NOT_QUEUED, message, source.binding.path)


def _queue_warnings(profile: Profile, project: str, snapshot: Snapshot, path: FieldPath) -> Iterator[Finding]:
    """Where the work would wait for ever, or run unqueued."""
    name, ask = f"profile {quoted(profile.name)}", f"Ask {snapshot.settings.whom_to_ask}"
    queue = snapshot.get(LocalQueue, profile.queue, project)
    if snapshot.availability(LocalQueue) is Availability.NOT_INSTALLED:
        message = (
            f"{name} names the LocalQueue {quoted(profile.queue)}, but Kueue is not installed, so the work will run "
            f"unqueued and on any node. {ask} to install Kueue, or use another profile."
        )
        yield warning(Code.KUEUE_MISSING, message, path)
        return
    if queue is None and snapshot.knows(LocalQueue):
        hint = did_you_mean(profile.queue, (other.name for other in snapshot.all(LocalQueue, project)))
        message = (
            f"{name} names the LocalQueue {quoted(profile.queue)}, which project {quoted(project)} does not have, "
            f"so the work will wait for ever.{hint} {ask} to create it, or use another profile."
        )
        yield warning(Code.QUEUE_MISSING, message, path)
    priority = profile.priority_class
    if priority and snapshot.get(WorkloadPriorityClass, priority) is None and snapshot.knows(WorkloadPriorityClass):
        message = (
            f"{name} names the WorkloadPriorityClass {quoted(priority)}, which does not exist, so the work will wait "
            f"for ever. {ask} to create it, or use another profile."
        )
        yield warning(Code.PRIORITY_MISSING, message, path)
