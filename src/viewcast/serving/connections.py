"""Bounds the memory and the time that one connection can take, before any token is checked.

Uvicorn's fast parser limits neither a request's headers nor the queue of pipelined requests, and
its only timeout is cancelled by a single byte. Its slower parser has no such timeouts either.
"""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

from viewcast.serving import limits

_HEADERS_TOO_LARGE = (
    b"HTTP/1.1 431 Request Header Fields Too Large\r\n"
    b"content-length: 0\r\nconnection: close\r\n\r\n"
)


class _Deadline:
    """Drops a connection. Merely closing it would wait for the client to read what is unsent."""

    __slots__ = ("_timer", "_transport")

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._timer: asyncio.TimerHandle | None = None

    def set(self, seconds: float) -> None:
        self.cancel()
        self._timer = asyncio.get_running_loop().call_later(seconds, self._transport.abort)

    def cancel(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None


class BoundedHttp(HttpToolsProtocol):
    """Uvicorn's HTTP, with limits on headers, pipelined requests and waiting."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._header_bytes = 0
        """Received since the last complete head or piece of a body. Trailers count too."""
        self._ignoring_requests = False
        self._answering: RequestResponseCycle | None = None
        self._deadline = _Deadline(transport)
        self._renew_deadline()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._answering is not None:
            # Uvicorn tells only the last of several pipelined requests.
            self._answering.disconnected = True
            self._answering.message_event.set()
        super().connection_lost(exc)
        self._deadline.cancel()

    def data_received(self, data: bytes | memoryview) -> None:
        if self._ignoring_requests:
            return
        self._header_bytes += len(data)
        super().data_received(data)
        if self._header_bytes > limits.MAX_HEADER_BYTES and not self.transport.is_closing():
            if self._answering is None:
                self.transport.write(_HEADERS_TOO_LARGE)
            self.transport.abort()

    def on_message_begin(self) -> None:
        if len(self.pipeline) >= limits.MAX_PIPELINED_REQUESTS:
            # The last answer says `Connection: close`, which tells a client to resend the rest.
            self.cycle.keep_alive = False
            self._ignoring_requests = True
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._header_bytes = 0
        if not self._ignoring_requests:
            super().on_headers_complete()
            if self._answering is None:
                self._answering = self.cycle
                self._renew_deadline()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        if not self._ignoring_requests:
            super().on_body(body)

    def on_response_complete(self) -> None:
        self._answering = self.pipeline[-1][0] if self.pipeline else None
        super().on_response_complete()
        self._renew_deadline()

    def handle_websocket_upgrade(self) -> None:
        self._deadline.cancel()
        if self._answering is not None and not self._answering.response_complete:
            self.transport.abort()  # The earlier requests' answers would run into the frames.
        else:
            super().handle_websocket_upgrade()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._renew_deadline()

    def resume_writing(self) -> None:
        super().resume_writing()
        self._renew_deadline()

    def shutdown(self) -> None:
        super().shutdown()
        # A browser reads a video only as fast as it plays, so a download is not waited for.
        downloading = self._answering is not None and self._answering.response_started
        stalled = self.transport.get_write_buffer_size() > 0
        self.loop.call_later(0 if downloading or stalled else limits.DRAIN_S, self.transport.abort)

    def _renew_deadline(self) -> None:
        if self.flow.write_paused or self.transport.is_closing():
            self._deadline.set(limits.UNREAD_TIMEOUT_S)
        elif self._answering is None:
            self._deadline.set(limits.HEADER_TIMEOUT_S)
        else:
            self._deadline.cancel()  # `read_body` has a timeout of its own.


class BoundedWebSocket(WebSocketsSansIOProtocol):
    """Uvicorn's WebSocket, with limits on what a client leaves unread or unfinished."""

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._deadline = _Deadline(transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self._deadline.cancel()
        super().connection_lost(exc)

    def handle_ping(self) -> None:
        """Unlike answers, pongs are written whether or not the client reads them."""
        if self.transport.get_write_buffer_size() > limits.MAX_UNREAD_BYTES:
            self.transport.abort()
        elif not self.transport.is_closing():
            super().handle_ping()

    def handle_cont(self, event: Any) -> None:
        """Empty fragments add nothing to a message's size, and so would never reach its limit."""
        if event.data or event.fin:
            super().handle_cont(event)

    def send_receive_event_to_app(self) -> None:
        """Uvicorn stops reading after each message. Here it does so only once one is waiting."""
        if self.read_paused or not self.queue.empty():
            super().send_receive_event_to_app()
        else:
            self.read_paused = True
            super().send_receive_event_to_app()
            self.read_paused = False

    def pause_writing(self) -> None:
        super().pause_writing()
        self._deadline.set(limits.UNREAD_TIMEOUT_S)

    def resume_writing(self) -> None:
        super().resume_writing()
        self._deadline.cancel()

    def shutdown(self) -> None:
        super().shutdown()
        if self.transport.get_write_buffer_size() > 0:
            self.transport.abort()
