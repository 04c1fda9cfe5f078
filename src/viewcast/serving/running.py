"""Runs the service in Uvicorn, in one process or several."""

import gc
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import uvicorn
from fastapi import FastAPI
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import Multiprocess

from viewcast.errors import ViewcastError, Wording, current_wording, option, worded_by
from viewcast.serving import limits
from viewcast.serving.app import create_app
from viewcast.serving.connections import BoundedHttp, BoundedWebSocket
from viewcast.serving.metrics import SHARED_FOLDER
from viewcast.serving.settings import Settings

_BACKLOG = 4096
_COLLECTOR_THRESHOLDS = (20_000, 3, 3)
"""Python's own 700 is passed by one large batch, and even the least collection then walks every
socket's newest objects, for over 10 ms. These are passed only by real growth or garbage."""
_FILES_IF_UNLIMITED = 10_240
"""macOS states no limit on open files, but refuses more than this."""


def serve(settings: Settings, announce: Callable[[str], None] = print) -> None:
    """Serve until SIGINT or SIGTERM.

    Args:
        settings: What to serve, where, and to whom.
        announce: Called with the service's URL, once it takes connections.

    Raises:
        ViewcastError: A file is faulty, or the address is taken.
    """
    allow_many_files()
    # Built here even for several workers, so that bad input is reported once, in one line.
    app = create_app(settings)
    with listen(settings) as listener:
        host, port = listener.getsockname()[:2]
        scheme = "http" if settings.tls_cert is None else "https"
        url = f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"
        if settings.workers == 1:
            server = uvicorn.Server(configure(app, settings))
            # Uvicorn repeats the signal once it has shut down, which would make that a failure.
            for stop in (signal.SIGINT, signal.SIGTERM):
                signal.signal(stop, lambda *_: setattr(server, "should_exit", True))
            _calm_collector()
            announce(url)
            server.run([listener])
            return
        del app
        with tempfile.TemporaryDirectory(prefix="viewcast-metrics-") as folder:
            os.environ[SHARED_FOLDER] = folder
            worker = partial(_worker, settings, current_wording())
            config = configure(worker, settings, factory=True, workers=settings.workers)
            supervisor = Multiprocess(config, sockets=[listener])
            announce(url)
            supervisor.run()
        if any(worker.exitcode == STARTUP_FAILURE for worker in supervisor.processes):
            raise ViewcastError("A worker could not start. Its error is above.")


def listen(settings: Settings) -> socket.socket:
    """Open the listening socket, which all workers share."""
    host = "127.0.0.1" if settings.host.lower() == "localhost" else settings.host
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, settings.port), family=family, backlog=_BACKLOG)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise ViewcastError(
            f"Cannot listen on {host}, port {settings.port}: {cause}. "
            f"Change {option('host')} or {option('port')}."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def configure(app: Any, settings: Settings, **options: Any) -> uvicorn.Config:
    """Uvicorn's settings for the service. `options` are further arguments of its `Config`."""
    return uvicorn.Config(
        app,
        http=BoundedHttp,
        ws=BoundedWebSocket,
        ssl_certfile=settings.tls_cert,
        ssl_keyfile=settings.tls_key,
        backlog=_BACKLOG,
        log_level="warning",
        # An access log would say who watched what, and when.
        access_log=False,
        server_header=False,
        ws_max_size=limits.MAX_MESSAGE_BYTES,
        # A compressor for each viewer would take more memory than all the rest of that viewer.
        ws_per_message_deflate=False,
        # Connections drop themselves first, as Uvicorn would cancel their tasks with a traceback.
        timeout_graceful_shutdown=limits.DRAIN_S + 2,
        timeout_worker_healthcheck=30,
        **options,
    )


def _worker(settings: Settings, wording: Wording) -> FastAPI:
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    try:
        with worded_by(wording):
            app = create_app(settings)
    except (ViewcastError, OSError) as error:
        print(f"viewcast: {error}", file=sys.stderr)
        sys.exit(STARTUP_FAILURE)
    _calm_collector()
    return app


def _stop_with_parent() -> None:
    """A worker that outlived a killed parent would keep the port from its successor."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)


def _calm_collector() -> None:
    """A collection stops every viewer, so it is made rare, and skips all that start-up loaded."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(*_COLLECTOR_THRESHOLDS)


def allow_many_files() -> None:
    """Raise the soft limit on open files. The usual 1,024 is about as many viewers."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        most = _FILES_IF_UNLIMITED if hard == resource.RLIM_INFINITY else hard
        if 0 <= soft < most:
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))
