import io
import json
import os
import pickle
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np
import polars as pl
import psutil
import pytest
from media.media_files import panned, write_media

import viewcast as vc
from viewcast.adaptation.encodes import Encode
from viewcast.encoding import output_files
from viewcast.encoding.catalogue import CatalogueError
from viewcast.encoding.job import EncodeJob
from viewcast.encoding.ladder import Ladder
from viewcast.encoding.output_folder import OutputFolder
from viewcast.encoding.planning import plan_encode
from viewcast.encoding.running import run_on_cluster
from viewcast.media.sound_streams import sound_segments, sound_tracks
from viewcast.media.video import Video
from viewcast.media.workers import run_here
from viewcast.storage import locate

SECONDS = 3
SMALL = {"rungs": ["48:30"], "segment_s": 1}
FLAGS = ("--rung", "48:30", "--segment", 1)


def write_clip(path, seed=0, seconds=SECONDS, sound=False):
    texture = np.random.default_rng(seed).integers(0, 255, (12, 24, 3), np.uint8)
    picture = texture.repeat(4, 0).repeat(4, 1)
    pictures = [np.roll(picture, shift, axis=1) for shift in range(5 * seconds)]
    stereo = panned(0, 0, seconds)[:, :2] if sound else None
    return write_media(path, pictures, sound=stereo, layout="stereo")


def viewers_of(**counts_and_yaws):
    """For each video, that many viewers who look around that yaw."""
    rng, tables = np.random.default_rng(0), []
    times_s = np.arange(5 * SECONDS) / 5
    for video, (count, yaw) in counts_and_yaws.items():
        for viewer in range(count):
            yaws = yaw + 8 * np.sin(times_s + rng.uniform(0, 6)) + rng.normal(0, 5)
            columns = {"time": times_s, "u": (yaws / 360 + 0.5) % 1, "v": rng.normal(0.5, 0.02)}
            tables.append(pl.DataFrame({"video": video, "viewer": f"p{viewer}", **columns}))
    return vc.Traces(pl.concat(tables))


@pytest.fixture
def videos(tmp_path):
    (tmp_path / "videos").mkdir()
    for seed, name in enumerate("ab"):
        write_clip(tmp_path / f"videos/{name}.mp4", seed, sound=name == "a")
    return tmp_path / "videos"


def files_in(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def media_in(folder):
    """Segments by video, stream and name. An encode's own folder is named after its source."""
    media = {path: data for path, data in files_in(folder).items() if path.suffix == ".m4s"}
    return {(path.parts[0], *path.parts[2:]): data for path, data in media.items()}


def statuses(outcomes):
    return {outcome.video: outcome.status for outcome in outcomes}


def frames_played(manifest):
    with av.open(str(manifest)) as container:
        return len(list(container.decode(video=0)))


def test_one_bad_video_does_not_end_the_job(videos, tmp_path, cli):
    (videos / "aa.mp4").write_bytes((videos / "a.mp4").read_bytes()[:900])
    for twin in ("twin.mp4", "Twin.mkv"):
        write_clip(videos / twin)
    run = cli("encode", videos, *FLAGS, "-o", tmp_path / "out")
    assert (run.code, run.out.splitlines()[-1]) == (1, "2 done, 3 failed")
    assert "aa.mp4 is truncated" in run.err
    assert run.err.count("same name") == 2
    assert sorted(entry.name for entry in (tmp_path / "out").iterdir()) == ["a", "b"]
    assert frames_played(tmp_path / "out/b/master.m3u8") == 5 * SECONDS


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"preset": "best"}, "preset='best' is unknown"),
        ({"rungs": ["48"]}, "not HEIGHT:CRF"),
        ({"min_saving": 2}, "such as 0.02"),
        ({"audience": viewers_of(other=(5, 0))}, "none of the videos"),
    ],
)
def test_a_fault_of_the_whole_job_stops_it_at_once(videos, tmp_path, options, cause):
    with pytest.raises(vc.ViewcastError, match=cause) as raised:
        vc.encode_catalogue(videos, tmp_path / "out", **options)
    assert not isinstance(raised.value, CatalogueError)
    assert not (tmp_path / "out").exists()


