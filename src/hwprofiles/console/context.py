"""One request to the console, with all that a page needs to answer it."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Protocol

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from hwprofiles.console import refusals
from hwprofiles.console.forms.fields import WHOLE_FORM, Errors, Fields
from hwprofiles.console.overview import Memberships, Overview
from hwprofiles.console.rendering import TEMPLATES
from hwprofiles.console.session import CookieJar, Notice, Session
from hwprofiles.console.viewer import Viewer
from hwprofiles.engine.simulation.simulation import Simulation
from hwprofiles.kube.client import Client
from hwprofiles.kube.errors import ForbiddenError
from hwprofiles.model import syntax
from hwprofiles.model.api import NAMESPACE, POD, ApiKind
from hwprofiles.model.errors import HwpError, RefusedError
from hwprofiles.model.event import Event
from hwprofiles.model.kueue import LocalQueue
from hwprofiles.model.profile import Profile
from hwprofiles.model.profile_manifest import StoredStatus
from hwprofiles.model.settings import Settings
from hwprofiles.model.snapshot import Snapshot, Table
from hwprofiles.model.text import quoted
from hwprofiles.operations.models import ADMISSION_MODELS, SIMULATION_MODELS
from hwprofiles.operations.preview import Preview
from hwprofiles.operations.snapshot import extended, from_cluster

# Notices travel in a cookie.
_LONGEST_NOTICE = 600
_MOST_NOTICES = 4


class NotSignedInError(HwpError):
    """Its text, if any, says why an earlier sign-in no longer counts."""


@dataclass(frozen=True)
class Page:
    """The handler takes a `RequestContext`, then the path's parameters. A `project` has been checked by `enter`."""

    path: str
    handler: Callable[..., Response]
    methods: Sequence[str] = ("GET",)


FORM = ("GET", "POST")
ACTION = ("POST",)


class Authenticator(Protocol):
    """A way to sign in."""

    @property
    def pages(self) -> Sequence[Page]: ...

    def viewer(self, ctx: "RequestContext") -> Viewer:
        """Raises `NotSignedInError` unless the request is signed in."""

    def challenge(self, ctx: "RequestContext", reason: str) -> Response:
        """What someone who is not signed in gets in place of the page."""


@dataclass(frozen=True)
class AppState:
    authenticator: Authenticator
    cookies: CookieJar
    overview: Overview
    memberships: Memberships
    own_client: Client
    """For the little that the console reads on behalf of someone who may not: their project's usage."""
    is_sandbox: bool = False
    hosts: frozenset[str] = frozenset()
    """The only values of the Host header that are answered; empty for any."""
    sample_accounts: Sequence[tuple[str, str]] = ()
    """The titles and user names that one may switch between."""


