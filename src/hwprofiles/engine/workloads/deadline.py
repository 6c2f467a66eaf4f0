"""Which pods are a job's, and so may run no longer than their profile's `max-runtime`."""

from hwprofiles.engine.workloads.templates import Template
from hwprofiles.model import names
from hwprofiles.model.objects import list_at, namespace_of
from hwprofiles.model.profile import PURPOSES, Profile

DEADLINE = "activeDeadlineSeconds"


def deadline_of(template: Template) -> object:
    return template.spec.map().get(DEADLINE)


def is_longer(template: Template, seconds: int) -> bool:
    """No value is longer than a limit of 0, which stands for none. A value that is no number is longer than any."""
    own = deadline_of(template) if seconds else None
    return own is not None and not (isinstance(own, int | float) and own <= seconds)


def max_runtime_for(template: Template, profile: Profile, creator: str) -> int:
    """In seconds, or 0 for none."""
    return int(profile.max_runtime.total_seconds()) if profile.max_runtime and _is_job(template, creator) else 0


def _is_job(template: Template, creator: str) -> bool:
    """A job may name a purpose only to use a hidden profile, so that counts only where the kind does not decide."""
    kind, manifest = template.kind, template.workload.manifest
    if kind.is_job or (kind.api.plural and not kind.is_pod):
        return kind.is_job
    if template.purpose in PURPOSES:
        return False
    finishes = template.spec.map().get("restartPolicy") in ("Never", "OnFailure")
    if not kind.is_pod:  # A kind from Settings.
        return finishes
    if not creator.startswith(names.SERVICE_ACCOUNT_PREFIX):
        return True
    if template.annotation(names.HUB_USER):
        return False
    # An operator that we do not trust makes the pods of its servers itself. A project's own accounts are no operators.
    is_local = creator.startswith(f"{names.SERVICE_ACCOUNT_PREFIX}{namespace_of(manifest)}:")
    return finishes or is_local or not list_at(manifest, "metadata", "ownerReferences")