def test_a_second_encode_redoes_only_what_pays(videos, tmp_path):
    output = tmp_path / "out"

    def run(**audience):
        return vc.encode_catalogue(videos, output, viewers_of(**audience), **SMALL)

    assert statuses(run(a=(200, 90))) == {"a": "done", "b": "done"}
    before = files_in(output)
    assert statuses(run(a=(200, 90))) == {"a": "skipped", "b": "skipped"}
    assert files_in(output) == before

    redone, kept = run(a=(210, 90), b=(30, -120))
    assert (redone.video, redone.status, kept.status) == ("b", "done", "skipped")
    assert "too little to pay" in kept.message
    after = files_in(output)
    changed = {str(path) for path in before if after[path] != before[path]}
    assert changed == {"b/encode.json", "b/manifest.mpd", "b/master.m3u8"}

    write_clip(videos / "a.mp4", seed=7)
    next((output / "b" / redone.encode.folder).glob("*/1.m4s")).unlink()
    assert statuses(run(a=(210, 90), b=(30, -120))) == {"a": "done", "b": "done"}
    assert frames_played(output / "b/master.m3u8") == 5 * SECONDS

    with pytest.raises(CatalogueError, match=r"encoded for 30 viewers.*left as it is"):
        run(a=(210, 90))


def test_checking_a_new_audience_reads_no_keyframes_again(videos, tmp_path, monkeypatch):
    def savings():
        audience = viewers_of(a=(20, 150))
        outcomes = vc.encode_catalogue(videos, tmp_path / "out", audience, **SMALL, dry_run=True)
        return [outcome.expected_saving for outcome in outcomes]

    vc.encode_catalogue(videos, tmp_path / "out", **SMALL)
    with monkeypatch.context() as patched:
        patched.delattr(Video, "picture_near")
        from_stored = savings()
    next(tmp_path.glob("out/a/*/measurements/detail.npz")).write_bytes(b"PK\x03\x04")
    assert savings() == from_stored
    assert from_stored[0] > 0


def test_a_dry_run_lists_videos_by_the_bytes_that_they_would_save(videos, tmp_path, cli):
    output = tmp_path / "out"
    vc.encode_catalogue(videos, output, **SMALL)
    write_clip(videos / "c.mp4")
    before, audience = files_in(output), viewers_of(a=(20, 150), b=(80, 150))
    most, fewer, new = vc.encode_catalogue(videos, output, audience, **SMALL, dry_run=True)
    assert statuses([most, fewer, new]) == {"b": "due", "a": "due", "c": "due"}
    assert (most.video, new.video, new.expected_bytes_saved) == ("b", "c", None)
    one_viewing = sum(len(data) for key, data in media_in(output).items() if key[0] == "b")
    assert most.expected_bytes_saved == pytest.approx(80 * one_viewing * most.expected_saving, 0.01)
    assert 0.1 < most.expected_saving < 0.9

    vc.Catalogue.write(audience, tmp_path / "audiences")
    run = cli(
        "encode", videos, *FLAGS, "--audience", tmp_path / "audiences", "--dry-run", "-o", output
    )
    assert [line.split()[0] for line in run.out.splitlines() if " due " in line] == ["b", "a", "c"]
    assert files_in(output) == before
    assert not (output / "c").exists()


@contextmanager
def dask_cluster(workers):
    distributed = pytest.importorskip("distributed")
    on_loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        scheduler_kwargs={"dashboard": False},
        silence_logs=50,
        **on_loopback,
    ) as cluster:
        yield cluster


def upload_videos(videos, bucket):
    for file in videos.iterdir():
        (locate(bucket) / "videos" / file.name).write_bytes(file.read_bytes())
    return f"{bucket}/videos"


def download(address, folder):
    top = locate(address)
    for key in top.fs.find(top.path):
        file = folder / key.removeprefix(f"{top.path}/")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(top.fs.cat_file(key))
    return folder


def test_a_killed_worker_and_a_failing_store_change_no_byte(videos, tmp_path, bucket, s3_store):
    audience = viewers_of(a=(9, 60), b=(9, -60))
    options = {**SMALL, "keep_ordinary": True}
    vc.encode_catalogue(videos, tmp_path / "clean", audience, **options, workers=1)
    (videos / "bad.mp4").write_bytes((videos / "a.mp4").read_bytes()[:900])
    source, killed, rng = upload_videos(videos, bucket), [], np.random.default_rng(0)
    with dask_cluster(1) as cluster:

        def fails(method, path):
            if method == "PUT" and path.endswith("/1.m4s") and not killed:
                killed.append(cluster.workers[0].pid)
                psutil.Process(killed[0]).kill()
                return True
            return rng.random() < 0.04

        s3_store.fails = fails
        with pytest.raises(CatalogueError, match=r"1 of 3 .*bad\.mp4 is truncated"):
            vc.encode_catalogue(
                source, f"{bucket}/out", audience, **options, scheduler=cluster.scheduler_address
            )
    assert killed
    assert sum(status == 503 for _, _, status, _ in s3_store.requests) > 3
    s3_store.fails = lambda method, path: False
    fetched = download(f"{bucket}/out", tmp_path / "fetched")
    assert len(media_in(fetched)) == 5 * SECONDS
    assert media_in(fetched) == media_in(tmp_path / "clean")
    assert frames_played(fetched / "a/master.m3u8") == 5 * SECONDS


