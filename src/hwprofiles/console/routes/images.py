"""Settings > Images and runtimes, with the accelerators that each is recommended for."""

from collections.abc import Sequence
from contextlib import suppress

from starlette.responses import Response

from hwprofiles.console import refusals
from hwprofiles.console.context import FORM, Page, RequestContext
from hwprofiles.console.forms import changes
from hwprofiles.console.forms import image as image_form
from hwprofiles.console.forms.fields import WHOLE_FORM, slug, text_of
from hwprofiles.console.routes.profiles import on_own_menus, writable_namespaces
from hwprofiles.engine.profiles import recommend
from hwprofiles.kube.errors import ConflictError, NotFoundError, retry_on_conflict
from hwprofiles.model import syntax
from hwprofiles.model.errors import RefusedError
from hwprofiles.model.images import RUNTIME_KINDS, Runtime, RuntimeImage
from hwprofiles.model.objects import Json
from hwprofiles.model.profile import WORKBENCH, Profile
from hwprofiles.model.request_ids import answering, has_answered
from hwprofiles.model.text import quoted
from hwprofiles.operations import images

LIST = "/settings/images"
_NO_NAMESPACE = "-"
_BLANK = RuntimeImage(name="", purpose=WORKBENCH, images=("",))


def list_images(ctx: RequestContext) -> Response:
    viewer = ctx.viewer
    first_global = next(iter(viewer.settings.global_namespaces), "default")
    rows: dict[tuple[str, str, str], tuple[Runtime, list[Profile]]] = {}
    for project in [None] if viewer.can("list", RuntimeImage.api) else [first_global, *ctx.projects]:
        snapshot = images.load(viewer.client, project)
        for runtime in recommend.runtimes_in(snapshot):
            suited = recommend.suited_profiles(runtime, runtime.namespace or first_global, snapshot)
            rows.setdefault((runtime.name, runtime.namespace, runtime.api.kind), (runtime, on_own_menus(ctx, suited)))
    places = (*ctx.settings.global_namespaces, *ctx.projects)
    may_add = any(viewer.can("create", RuntimeImage.api, namespace) for namespace in places)
    return ctx.render("images.html", rows=list(rows.values()), may_add=may_add)


def add_image(ctx: RequestContext) -> Response:
    api, errors = RuntimeImage.api, ctx.errors
    namespaces = writable_namespaces(ctx, api)
    if not ctx.is_post:
        return _show(ctx, None, image_form.showing(_BLANK), namespaces)

    typed, namespace = image_form.sent(ctx.form, _BLANK), text_of(ctx.form, "namespace")
    spec = {field: value for field, value in image_form.spec_of(typed, _BLANK, errors).items() if value}
    name = slug(typed["display_name"], syntax.LONGEST_LABEL)
    if typed["display_name"] and not name:
        errors.add("display_name", "Put at least one Latin letter or digit in the name.")
    with ctx.showing_refusals():
        try:
            if not errors:
                ctx.client.create(api, answering(api.manifest(name, namespace, spec=spec), ctx.request_id))
        except ConflictError:
            if not has_answered(ctx.client.find(api, name, namespace), ctx.request_id):  # Else it was sent before.
                errors.add("display_name", f"There is an image {quoted(name)} here already. Choose another name.")
    if errors:
        return _show(ctx, None, typed, namespaces)
    return ctx.done(f"{quoted(typed['display_name'])} is added.", LIST)


def edit_image(ctx: RequestContext, kind: str, namespace: str, name: str) -> Response:
    def attempt() -> Response:
        runtime, version = _stored(ctx, kind, namespace, name, "update")
        current = image_form.showing(runtime)
        typed = changes.typed_in(ctx, current, image_form.sent(ctx.form, runtime))
        changed = {field: value for field, value in typed.items() if value != current[field]}
        spec = image_form.spec_of(changed, runtime, ctx.errors)
        try:
            if spec and not ctx.errors and isinstance(runtime, RuntimeImage):
                ctx.client.patch(runtime.api, name, namespace, {"metadata": {"resourceVersion": version}, "spec": spec})
            elif spec and not ctx.errors:
                images.recommend(ctx.client, runtime, typed[image_form.TAGS])
        except ConflictError:
            raise
        except RefusedError as error:
            ctx.errors.add(WHOLE_FORM, refusals.explained(error, ctx.settings))
        if ctx.errors or not ctx.is_post:
            return _show(ctx, runtime, typed)
        return ctx.done(f"{quoted(typed.get('display_name', runtime.display_name))} is saved.", LIST)

    return retry_on_conflict(attempt, RefusedError(f"Something else keeps changing {quoted(name)}. Try again."))


def delete_image(ctx: RequestContext, namespace: str, name: str) -> Response:
    if not ctx.is_post:
        runtime, _ = _stored(ctx, RuntimeImage.api.kind.lower(), namespace, name, "delete")
        return ctx.render("image_delete.html", runtime=runtime)
    with suppress(NotFoundError):  # The form was sent before.
        ctx.client.delete(RuntimeImage.api, name, namespace)
    return ctx.done(f"{quoted(name)} is deleted.", LIST)


def _stored(ctx: RequestContext, kind: str, namespace: str, name: str, verb: str) -> tuple[Runtime, str]:
    model = next((model for model in RUNTIME_KINDS if model.api.kind.lower() == kind), None)
    if model is None:
        raise NotFoundError(404, f"{quoted(kind)} is no kind of image or runtime.")
    namespace = "" if namespace == _NO_NAMESPACE else namespace
    ctx.require(verb, model.api, namespace)
    body = ctx.client.find(model.api, name, namespace)
    if body is None:
        raise NotFoundError(404, f"There is no image or runtime {quoted(name)} here. It may have been deleted.")
    return model.from_wire(body), body["metadata"]["resourceVersion"]


def _show(ctx: RequestContext, runtime: Runtime | None, typed: Json, namespaces: Sequence[str] = ()) -> Response:
    on_nodes, ticked = ctx.reading().census.resources, typed[image_form.TAGS]
    return ctx.render(
        "image_form.html",
        runtime=runtime,
        is_ours=runtime is None or isinstance(runtime, RuntimeImage),
        typed=typed,
        shown=image_form.showing(runtime) if runtime else {},
        accelerators={name: name in ticked for name in sorted({*on_nodes, *ticked})},
        namespaces=namespaces,
    )


ROUTES = [
    Page(LIST, list_images),
    Page(f"{LIST}/new", add_image, FORM),
    Page(LIST + "/{kind}/{namespace}/{name}/edit", edit_image, FORM),
    Page(LIST + "/runtimeimage/{namespace}/{name}/delete", delete_image, FORM),
]
