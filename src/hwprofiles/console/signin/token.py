"""A Kubernetes token, typed in or forwarded by an auth proxy. The API server checks it on every request."""

import re
from functools import lru_cache

from starlette.responses import Response

from hwprofiles.console.context import ACTION, FORM, NotSignedInError, Page, RequestContext
from hwprofiles.console.session import Session
from hwprofiles.console.signin.signed_in import SignIns, destination_of
from hwprofiles.console.viewer import Viewer
from hwprofiles.kube.client import Client
from hwprofiles.kube.errors import ForbiddenError, UnauthorizedError
from hwprofiles.kube.kubeconfig import Connection

_CLIENTS_KEPT = 256
_is_token = re.compile(r"[!-~]+").fullmatch


class TokenAuthenticator:
    def __init__(self, connection: Connection, header: str, sign_ins: SignIns) -> None:
        self._sign_ins = sign_ins
        self._connection = connection
        self._header = header
        self._client_for = lru_cache(maxsize=_CLIENTS_KEPT)(self._connect)
        self.pages = [Page("/sign-in", self._sign_in, FORM), Page("/sign-out", sign_ins.end, ACTION)]

    def viewer(self, ctx: RequestContext) -> Viewer:
        if forwarded := ctx.request.headers.get(self._header):
            return self._bearer_of(re.sub(r"(?i)^bearer +", "", forwarded))
        self._sign_ins.require(ctx.session)
        return self._bearer_of(ctx.session.token)

    def challenge(self, ctx: RequestContext, reason: str, status: int = 401) -> Response:
        return ctx.render_bare("sign_in_token.html", status, reason=reason, next=destination_of(ctx))

    def _sign_in(self, ctx: RequestContext) -> Response:
        if not ctx.is_post:
            return self.challenge(ctx, "", 200)
        token = ctx.form.get("token", "").strip()
        self._bearer_of(token)
        return self._sign_ins.begin(ctx, Session(token=token), destination_of(ctx))

    def _bearer_of(self, token: str) -> Viewer:
        if not _is_token(token):
            raise NotSignedInError("A token is one word, without spaces or line breaks. Copy it again.")
        client = self._client_for(token)
        try:
            return Viewer(client, client.username())
        except (UnauthorizedError, ForbiddenError) as error:
            raise NotSignedInError("The cluster does not accept this token. It may have expired.") from error

    def _connect(self, token: str) -> Client:
        """Built from the address alone, so that none of the console's own credentials can come along."""
        address = ("server", "authority", "insecure", "server_name", "proxy")
        return Client(Connection(token=token, **{field: getattr(self._connection, field) for field in address}))
