"""Serves the player's page, the JavaScript client, and the video that the page plays."""

import asyncio
import hmac
import logging
from functools import partial
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Response
from fastapi.responses import FileResponse

from viewcast.errors import ViewcastError
from viewcast.serving.generated import GeneratedScene
from viewcast.serving.limits import RefusalError
from viewcast.serving.page_media import PageMedia, open_page_media
from viewcast.serving.service import Service
from viewcast.serving.videos import ServedVideo

_STATIC = Path(__file__).parent / "static"
_ASSET_TYPES = {".js": "text/javascript", ".css": "text/css"}
_MEDIA_TYPES = {
    ".mpd": "application/dash+xml",
    ".m3u8": "application/vnd.apple.mpegurl",
    ".m4s": "video/iso.segment",
}
_HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-cache"}
_PAGE_HEADERS = _HEADERS | {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; "
    "media-src 'self' blob:; frame-ancestors 'none'"
}
_MEDIA_HEADERS = _HEADERS | {"Cross-Origin-Resource-Policy": "same-origin"}
_KEY_DIGITS = 32
_AUDIENCE_SLACK_S = 2.0
"""Viewers' clocks may run this far, and a tenth more, past the end of the right video."""


class PlayerPage:
    """The routes of the page. It checks the video when it is made."""

    def __init__(self, service: Service) -> None:
        self._service, settings = service, service.settings
        self._media: PageMedia = GeneratedScene()
        if settings.video is not None:
            path = Path(settings.video)
            self._media = open_page_media(path, settings.projection, settings.surface)
        self._assets = {
            path.relative_to(_STATIC).as_posix(): path
            for path in _STATIC.rglob("*")
            if path.suffix in _ASSET_TYPES
        }
        # A <video> cannot send the token, so only the token's holders learn its address.
        secret = (settings.token or "").encode()
        self._key = hmac.new(secret, b"live page", "sha256").hexdigest()[:_KEY_DIGITS]

    def add_routes(self, app: FastAPI) -> None:
        """Add them to the service. They are no part of its API, so its schema leaves them out."""
        add = partial(app.add_api_route, include_in_schema=False)
        add("/", self._page)
        add("/static/{name:path}", self._asset)
        add("/v1/page", self._programme)
        add("/media/{key}/{name:path}", self._media_file)

    def close(self) -> None:
        """Stop making the generated scene, if that is under way."""
        self._media.close()

    async def _page(self) -> Response:
        return FileResponse(_STATIC / "index.html", headers=_PAGE_HEADERS)

    async def _asset(self, name: str) -> Response:
        if (path := self._assets.get(name)) is None:
            raise RefusalError(404, "There is no such file.")
        return FileResponse(path, media_type=_ASSET_TYPES[path.suffix], headers=_HEADERS)

    async def _programme(self) -> dict[str, Any]:
        """An open page asks again every few seconds, and so follows a restart."""
        settings = self._service.settings
        video = await self._service.videos.get(settings.page_video)
        try:
            media = await asyncio.to_thread(self._media.describe)
        except (ViewcastError, OSError) as error:
            logging.getLogger("viewcast").error("The page's video cannot be opened: %s", error)
            raise RefusalError(500, "The video cannot be opened. See the service's log.") from None
        return video.facts() | {
            "model": Path(settings.model).name,
            "is_generated": settings.video is None,
            "media_folder": f"media/{self._key}/",
            "media": media.fields,
            "notes": _mismatches(video, media.duration_s) if settings.video else [],
        }

    def _media_file(self, key: str, name: str) -> Response:
        has_key = hmac.compare_digest(key.encode(), self._key.encode())
        try:
            path = self._media.find(name) if has_key else None
        except ViewcastError:
            path = None  # The page's next question for the programme reports it.
        if path is None or not path.is_file():
            raise RefusalError(404, "There is no such file.")
        return FileResponse(path, media_type=_MEDIA_TYPES.get(path.suffix), headers=_MEDIA_HEADERS)


def _mismatches(video: ServedVideo, duration_s: float) -> list[str]:
    """Sentences on what the service holds for this id that does not fit the video itself."""
    notes = []
    if (manifest := video.manifest) is not None:
        if manifest.duration_s is None:
            notes.append(
                "The service gives tiled players their rungs from an assumed ladder, and not from "
                "this video's sizes. The figures on this page do not use it."
            )
        elif duration_s and abs(manifest.duration_s - duration_s) > manifest.segment_s:
            notes.append(
                f"This video lasts {duration_s:.0f} s, but its manifest lasts "
                f"{manifest.duration_s:.0f} s. Is it another video's?"
            )
    if duration_s and video.watched_until_s > 1.1 * duration_s + _AUDIENCE_SLACK_S:
        notes.append(
            f"This video lasts {duration_s:.0f} s, but its audience watched until "
            f"{video.watched_until_s:.0f} s. Is it another video's?"
        )
    return notes
