"""The labels and annotations that go with a template's pods."""

from collections.abc import Iterable, Iterator

from hwprofiles.engine.admission.guards import QUEUE_TOKEN, RUNTIME_CLASS_TOKEN
from hwprofiles.engine.quotas.queues import is_lent
from hwprofiles.engine.workloads.paths import Place
from hwprofiles.engine.workloads.templates import Metadata, Template, Workload
from hwprofiles.model import names, syntax
from hwprofiles.model.objects import text_at
from hwprofiles.model.profile import Profile, profile_label
from hwprofiles.model.taints import Toleration

OUR_LABELS = (names.PROFILE_LABEL, names.PROFILE_NAMESPACE_LABEL, names.FLAVOR)
OUR_ANNOTATIONS = (names.RECORD, names.GRANTED, names.CHECKED, names.CREATED_BY)


def has_our_keys(workload: Workload) -> bool:
    return any(_our_keys(workload))


def strip_our_keys(workload: Workload) -> None:
    """These are ours alone, whatever a record says: whoever else wrote one gains nothing by it."""
    for place in list(_our_keys(workload)):
        place.clear()


def _our_keys(workload: Workload) -> Iterator[Place]:
    levels = {workload.metadata}
    for template in workload.templates:
        levels.update(template.levels)
        if own := template.metadata:
            for key in own.labels.map().keys() & OUR_LABELS:
                yield own.labels / key
    for level in levels:
        for key in level.annotations.map().keys() & OUR_ANNOTATIONS:
            yield level.annotations / key


def copy_all_our_keys(old: Workload, workload: Workload) -> None:
    copy_keys(old.metadata, workload.metadata, OUR_ANNOTATIONS)
    for template in workload.templates:
        if before := old.template(template.title):
            copy_our_keys(before, template)


def copy_our_keys(before: Template, template: Template) -> None:
    for stored, level in zip(before.own_levels, template.own_levels, strict=False):
        copy_keys(stored, level, OUR_ANNOTATIONS)
    if before.metadata and template.metadata:
        copy_keys(before.metadata, template.metadata, (), OUR_LABELS)


def copy_keys(source: Metadata, target: Metadata, annotations: Iterable[str], labels: Iterable[str] = ()) -> None:
    """What the source lacks, the target loses."""
    for key in annotations:
        (target.annotations / key).set(source.annotations.map().get(key))
    for key in labels:
        (target.labels / key).set(source.labels.map().get(key))


def label_pods(template: Template, profile: Profile, creator: str) -> None:
    metadata = template.metadata
    if metadata is None:
        return
    metadata.labels.update(
        {names.PROFILE_LABEL: profile_label(profile.name), names.PROFILE_NAMESPACE_LABEL: profile.namespace}
    )
    (metadata.labels / names.FLAVOR).set(profile_label(profile.flavor) if is_lent(profile) else None)
    (metadata.annotations / names.CREATED_BY).set(creator or None)
    if not template.workload.kind.is_built_in:
        grant(template, _grants(template, profile))


def grant(template: Template, tokens: Iterable[str]) -> None:
    """Templates can share their metadata, so one adds to what another was granted."""
    if template.metadata:
        # A custom resource's names and tolerations are not validated, and a token with a space would read as two.
        granted = {*granted_to(template), *(token for token in tokens if token.split() == [token])}
        (template.metadata.annotations / names.GRANTED).set(" ".join(sorted(granted)) or None)


def granted_to(template: Template) -> list[str]:
    return template.metadata.annotation(names.GRANTED).split() if template.metadata else []


def _grants(template: Template, profile: Profile) -> list[str]:
    """What the template was admitted with. An operator's children may have as much without asking us."""
    devices = (allowed.resource for allowed in profile.ranges if syntax.is_extended_resource(allowed.resource))
    runtime_class = text_at(template.spec.get(), "runtimeClassName")
    return [
        *map(str, (*template.tolerations, *map(Toleration.for_resource, devices))),
        *([RUNTIME_CLASS_TOKEN + runtime_class] if runtime_class else []),
        *([QUEUE_TOKEN] if profile.queue else []),
    ]
