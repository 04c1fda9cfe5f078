"""`viewcast predict`: where it may write, and who may read that."""

import os

import pytest


@pytest.fixture
def logs(tmp_path):
    (tmp_path / "logs").mkdir()
    rows = [f"intro,ann,{step / 5},{step * 3},10" for step in range(20)]
    (tmp_path / "logs" / "a.csv").write_text("\n".join(["video,viewer,time,yaw,pitch", *rows]))
    return tmp_path / "logs"


def test_forecasts_are_not_written_where_they_would_join_the_audience(cli, logs):
    result = cli("predict", logs / "a.csv", "--audience", logs / "*.csv", "-o", logs / "pred.csv")
    assert (result.code, "would be read as part of" in result.err) == (1, True)
    assert not (logs / "pred.csv").exists()


@pytest.mark.skipif(os.name != "posix", reason="uses POSIX modes")
def test_forecasts_are_private_as_they_show_where_each_viewer_looked(cli, logs):
    output = logs / "pred.parquet"
    assert cli("predict", logs / "*.csv", "--model", "last-pose", "-o", output).code == 0
    assert output.stat().st_mode & 0o077 == 0
