"""The console as a process: in a cluster, or on loopback for one person."""

import logging
import secrets
from collections.abc import Sequence
from urllib.parse import urlsplit

import uvicorn
from cryptography.fernet import Fernet
from msgspec import Struct

from hwprofiles.console.app import build_app
from hwprofiles.console.context import AppState, Authenticator
from hwprofiles.console.overview import NEEDED, AskedOverview, FollowedOverview, Memberships, Overview
from hwprofiles.console.session import CookieJar
from hwprofiles.console.signin.local import LocalAuthenticator
from hwprofiles.console.signin.oidc import OidcAuthenticator, OidcProvider
from hwprofiles.console.signin.signed_in import SignIns
from hwprofiles.console.signin.token import TokenAuthenticator
from hwprofiles.kube.client import Client, polls
from hwprofiles.kube.kubeconfig import Connection
from hwprofiles.model.errors import HwpError
from hwprofiles.model.names import SYSTEM_NAMESPACE
from hwprofiles.model.text import quoted
from hwprofiles.operations.health import listen, serve_health
from hwprofiles.operations.live import LiveCluster

log = logging.getLogger(__name__)

LOOPBACK = "127.0.0.1"
# A small cluster is read in this time. In a large one the first page says that the console is still reading.
_FIRST_READING_SECONDS = 10


class ConsoleOptions(Struct, frozen=True, kw_only=True):
    namespace: str
    host: str
    port: int
    health_port: int
    public_url: str
    session_secret: str
    session_hours: float
    token_header: str
    is_sandbox: bool


def run(connection: Connection, options: ConsoleOptions, provider: OidcProvider) -> None:
    address = urlsplit(options.public_url)
    if options.public_url and (address.scheme not in ("http", "https") or address.path.strip("/")):
        raise HwpError(f"--public-url is {quoted(options.public_url)}. Write it like https://hardware.example.com.")
    client = Client(connection)
    sign_ins = SignIns(client, options.session_secret, options.namespace, options.session_hours)
    authenticator: Authenticator = TokenAuthenticator(connection, options.token_header, sign_ins)
    if provider.issuer:
        authenticator = OidcAuthenticator(client, provider, options.public_url, sign_ins)
    live = LiveCluster(client, options.namespace)
    overview = FollowedOverview(live)
    cookies = CookieJar("hwp-session", sign_ins.cookie_key(), secure=address.scheme == "https")
    server = _server(
        AppState(authenticator, cookies, overview, Memberships(overview, options.namespace), client, options.is_sandbox)
    )

    def unready() -> str:
        return "" if server.started and not server.should_exit else "not listening"

    serve_health(options.host, options.health_port, live, NEEDED, unready=unready, component="console")
    live.start()
    log.info("serving", extra={"port": options.port, "signIn": "oidc" if provider.issuer else "token"})
    server.run([listen(options.host, options.port)])


class LocalConsole:
    """Listens from the moment that it is made, so that its address can be opened at once."""

    def __init__(
        self,
        client: Client,
        port: int = 0,
        *,
        is_sandbox: bool = False,
        sample_accounts: Sequence[tuple[str, str]] = (),
        first_user: str = "",
    ) -> None:
        self._live = LiveCluster(client, SYSTEM_NAMESPACE)
        overview = self._overview(client)
        self._socket = listen(LOOPBACK, port)
        port, token = self._socket.getsockname()[1], secrets.token_urlsafe(24)
        self.url = f"http://{LOOPBACK}:{port}/?token={token}"
        app = AppState(
            LocalAuthenticator(client, token, first_user),
            # Browsers share a host's cookies between its ports.
            CookieJar(f"hwp-{port}", Fernet.generate_key(), secure=False),
            overview,
            Memberships(overview, SYSTEM_NAMESPACE),
            client,
            is_sandbox,
            frozenset({f"{LOOPBACK}:{port}", f"localhost:{port}"}),
            sample_accounts,
        )
        self._server = _server(app)

    def serve(self) -> None:
        """Until an interrupt, or `stop` from another thread."""
        try:
            self._server.run([self._socket])
        finally:
            self._live.stop()

    def stop(self) -> None:
        self._server.should_exit = True

    def _overview(self, client: Client) -> Overview:
        if not FollowedOverview.is_open_to(client):
            return AskedOverview(client)
        overview = FollowedOverview(self._live)
        self._live.start()
        for _ in polls(_FIRST_READING_SECONDS):
            if not self._live.unfilled(NEEDED, list(self._live.caches)):
                break
        return overview


def _server(app: AppState) -> uvicorn.Server:
    config = uvicorn.Config(
        build_app(app),
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_graceful_shutdown=5,
    )
    return uvicorn.Server(config)
