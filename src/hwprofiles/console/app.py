"""The web application: what every request passes through on its way to a page."""

import hmac
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hwprofiles.console import refusals
from hwprofiles.console.context import FORM, AppState, NotSignedInError, Page, RequestContext
from hwprofiles.console.forms.fields import Fields
from hwprofiles.console.overview import StaleError
from hwprofiles.console.rendering import STATIC
from hwprofiles.console.routes import (
    gpu_clusters,
    images,
    launch,
    overviews,
    profile_editing,
    profile_moving,
    profiles,
    quotas,
    settings,
    usage,
    workload_profile,
    workloads,
)
from hwprofiles.console.session import Session
from hwprofiles.kube.errors import ConfigError, ForbiddenError, NotFoundError, UnauthorizedError, UnreachableError
from hwprofiles.model.errors import HwpError
from hwprofiles.model.settings import Settings

log = logging.getLogger(__name__)

AREAS = (
    overviews,
    workloads,
    workload_profile,
    launch,
    gpu_clusters,
    quotas,
    usage,
    profile_editing,
    profile_moving,
    profiles,
    images,
    settings,
)
_LONGEST_BODY = 1_000_000
_MOST_FIELDS = 5000
_SAFETY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; font-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


def build_app(app: AppState) -> ASGIApp:
    open_to_all = [
        Route(page.path, _endpoint(app, page, is_open=True), methods=page.methods) for page in app.authenticator.pages
    ]
    pages = [*(page for area in AREAS for page in area.ROUTES), Page("/{path:path}", _no_such_page, FORM)]
    routes = [
        # Only these are compressed, because the length of a compressed page can leak its secrets (BREACH).
        Mount("/static", GZipMiddleware(StaticFiles(directory=STATIC))),
        *open_to_all,
        *(Route(page.path, _endpoint(app, page, is_open=False), methods=page.methods) for page in pages),
    ]
    return _Guarded(Starlette(routes=routes), app.hosts)


@dataclass(frozen=True)
class _Guarded:
    """Checks the Host header, against DNS rebinding, and adds the headers that every response has."""

    app: ASGIApp
    hosts: frozenset[str]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                is_immutable = scope["path"].startswith("/static/") and message["status"] < 400
                caching = "public, max-age=31536000, immutable" if is_immutable else "no-store"
                headers = MutableHeaders(scope=message)
                headers.update(_SAFETY_HEADERS)
                headers.setdefault("Cache-Control", caching)
            await send(message)

        app = self.app
        if self.hosts and Headers(scope=scope).get("host", "").lower() not in self.hosts:
            app = PlainTextResponse("The console does not answer to this name. Use the address that it printed.\n", 400)
        await app(scope, receive, send_guarded)


def _endpoint(app: AppState, page: Page, *, is_open: bool) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        form = await _form_of(request) if request.method == "POST" else Fields()
        return await run_in_threadpool(answer, request, form)

    def answer(request: Request, form: Fields) -> Response:
        stored = app.cookies.read(request.cookies)
        before = msgspec.json.encode(stored)
        ctx = RequestContext(app, request, stored or Session(), form)
        response = _respond(ctx, page, is_open=is_open)
        # A request from another site comes without our cookie, and a new one would sign the person out.
        may_be_cross_site = stored is None and (ctx.is_post or ctx.is_live_update)
        if msgspec.json.encode(ctx.session) != before and not may_be_cross_site:
            app.cookies.write(ctx.session, response, request.cookies)
        return response

    return endpoint


async def _form_of(request: Request) -> Fields:
    length = request.headers.get("Content-Length", "")
    if not length.isdecimal() or int(length) > _LONGEST_BODY:
        raise HTTPException(413, "The console takes forms of a stated length, up to 1 MB.")
    async with request.form(max_files=0, max_fields=_MOST_FIELDS) as form:
        return Fields([(name, str(value)) for name, value in form.multi_items()])


