import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings
from object_store import _s3_server, bucket, s3_store  # noqa: F401

from viewcast.cli import main

# Tests run side by side on small inputs, where spare threads only wait on each other.
for library in ("OMP", "OPENBLAS", "MKL"):
    os.environ.setdefault(f"{library}_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data. Tests that use it skip without it, unless it was named."""
    beside = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("VIEWCAST_TEST_DATA", beside))
    if not folder.is_dir():
        named = "VIEWCAST_TEST_DATA" in os.environ
        (pytest.fail if named else pytest.skip)(f"no real data at {folder}")
    return folder


@pytest.fixture
def cli(capsys):
    """Run a `viewcast` command in this process; gives its `code`, `out` and `err`."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stopped.value.code, out=out, err=err)

    return run
