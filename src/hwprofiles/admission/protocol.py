"""Uvicorn's HTTP, but an answer leaves in one piece.

Uvicorn writes the headers and the body separately. That is two TLS records, and the API server wakes up for each.
"""

import asyncio
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_ANSWER = b"HTTP/1.1 200 "  # Each of these has a body.


class _Transport:
    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._headers = b""
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if data.startswith(_ANSWER):
            self._headers = data
        else:
            self._transport.write(self._headers + data)
            self._headers = b""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


class OneWriteProtocol(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(cast("asyncio.Transport", _Transport(transport)))
