"""Counts a pod's claims again when one of them is reserved for it, which Kubernetes does before any container starts.

A claim or its template can be created, or replaced under the same name, after the workload was admitted. By the last
reservation all of the pod's claims exist, and their requests can no longer change.

Admission notes in `hwprofiles.dev/granted` that it has seen a template's claims, and how many devices they were for.
A pod within those numbers keeps what it was admitted with. One without that note is older than the installation or the
guard.
"""

from collections.abc import Iterator

from hwprofiles.engine.admission.codes import Code
from hwprofiles.engine.admission.devices import Devices, most_by_resource
from hwprofiles.engine.admission.guards import Guards
from hwprofiles.engine.admission.limits import Limits
from hwprofiles.engine.admission.pod_metadata import grant, granted_to
from hwprofiles.engine.admission.request import Decision, Request, enforced
from hwprofiles.engine.admission.resolution import profile_of
from hwprofiles.engine.admission.trust import is_restored
from hwprofiles.engine.profiles import menu
from hwprofiles.engine.profiles.exemption import is_exempt
from hwprofiles.engine.profiles.requirement import required_profile, with_unlimited_template
from hwprofiles.engine.workloads.binding import binding_of
from hwprofiles.engine.workloads.catalog import POD_KIND
from hwprofiles.engine.workloads.claims import KSERVE_KIND, annotated_devices, claim_entries
from hwprofiles.engine.workloads.templates import Template, Workload
from hwprofiles.model.dra import ResourceClaim, ResourceClaimTemplate, class_in
from hwprofiles.model.finding import Finding, errors_in
from hwprofiles.model.objects import Json, list_at, name_of, namespace_of, text_at
from hwprofiles.model.profile import Profile
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.text import quoted

CLAIMS_TOKEN = "@claims"
"""Alone it says that we have seen them. `@claims=ENTRY:CLASS:COUNT` says what we admitted; `*` stands for any."""
POD_GROUPS = "podgroups"
_ANY = "*"


def note_claims(template: Template, profile: Profile | None, project: str, snapshot: Snapshot) -> None:
    """For a template that is being validated, and so gets these devices only if it passes."""
    is_kserves = template.workload.kind.name == KSERVE_KIND and any(each.entry for each in annotated_devices(template))
    if not claim_entries(template) and not is_kserves:
        return
    if profile or required_profile(snapshot) != "Never":
        grant(template, [CLAIMS_TOKEN, *_tokens(Devices(template, profile, project, snapshot), profile)])


def _tokens(devices: Devices, profile: Profile | None) -> Iterator[str]:
    missing = [each for each in devices.claimed if each.is_missing]
    for entry, resource, most in _by_entry(devices):
        if entry != devices.unlimited_entry or devices.range_for(resource):
            yield _token(entry, class_in(resource), _ANY if most is None else most)
    if devices.unlimited_entry:
        yield _token(devices.unlimited_entry, _ANY, _ANY)
    # What the range has left can be promised to one claim, but not to each of several.
    for allowed in filter(devices.awaits_claim, profile.ranges if profile and len(missing) == 1 else ()):
        taken = sum(devices.named_of(allowed).values()) + sum(each.most or 0 for each in devices.claimed_of(allowed))
        if allowed.maximum is not None:
            yield _token(missing[0].entry, devices.names.class_of(allowed.resource), allowed.maximum.units - taken)


def _by_entry(devices: Devices) -> Iterator[tuple[str, str, int | None]]:
    """For each entry of `resourceClaims` and each class, the most devices."""
    for entry in dict.fromkeys(each.entry for each in devices.claimed if each.entry):
        own = (each for each in devices.claimed if each.entry == entry and each.resource)
        yield from ((entry, resource, most) for resource, most in most_by_resource(own).items())


def has_noted_claims(template: Template) -> bool:
    return CLAIMS_TOKEN in granted_to(template)


