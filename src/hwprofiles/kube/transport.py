"""HTTP to one API server. The only module that knows the HTTP library."""

import ipaddress
import os
import socket
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any
from urllib.parse import urlsplit

import httpx2 as httpx
import msgspec

from hwprofiles import __version__
from hwprofiles.kube.credentials import Credentials
from hwprofiles.kube.errors import ConfigError, UnreachableError, error_for
from hwprofiles.kube.kubeconfig import Connection
from hwprofiles.model.objects import text_at

_ATTEMPTS = 4
_LONGEST_PAUSE_SECONDS = 2.0
_CONNECT_SECONDS = 5.0
# A dead peer is noticed after 4 + 3 x 2 seconds. Not every system has these options.
_TCP_PROBES = {"TCP_KEEPIDLE": 4, "TCP_KEEPINTVL": 2, "TCP_KEEPCNT": 3}


class Transport:
    def __init__(self, connection: Connection, *, timeout: float) -> None:
        self.connection = connection
        self._timeout = timeout
        self._watches: set[socket.socket] = set()
        self._watch_ended = threading.Condition()
        self._credentials = Credentials(connection)
        self._certificate = b""
        self._http = self._new_pool()

    def _new_pool(self) -> httpx.Client:
        server = self.connection.server
        try:
            return httpx.Client(
                base_url=server,
                verify=self._credentials.tls,
                proxy=self.connection.proxy or proxy_for(server, os.environ) or None,
                trust_env=False,
                headers={"User-Agent": f"hwprofiles/{__version__}"},
                limits=httpx.Limits(max_connections=None),  # Each watch holds one for minutes.
            )
        except (httpx.InvalidURL, ValueError, ImportError) as error:
            raise ConfigError(f"The kubeconfig's server or proxy address cannot be used: {error}") from error

    def close(self) -> None:
        """Watches end first. A thread that read on from a closed socket could take the bytes of a new one."""
        with self._watch_ended:
            for connection in self._watches:
                with suppress(OSError):
                    socket.socket.shutdown(connection, socket.SHUT_RDWR)  # Not the TLS layer's, which is in use.
            self._watch_ended.wait_for(lambda: not self._watches, timeout=2)
        self._http.close()

    @contextmanager
    def _watching(self, response: httpx.Response) -> Iterator[None]:
        connection = response.extensions["network_stream"].get_extra_info("socket")
        _probe_while_idle(connection)
        with self._watch_ended:
            self._watches.add(connection)
        try:
            yield
        finally:
            response.close()
            with self._watch_ended:
                self._watches.discard(connection)
                self._watch_ended.notify_all()

    @contextmanager
    def open(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, str],
        headers: Sequence[tuple[str, str]],
        body: bytes | None = None,
        timeout: float | None = None,
        whole: bool = False,
    ) -> Iterator[httpx.Response]:
        """A successful response, with its body still to read unless `whole`. Every failure becomes one of `errors`."""
        seconds = timeout or self._timeout
        # A caller with a short deadline, such as a review, is better served by an error than by a retry.
        retries_end = time.monotonic() + seconds / 2
        may_renew = self._credentials.can_renew
        try:
            for attempts_left in reversed(range(_ATTEMPTS)):
                try:
                    response = self._send(headers, seconds, method=method, url=path, params=params, content=body)
                    if whole:  # So that a connection which breaks in the middle of the body is tried again too.
                        response.read()
                except (httpx.ReadError, httpx.WriteError, httpx.RemoteProtocolError):
                    # A load balancer or a stopping API server has closed the connection. A write may have been made.
                    if method != "GET" or not attempts_left or time.monotonic() >= retries_end:
                        raise
                    continue
                try:
                    if response.is_success:
                        with self._watching(response) if "watch" in params else nullcontext():
                            yield response
                        return
                    response.read()
                finally:
                    response.close()
                if _asks_to_retry(response) and attempts_left and time.monotonic() + _pause(response) < retries_end:
                    time.sleep(_pause(response))
                elif response.status_code == 401 and attempts_left and may_renew:
                    may_renew = False
                    self._credentials.expire()
                else:
                    raise _error(response)
        except httpx.HTTPError as error:
            raise UnreachableError(
                f"No cluster: {self.connection.server} does not answer ({str(error) or type(error).__name__}). "
                "Check that it runs, and that your kubeconfig and context are the right ones."
            ) from error

    def _send(self, headers: Sequence[tuple[str, str]], seconds: float, **parts: Any) -> httpx.Response:
        token, server_name = self._credentials.token(), self.connection.server_name
        if self._certificate != self._credentials.plugin_certificate:
            # A connection keeps the certificate that it was opened with. The old pool goes when its watches have ended.
            self._certificate, self._http = self._credentials.plugin_certificate, self._new_pool()
        authorization = [("Authorization", f"Bearer {token}")] if token else []
        request = self._http.build_request(
            **parts,
            headers=[(name.encode(), value.encode()) for name, value in (*authorization, *headers)],
            timeout=httpx.Timeout(seconds, connect=min(seconds, _CONNECT_SECONDS)),
            extensions={"sni_hostname": server_name} if server_name else {},
        )
        return self._http.send(request, stream=True)


def _probe_while_idle(connection: socket.socket) -> None:
    """A watch only reads, so it would otherwise wait minutes on an API server whose machine is gone."""
    with suppress(OSError):  # It is closed already, which the first read reports.
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in _TCP_PROBES.items():
            if hasattr(socket, option):
                connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)


def _asks_to_retry(response: httpx.Response) -> bool:
    return response.status_code == 429 or (response.is_server_error and "Retry-After" in response.headers)


def _pause(response: httpx.Response) -> float:
    asked = response.headers.get("Retry-After", "")
    return min(float(asked) if asked.isdecimal() else 1.0, _LONGEST_PAUSE_SECONDS)


def _error(response: httpx.Response) -> Exception:
    try:
        status = msgspec.json.decode(response.content)
    except msgspec.DecodeError:
        status = None
    message = text_at(status, "message") or response.text.strip()[:300] or response.reason_phrase
    return error_for(response.status_code, message, status)


def proxy_for(server: str, environment: Mapping[str, str]) -> str:
    """The proxy that HTTPS_PROXY, HTTP_PROXY and NO_PROXY give for this server, or "" for none."""

    def variable(name: str) -> str:
        return environment.get(name.upper()) or environment.get(name.lower()) or ""

    address = urlsplit(server)
    host, port = address.hostname or "", address.port or (443 if address.scheme == "https" else 80)
    proxy = variable(f"{address.scheme}_proxy")
    exceptions = ["localhost", "127.0.0.0/8", "::1", *variable("no_proxy").lower().split(",")]
    if not proxy or any(_covers(entry.strip(), host, port) for entry in exceptions):
        return ""
    return proxy if "://" in proxy else f"http://{proxy}"


def _covers(entry: str, host: str, port: int) -> bool:
    if entry == "*":
        return True
    entry = entry.removesuffix(f":{port}") if entry.count(":") == 1 or "]:" in entry else entry
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    except ValueError:
        domain = entry.removeprefix("*")
        return bool(domain) and (host == domain or host.endswith(f".{domain.removeprefix('.')}"))
