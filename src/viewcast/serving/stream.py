"""One viewer's WebSocket."""

import asyncio
from contextlib import suppress
from typing import Any

from pydantic_core import from_json, to_json
from starlette.websockets import WebSocket, WebSocketDisconnect

from viewcast.errors import ViewcastError
from viewcast.logs.conventions import Convention, check_choice
from viewcast.serving.limits import status_of
from viewcast.serving.messages import StreamMessage, parse, video_id
from viewcast.serving.service import Service
from viewcast.serving.viewers import Viewer

PROTOCOL = "viewcast.v1"
_POLICY_VIOLATION = 1008
_TURN_MESSAGES = 16
"""Reading a message that has already arrived lets nobody else run, so turns are made."""


async def follow(socket: WebSocket, service: Service) -> None:
    """Take a viewer's samples and answer their questions, until either side closes the socket."""
    offered = socket.scope.get("subprotocols", ())
    with suppress(WebSocketDisconnect):
        await socket.accept(PROTOCOL if PROTOCOL in offered else None)
        try:
            check_choice("convention", named := socket.query_params.get("convention"), ["viewcast"])
            video = await service.videos.get(video_id(socket.query_params.get("video")))
        except ViewcastError as error:
            # A browser shows a script nothing of a refused handshake, so this comes after it.
            await _send(socket, _problem(error))
            await socket.close(_POLICY_VIOLATION)
            return
        convention = Convention() if named else service.settings.convention
        model = service.plain_message_model if named else service.message_model
        direction = "head" if named else service.settings.direction
        viewer = Viewer(service.predictor, video, convention, direction=direction)
        service.batcher.sockets += 1
        try:
            with service.metrics.sockets.track_inprogress():
                # In a task of its own, or each message would wake every layer of the framework.
                await asyncio.create_task(_converse(socket, service, viewer, model))
        finally:
            service.batcher.sockets -= 1


async def _converse(
    socket: WebSocket, service: Service, viewer: Viewer, model: type[StreamMessage]
) -> None:
    unbroken = 0
    while (event := await socket.receive())["type"] == "websocket.receive":
        text = event.get("text") or event.get("bytes") or ""
        try:
            message = parse(model, text)
            if message.reset:
                viewer.reset()
            await viewer.take(message.samples)
            if message.id is not None or message.tiles or message.segment:
                reply = await service.ask(viewer, message)
                reply["id"], unbroken = message.id, 0
                await _send(socket, reply)
                del reply  # Or every waiting viewer would hold on to their last one.
        except ViewcastError as error:
            service.metrics.refused_messages.inc()
            await _send(socket, _problem(error) | {"id": _id_in(text)})
        if (unbroken := unbroken + 1) % _TURN_MESSAGES == 0:
            await asyncio.sleep(0)


async def _send(socket: WebSocket, fields: dict[str, Any]) -> None:
    # Uvicorn raises this where it has just closed the socket itself, as after a lost ping.
    with suppress(RuntimeError):
        await socket.send_text(to_json(fields).decode())


def _problem(error: ViewcastError) -> dict[str, Any]:
    return {"detail": str(error), "status": status_of(error)}


def _id_in(text: str | bytes) -> int | None:
    """The id of a message that may be faulty elsewhere, so that its sender need not wait."""
    try:
        found = from_json(text)["id"]
    except (ValueError, TypeError, KeyError):
        return None
    return found if isinstance(found, int) else None
