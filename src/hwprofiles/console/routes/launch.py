"""Create workbench and Deploy model."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from starlette.responses import Response

from hwprofiles.console.context import FORM, Page, RequestContext
from hwprofiles.console.forms.fields import Errors, replicas_in, slug, text_of, whole_number, words_of
from hwprofiles.console.picker import Picker
from hwprofiles.engine.launch import model, workbench
from hwprofiles.engine.launch.model import Serving
from hwprofiles.engine.launch.spec import LONGEST_NAME, LaunchSpec
from hwprofiles.engine.profiles import recommend
from hwprofiles.engine.scheduling.prediction import Prediction
from hwprofiles.engine.simulation.move import Size
from hwprofiles.engine.workloads.catalog import INFERENCE_SERVICE
from hwprofiles.model.images import Runtime, RuntimeTemplate
from hwprofiles.model.objects import Json
from hwprofiles.model.profile import MODEL_SERVING, WORKBENCH
from hwprofiles.model.quantity import Quantity
from hwprofiles.model.text import quoted
from hwprofiles.model.volume import VolumeClaim
from hwprofiles.operations import images, launch

_FIRST_VALUES = {"name": "", "storage": "20Gi", "replicas": "1", "arguments": "", "location": "", "model_format": ""}
_LEAST_STORAGE = Quantity.parse("100Mi")


def create_workbench(ctx: RequestContext, project: str) -> Response:
    form = _LaunchForm(ctx, project, WORKBENCH)
    storage = Quantity.parse_or_none(form.typed["storage"])
    volume = launch.volume_of(ctx.client, project, form.name) if form.name else None
    if volume is None and (storage is None or storage < _LEAST_STORAGE):
        ctx.errors.add("storage", "Give a size with its unit, such as 20Gi.")

    def create(spec: LaunchSpec) -> str:
        reused = launch.create_workbench(ctx.client, spec, form.api, str(storage), ctx.settings.workbench_url)
        volume = ", with the volume that it had before, at its old size" if reused else ""
        return f"Workbench {quoted(spec.name)} is created{volume}."

    return form.answer("new_workbench.html", create, partial(workbench.workload, api=form.api), volume=volume)


def deploy_model(ctx: RequestContext, project: str) -> Response:
    form = _LaunchForm(ctx, project, MODEL_SERVING)
    typed, errors = form.typed, ctx.errors
    replicas = replicas_in(typed["replicas"], errors)
    arguments = words_of(typed, "arguments", errors)
    serving = Serving(
        replicas=replicas, arguments=arguments, location=typed["location"], model_format=typed["model_format"]
    )
    for field, message in model.problems_of(serving, form.runtime, form.api) if form.runtime else ():
        errors.add(field, message)
    if form.api.kind == INFERENCE_SERVICE.name and len(form.name) > (longest := model.longest_name(project, form.api)):
        advice = f"Use at most {longest} characters." if longest > 0 else "This project's name leaves no room."
        errors.add("name", f"KServe needs the name and the project's to fit in {LONGEST_NAME} characters. {advice}")

    def create(spec: LaunchSpec) -> str:
        launch.deploy_model(ctx.client, spec, form.api, serving)
        return f"Model {quoted(spec.name)} is deployed."

    return form.answer("new_model.html", create, partial(model.workload, api=form.api, serving=serving))


class _LaunchForm:
    """What the two forms share: a name, an image and the picker."""

    def __init__(self, ctx: RequestContext, project: str, purpose: str) -> None:
        client = ctx.client
        self._ctx = ctx
        self._project = project
        self._purpose = purpose
        self.api = launch.kind_for(client, purpose, project)
        ctx.require("create", self.api, project)
        first = _FIRST_VALUES | {name: ctx.query[name] for name in ("name", "replicas") if name in ctx.query}
        self.typed = {name: text_of(ctx.form, name) for name in _FIRST_VALUES} if ctx.is_post else first
        self.name = slug(self.typed["name"])

        snapshot = images.load(client, project)
        usable = (each for each in recommend.runtimes_for(project, snapshot) if self._can_start(each))
        self._runtimes = {f"{runtime.api.kind}/{runtime.key}": runtime for runtime in usable}
        self._runtime_key = ctx.typed.get("runtime", next(iter(self._runtimes), ""))
        self.runtime = self._runtimes.get(self._runtime_key)
        is_hidden = snapshot.settings.disable_hardware_profiles
        self._picker = None if is_hidden else Picker(ctx, project, purpose, snapshot, self.runtime)

    def answer(
        self,
        template: str,
        create: Callable[[LaunchSpec], str],
        manifest_of: Callable[[LaunchSpec], Json],
        **context: Any,
    ) -> Response:
        ctx, errors, picker = self._ctx, self._ctx.errors, self._picker
        size_errors = Errors()
        size = picker.check(size_errors) if picker else Size()
        # Without JavaScript, Enter in the picker's search sends the form as Enter in any other field does.
        is_sent = ctx.action == "create" or (ctx.action == "enter" and not (picker and picker.is_searching))
        if not is_sent:
            ctx.errors = size_errors
        elif spec := self._spec(size, size_errors):
            url = f"/projects/{spec.project}/workloads/{self.api.kind.lower()}/{spec.name}"
            with ctx.showing_refusals():
                try:
                    return ctx.done(create(spec), url)
                except launch.NameInUseError as error:
                    errors.add("name", str(error))
        replicas = whole_number(self.typed["replicas"]) if self._purpose == MODEL_SERVING else 1
        draft = self._draft(size) if replicas and not size_errors else None
        return ctx.render(
            template,
            422 if errors and is_sent else 200,
            is_sent=is_sent,
            typed=self.typed,
            runtimes=self._runtimes,
            runtime_key=self._runtime_key,
            picker=picker,
            prediction=self._predict(draft, manifest_of(draft)) if draft else None,
            size=None if size_errors else size,
            replicas=replicas or 1,
            has_kserve=self.api.kind == INFERENCE_SERVICE.name,
            **context,
        )

    def _predict(self, draft: LaunchSpec, manifest: Json) -> Prediction:
        """A workbench's volume is created with it. The profile may be newer than the console's reading."""
        simulation = self._ctx.simulation_of(draft.project)
        claim = VolumeClaim(name=workbench.volume_name(draft.name), namespace=draft.project)
        is_new = self._purpose == WORKBENCH and not simulation.snapshot.get(VolumeClaim, claim.name, draft.project)
        snapshot = simulation.snapshot.with_objects(*filter(None, (draft.profile, claim if is_new else None)))
        return replace(simulation, snapshot=snapshot).submit(manifest).prediction(with_size=True)

    def _spec(self, size: Size, size_errors: Errors) -> LaunchSpec | None:
        errors, name = self._ctx.errors, self.name
        errors.update(size_errors)
        if not name[:1].isalpha():
            errors.add("name", "Give a name that begins with a letter from a to z.")
        elif len(name) > LONGEST_NAME and "name" not in errors:
            errors.add("name", f"This name has {len(name)} characters. Use at most {LONGEST_NAME}.")
        elif any(letter.isalpha() and not slug(letter, 1) for letter in self.typed["name"]):
            errors.add(
                "name", f"Kubernetes takes only Latin letters, which leaves {quoted(name)}. Spell it with those."
            )
        if self.runtime is None:
            errors.add("runtime", "That image is not on offer here. Pick one from the list.")
        if self._picker is None and self._ctx.form.get("profile"):
            errors.add("", "Hardware profiles have been switched off in the console, so none can be picked.")
        return None if errors else self._draft(size)

    def _draft(self, size: Size) -> LaunchSpec | None:
        """As far as the form says it, which may have no name yet."""
        if self.runtime is None:
            return None
        profile = self._picker.chosen if self._picker else None
        return LaunchSpec(
            name=slug(self.name, LONGEST_NAME) or "unnamed",
            project=self._project,
            runtime=self.runtime,
            profile=profile,
            size=size,
            request_id=self._ctx.request_id,
        )

    def _can_start(self, runtime: Runtime) -> bool:
        """KServe looks for a runtime in the project and among the cluster's. A Template has yet to be copied there."""
        if runtime.purpose != self._purpose or runtime.is_disabled or isinstance(runtime, RuntimeTemplate):
            return False
        if runtime.runtime_name:
            return self.api.kind == INFERENCE_SERVICE.name and runtime.namespace in ("", self._project)
        return bool(runtime.images)


ROUTES = [
    Page("/projects/{project}/new/workbench", create_workbench, FORM),
    Page("/projects/{project}/new/model", deploy_model, FORM),
]
