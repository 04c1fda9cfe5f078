"""Serves the live page, the JavaScript client, and the video that the page shows."""

import asyncio
import hmac
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Response
from fastapi.responses import FileResponse

from viewcast.errors import ViewcastError, require_extra
from viewcast.logs.conventions import check_choice
from viewcast.serving import generated
from viewcast.serving.limits import RefusalError
from viewcast.serving.service import Service
from viewcast.serving.settings import Settings

_STATIC = Path(__file__).parent / "static"
_TYPES = {".js": "text/javascript", ".css": "text/css"}
_HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-cache"}
_PAGE_HEADERS = _HEADERS | {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'"
}
_PRIVATE = {"Cross-Origin-Resource-Policy": "same-origin"}


def add_live_page(app: FastAPI, service: Service) -> None:
    settings = service.settings
    projection = _projection(settings)
    assets = {path.name: path for path in _STATIC.iterdir() if path.suffix in _TYPES}
    # A <video> cannot send the token, so its address is one that only the token's holders learn.
    key = hmac.new((settings.token or "").encode(), b"live page", "sha256").hexdigest()[:32]

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(_STATIC / "index.html", headers=_PAGE_HEADERS)

    @app.get("/static/{name}", include_in_schema=False)
    async def asset(name: str) -> Response:
        if (path := assets.get(name)) is None:
            raise RefusalError(404, "There is no such file.")
        return FileResponse(path, media_type=_TYPES[path.suffix], headers=_HEADERS)

    @app.get("/v1/page", include_in_schema=False)
    async def programme() -> dict[str, Any]:
        video = await service.videos.get(settings.page_video)
        return video.facts() | {
            "model": Path(settings.model).name,
            "media": f"media/{key}",
            "projection": projection,
            "generated": None if settings.video else await asyncio.to_thread(generated.script),
        }

    @app.get("/media/{offered}", include_in_schema=False)
    def media(offered: str) -> Response:
        if not hmac.compare_digest(offered.encode(), key.encode()):
            raise RefusalError(404, "There is no such file.")
        if settings.video is None:
            return Response(generated.landscape_png(), media_type="image/png", headers=_PRIVATE)
        return FileResponse(settings.video, headers=_PRIVATE | _HEADERS)


def _projection(settings: Settings) -> str:
    check_choice("--projection", settings.projection, ("mono", "top-bottom", "side-by-side"))
    if settings.video is None:
        return "mono"
    if not settings.video.is_file():
        raise ViewcastError(f"--video {settings.video} is not a file. Name an MP4 or WebM file.")
    if settings.projection is not None:
        return settings.projection
    require_extra("media", "Without --projection, reading the tags of --video")
    from viewcast.media.video import Video

    return Video(settings.video).projection