def _respond(ctx: RequestContext, page: Page, *, is_open: bool) -> Response:
    try:
        try:
            if not is_open:
                ctx.viewer  # noqa: B018 - raises unless signed in
            if ctx.is_post:
                _require_own_form(ctx, is_open=is_open)
            if "project" in ctx.request.path_params:
                ctx.enter(ctx.request.path_params["project"])
            if page.path.startswith(profiles.LIST) and ctx.settings.disable_hardware_profiles:
                advice = "An admin can switch them on in Cluster settings."
                raise NotFoundError(404, f"The profile pages are switched off. {advice}")
            response = page.handler(ctx, **ctx.request.path_params)
        except (NotSignedInError, UnauthorizedError) as error:
            if ctx.is_live_update or (ctx.is_own_post and not is_open):
                advice = "Sign in again in another tab, and then send this form again."
                return _failure_page(ctx, 401, "Your sign-in has lapsed", advice)
            return ctx.app.authenticator.challenge(ctx, str(error))
    except HwpError as error:
        return _failure_page_for(ctx, error)
    except Exception:
        log.exception("page failed", extra={"route": page.path})
        message = "This is a bug in the console. Please report it, with the entry in the console's log."
        return _failure_page(ctx, 500, "Something went wrong", message)
    if ctx.is_post and not is_open and response.status_code == 303:
        log.info("form accepted", extra={"user": ctx.viewer.name, "path": ctx.request.url.path})
    return response


def _require_own_form(ctx: RequestContext, *, is_open: bool) -> None:
    tokens = filter(None, (ctx.session.csrf, ctx.session.former_csrf if is_open else ""))
    is_ours = any(hmac.compare_digest(ctx.form.get("csrf", "").encode(), token.encode()) for token in tokens)
    # The page that keeps a form during a new sign-in cannot know that sign-in's token. Sec-Fetch-Site shows
    # that it is ours.
    is_ours |= ctx.is_own_post and "resent" in ctx.form
    if not is_ours or ctx.request.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin":
        raise ForbiddenError(
            403, "This form is from another site or an earlier sign-in, so nothing was done. Load its page again."
        )


def _no_such_page(ctx: RequestContext, path: str) -> Response:
    raise NotFoundError(404, "The console has no page at this address.")


def _failure_page_for(ctx: RequestContext, error: HwpError) -> Response:
    if isinstance(error, UnreachableError | ConfigError):
        log.warning("cluster unreachable", extra={"error": str(error)})
        message = (
            str(error) if isinstance(error, StaleError) else "It gives no answer. The console's log has the cause."
        )
        return _failure_page(ctx, 503, "The console cannot reach the cluster", message)
    settings = Settings()
    with suppress(HwpError):
        settings = ctx.settings
    message = refusals.explained(error, settings)
    if isinstance(error, ForbiddenError):
        return _failure_page(ctx, 403, "Not allowed", message)
    if isinstance(error, NotFoundError):
        return _failure_page(ctx, 404, "Not found", message)
    return _failure_page(ctx, 422, "That did not work", message)


def _failure_page(ctx: RequestContext, status: int, title: str, message: str) -> Response:
    if ctx.is_live_update:
        # A page whose subject has gone reloads, to say so. Any other stays with a warning, to keep what was typed.
        has_gone = status in (403, 404) and not ctx.is_post
        return Response(status_code=status, headers={"HX-Refresh": "true"} if has_gone else {"HX-Reswap": "none"})
    context = {"title": title, "message": message, "is_passing": status == 503}
    # Another site's form must never be offered with our own token in it.
    context["may_resend"] = ctx.is_own_post and status in (401, 403, 500, 503)
    if status < 500 and status != 401:
        with suppress(HwpError):  # Then the first error is shown without the navigation.
            return ctx.render("failure.html", status, **context)
    return ctx.render_bare("failure.html", status, **context)