class RequestContext:
    def __init__(self, app: AppState, request: Request, session: Session, form: Fields) -> None:
        self.app = app
        self.request = request
        self.session = session
        self.form = form
        self.query = request.query_params
        self.search = self.query.get("search", "").strip().casefold()
        self.is_post = request.method == "POST"
        self.typed = form if self.is_post else self.query
        """The form, or what an address says to fill it with."""
        self.errors = Errors()
        self.is_own_post = self.is_post and request.headers.get("Sec-Fetch-Site") == "same-origin"
        """Whether the browser's headers say that one of our own pages sent it."""
        self.is_live_update = "HX-Request" in request.headers
        self.action = "preview" if self.is_live_update else form.get("action", "")
        """The value of the button that sent the form."""
        self.reading = cache(app.overview.reading)
        """Of the cluster, or for a project. The whole page sees the same one."""
        self.snapshot_of = cache(self._read_project)

    @cached_property
    def viewer(self) -> Viewer:
        viewer = self.app.authenticator.viewer(self)
        viewer.client.keeps_objects = not self.is_post or self.action in ("preview", "review")
        return viewer

    @property
    def client(self) -> Client:
        return self.viewer.client

    @property
    def settings(self) -> Settings:
        return self.viewer.settings

    @cached_property
    def projects(self) -> list[str]:
        return self.app.memberships.projects_of(self.viewer)

    def sees_project(self, project: str) -> bool:
        """For a row of a list, which must cost no access review of its own."""
        return self.viewer.can("list", POD) or project in self.projects

    @cached_property
    def request_id(self) -> str:
        """The same when a form is sent again unchanged, and only then: each page gives its forms a new `nonce`."""
        fields = sorted(field for field in self.form.multi_items() if field[0] not in ("csrf", "resent", "agreed"))
        return hashlib.sha256(repr(fields).encode()).hexdigest()[:16] if "nonce" in self.form else ""

    def _read_project(self, project: str) -> Snapshot:
        """What admission reads for a project's workloads. Only what a form may just have written is read afresh."""
        client = self.client
        fresh = from_cluster(client, [Profile], [project])
        snapshot = extended(
            self.reading(project).snapshot.with_tables(fresh.collections), client, ADMISSION_MODELS, [project]
        )
        if not snapshot.knows(LocalQueue) and client.discover(LocalQueue.api.group, LocalQueue.api.kind):
            # Kueue freezes a workload whether or not its owner may list the queues.
            snapshot = snapshot.with_tables({LocalQueue: Table()})
        return snapshot.for_one_request()

    def simulation_of(self, project: str) -> Simulation:
        """With the nodes and pods as the console's own account sees them, and the project's events."""
        reading = self.reading(project)
        # The profiles' status only stands in for nodes and pods.
        models = [each for each in SIMULATION_MODELS if each is not StoredStatus or not reading.capacity.knows_use]
        snapshot = extended(reading.snapshot, self.client, [*models, Event], [project])
        return Simulation(project, reading.capacity, snapshot.for_one_request(), user=self.viewer.name)

    @contextmanager
    def showing_refusals(self) -> Iterator[None]:
        """A refusal becomes an error of the form, which the handler then shows again."""
        try:
            yield
        except RefusedError as error:
            self.errors.add(WHOLE_FORM, refusals.explained(error, self.settings))

    @property
    def here(self) -> str:
        url = self.request.url
        return f"{url.path}?{url.query}" if url.query else url.path

    def enter(self, project: str) -> None:
        """The answer is the same whether or not someone else's project exists."""
        viewer = self.viewer
        may_enter = syntax.is_namespace_name(project) and viewer.may_enter(project)
        # A right in all namespaces also holds in namespaces that do not exist.
        if not may_enter or (viewer.can("get", NAMESPACE) and self.client.find(NAMESPACE, project) is None):
            whom = self.settings.whom_to_ask
            raise ForbiddenError(403, f"You have no project {quoted(project)}. Check the name, or ask {whom}.")

    def require(self, verb: str, api: ApiKind, namespace: str = "") -> None:
        """Fails early, so that nobody fills in a form that the cluster would refuse."""
        if not self.viewer.can(verb, api, namespace):
            raise ForbiddenError(403, refusals.no_right(verb, api.plural, namespace, self.settings))

    def render(self, template: str, status: int | None = None, **context: Any) -> Response:
        """Each page gets the form's `errors` and the path's `project`. With errors, the usual status is 422."""
        context |= {"viewer": self.viewer, "settings": self.settings, "errors": self.errors}
        project = self.request.path_params.get("project", "")
        return self.render_bare(template, status or (422 if self.errors else 200), project=project, **context)

    def render_bare(self, template: str, status: int = 200, **context: Any) -> Response:
        """Without the navigation, which needs both a viewer and a cluster."""
        notices = [] if self.is_live_update else self.session.notices
        page = TEMPLATES.get_template(template).render(ctx=self, notices=notices, **context)
        notices.clear()
        return HTMLResponse(page, status)

    def notify(self, level: str, text: str) -> None:
        shortened = text if len(text) <= _LONGEST_NOTICE else f"{text[:_LONGEST_NOTICE]}…"
        self.session.notices = [*self.session.notices, Notice(level, shortened)][:_MOST_NOTICES]

    def tell(self, level: str, text: str, path: str) -> Response:
        """Redirects to `path`, which shows the text as a notice."""
        self.notify(level, text)
        return redirect(path)

    def done(self, text: str, path: str, warnings: Sequence[str] = ()) -> Response:
        """Goes on to `path`, which tells what was done and what the cluster warned of."""
        self.notify("success", text)
        for warning in dict.fromkeys((*warnings, *self.viewer.warnings)):
            self.notify("warning", warning)
        return redirect(path)

    def ask_first(
        self, question: str, verb: str, warnings: Sequence[str], cancel: str = "", template: str = "confirm.html"
    ) -> Response | None:
        """The page that asks. None if there is nothing to warn of, or the person has agreed to these very warnings."""
        agreement = hashlib.sha256(repr(warnings).encode()).hexdigest()[:16]
        if not warnings or self.form.get("agreed") == agreement:
            return None
        return self.render(template, question=question, verb=verb, texts=warnings, agreement=agreement, cancel=cancel)

    def preview(self, written: Sequence[Profile] = (), **change: Any) -> Preview:
        return Preview(self.client, written, projects=self.projects, **change)

    def ask_about(self, preview: Preview, question: str, verb: str, cancel: str = "") -> Response | None:
        return self.ask_first(question, verb, [warning.for_console for warning in preview.warnings], cancel)

    def back(self, otherwise: str) -> str:
        """The page that the form was sent from."""
        return own_path(self.form.get("back", ""), otherwise)


def redirect(path: str) -> Response:
    return RedirectResponse(path, 303)


def own_path(text: str, otherwise: str = "/") -> str:
    """Browsers read `//host` and `/\\host` as other sites."""
    is_own = text.startswith("/") and not text.startswith("//") and "\\" not in text and text.isprintable()
    return text if is_own else otherwise