def test_a_bucket_gets_headers_new_names_and_its_manifests_last(videos, bucket, s3_store):
    (videos / "a.mp4").rename(videos / "a [1] é.mp4")
    source, top = upload_videos(videos, bucket), locate(f"{bucket}/out/a [1] é")
    first = vc.encode(f"{source}/a [1] é.mp4", str(top), **SMALL)
    old_keys = set(top.fs.find(top.path))
    s3_store.requests.clear()
    audience = viewers_of(**{"a [1] é": (30, 120)})
    second = vc.encode(f"{source}/a [1] é.mp4", str(top), audience, **SMALL)

    written = [Path(path) for method, path, _, _ in s3_store.requests if method == "PUT"]
    *media, index, dash, hls = (path for path in written if not path.name.startswith("."))
    assert [index.name, dash.name, hls.name] == ["encode.json", "manifest.mpd", "master.m3u8"]
    assert second.folder != first.folder
    assert all(second.folder in path.parts for path in media)
    keys = set(top.fs.find(top.path))
    assert old_keys < keys
    assert not [key for key in keys if "progress" in key or "lock" in key]

    def headers(path):
        name, key, _ = top.fs.split_path(f"{top.path}/{path}")
        head = top.fs.call_s3("head_object", Bucket=name, Key=key)
        return head["ContentType"], head["CacheControl"]

    stream, for_ever = (
        f"{second.folder}/{second.rungs[0].name}",
        "public, max-age=31536000, immutable",
    )
    assert headers("manifest.mpd") == ("application/dash+xml", "no-cache")
    assert headers("master.m3u8") == ("application/vnd.apple.mpegurl", "no-cache")
    assert headers(f"{stream}/0.m4s") == ("video/iso.segment", for_ever)
    assert headers(f"{stream}/init.mp4") == ("video/mp4", for_ever)


def test_a_refused_upload_leaves_the_earlier_encode_and_is_resumed(
    videos, bucket, s3_store, monkeypatch
):
    top, audience = locate(f"{bucket}/b"), viewers_of(b=(30, 120))
    first = vc.encode(videos / "b.mp4", str(top), **SMALL)
    upload = output_files.upload

    def refuse_the_last_segment(file, address, cache_control):
        if address.name == "2.m4s":
            raise vc.ViewcastError("Access denied.")
        upload(file, address, cache_control)

    with monkeypatch.context() as patched:
        patched.setattr(output_files, "upload", refuse_the_last_segment)
        with pytest.raises(vc.ViewcastError, match="denied"):
            vc.encode(videos / "b.mp4", str(top), audience, **SMALL, workers=1)
    assert Encode.parse((top / "encode.json").read_bytes(), top) == first
    s3_store.requests.clear()
    vc.encode(videos / "b.mp4", str(top), audience, **SMALL, workers=1)
    sent = [Path(path).name for method, path, _, _ in s3_store.requests if method == "PUT"]
    assert [name for name in sent if name.endswith(".m4s")] == ["2.m4s"]


@pytest.mark.parametrize("part", ["pictures", "sound"])
def test_a_store_that_stops_answering_is_not_taken_for_the_end(tmp_path, bucket, monkeypatch, part):
    address = locate(f"{bucket}/a #1 100% what?.mp4")
    whole = write_clip(tmp_path / "v.mp4", seconds=20, sound=True).read_bytes()
    address.write_bytes(whole)
    video = pickle.loads(pickle.dumps(Video(address)))
    (track,), count = sound_tracks(video), video.frame_count

    class FailingInTheMiddle(io.BytesIO):
        def read(self, size=-1):
            if 0.4 < self.tell() / len(whole) < 0.7:
                raise ConnectionResetError("Connection reset")
            return super().read(size)

    monkeypatch.setattr("viewcast.media.container._open_file", lambda *_: FailingInTheMiddle(whole))
    pieces = (
        video.steady_frames(0, count) if part == "pictures" else sound_segments(video, track, 1)
    )
    with pytest.raises(vc.ViewcastError, match=r"what\?\.mp4: Connection reset"):
        list(pieces)


