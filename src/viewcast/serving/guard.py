"""Decides from its headers alone whether a request may go on."""

import asyncio
from codecs import BOM_UTF8
from hmac import compare_digest

from fastapi import Request
from fastapi.responses import JSONResponse
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from viewcast.errors import ViewcastError
from viewcast.serving.limits import BODY_TIMEOUT_S, RefusalError, status_of
from viewcast.serving.metrics import Metrics
from viewcast.serving.settings import Settings, is_loopback
from viewcast.serving.wording import serve_option

_TOKEN_PROTOCOL = "bearer."
"""Browsers cannot set a WebSocket's headers, so its token comes as a subprotocol, in hex."""
_UNLIMITED = ("/healthz", "/metrics")


class Guard:
    """ASGI middleware for hosts, origins, the token and the number of connections."""

    def __init__(self, app: ASGIApp, settings: Settings, metrics: Metrics) -> None:
        self._app, self._settings, self._metrics = app, settings, metrics
        self._open = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)

        async def counted(message: Message) -> None:
            if "status" in message:
                # The route's pattern and never the path, which is the client's text.
                route = getattr(scope.get("route"), "path", "other")
                self._metrics.responses.labels(route, message["status"]).inc()
            await send(message)

        try:
            self._check(scope)
        except RefusalError as refusal:
            return await error_response(refusal)(scope, receive, counted)
        self._open += 1
        try:
            await self._app(scope, receive, counted if scope["type"] == "http" else send)
        finally:
            self._open -= 1

    def _check(self, scope: Scope) -> None:
        settings, headers = self._settings, Headers(scope=scope)
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        host, origin = headers.get("host", "localhost").lower(), headers.get("origin")
        # A web page can point a name of its own at 127.0.0.1, and so pass as the same origin.
        if settings.token is None and not is_loopback(_without_port(host)):
            raise RefusalError(
                403, "Without a token, this service only answers to localhost. Set VIEWCAST_TOKEN."
            )
        own = origin is None or origin.partition("://")[2] == host
        if not (own or origin in settings.allow_origins or "*" in settings.allow_origins):
            raise RefusalError(
                403,
                "Pages of this origin may not call the service. "
                f"Name it in {serve_option('allow_origin')}.",
            )
        private = path.startswith("/v1/") or path == "/metrics"
        if private and settings.token is not None and not self._holds_token(scope, headers):
            if _offers_token(scope, headers):
                raise RefusalError(401, "The token is wrong. Send the service's VIEWCAST_TOKEN.")
            raise RefusalError(401, "The token is missing. Send it as a Bearer token.")
        if self._open >= settings.max_connections and path not in _UNLIMITED:
            raise RefusalError(
                429, f"This worker has its {settings.max_connections} connections. Try again soon."
            )

    def _holds_token(self, scope: Scope, headers: Headers) -> bool:
        token = self._settings.token or ""
        as_protocol = _TOKEN_PROTOCOL + token.encode().hex()
        return (
            _same(_bearer(headers), token)
            or _same(_bearer(headers), self._settings.write_token)
            or any(_same(offered, as_protocol) for offered in scope.get("subprotocols", ()))
        )


def check_writer(headers: Headers, settings: Settings) -> None:
    """Refuse a post from anyone but a backend that holds the write token."""
    if settings.store is None or settings.write_token is None:
        raise RefusalError(
            403,
            f"The service is read-only. It needs {serve_option('store')} and VIEWCAST_WRITE_TOKEN.",
        )
    if "origin" in headers:
        raise RefusalError(
            403, "Browsers may not post viewings, nor hold the write token. Post from a backend."
        )
    if not _same(_bearer(headers), settings.write_token):
        raise RefusalError(401, "Posting a viewing needs the write token, as a Bearer token.")


async def read_body(request: Request, most_bytes: int) -> bytes:
    """Stops at the limit, or before the first byte if the client has stated a greater length."""
    size, parts = int(request.headers.get("content-length", 0)), []
    try:
        if size <= most_bytes:
            size = 0
            async with asyncio.timeout(BODY_TIMEOUT_S):
                async for part in request.stream():
                    parts.append(part)
                    if (size := size + len(part)) > most_bytes:
                        break
    except (TimeoutError, ClientDisconnect):
        raise RefusalError(408, f"The body did not arrive in {BODY_TIMEOUT_S:g} s.") from None
    if size > most_bytes:
        raise RefusalError(413, f"The body is over {most_bytes >> 20} MiB. Send fewer samples.")
    return b"".join(parts).removeprefix(BOM_UTF8)


def error_response(error: ViewcastError) -> JSONResponse:
    """The HTTP answer to an error."""
    status = status_of(error)
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}.get(status)
    return JSONResponse({"detail": str(error)}, status, headers)


def _without_port(host: str) -> str:
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]


def _bearer(headers: Headers) -> str:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    return token if scheme.lower() == "bearer" else ""


def _offers_token(scope: Scope, headers: Headers) -> bool:
    offers = scope.get("subprotocols", ())
    return bool(_bearer(headers)) or any(offer.startswith(_TOKEN_PROTOCOL) for offer in offers)


def _same(offered: str, secret: str | None) -> bool:
    return secret is not None and compare_digest(offered.encode(), secret.encode())
