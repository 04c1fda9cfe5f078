"""Partitioned logs, on a disk and in a bucket, read whole, by video and in batches."""

import gzip

import numpy as np
import polars as pl
import pytest
from made_logs import make_log
from polars.testing import assert_frame_equal

from viewcast import Catalogue, ViewcastError, read_traces, storage
from viewcast.datasets import reading
from viewcast.logs import log_files

VIDEOS = ["001", "a/b c", "hall"]
LOG = pl.concat(
    make_log(video=video, viewer=f"user{day}").with_columns(pl.col("pitch") + n, dt=pl.lit(day))
    for n, video in enumerate(VIDEOS)
    for day in (1, 2)
).rename({"video": "video_id"})
WHOLE = read_traces(LOG)


def partitioned(folder, *keys, log=LOG):
    """As Spark writes it: the keys stand in the path alone, and are escaped."""
    for values, rows in log.group_by(keys):
        names = (
            f"{key}={value}".replace("/", "%2F") for key, value in zip(keys, values, strict=True)
        )
        rows.drop(keys).write_parquet(folder.joinpath(*names, "part-0.parquet"), mkdir=True)
    (folder / "_SUCCESS").touch()
    return folder


@pytest.mark.parametrize("keys", [("video_id", "dt"), ("dt", "video_id", "viewer"), ("dt",)])
def test_hive_partitions_give_ids_and_dates_give_none(tmp_path, keys, caplog):
    folder = partitioned(tmp_path / "logs", *keys)
    assert_frame_equal(read_traces(folder).frame, WHOLE.frame)
    assert not caplog.text
    assert_frame_equal(read_traces(folder, videos="001").frame, WHOLE.select(["001"]).frame)


def test_a_path_inside_a_partition_keeps_its_video(tmp_path):
    folder = partitioned(tmp_path, "video_id", "dt")
    for source in ("video_id=hall", "video_id=hall/dt=1/part-0.parquet", "*=hall/dt=*"):
        assert read_traces(folder / source).videos == ["hall"]
    lone = partitioned(tmp_path / "cows", "dt", log=LOG.filter(video_id="001").drop("video_id"))
    assert read_traces(lone).videos == ["cows"]


def test_a_partition_with_an_unknown_key_may_be_the_video(tmp_path):
    folder = partitioned(tmp_path, "film", "dt", log=LOG.rename({"video_id": "film"}))
    with pytest.raises(ViewcastError, match="partitioned by 'film'"):
        read_traces(folder)
    assert_frame_equal(read_traces(folder, columns={"video": "film"}).frame, WHOLE.frame)


def test_other_videos_partitions_are_not_opened(tmp_path):
    folder = partitioned(tmp_path, "video_id", "dt")
    (folder / "video_id=hall" / "dt=1" / "part-0.parquet").write_text("damaged")
    assert read_traces(folder, videos=["a/b c"]).videos == ["a/b c"]
    with pytest.raises(ViewcastError, match="no rows of the videos"):
        read_traces(folder, videos=["cows"])


def test_a_bad_row_of_a_chosen_video_keeps_its_line(cli, tmp_path):
    log = LOG.with_columns(
        pitch=pl.when(pl.int_range(pl.len()) == 600).then(131).otherwise("pitch")
    )
    log.write_csv(source := tmp_path / "views.csv")
    assert len(read_traces(source, videos="001")) == 42
    with pytest.raises(ViewcastError, match="line 602: pitch 131"):
        read_traces(source, videos="hall")
    options = ["--video", "hall", "--drop-invalid", "--dropped", tmp_path / "dropped.csv"]
    assert cli("import", source, "-o", tmp_path / "out.csv", *options).code == 0
    assert pl.read_csv(tmp_path / "dropped.csv")["line"].to_list() == [602]


@pytest.mark.parametrize("keys", [("video_id", "dt"), ("dt",)])
def test_batches_hold_whole_videos(tmp_path, monkeypatch, keys):
    monkeypatch.setattr(reading, "BATCH_ROWS", 300)
    monkeypatch.setattr(log_files, "BYTES_PER_ROW", 30)
    batches = list(reading.read_in_batches(partitioned(tmp_path, *keys)))
    assert [batch.videos for batch in batches] == [[video] for video in VIDEOS]
    assert_frame_equal(pl.concat(batch.frame for batch in batches), WHOLE.frame)


