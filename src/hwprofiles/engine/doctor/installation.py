"""Whether hwprofiles itself is in working order."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from hwprofiles.engine.doctor.facts import (
    Answer,
    Certificate,
    Facts,
    Live,
    NotCheckedError,
    Outcome,
    error,
    outcome,
    warning,
)
from hwprofiles.engine.webhooks.configuration import BROAD_CONDITION
from hwprofiles.engine.workloads.catalog import kinds_for
from hwprofiles.model.api import FABRIC, HARDWARE_PROFILE, SETTINGS, ApiKind
from hwprofiles.model.finding import Finding, Fix, Severity
from hwprofiles.model.gpu_cluster import GPU_CLUSTER
from hwprofiles.model.images import RuntimeImage
from hwprofiles.model.installation import MutatingConfiguration, ValidatingConfiguration, WebhookConfiguration
from hwprofiles.model.names import WEBHOOK_CONFIGURATION
from hwprofiles.model.objects import condition_in
from hwprofiles.model.profile_quota import PROFILE_QUOTA
from hwprofiles.model.text import counted, listed
from hwprofiles.model.usage import USAGE_RECORD

OWN_KINDS: tuple[ApiKind, ...] = (
    HARDWARE_PROFILE,
    PROFILE_QUOTA,
    SETTINGS,
    RuntimeImage.api,
    FABRIC,
    GPU_CLUSTER,
    USAGE_RECORD,
)

_NOT_INSTALLED = "hwprofiles' webhooks are not configured."
_INSTALL = "Install hwprofiles' Helm chart, or apply it again."
# The lease is renewed every few seconds. The rest allows for the caller's clock being off.
_LEASE_TIMEOUT = timedelta(minutes=2)
# The controller renews a certificate when a third of its life is left.
_OVERDUE_SHARE = 1 / 4


def definitions(facts: Facts) -> Outcome:
    served = facts.require_cluster().served
    missing = [api.kind for api in OWN_KINDS if (api.group, api.kind) not in served]
    problems = [error(f"The cluster does not serve {listed(missing, 'or')}.", _INSTALL)] if missing else []
    return outcome(problems, f"The cluster serves {listed(api.kind for api in OWN_KINDS)}.")


def webhook_configuration(facts: Facts) -> Outcome:
    live = facts.require_cluster("The controller writes the webhooks, so this needs a cluster.")
    facts.require(MutatingConfiguration, ValidatingConfiguration)
    kinds = [api for key, api in live.served.items() if key in kinds_for(facts.snapshot.settings)]

    def problems(model: type[WebhookConfiguration]) -> Iterator[Finding]:
        ours, title = facts.snapshot.get(model, WEBHOOK_CONFIGURATION), f"{model.api.kind} {WEBHOOK_CONFIGURATION}"
        if ours is None:
            yield error(f"There is no {title}, so profiles are not enforced.", _INSTALL)
            return
        covered = {resource for webhook in ours.webhooks for resource in webhook.resources}
        if missed := [api.kind for api in kinds if (api.group, api.plural) not in covered]:
            state = f"leaves out {listed(missed)}" if ours.webhooks else "is empty"
            yield _controller_error(f"The {title} {state}.", facts, "The controller writes it. See its log.")

    found = (
        *problems(MutatingConfiguration),
        *problems(ValidatingConfiguration),
        *lagging_webhooks(facts),
        *_broadened(facts),
    )
    return outcome(found, f"The webhooks cover all {len(kinds)} kinds of workload that the cluster serves.")


def lagging_webhooks(facts: Facts) -> Iterator[Finding]:
    settings = facts.snapshot.settings
    ready = condition_in(settings.conditions, "Ready")
    if ready.get("reason") == "WebhooksOutdated":
        yield _controller_error(ready["message"], facts)
    elif facts.live and facts.live.settings_lag:
        message = "The controller has not applied the latest Settings, so the webhooks follow earlier ones."
        yield _controller_error(message, facts)


def _broadened(facts: Facts) -> Iterator[Finding]:
    ours = facts.snapshot.get(ValidatingConfiguration, WEBHOOK_CONFIGURATION)
    if ours and any(webhook.condition_name == BROAD_CONDITION for webhook in ours.webhooks):
        cause = condition_in(facts.snapshot.settings.conditions, "NarrowConditions").get("message")
        yield warning(
            cause or "The guards hold, but some requests that need no profile wait for hwprofiles too.",
            "Shorten the lists in Settings with prefix* patterns, or give LocalQueues the same names in every project.",
        )


def webhook_answers(facts: Facts) -> Outcome:
    probe = facts.require_cluster().probe
    if _is_unconfigured(facts) and probe.answer is not Answer.REFUSED:
        raise NotCheckedError(_NOT_INSTALLED)
    if probe.answer is Answer.NOT_TRIED:
        raise NotCheckedError(probe.detail)
    causes = {
        Answer.CALL_FAILED: f"The webhook cannot be called, so no new workload can name a profile: {probe.detail}",
        Answer.ADMITTED: f"A dry run of {probe.detail} was admitted, so the webhook is not called or is down.",
    }
    fix = "The API server must be able to reach its pods, through any firewall. See their log."
    problems = [error(causes[probe.answer], fix, run=_logs("admission", facts))] if probe.answer in causes else []
    return outcome(problems, f"It refused a dry run of {probe.detail}.")


def certificate(facts: Facts) -> Outcome:
    live = facts.require_cluster()
    facts.require(MutatingConfiguration)
    if _is_unconfigured(facts):
        raise NotCheckedError(_NOT_INSTALLED)
    fix = Fix("The controller issues and renews it. See its log.", _logs("controller", facts))
    if problems := [Finding("", cause, (), severity, fix=fix) for severity, cause in _certificate_problems(live)]:
        return outcome(problems, "")
    if not live.serving:
        until = f"{max(each.expires for each in live.authorities):%Y-%m-%d}"
        raise NotCheckedError(f"Its authority is valid until {until}; you may not read the certificate's Secret.")
    return outcome((), f"It is trusted, and valid until {live.serving[0].expires:%Y-%m-%d}.")


def controller(facts: Facts) -> Outcome:
    live = facts.require_cluster()
    if (lease := live.lease) is None:
        raise NotCheckedError("You may not read the controller's Lease.")
    if lease.holder and lease.renewed and live.now - lease.renewed < _LEASE_TIMEOUT:
        return outcome((), f"{lease.holder} leads.")
    since = f" since {lease.renewed:%Y-%m-%d %H:%M} UTC" if lease.renewed else ""
    message = f"No controller has been at work{since}, so Settings, new CRDs and the certificate are not kept up."
    is_installed = (SETTINGS.group, SETTINGS.kind) in live.served
    return outcome([_controller_error(message, facts) if is_installed else error(message, _INSTALL)], "")


def _certificate_problems(live: Live) -> Iterator[tuple[Severity, str]]:
    if not live.authorities:
        yield Severity.ERROR, "The webhooks' caBundle holds no certificate."
        return
    yield from _expiring("The webhooks' authority", max(live.authorities, key=lambda each: each.expires), live.now)
    if live.serving == ():
        yield Severity.ERROR, "The admission server has no certificate."
    for serving in (live.serving or ())[:1]:
        yield from _expiring("The admission server's certificate", serving, live.now)
        if not serving.is_trusted:
            yield Severity.ERROR, "No authority in the webhooks' caBundle signed the admission server's certificate."


def _expiring(subject: str, found: Certificate, now: datetime) -> Iterator[tuple[Severity, str]]:
    left = found.expires - now
    if left <= timedelta():
        yield Severity.ERROR, f"{subject} expired on {found.expires:%Y-%m-%d}."
    elif left < (found.expires - found.issued) * _OVERDUE_SHARE:
        days = counted(left.days, "day")
        yield Severity.WARNING, f"{subject} expires in {days}, and should have been renewed by now."


def _is_unconfigured(facts: Facts) -> bool:
    ours = facts.snapshot.get(MutatingConfiguration, WEBHOOK_CONFIGURATION)
    return facts.snapshot.knows(MutatingConfiguration) and not (ours and ours.webhooks)


def _controller_error(cause: str, facts: Facts, fix: str = "See its log.") -> Finding:
    return error(cause, fix, run=_logs("controller", facts))


def _logs(component: str, facts: Facts) -> str:
    return f"kubectl logs -n {facts.snapshot.system_namespace} deployment/hwprofiles-{component}"
