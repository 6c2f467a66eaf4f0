"""The table of checks. Their names are part of our JSON output."""

from collections.abc import Callable

from hwprofiles.engine.doctor import (
    agents,
    devices,
    gpu_readings,
    guards,
    installation,
    menu,
    neighbours,
    quotas,
    sharing,
)
from hwprofiles.engine.doctor.facts import CheckStatus, Facts, NotCheckedError, Outcome
from hwprofiles.model.settings import Settings
from hwprofiles.model.snapshot import Availability

CHECKS: dict[str, Callable[[Facts], Outcome]] = {
    "definitions": installation.definitions,
    "webhook-configuration": installation.webhook_configuration,
    "webhook-answers": installation.webhook_answers,
    "certificate": installation.certificate,
    "controller": installation.controller,
    "webhook-order": neighbours.webhook_order,
    "other-webhooks": neighbours.other_profile_webhooks,
    "trusted-operators": neighbours.trusted_operators,
    "knative": neighbours.knative,
    "settings": menu.settings,
    "profiles": menu.profiles,
    "visibility": menu.visibility,
    "capacity": menu.capacity,
    "accelerators": menu.accelerators,
    "device-health": devices.health,
    "dra": devices.dra,
    "recommendations": menu.recommendations,
    "workbench-limits": menu.limits,
    "gpu-readings": gpu_readings.gpu_readings,
    "guards": guards.guards,
    "quotas": quotas.unlimited_projects,
    "audiences": sharing.audiences,
    "profile-quotas": quotas.profile_quotas,
    "sharing-enforced": sharing.sharing_enforced,
    "default-profiles": sharing.default_profiles,
    "successors": sharing.successors,
    "daemonsets": agents.admitted,
    "gpu-cluster-agents": agents.gpu_cluster_agents,
}


_WITHOUT_SETTINGS = (
    "definitions",
    "certificate",
    "controller",
    "webhook-order",
    "other-webhooks",
    "profiles",
    "gpu-readings",
)


def examine(facts: Facts) -> dict[str, Outcome]:
    return {name: run_check(name, facts) for name in CHECKS}


def run_check(name: str, facts: Facts) -> Outcome:
    """Settings that may not be read are not the defaults, so no check goes by those."""
    if facts.snapshot.availability(Settings) is Availability.FORBIDDEN and name not in _WITHOUT_SETTINGS:
        return Outcome(CheckStatus.NOT_CHECKED, "You may not read the Settings, which this depends on.")
    try:
        return CHECKS[name](facts)
    except NotCheckedError as why:
        return Outcome(CheckStatus.NOT_CHECKED, str(why))
