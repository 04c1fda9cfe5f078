"""How a service is set up. Settings that would be unsafe cannot be made."""

import re
import ssl
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from ipaddress import ip_address
from pathlib import Path

from viewcast.errors import ViewcastError, option
from viewcast.logs.conventions import Convention
from viewcast.serving.page_media import video_id_of

GENERATED_ID = "generated-scene"

_TOKEN = re.compile(r"[!-~]{16,512}")
_ORIGIN = re.compile(r"[a-z][a-z0-9+.-]*://([a-z0-9._-]+|\[[0-9a-f:]+\])(:\d+)?")
_MAKE_ONE = "Make one with: openssl rand -hex 24"


@dataclass(frozen=True)
class Settings:
    """The options of `viewcast serve`, under the same names.

    Attributes:
        model: A bundled model's name, or a run's folder.
        audience: Earlier viewers: traces, or a folder from `viewcast audience`.
        direction: "head", or "gaze" to follow and store each sample's gaze.
        content: The folder that `viewcast analyze` wrote, for a model that reads maps.
        allow_other_maps: Give the model another kind of map than it was trained on.
        manifests: A folder of manifests by video id, one manifest, or a ladder in kbit/s.
        tiles: A ladder's rows and columns.
        store: The SQLite file of posted viewings. It is read-only without `write_token`.
        live: Count an audience only up to each viewer's present.
        convention: How players write their samples.
        video: What the page plays: a folder from `viewcast encode`, or an MP4 or WebM file.
            By default it plays a generated scene.
        video_id: That video's id. By default it is the encode's, or the file's name.
        projection: A file's layout of eyes, as for `Video`. By default its tags decide.
        surface: "equirectangular" or "vr180", for a file. By default its tags decide.
        host: The address to listen on. Any but loopback needs `token`.
        port: The port to listen on; 0 takes any free one.
        tls_cert: A certificate in PEM, with which the service speaks HTTPS.
        tls_key: Its private key in PEM, unless the certificate's file holds it too.
        workers: The number of processes.
        max_connections: The most WebSockets and requests in progress, for each worker.
        token: What clients must send, of 16 to 512 ASCII characters.
        write_token: What backends must send to post viewings. It must differ from `token`.
        allow_origins: Other origins whose pages may call, such as "https://player.example.com".

    Raises:
        ViewcastError: The settings would be unsafe, or contradict each other.
    """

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
    surface: str | None = None
    host: str = "127.0.0.1"
    port: int = 8000
    tls_cert: Path | None = None
    tls_key: Path | None = None
    workers: int = 1
    max_connections: int = 4000
    token: str | None = field(default=None, repr=False)
    write_token: str | None = field(default=None, repr=False)
    allow_origins: Sequence[str] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "allow_origins", tuple(map(_origin, self.allow_origins)))
        if self.token is None and not is_loopback(self.host):
            raise ViewcastError(
                f"{option('host', self.host)} lets other machines in, so it needs a token in "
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
        for name in ("video_id", "projection", "surface"):
            if self.video is None and getattr(self, name):
                raise ViewcastError(f"{option(name)} describes a video. Add {option('video')}.")
        if self.tls_cert or self.tls_key:
            _check_certificate(self.tls_cert, self.tls_key)

    @cached_property
    def page_video(self) -> str:
        """The id of the video that the page plays."""
        if self.video is None:
            return GENERATED_ID
        return self.video_id or video_id_of(Path(self.video))


def is_loopback(host: str) -> bool:
    """No name is looked up: what one resolves to can change after the check."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _check_certificate(certificate: Path | None, key: Path | None) -> None:
    if certificate is None:
        raise ViewcastError(f"{option('tls_key')} needs its certificate in {option('tls_cert')}.")
    try:
        # With no password at all, OpenSSL would stop to ask for one in every worker.
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise ViewcastError(
            f"{certificate} cannot be used for HTTPS: {error.strerror}. Give a certificate in "
            f"{option('tls_cert')} and its key in {option('tls_key')}, as PEM with no password."
        ) from None


def _origin(typed: str) -> str:
    """An origin as browsers send it."""
    origin = typed.lower().removesuffix("/")
    if origin != "*" and not _ORIGIN.fullmatch(origin):
        raise ViewcastError(
            f"{typed!r} is not an origin that can be allowed. Give a scheme and a host, with no "
            "path or wildcard, as in https://player.example.com"
        )
    return origin.removesuffix(":443" if origin.startswith("https:") else ":80")
