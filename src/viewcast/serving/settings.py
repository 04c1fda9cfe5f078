"""How a service is set up. Settings that would be unsafe cannot be made."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path

from viewcast.errors import ViewcastError
from viewcast.logs.conventions import Convention

GENERATED_ID = "generated-scene"

_TOKEN = re.compile(r"[!-~]{16,512}")
_ORIGIN = re.compile(r"[a-z][a-z0-9+.-]*://([a-z0-9._-]+|\[[0-9a-f:]+\])(:\d+)?")
_MAKE_ONE = "Make one with: openssl rand -hex 24"


@dataclass(frozen=True)
class Settings:
    """The options of `viewcast serve`, under the same names."""

    model: str = "crowd"
    audience: str | None = None
    direction: str = "head"
    content: Path | None = None
    allow_other_maps: bool = False
    manifests: str | None = None
    tiles: tuple[int, int] | None = None
    store: Path | None = None
    live: bool = False
    convention: Convention = field(default_factory=Convention)
    video: Path | None = None
    video_id: str | None = None
    projection: str | None = None
    host: str = "127.0.0.1"
    port: int = 8000
    workers: int = 1
    max_connections: int = 2000
    token: str | None = field(default=None, repr=False)
    write_token: str | None = field(default=None, repr=False)
    allow_origins: Sequence[str] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "allow_origins", tuple(map(_origin, self.allow_origins)))
        if self.token is None and not is_loopback(self.host):
            raise ViewcastError(
                f"--host {self.host!r} lets other machines in, so it needs a token in "
                f"VIEWCAST_TOKEN. {_MAKE_ONE}"
            )
        tokens = {"VIEWCAST_TOKEN": self.token, "VIEWCAST_WRITE_TOKEN": self.write_token}
        for name, token in tokens.items():
            if token is not None and not _TOKEN.fullmatch(token):
                raise ViewcastError(
                    f"{name} must be 16 to 512 ASCII characters, with no spaces. {_MAKE_ONE}"
                )
        if self.token is not None and self.token == self.write_token:
            raise ViewcastError(
                "VIEWCAST_WRITE_TOKEN is the same as VIEWCAST_TOKEN, which browsers hold. "
                + _MAKE_ONE
            )
        if self.video is None and (self.video_id or self.projection):
            raise ViewcastError("--video-id and --projection describe a file. Add --video FILE.")

    @property
    def page_video(self) -> str:
        """The id of the video that the live page shows."""
        return self.video_id or (self.video.stem if self.video else GENERATED_ID)


def is_loopback(host: str) -> bool:
    """No name is looked up: what one resolves to can change after the check."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _origin(typed: str) -> str:
    """An origin as browsers send it."""
    origin = typed.lower().removesuffix("/")
    if origin != "*" and not _ORIGIN.fullmatch(origin):
        raise ViewcastError(
            f"--allow-origin {typed!r} is not an origin. Give a scheme and a host, with no path "
            "or wildcard, as in https://player.example.com"
        )
    return origin.removesuffix(":443" if origin.startswith("https:") else ":80")