def test_three_failed_requests_in_a_row_do_not_lose_a_video(videos, bucket, s3_store):
    source, failures = upload_videos(videos, bucket), iter([True] * 3)
    s3_store.fails = lambda method, path: method == "HEAD" and next(failures, False)
    assert Video(f"{source}/b.mp4").frame_count == 5 * SECONDS
    with pytest.raises(vc.ViewcastError, match=r"absent\.mp4: not found"):
        Video(f"{source}/absent.mp4")


def test_part_of_a_video_in_a_bucket_is_read_without_the_rest(
    tmp_path, bucket, s3_store, monkeypatch
):
    monkeypatch.setattr("viewcast.media.container._REMOTE_BLOCK_BYTES", 1 << 16)
    noise = np.random.default_rng(0).integers(0, 255, (200, 96, 192, 3), np.uint8)
    file = write_media(
        tmp_path / "v.mp4", noise, options={"g": "5", "crf": "12", "preset": "ultrafast"}
    )
    locate(f"{bucket}/v.mp4").write_bytes(file.read_bytes())
    here, there = Video(file), Video(f"{bucket}/v.mp4")
    assert there.frame_count == 200
    s3_store.requests.clear()
    for ours, theirs in zip(
        here.steady_frames(100, 105), there.steady_frames(100, 105), strict=True
    ):
        assert np.array_equal(ours.to_ndarray(), theirs.to_ndarray())
    assert sum(sent for *_, sent in s3_store.requests) < file.stat().st_size / 5


def test_the_example_goes_from_a_bucket_of_logs_to_one_that_streams(videos, bucket, s3_store):
    private, public = locate(bucket), locate(f"{bucket}-public")
    public.fs.mkdir(public.path)
    name = public.path.strip("/")
    reading = {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject"}
    policy = {"Statement": [reading | {"Resource": f"arn:aws:s3:::{name}/*"}]}
    public.fs.call_s3("put_bucket_policy", Bucket=name, Policy=json.dumps(policy))
    source = upload_videos(videos, bucket)

    for day, traces in enumerate([viewers_of(b=(20, -120)), viewers_of(a=(12, 90))]):
        log = traces.frame.select("video", "viewer", "time", "u", "v").write_csv()
        (private / f"logs/day={day}/views.csv").write_text(log)
    vc.Catalogue.write(f"{bucket}/logs/day=0", f"{bucket}/audiences")

    example = Path(__file__).parents[2] / "examples/from_bucket_to_stream.sh"
    places = [f"{bucket}/logs/day=1", source, f"{bucket}/audiences", f"s3://{name}"]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = ["bash", example, *places, *map(str, FLAGS)]
    assert "2 done" in subprocess.check_output(command, env=os.environ | {"PATH": path}, text=True)
    for video, viewers in (("a", 12), ("b", 20)):
        index = public / video / "encode.json"
        assert Encode.parse(index.read_bytes(), index).audience_viewers == viewers
    with av.open(f"{s3_store.environment['AWS_ENDPOINT_URL']}/{name}/a/master.m3u8") as player:
        frames = list(player.decode(video=0, audio=0))
    assert sum(isinstance(frame, av.VideoFrame) for frame in frames) == 5 * SECONDS
    heard_s = sum(f.samples / f.sample_rate for f in frames if isinstance(f, av.AudioFrame))
    assert heard_s == pytest.approx(SECONDS, abs=0.1)


def test_a_worker_that_cannot_see_the_output_says_so(videos, tmp_path):
    class Elsewhere:
        """A cluster whose machines have another disk."""

        def threads(self):
            return 1

        def run(self, function, jobs):
            shutil.rmtree(tmp_path / "out")
            return run_here(function, jobs)

    ladder, output = Ladder.checked(Video(videos / "b.mp4")), OutputFolder(tmp_path / "out")
    job = EncodeJob(plan_encode(ladder, output, vc.Audience("b"), "b"), output)
    with pytest.raises(vc.ViewcastError, match="that all workers share"):
        run_on_cluster(job, output, Elsewhere(), print)
