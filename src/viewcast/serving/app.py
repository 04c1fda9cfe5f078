"""The service's routes."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response, WebSocket
from fastapi.middleware.cors import CORSMiddleware
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema
from pydantic_core import to_json

from viewcast.errors import ViewcastError
from viewcast.serving import limits, messages, stream
from viewcast.serving.guard import Guard, check_writer, error_response, read_body
from viewcast.serving.page import PlayerPage
from viewcast.serving.service import Service
from viewcast.serving.settings import Settings

_SCHEMAS = "#/components/schemas/"
_PROBLEMS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": messages.Problem, "description": "The place, the cause and the cure."}
}


def create_app(settings: Settings) -> FastAPI:
    """Build the service as an application for any ASGI server.

    The limits on headers, pipelined requests and idle connections are then that server's to set.

    Args:
        settings: The model and the files to load, and who may call.

    Returns:
        The application. It follows changes to its files only if its lifespan is run.

    Raises:
        ViewcastError: Something that `settings` names is missing or faulty.
    """
    service = Service(settings)
    page = PlayerPage(service)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        followers = [asyncio.create_task(service.videos.follow_files())]
        if settings.store is not None:
            followers.append(asyncio.create_task(service.videos.follow_store()))
        yield
        for follower in followers:
            follower.cancel()
        page.close()

    # FastAPI's documentation pages are off, as they load their scripts from another site.
    app = FastAPI(
        title="viewcast",
        version=version("viewcast"),
        description="A WebSocket at /v1/stream?video=ID takes a `StreamMessage` at a time.",
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
    )
    _add_api(app, service)
    page.add_routes(app)

    @app.exception_handler(ViewcastError)
    async def refuse(_: Request, error: ViewcastError) -> Response:
        return error_response(error)

    app.add_middleware(Guard, settings=settings, metrics=service.metrics)
    if settings.allow_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.allow_origins,
            allow_methods=["GET", "POST"],
            allow_headers=["Authorization"],
        )
    _describe(app, service)
    return app


def _add_api(app: FastAPI, service: Service) -> None:
    @app.post(
        "/v1/forecast",
        response_model=messages.Answer,
        responses=_PROBLEMS,
        openapi_extra=_body(service.request_model),
    )
    async def forecast(request: Request) -> Response:
        """Forecast five seconds from a viewer's samples. The service keeps nothing of them."""
        return _json(await service.forecast(await read_body(request, limits.MAX_QUESTION_BYTES)))

    @app.websocket("/v1/stream")
    async def follow(socket: WebSocket) -> None:
        await stream.follow(socket, service)

    @app.post(
        "/v1/viewings",
        response_model=messages.Receipt,
        responses=_PROBLEMS,
        openapi_extra=_body(service.post_model),
    )
    async def post_viewing(request: Request) -> Response:
        """Add a finished viewing to its video's audience. This needs the write token.

        A repeated post counts once. An `Idempotency-Key` header tells equal viewings apart.
        """
        check_writer(request.headers, service.settings)
        body = await read_body(request, limits.MAX_VIEWING_BYTES)
        return _json(await service.post(body, request.headers.get("idempotency-key", "")))

    @app.get("/v1/video", response_model=messages.VideoFacts, responses=_PROBLEMS)
    async def describe_video(request: Request) -> Response:
        """The audience's size and the manifest's layout, for `?video=ID`."""
        video = await service.videos.get(messages.video_id(request.query_params.get("video")))
        return _json(video.facts())

    @app.get("/healthz")
    async def health() -> dict[str, str]:
        """Answers once the model is loaded, with no token."""
        return {"status": "ok"}

    @app.get("/metrics", response_class=Response)
    def metrics() -> Response:
        """In Prometheus's text format."""
        return Response(service.metrics.text(), media_type=CONTENT_TYPE_LATEST)


def _json(fields: Any) -> Response:
    return Response(to_json(fields), media_type="application/json")


def _body(model: type[BaseModel]) -> dict[str, Any]:
    """Routes parse their own bodies, to bound them, so FastAPI must be told their shape."""
    schema = {"$ref": _SCHEMAS + model.__name__}
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


def _describe(app: FastAPI, service: Service) -> None:
    bodies = (service.request_model, service.message_model, service.post_model)
    _, schemas = models_json_schema(
        [(model, "validation") for model in bodies], ref_template=_SCHEMAS + "{model}"
    )
    document = app.openapi()
    document["components"]["schemas"] |= schemas["$defs"]
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    document["paths"]["/v1/viewings"]["post"]["security"] = [{"token": []}]
    parameter = {"name": "video", "in": "query", "required": True, "schema": {"type": "string"}}
    document["paths"]["/v1/video"]["get"]["parameters"] = [parameter]
    if service.settings.token is not None:
        document["security"] = [{"token": []}]
        document["paths"]["/healthz"]["get"]["security"] = []