@pytest.mark.parametrize("keys", [("video_id", "dt"), ("dt",), ("viewer",)])
def test_a_popular_video_is_parted_by_viewer(tmp_path, monkeypatch, keys):
    monkeypatch.setattr(reading, "BATCH_ROWS", 600)
    log = pl.concat(
        make_log(viewer=f"user{n}").with_columns(pl.col("pitch") + n + day, dt=pl.lit(day))
        for day in (10, 30)
        for n in range(12)
    ).rename({"video": "video_id"})
    folder = partitioned(tmp_path / "logs", *keys, log=log)
    viewers = [batch.viewers for batch in reading.read_in_batches(folder)]
    assert len(viewers) > 1
    assert sorted(viewer for batch in viewers for viewer in batch) == read_traces(log).viewers
    for _ in range(2):
        Catalogue.write(folder, tmp_path / "audiences")
        built, whole = Catalogue(tmp_path / "audiences")["001"], Catalogue(log)["001"]
        assert built.viewers == whole.viewers == 12
        assert built.sums == pytest.approx(whole.sums, abs=1e-4)


def test_a_row_with_no_video_is_not_lost_between_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "BATCH_ROWS", 300)
    blank = pl.when(pl.int_range(pl.len()) != 600).then("video_id")
    LOG.with_columns(video_id=blank).write_parquet(tmp_path / "views.parquet")
    with pytest.raises(ViewcastError, match="row 601: video is blank"):
        list(reading.read_in_batches(tmp_path))


def test_every_format_is_read_from_a_bucket_and_written_to_it(cli, tmp_path, bucket):
    partitioned(tmp_path / "logs", "video_id", "dt")
    (tmp_path / "views.csv.gz").write_bytes(gzip.compress(LOG.write_csv().encode()))
    LOG.write_ndjson(tmp_path / "views.jsonl")
    LOG.write_json(tmp_path / "views.json")
    storage.upload_folder(tmp_path, bucket)
    for name in ("logs", "logs/", "logs/*/dt=*", "views.csv.gz", "views.jsonl", "views.json"):
        assert_frame_equal(read_traces(f"{bucket}/{name}").frame, WHOLE.frame)
    assert cli("import", f"{bucket}/logs", "-o", f"{bucket}/out.parquet").code == 0
    assert_frame_equal(read_traces(f"{bucket}/out.parquet").frame, WHOLE.frame)
    assert "would be read" in cli("import", f"{bucket}/logs", "-o", f"{bucket}/logs/a.csv").err
    for absent in (f"{bucket}/absent", f"{bucket}-absent/logs"):
        assert cli("inspect", absent).err.startswith(f"viewcast: {absent}: no")


def test_a_datasets_layout_is_read_from_a_bucket(real_data, bucket):
    storage.upload_folder(real_data / "raw" / "xu_cvpr", bucket)
    assert_frame_equal(read_traces(bucket).frame, read_traces(real_data / "raw" / "xu_cvpr").frame)


def test_only_the_needed_columns_and_row_groups_leave_the_bucket(tmp_path, bucket, s3_store):
    rng = np.random.default_rng(0)
    log = pl.concat(make_log(np.arange(3000) / 30, video=f"v{n}") for n in range(10))
    log = log.with_columns(**{f"unused_{n}": rng.random(len(log)) for n in range(6)})
    log.write_parquet(file := tmp_path / "views.parquet", row_group_size=3000)
    storage.upload(file, source := f"{bucket}/views.parquet")
    for videos, share in ((None, 0.4), (["v3"], 0.1)):
        s3_store.requests.clear()
        expected = read_traces(log, videos=videos).frame
        assert_frame_equal(read_traces(source, videos=videos).frame, expected)
        assert sum(request[3] for request in s3_store.requests) < share * file.stat().st_size
    storage.locate(source).write_bytes(file.read_bytes()[:-100])
    with pytest.raises(ViewcastError, match="cannot be read"):
        read_traces(source)
