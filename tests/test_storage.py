import contextvars
import itertools
from pathlib import Path

import pytest

from viewcast import ViewcastError, storage
from viewcast.files import OutputInUseError


def put(address, text="x"):
    with storage.output_file(address) as staged:
        staged.write_text(text)


def test_local_paths_stay_paths(tmp_path):
    put(f"file://{tmp_path}/a.txt")
    assert storage.locate(f"file://{tmp_path}/a.txt") == tmp_path / "a.txt"
    assert (tmp_path / "a.txt").read_text() == "x"
    assert isinstance(storage.locate("logs/a://b"), Path)


def test_an_unknown_scheme_is_named():
    with pytest.raises(ViewcastError, match="nosuch://a/b"):
        storage.locate("nosuch://a/b")


def test_a_file_goes_up_whole_or_not_at_all(bucket):
    put(f"{bucket}/a b/é#1.txt", "first")
    with pytest.raises(KeyError), storage.output_file(f"{bucket}/a b/é#1.txt") as staged:  # noqa: PT012
        staged.write_text("half")
        raise KeyError
    with storage.local_copy(f"{bucket}/a b/é#1.txt") as copy:
        assert (copy.name, copy.read_text()) == ("é#1.txt", "first")
    assert not copy.exists()


def test_files_are_found_by_name_prefix_and_glob(bucket):
    for name in ("logs/a.csv", "logs/day=1/b.csv", "logs/day=2/c.txt", "logs2/d.csv"):
        put(f"{bucket}/{name}", name)

    def found(pattern):
        return [str(file).removeprefix(bucket) for file in storage.find_files(bucket + pattern)]

    assert found("/logs") == ["/logs/a.csv", "/logs/day=1/b.csv", "/logs/day=2/c.txt"]
    assert found("/logs/day=*") == ["/logs/day=1/b.csv", "/logs/day=2/c.txt"]
    assert found("/logs*/*.csv") == ["/logs/a.csv", "/logs2/d.csv"]
    assert found("/nothing") == []
    assert list(storage.find_files(f"{bucket}/logs/a.csv").values()) == [10]


def test_the_marker_goes_last_with_types_and_cache_headers(bucket, s3_store, tmp_path):
    (tmp_path / "v").mkdir()
    for name in ("manifest.mpd", "v/0.m4s", "v/init.mp4"):
        (tmp_path / name).write_text(name)
    storage.upload_folder(tmp_path, f"{bucket}/out", ["manifest.mpd"], storage.NEVER_CHANGES)
    assert s3_store.requests[-1][1].endswith("/out/manifest.mpd")
    store, name = storage.locate(bucket).fs, bucket.removeprefix("s3://")
    for key, content_type, cache_control in [
        ("manifest.mpd", "application/dash+xml", "no-cache"),
        ("v/0.m4s", "video/iso.segment", storage.NEVER_CHANGES),
        ("v/init.mp4", "video/mp4", storage.NEVER_CHANGES),
    ]:
        headers = store.call_s3("head_object", Bucket=name, Key=f"out/{key}")
        assert (headers["ContentType"], headers["CacheControl"]) == (content_type, cache_control)


def test_failed_requests_are_tried_again(bucket, s3_store):
    turns = itertools.count()
    s3_store.fails = lambda method, path: method == "PUT" and next(turns) in (0, 2)
    with storage.output_folder(f"{bucket}/out", "index.json") as staged:
        (staged / "index.json").write_text("{}")
    assert [file.name for file in storage.find_files(f"{bucket}/out")] == ["index.json"]
    assert [status for _, _, status, _ in s3_store.requests].count(503) == 2


def test_a_folder_has_one_writer_and_a_killed_jobs_lock_lapses(bucket):
    def lock():
        with storage.locked(f"{bucket}/out"):
            pass

    with storage.locked(f"{bucket}/out"):
        lock()
        with pytest.raises(OutputInUseError):
            contextvars.Context().run(lock)
    put(f"{bucket}/out/.writing.lock", "1000.0 killed")
    lock()
    assert not storage.find_files(bucket)


def test_a_stores_failure_is_one_line(bucket):
    with pytest.raises(ViewcastError, match=r"-absent/a\.txt: not found"):
        put(f"{bucket}-absent/a.txt")


def test_an_output_among_the_logs_is_refused(bucket):
    for source in ("/logs", "/logs/", "/logs/*.csv", "/logs/out.csv"):
        with pytest.raises(ViewcastError, match="would be read"):
            storage.check_outside([f"{bucket}/logs/out.csv"], bucket + source)
    storage.check_outside([f"{bucket}/logs2/out.csv", "logs/out.csv"], f"{bucket}/logs")
