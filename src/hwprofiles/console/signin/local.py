"""`hwp console`: whoever has the printed token acts with the caller's kubeconfig."""

import hmac
from functools import cached_property

from starlette.responses import Response

from hwprofiles.console.context import ACTION, NotSignedInError, Page, RequestContext, redirect
from hwprofiles.console.viewer import Viewer
from hwprofiles.kube.client import Client
from hwprofiles.kube.errors import ForbiddenError

_WRONG_TOKEN = "That is not this console's token. Each start makes a new one."


class LocalAuthenticator:
    def __init__(self, client: Client, token: str, first_user: str = "") -> None:
        self._client = client
        self._token = token
        self._first_user = first_user
        self.pages = [Page("/sign-in", self._sign_in), Page("/act-as", self._act_as, ACTION)]

    def viewer(self, ctx: RequestContext) -> Viewer:
        if not self._is_ours(ctx.session.token):
            raise NotSignedInError
        if user := ctx.session.user:
            return Viewer(self._client.impersonating(user), user)
        return Viewer(self._client, self._own_name)

    def challenge(self, ctx: RequestContext, reason: str) -> Response:
        if "token" in ctx.query and not self._is_ours(ctx.session.token):
            return self._sign_in(ctx)
        return ctx.render_bare("sign_in_local.html", 401, reason=reason)

    @cached_property
    def _own_name(self) -> str:
        return self._client.username()

    def _is_ours(self, token: str) -> bool:
        return hmac.compare_digest(token.encode(), self._token.encode())

    def _sign_in(self, ctx: RequestContext) -> Response:
        given = ctx.query.get("token", "").strip()
        if not self._is_ours(given):
            return ctx.render_bare("sign_in_local.html", 401, reason=_WRONG_TOKEN if given else "")
        ctx.session.token = given
        ctx.session.user = self._first_user
        return redirect("/")

    def _act_as(self, ctx: RequestContext) -> Response:
        self.viewer(ctx)
        user = ctx.form.get("user", "")
        if user not in (name for _, name in ctx.app.sample_accounts):
            raise ForbiddenError(403, "Only a sandbox's sample accounts can be switched to.")
        ctx.session.user = user
        return redirect("/")
