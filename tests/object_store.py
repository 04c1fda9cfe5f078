"""An S3-compatible server on loopback, with made-up keys. No client may call any other address."""

import os
import threading
import uuid
from contextlib import contextmanager

import pytest


class FlakyStore:
    """Wraps the server's WSGI app. `fails(method, path)` picks requests to answer with a 503."""

    def __init__(self, app):
        self.app, self.fails = app, lambda method, path: False
        self.requests = []
        """The method, the path, the status and the bytes sent, of each request."""

    def __call__(self, environ, start_response):
        from werkzeug.wrappers import Response

        method, path = environ["REQUEST_METHOD"], environ["PATH_INFO"]
        if self.fails(method, path):
            environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
            response = Response("<Error><Code>SlowDown</Code></Error>", 503)
        else:
            response = Response.from_app(self.app, environ, buffered=True)
        self.requests.append((method, path, response.status_code, len(response.data)))
        return response(environ, start_response)


@contextmanager
def serving_s3():
    """Yield the store, and the environment that points every client at it alone."""
    from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
    from werkzeug.serving import WSGIRequestHandler, make_server

    class Quiet(WSGIRequestHandler):
        def log(self, *_):
            pass

    store = FlakyStore(DomainDispatcherApplication(create_backend_app))
    server = make_server("127.0.0.1", 0, store, threaded=True, request_handler=Quiet)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    endpoint = f"http://127.0.0.1:{server.port}"
    store.environment = {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_ACCESS_KEY_ID": "made-up",
        "AWS_SECRET_ACCESS_KEY": "made-up",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }
    try:
        yield store
    finally:
        server.shutdown()


@pytest.fixture(scope="session")
def _s3_server():
    pytest.importorskip("moto")
    pytest.importorskip("s3fs")
    with serving_s3() as store:
        yield store


@pytest.fixture
def s3_store(_s3_server, monkeypatch):
    """The `FlakyStore`. Processes that the test starts inherit the settings that lead to it."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
        monkeypatch.delenv(name)
    for name, value in _s3_server.environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(_s3_server, "fails", _s3_server.fails)
    _s3_server.requests.clear()
    return _s3_server


@pytest.fixture
def bucket(s3_store):
    """The address of a new, empty bucket, such as `s3://test-3f2a`."""
    from viewcast.storage import locate

    address = f"s3://test-{uuid.uuid4().hex}"
    locate(address).fs.mkdir(address)
    return address
