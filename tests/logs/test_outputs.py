import resource
import subprocess
import sys

import numpy as np
import pytest
from made_logs import make_log


@pytest.mark.parametrize("suffix", ["json", "parquet"])
def test_import_on_a_full_disk_keeps_the_old_file(tmp_path, suffix):
    make_log(np.arange(1000) / 5).write_csv(tmp_path / "views.csv")
    (output := tmp_path / f"out.{suffix}").write_text("earlier")
    done = subprocess.run(
        [sys.executable, "-m", "viewcast", "import", tmp_path / "views.csv", "-o", output],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)),
    )
    assert done.returncode == 1
    assert done.stderr.startswith(f"viewcast: Cannot write {output}")
    assert output.read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 2


def test_imported_traces_are_private(cli, tmp_path):
    make_log().write_csv(tmp_path / "views.csv")
    assert cli("import", tmp_path / "views.csv", "-o", tmp_path / "out.parquet").code == 0
    assert (tmp_path / "out.parquet").stat().st_mode & 0o777 == 0o600


def test_an_ids_terminal_escapes_are_not_printed(cli, tmp_path):
    make_log().drop("video").write_csv(source := tmp_path / "\x1b[2J.csv")
    done = cli("inspect", source)
    assert done.code == 0
    assert "\x1b" not in done.out + done.err
