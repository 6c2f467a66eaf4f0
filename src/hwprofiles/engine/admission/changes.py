"""What an update does to a template. Only a change of binding, amounts or placement is validated."""

from hwprofiles.engine.admission import fields
from hwprofiles.engine.admission.fields.base import Part
from hwprofiles.engine.admission.fields.claims import Claims, DeviceAnnotations, MultiNodeSize
from hwprofiles.engine.admission.pod_metadata import granted_to
from hwprofiles.engine.workloads.amounts import Amounts
from hwprofiles.engine.workloads.templates import Template, Workload
from hwprofiles.model import names
from hwprofiles.model.objects import dig
from hwprofiles.model.profile import Profile

_OTHER_DEVICES = (Claims(), DeviceAnnotations(), MultiNodeSize())


def is_unchanged(template: Template, before: Template, *, owns_queue: bool = False) -> bool:
    """`owns_queue`: the profile owns the queue labels, so we will put them back."""
    return _differs_only_in_amounts(template, before, owns_queue) and fields.agree(template, before, Part.AMOUNTS)


def lacks_only_additions(template: Template, before: Template, profile: Profile | None, *, owns_queue: bool) -> bool:
    """Whether it is the stored template less some sidecars, or less amounts that the profile has no say in.

    A manifest that is applied again lacks what later webhooks added to it, and they will add it again. If they do
    not, the final check sees a change and validates it.
    """
    if not _differs_only_in_amounts(template, before, owns_queue):
        return False
    amounts, stored = Amounts(template), Amounts(before)
    stored_pairs = {(container.name, container.phase): pairs for container, pairs in stored.by_container}
    for container, pairs in amounts.by_container:
        had = stored_pairs.get((container.name, container.phase), {})
        lost = had.keys() - pairs.keys()
        if not pairs.items() <= had.items() or (profile and any(map(profile.range_of, lost))):
            return False
    has_same_claims = all(field.value(template) == field.value(before) for field in _OTHER_DEVICES)
    return amounts.pod_level == stored.pod_level and has_same_claims and _main_name(template) == _main_name(before)


def gains_container(template: Template, before: Template) -> bool:
    """A new container needs a limit even if it states no amounts, which alone would count as no change."""
    stored = [(each.name, each.phase) for each in before.containers()]
    return template.row.takes_sidecar_limits and any(
        (each.name, each.phase) not in stored for each in template.containers()
    )


def asks_for_refresh(template: Template, before: Template) -> bool:
    """Only a new value does: `replace` with the original manifest drops the annotation."""
    levels = (
        *zip(template.levels, before.levels, strict=False),
        (template.workload.metadata, before.workload.metadata),
    )
    return any(new.annotation(names.REFRESH) not in ("", old.annotation(names.REFRESH)) for new, old in levels)


def is_refreshed(workload: Workload, old: Workload) -> bool:
    return any((before := old.template(each.title)) and asks_for_refresh(each, before) for each in workload.templates)


def is_only_terminating(workload: Workload, old: Workload | None) -> bool:
    """An object that is being deleted is left alone, unless a finalizer is used to keep it around and change it."""

    def is_as_stored(template: Template) -> bool:
        if not (before := old and old.template(template.title)):
            return False
        is_same = fields.agree(template, before, Part.BINDING, Part.PRIORITY) and is_unchanged(template, before)
        return is_same and granted_to(template) in ([], granted_to(before))

    is_terminating = old is not None and bool(dig(old.manifest, "metadata", "deletionTimestamp"))
    return is_terminating and all(map(is_as_stored, workload.templates))


def _differs_only_in_amounts(template: Template, before: Template, owns_queue: bool) -> bool:
    """The same placement, queue, role and main container. Without a profile, no container is the main one."""
    has_main = before.admitted_container or any(side.annotation(names.MAIN_CONTAINER) for side in (template, before))
    return (
        fields.agree(template, before, Part.PLACEMENT)
        and (owns_queue or fields.agree(template, before, Part.QUEUE))
        and template.overrides_workers == before.overrides_workers
        and (not has_main or _main_name(template) == _main_name(before))
    )


def _main_name(template: Template) -> str:
    main = template.main_container()
    return main.name if main else ""
