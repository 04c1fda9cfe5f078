"""The service's commands: serve, play, snapshot and forget."""

import os
import secrets
from pathlib import Path
from typing import Annotated

import typer

from viewcast.cli import log_options
from viewcast.cli.media_options import ProjectionOption, SurfaceOption
from viewcast.cli.options import (
    AllowOtherMapsOption,
    AudienceOption,
    ContentOption,
    Direction,
    DirectionOption,
    ModelOption,
)
from viewcast.cli.output import echo
from viewcast.cli.streaming_options import (
    TilesOption,
    parse_tiles,
)
from viewcast.errors import require_extra

HostOption = Annotated[str, typer.Option(help="Any address but loopback needs a token.")]
PortOption = Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")]
TlsCertOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Speak HTTPS with this PEM certificate, as headsets need."),
]
TlsKeyOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The certificate's private key, in PEM.")
]
TokenOption = Annotated[
    str | None,
    typer.Option(
        envvar="VIEWCAST_TOKEN",
        help="What clients must send. Prefer VIEWCAST_TOKEN, which `ps` does not show.",
    ),
]
StoreArgument = Annotated[
    Path, typer.Argument(metavar="STORE", help="The file of `serve --store`.")
]

_MADE_TOKEN_BYTES = 10
"""Twenty hexadecimal digits, which can still be typed in a headset."""


def serve(
    host: HostOption = "127.0.0.1",
    port: PortOption = 8000,
    model: ModelOption = "crowd",
    audience: AudienceOption = None,
    direction: DirectionOption = Direction.HEAD,
    content: ContentOption = None,
    allow_other_maps: AllowOtherMapsOption = False,
    manifests: Annotated[
        str | None, typer.Option(help="A folder of manifests, one manifest, or a ladder in kbit/s.")
    ] = None,
    tiles: TilesOption = None,
    store: Annotated[
        Path | None,
        typer.Option(help="The file of posted viewings. Read-only without VIEWCAST_WRITE_TOKEN."),
    ] = None,
    live: Annotated[
        bool, typer.Option("--live", help="Count an audience only up to each viewer's present.")
    ] = False,
    form: log_options.FormOption = None,
    angles: log_options.AnglesOption = None,
    axes: log_options.AxesOption = None,
    flip: log_options.FlipOption = None,
    yaw_offset: log_options.YawOffsetOption = 0.0,
    time_unit: log_options.TimeUnitOption = None,
    video: Annotated[
        Path | None,
        typer.Option(help="An encode's folder or a file for the page. Default: a generated scene."),
    ] = None,
    video_id: Annotated[
        str | None, typer.Option(help="That video's id. Default: the encode's, or the file's name.")
    ] = None,
    projection: ProjectionOption = None,
    surface: SurfaceOption = None,
    workers: Annotated[int, typer.Option(min=1, max=256, help="Processes. One a core.")] = 1,
    max_connections: Annotated[
        int, typer.Option(min=1, help="Open WebSockets and requests, for each worker.")
    ] = 4000,
    token: TokenOption = None,
    tls_cert: TlsCertOption = None,
    tls_key: TlsKeyOption = None,
    allow_origin: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ORIGIN", help="Let this origin's pages call the service. Repeatable."
        ),
    ] = None,
) -> None:
    """Serve forecasts over HTTP and WebSockets, with a player's page."""
    require_extra("serve", "The service")
    from viewcast.serving.settings import Settings

    settings = Settings(
        model=model,
        audience=audience,
        direction=direction.value,
        content=content,
        allow_other_maps=allow_other_maps,
        manifests=manifests,
        tiles=None if tiles is None else parse_tiles(tiles),
        store=store,
        live=live,
        convention=log_options.convention(form, angles, axes, flip, yaw_offset, time_unit),
        video=video,
        video_id=video_id,
        projection=projection and projection.value,
        surface=surface and surface.value,
        host=host,
        port=port,
        tls_cert=tls_cert,
        tls_key=tls_key,
        workers=workers,
        max_connections=max_connections,
        token=token,
        write_token=os.environ.get("VIEWCAST_WRITE_TOKEN") or None,
        allow_origins=allow_origin or (),
    )
    from viewcast.serving import running

    def announce(url: str) -> None:
        echo(f"Serving {model} at {url}\nLive page: {_page_address(url, token and 'YOUR_TOKEN')}")
        if store is not None:
            echo(f"{store} is {'open to posts' if settings.write_token else 'read-only'}.")

    running.serve(settings, announce)


def play(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="The folder that `viewcast encode` wrote.")
    ],
    model: ModelOption = "crowd",
    host: Annotated[
        str, typer.Option(help="On any address but loopback, the page gets a token.")
    ] = "127.0.0.1",
    port: PortOption = 8000,
    token: TokenOption = None,
    tls_cert: TlsCertOption = None,
    tls_key: TlsKeyOption = None,
) -> None:
    """Play an encode in a browser or a headset, steered by forecasts."""
    require_extra("serve", "Playing")
    from viewcast.serving import running
    from viewcast.serving.settings import Settings, is_loopback

    needs_token = token is None and not is_loopback(host)
    made_token = secrets.token_hex(_MADE_TOKEN_BYTES) if needs_token else None
    settings = Settings(
        model=model,
        video=folder,
        host=host,
        port=port,
        token=token or made_token,
        tls_cert=tls_cert,
        tls_key=tls_key,
    )

    def announce(url: str) -> None:
        shown_token, port = made_token or (token and "YOUR_TOKEN"), url.rpartition(":")[2]
        echo(f"Playing {settings.page_video} at {url}")
        echo(f"Open {_page_address(url, shown_token)}")
        # Browsers offer WebXR only to pages from HTTPS or from localhost.
        if tls_cert is not None:
            address = _page_address(f"https://HOST:{port}", shown_token)
            echo(f"In a headset and open {address} where HOST is the name in the certificate.")
        else:
            address = _page_address(f"http://localhost:{port}", shown_token)
            forward = f"adb reverse tcp:{port} tcp:{port}"
            echo(f"For a headset on USB, run `{forward}` and open {address}")
            echo("Over Wi-Fi, a headset needs --host, --tls-cert and --tls-key.")

    running.serve(settings, announce)


def _page_address(url: str, token: str | None) -> str:
    return f"{url}/#token={token}" if token else f"{url}/"


def snapshot(
    store: StoreArgument,
    output: Annotated[Path, typer.Option("--output", "-o", help="The snapshot to write.")],
) -> None:
    """Copy a running service's posted audiences, for read-only replicas."""
    from viewcast.serving.store import AudienceStore

    videos = AudienceStore(store).snapshot(output)
    echo(f"Wrote {videos} posted audiences to {output}. Serve it with --store {output}")


def forget(
    store: StoreArgument, video: Annotated[str, typer.Option(help="The video's id.")]
) -> None:
    """Delete one video's posted viewings, also under a running service."""
    from viewcast.serving.store import AudienceStore

    AudienceStore(store)  # Refuses a mistyped path, where a writable store would begin.
    viewings = AudienceStore(store, writable=True).forget(video)
    echo(f"Deleted the {viewings:,} posted viewings of {video!r} from {store}")


def register(app: typer.Typer) -> None:
    app.command(epilog="Example: viewcast play streams/intro")(play)
    app.command(epilog="Example: viewcast serve --audience audiences/ --workers 4")(serve)
    app.command(epilog="Example: viewcast snapshot posted.db -o snapshot.db")(snapshot)
    app.command(epilog="Example: viewcast forget posted.db --video intro")(forget)
