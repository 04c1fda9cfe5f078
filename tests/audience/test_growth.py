import contextvars
import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from builders import rows, wandering

import viewcast as vc
from viewcast import storage
from viewcast.audience import folder
from viewcast.audience.growth import grow_catalogue
from viewcast.files import OutputInUseError
from viewcast.traces.fingerprints import excerpt_fingerprints, whole_fingerprint

TRACES = wandering(viewers=6)
MONDAY = TRACES.select(viewers=["00", "01", "02"])
TUESDAY = TRACES.select(["a"], ["03", "04", "05"])


def assert_holds(place, *logs):
    """The folder's sums are those of all the logs, read as one."""
    whole = vc.Traces(pl.concat(log.frame for log in logs))
    catalogue = vc.Catalogue(place)
    assert list(catalogue) == whole.videos
    for video in whole.videos:
        expected = vc.Audience.from_traces(whole, video)
        assert catalogue[video].sums == pytest.approx(expected.sums, abs=1e-4)
        assert catalogue[video].viewers == catalogue.viewers[video] == expected.viewers


def test_a_second_log_adds_to_the_folder_and_deletes_nothing(cli, tmp_path):
    for name, log in (("monday", MONDAY), ("tuesday", TUESDAY)):
        log.frame.write_parquet(tmp_path / f"{name}.parquet")
        assert cli("audience", tmp_path / f"{name}.parquet", "-o", tmp_path / "c").code == 0
    assert_holds(tmp_path / "c", MONDAY, TUESDAY)
    again = cli("audience", tmp_path / "*.parquet", "-o", tmp_path / "c")
    assert "new viewings: 0, there already: 9" in again.out
    assert_holds(tmp_path / "c", MONDAY, TUESDAY)
    assert (
        cli("audience", tmp_path / "tuesday.parquet", "-o", tmp_path / "c", "--replace").code == 0
    )
    assert_holds(tmp_path / "c", TUESDAY)
    assert len(list((tmp_path / "c").iterdir())) == 3


def test_other_videos_are_not_opened(tmp_path):
    vc.Catalogue.write(MONDAY, tmp_path / "c")
    (other := tmp_path / "c" / folder.file_name("b")).write_text("not read")
    assert vc.Catalogue.write(TUESDAY, tmp_path / "c").changed_videos == ["a"]
    assert other.read_text() == "not read"


def until(seconds):
    return vc.Traces(TRACES.frame.filter(pl.col("time") < seconds))


@pytest.mark.parametrize("cuts", [(12, 20), (20, 12), (12, 16, 12, 20, 16)])
def test_a_viewing_that_an_export_cut_short_counts_once(tmp_path, cuts):
    for seconds in cuts:
        vc.Catalogue.write(until(seconds), tmp_path)
    assert_holds(tmp_path, TRACES)
    assert vc.Catalogue(tmp_path).for_viewer(TRACES.viewings("a")[:1]).viewers == 5


def test_a_log_that_gains_replays_is_weighted_as_one_log(tmp_path):
    replays = wandering(viewers=2, seed=1).frame.with_columns(viewing=pl.lit(1, pl.Int32))
    longer = vc.Traces(pl.concat([TRACES.frame, replays]))
    vc.Catalogue.write(TRACES, tmp_path)
    assert vc.Catalogue.write(longer, tmp_path).new_viewings == 4
    assert_holds(tmp_path, longer)
    own = longer.viewings("a")[:2]
    others = vc.Audience.from_traces(TRACES, "a", exclude=["00"])
    for catalogue in (vc.Catalogue(tmp_path), vc.Catalogue(longer)):
        left = catalogue.for_viewer(own)
        assert np.array_equal(left.viewers_per_step(), others.viewers_per_step())
    with pytest.raises(vc.ViewcastError, match="other replays"):
        vc.Catalogue(tmp_path).for_viewer(own[:1])


def test_different_viewers_who_never_move_all_count(tmp_path):
    for viewer in ("1", "2", "2", "3"):
        still = vc.Traces(rows("a", viewer, np.arange(50) / 5, 0, 0))
        vc.Catalogue.write(still, tmp_path)
    assert vc.Catalogue(tmp_path)["a"].viewers == 3
    assert vc.Catalogue(tmp_path).for_viewer(still.viewings("a")).viewers == 2