def check_claim_template(request: Request, snapshot: Snapshot) -> tuple[Finding, ...]:
    """For a new ResourceClaimTemplate from someone who may not write profiles, which the match condition tells."""
    name, project = name_of(request.manifest), request.namespace
    scope = menu.scope_of(project, snapshot.settings)
    users = [
        each for each in with_unlimited_template(snapshot) if each.claim_template == name and each.namespace in scope
    ]
    if not users or is_exempt(project, snapshot) or is_restored(request, snapshot):
        return ()
    message = (
        f"profile {quoted(users[0].name)} gives its pods whatever a template of this name asks for, so only someone "
        f"who may write profiles can create it. Ask {snapshot.settings.whom_to_ask}, or choose another name."
    )
    return enforced([Finding(Code.CLAIM_TEMPLATE_RESERVED, message, ("metadata", "name"))], project, snapshot)


def newly_reserved(claim: Json, old: Json | None) -> list[Json]:
    """The references to pods and PodGroups that an update of a claim's status adds."""
    before = list_at(old, "status", "reservedFor")
    users = list_at(claim, "status", "reservedFor")
    return [user for user in users if user not in before and text_at(user, "resource") in ("pods", POD_GROUPS)]


def uses_claim_in_group(pod: Json, claim: str, group: str) -> bool:
    """Kubernetes reserves a PodGroup's claim once, for the group in place of each of these pods."""
    entries = (*list_at(pod, "spec", "resourceClaims"), *list_at(pod, "status", "resourceClaimStatuses"))
    is_member = text_at(pod, "spec", "schedulingGroup", "podGroupName") == group
    return is_member and any(text_at(entry, "resourceClaimName") == claim for entry in entries)


def check_reservation(pod: Json, snapshot: Snapshot) -> Decision:
    [template], project = Workload(pod, POD_KIND).templates, namespace_of(pod)
    if is_exempt(project, snapshot) or not has_noted_claims(template):
        return Decision(pod)
    return Decision(pod, enforced(errors_in(list(_problems(template, project, snapshot))), project, snapshot))


def _problems(template: Template, project: str, snapshot: Snapshot) -> Iterator[Finding]:
    binding = binding_of(template)
    profile = profile_of(binding, project, snapshot)
    statuses = list_at(template.workload.manifest, "status", "resourceClaimStatuses")
    generated = {text_at(each, "name"): text_at(each, "resourceClaimName") for each in statuses}
    devices = Guards(template, profile, project, snapshot, generated)
    if missing := next((each for each in devices.claimed if each.is_missing), None):
        yield Finding(Code.CLAIM_MISSING, f"{missing.source} is gone, so the pod's devices cannot be counted.")
        return
    if profile and (made := generated.get(devices.unlimited_entry or "")):
        # A member can delete the claim that Kubernetes made for the pod, and create a larger one of its name.
        claim = snapshot.get(ResourceClaim, made, project)
        source = snapshot.get(ResourceClaimTemplate, profile.claim_template or "", project)
        if not (claim and source and claim.requests == source.requests):
            message = (
                f"the ResourceClaim {quoted(made)} differs from the template of profile {quoted(profile.name)}. "
                "Delete the pod, so that its claim is made again."
            )
            yield Finding(Code.UNLISTED_ACCELERATOR, message)
    limited = (each for each in _by_entry(devices) if devices.is_accelerator(each[1]) or devices.range_for(each[1]))
    if all(_is_granted(template, *each) for each in limited):
        return
    if profile:
        yield from Limits(template, profile, project, snapshot, generated=generated).of_claims()
    elif binding:
        message = (
            f"its claims are for more devices than it was admitted with, and profile {binding} no longer exists. "
            "Put the claims back as they were, or give the workload another profile."
        )
        yield Finding(Code.UNLISTED_ACCELERATOR, message)
    elif required_profile(snapshot) != "Never":
        yield from (each.finding for each in devices.claims_without_profile())


def _is_granted(template: Template, entry: str, resource: str, most: int | None) -> bool:
    """Templates that share their metadata may each have an entry of this name, so the least count holds."""
    granted, prefix = granted_to(template), _token(entry, class_in(resource), "")
    counts = [token.removeprefix(prefix) for token in granted if token.startswith(prefix)]
    if not counts:
        return _token(entry, _ANY, _ANY) in granted
    return all(count == _ANY or (most is not None and count.isdecimal() and most <= int(count)) for count in counts)


def _token(entry: str, device_class: str, most: int | str) -> str:
    return f"{CLAIMS_TOKEN}={entry}:{device_class}:{most}"
