"""Settings > Cluster settings: the flags of the Settings object."""

import re

from starlette.responses import Response

from hwprofiles.console.context import FORM, Page, RequestContext
from hwprofiles.console.forms import changes
from hwprofiles.console.forms.fields import WHOLE_FORM, Errors, as_sent
from hwprofiles.engine.launch import workbench
from hwprofiles.engine.profiles.managed_by import managed_by_warning
from hwprofiles.engine.profiles.settings import check_settings
from hwprofiles.model.api import SETTINGS
from hwprofiles.model.objects import Json, map_at
from hwprofiles.model.settings import SETTINGS_NAME, Settings
from hwprofiles.model.text import quoted
from hwprofiles.operations.settings import change_settings
from hwprofiles.operations.snapshot import from_cluster

PATH = "/settings/cluster"
_RULES = ("enforcement", "requireProfile", "reservedTaints", "disableProjectScoped", "disableHardwareProfiles")


def edit_settings(ctx: RequestContext) -> Response:
    typed = current = _as_typed(ctx.settings)

    def changed_fields() -> Json:
        nonlocal typed, current
        current = _as_typed(from_cluster(ctx.client, ()).settings)
        typed = changes.typed_in(ctx, current)
        fields = _fields({name: value for name, value in typed.items() if value != current[name]}, ctx.errors)
        return {} if ctx.errors else fields

    stored = ctx.client.find(SETTINGS, SETTINGS_NAME) or {}
    if ctx.is_post:
        ctx.require("patch", SETTINGS)
        fields = changed_fields()
        if not ctx.errors and ctx.action != "edit":
            spec = {name: value for name, value in (map_at(stored, "spec") | fields).items() if value is not None}
            rules = [Settings.from_wire(SETTINGS.manifest(SETTINGS_NAME, spec=spec))] if fields.keys() & _RULES else []
            if question := ctx.ask_about(ctx.preview(others=rules), "Save the settings?", "Save"):
                return question
            with ctx.showing_refusals():
                change_settings(ctx.client, changed_fields)
            if not ctx.errors:
                return ctx.done("The settings are saved.", PATH)
    return ctx.render("settings.html", typed=typed, shown=current, managed_by=managed_by_warning(stored))


def _as_typed(settings: Settings) -> Json:
    return {
        "disableHardwareProfiles": bool(settings.disable_hardware_profiles),
        "disableProjectScoped": bool(settings.disable_project_scoped),
        "enforcement": settings.enforcement,
        "requireProfile": settings.require_profile or "",
        "reservedTaints": ", ".join(settings.reserved_taints),
        "supportContact": as_sent(settings.support_contact),
        "workbenchUrl": settings.workbench_url,
        "currency": as_sent(settings.currency),
    }


def _fields(changed: Json, errors: Errors) -> Json:
    fields = {name: None if value == "" else value for name, value in changed.items()}
    if taints := fields.get("reservedTaints"):
        fields["reservedTaints"] = re.findall(r"[^,\s]+", taints)
    given = {name: value for name, value in fields.items() if value is not None}
    for finding in check_settings({"metadata": {"name": SETTINGS_NAME}, "spec": given}):
        errors.add(str(finding.path[1]) if len(finding.path) > 1 else WHOLE_FORM, finding.for_console)
    pattern = given.get("workbenchUrl", "")
    if pattern and not re.fullmatch(r"https?://[^\s/]\S*", pattern):
        errors.add("workbenchUrl", "Give an address that begins with https:// or http://, without spaces.")
    elif unknown := workbench.unknown_placeholder(pattern):
        errors.add("workbenchUrl", f"{quoted(unknown)} stands for nothing. Use {{name}} and {{project}}.")
    return fields


ROUTES = [Page(PATH, edit_settings, FORM)]