def write_format_1(place, traces):
    """Each viewing is summed alone, and only `members.parquet` says which they were."""
    members = []
    for video in traces.videos:
        viewings = traces.viewings(video)
        apart = [replace(viewing, viewer=str(n)) for n, viewing in enumerate(viewings)]
        np.savez(place / folder.file_name(video), **vc.Audience(video).add(apart).to_arrays())
        members += [(video, whole_fingerprint(v), list(excerpt_fingerprints(v))) for v in viewings]
    table = pl.DataFrame(members, ["video", "whole", "excerpts"], orient="row")
    table.write_parquet(place / "members.parquet")
    (place / folder.INDEX).write_text(json.dumps({"format_version": 1, "videos": traces.videos}))


def test_a_folder_of_format_1_opens_and_grows(tmp_path):
    write_format_1(tmp_path, MONDAY)
    assert_holds(tmp_path, MONDAY)
    assert vc.Catalogue.write(TRACES.select(["a"]), tmp_path).known_viewings == 3
    assert_holds(tmp_path, MONDAY, TUESDAY)
    for video, viewer, left in (("a", 0, 5), ("a", 4, 5), ("b", 0, 2)):
        assert vc.Catalogue(tmp_path).for_viewer([TRACES.viewings(video)[viewer]]).viewers == left


def test_a_second_writer_is_refused_and_a_bad_log_changes_nothing(tmp_path):
    def batches():
        yield TUESDAY
        with pytest.raises(OutputInUseError):
            contextvars.Context().run(vc.Catalogue.write, TRACES, tmp_path / "c")
        yield vc.read_traces(tmp_path / "absent.csv")

    vc.Catalogue.write(MONDAY, tmp_path / "c")
    with pytest.raises(vc.ViewcastError, match="no such file"):
        grow_catalogue(batches(), tmp_path / "c")
    assert_holds(tmp_path / "c", MONDAY)


def test_heads_and_gaze_are_not_mixed(tmp_path):
    vc.Catalogue.write(MONDAY, tmp_path)
    with pytest.raises(vc.ViewcastError, match="direction='head'"):
        vc.Catalogue.write(vc.Traces(TUESDAY.frame.with_columns(gaze_u="u", gaze_v="v")), tmp_path)


def test_sums_are_private_and_hold_no_ids(tmp_path):
    named = vc.Traces(TRACES.frame.with_columns(viewer="someone" + pl.col("viewer")))
    vc.Catalogue.write(named, tmp_path / "c")
    vc.Audience.from_traces(named, "a").save(tmp_path / "a.npz")
    for path in tmp_path.rglob("*"):
        assert not path.stat().st_mode & 0o077
        assert path.is_dir() or b"someone" not in path.read_bytes()


def test_a_catalogue_grows_in_a_bucket_and_a_cut_update_can_be_run_again(bucket, monkeypatch):
    place, upload = f"{bucket}/audiences [4K]", storage.upload
    vc.Catalogue.write(MONDAY, place)

    def all_but_the_index(file, *arguments):
        if file.name == folder.INDEX:
            raise KeyboardInterrupt
        upload(file, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(storage, "upload", all_but_the_index)
        with pytest.raises(KeyboardInterrupt):
            vc.Catalogue.write(TUESDAY, place)
    vc.Catalogue.write(TUESDAY, place)
    assert_holds(place, MONDAY, TUESDAY)
    assert vc.Catalogue(place).for_viewer(TUESDAY.viewings("a")[:1]).viewers == 5
    vc.Catalogue.write(TUESDAY, place, replace=True)
    assert_holds(place, TUESDAY)
    assert len(storage.find_files(place)) == 3


def test_a_store_that_fails_is_not_taken_for_an_empty_one(bucket, monkeypatch):
    vc.Catalogue.write(MONDAY, bucket)
    store = type(storage.locate(bucket).fs)
    call = store._call_s3

    async def index_is_out_of_reach(self, method, *arguments, **request):
        if request.get("Key") == folder.INDEX and method != "put_object":
            raise OSError("The store is busy")
        return await call(self, method, *arguments, **request)

    with monkeypatch.context() as patch:
        patch.setattr(store, "_call_s3", index_is_out_of_reach)
        with pytest.raises(vc.ViewcastError, match="busy"):
            vc.Catalogue.write(TUESDAY, bucket)
    assert_holds(bucket, MONDAY)


def test_opening_an_audience_imports_no_reader(tmp_path):
    vc.Catalogue.write(MONDAY, tmp_path)
    script = (
        "import sys, viewcast, viewcast.audience.publishing\n"
        "assert viewcast.Catalogue(sys.argv[1])['a'].viewers == 3\n"
        "print([m for m in sys.modules if m.startswith(('polars', 'viewcast.logs', 'upath'))])"
    )
    done = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert done.stdout == "[]\n", done.stderr
