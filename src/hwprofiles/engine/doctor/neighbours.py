"""Whether hwprofiles and the other projects in the cluster work together."""

import re

from hwprofiles.engine.admission.trust import trusted_users
from hwprofiles.engine.doctor.facts import Facts, Outcome, error, outcome, warning
from hwprofiles.engine.doctor.remedies import settings_with
from hwprofiles.model.installation import DeploymentAccount, MutatingConfiguration
from hwprofiles.model.knative import (
    FEATURES_NAME,
    KNATIVE_MODES,
    KNATIVE_NAMESPACE,
    KnativeFeatures,
    kserve_default_mode,
)
from hwprofiles.model.names import SERVICE_ACCOUNT_PREFIX, WEBHOOK_CONFIGURATION
from hwprofiles.model.settings import TRUSTED_CONTROLLERS
from hwprofiles.model.syntax import matches_any
from hwprofiles.model.text import listed

# A Helm release can give a configuration any name, so its webhooks and their service are looked at too.
_MUST_FOLLOW_US = {
    "Kueue": (
        re.compile(r"kueue|^mjob\.kb\.io$"),
        "Work on a Queue profile then gets its queue too late, and starts outside the quota.",
    ),
    "KServe": (
        re.compile(r"kserve|llmisvc"),
        "KServe's default CPU and memory then take the place of the profile's.",
    ),
}
# The last two are odh-model-controller's, which apply profiles to models.
_PROFILE_WEBHOOK = re.compile(r"hardware-?profile|^minferenceservice-v1beta1\.|^connection-llmisvc-")
# Helm puts a release's name before these.
_OPERATOR_ACCOUNTS = tuple({entry.partition("/")[2] for entry in TRUSTED_CONTROLLERS})


def webhook_order(facts: Facts) -> Outcome:
    facts.require(MutatingConfiguration)
    problems, followers = [], []
    for project, (pattern, harm) in _MUST_FOLLOW_US.items():
        for other in facts.snapshot.all(MutatingConfiguration):
            words = (other.name, *(word for webhook in other.webhooks for word in (webhook.name, webhook.service)))
            if other.name == WEBHOOK_CONFIGURATION or not any(map(pattern.search, words)):
                continue
            followers.append(f"{project}'s")
            if other.name < WEBHOOK_CONFIGURATION:
                message = f"{project}'s webhook configuration {other.name} runs before ours. {harm}"
                fix = (
                    f"They run in name order. Install {project} under a name that sorts after {WEBHOOK_CONFIGURATION}."
                )
                problems.append(error(message, fix))
    if not followers:
        return outcome((), "Neither Kueue nor KServe has a webhook here.")
    return outcome(problems, f"Ours runs before {listed(dict.fromkeys(followers))}.")


def other_profile_webhooks(facts: Facts) -> Outcome:
    facts.require(MutatingConfiguration)
    problems = (
        warning(
            f"{listed(theirs)}, in {other.name}, also applies hardware profiles. Open Data Hub's webhook merges "
            "today's profile into a workload on every update, which restarts it if the profile was edited. Some "
            "releases also refuse every update, even a stop, once the profile is deleted.",
            "Publish a new profile instead of editing one in use, and disable the old one instead of deleting it.",
        )
        for other in facts.snapshot.all(MutatingConfiguration)
        if other.name != WEBHOOK_CONFIGURATION
        and (theirs := [webhook.name for webhook in other.webhooks if _PROFILE_WEBHOOK.search(webhook.name)])
    )
    return outcome(problems, "No other webhook is named for hardware profiles.")


def knative(facts: Facts) -> Outcome:
    facts.require(KnativeFeatures)
    features = facts.snapshot.get(KnativeFeatures, FEATURES_NAME, KNATIVE_NAMESPACE)
    if features is None:
        return outcome((), f"There is no Knative in {KNATIVE_NAMESPACE}.")
    flags = sorted({flag for profile in facts.enabled_profiles for flag in features.missing_for(profile)})
    if not flags:
        return outcome((), "Knative accepts all that the profiles set.")
    mode = kserve_default_mode(facts.snapshot)
    if mode and mode not in KNATIVE_MODES:
        return outcome((), f"KServe's default mode is not Knative. A model that asks for it needs {listed(flags)}.")
    when = ", which KServe deploys with Knative by default" if mode else " unless KServe's mode is Standard"
    message = f"Knative forbids fields that profiles set, so it refuses their models{when}."
    fix = f'Set {listed(flags)} to "enabled" in the ConfigMap {KNATIVE_NAMESPACE}/{FEATURES_NAME}.'
    return outcome([warning(message, fix)], "")


def trusted_operators(facts: Facts) -> Outcome:
    facts.require(DeploymentAccount)
    snapshot = facts.snapshot
    operators = [found for found in snapshot.all(DeploymentAccount) if found.account.endswith(_OPERATOR_ACCOUNTS)]
    trusted = trusted_users(snapshot.settings)
    untrusted = sorted(
        {
            f"{found.namespace}/{found.account}"
            for found in operators
            if not matches_any(f"{SERVICE_ACCOUNT_PREFIX}{found.namespace}:{found.account}", trusted)
        }
    )
    if not untrusted:
        return outcome((), "Every known operator is trusted." if operators else "No known operator runs here.")
    message = (
        f"An operator runs as {listed(untrusted)}, which trustedControllers does not list. What it makes is checked as "
        "new, so a replaced pod gets today's profile or is refused, and waits while admission is down."
    )
    fix = "Trust it only if you installed it, and no user may edit its namespace. The list replaces the built-in one:"
    wanted = settings_with(snapshot, trusted_controllers=(*snapshot.settings.trusted_controllers, *untrusted))
    return outcome([warning(message, fix, wanted)], "")
