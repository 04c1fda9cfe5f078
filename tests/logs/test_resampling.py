from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_logs import degrees_from, error_deg, make_log, steps, two_viewers
from polars.testing import assert_frame_equal

from viewcast import Traces, ViewcastError, read_traces
from viewcast.datasets.reading import read_with_findings
from viewcast.logs import gridding


@pytest.mark.parametrize(("rate_hz", "most_deg"), [(1, 3), (2.5, 0.5), (29.97, 0.01), (1e4, 0.01)])
def test_any_rate_lands_on_the_known_path(rate_hz, most_deg):
    frame = read_traces(make_log(np.arange(int(8 * rate_hz) + 2) / rate_hz)).frame
    assert steps(frame)[:41] == list(range(41))
    assert error_deg(frame) < most_deg


@pytest.mark.parametrize(("times", "step"), [([3.05], 15), ([3.15], 16), ([3.01, 3.04, 3.07], 15)])
def test_a_viewer_who_reached_no_step_keeps_their_last_pose(times, step):
    joiner = make_log(times, viewer="new")
    for log in (joiner, pl.concat([make_log(viewer="a"), joiner, make_log(viewer="z")])):
        traces, found = read_with_findings(log)
        frame = traces.frame.filter(viewer="new")
        assert steps(frame) == [step]
        assert degrees_from(frame, joiner["yaw"][-1], joiner["pitch"][-1]) < 1e-3
        assert "reached no 0.2 s step" in found.messages()[0]


@given(st.lists(st.tuples(*[st.sampled_from("ab")] * 2, *[st.integers(0, 2)] * 2), unique=True))
def test_a_table_is_sorted_however_nearly_it_was(rows):
    schema = {"video": pl.String, "viewer": pl.String, "viewing": pl.Int32, "time": pl.Float64}
    for given_rows in (rows, sorted(rows), sorted(rows, key=lambda row: row[:3])):
        assert Traces(pl.DataFrame(given_rows, schema, orient="row")).frame.rows() == sorted(rows)


def test_interpolation_passes_over_the_pole():
    log = make_log([0.1, 0.3]).with_columns(yaw=pl.Series([0.0, 180.0]), pitch=80.0)
    assert degrees_from(read_traces(log).frame, 0, 90) < 1e-3


@given(st.lists(st.sampled_from([0.03] * 12 + [0, 0.11, 0.45, 0.7, 9]), min_size=30, max_size=90))
def test_steps_are_those_between_close_rows(intervals):
    times = 0.013 + np.cumsum([0, *[0.03] * 100, *intervals])
    expected = {
        step
        for before, after in pairwise(times)
        if after - before <= 0.5
        for step in range(int(before * 5) + 1, int(after * 5) + 1)
    }
    frame = read_traces(make_log(times)).frame
    assert steps(frame) == sorted(expected)
    assert error_deg(frame) < 0.7


def test_a_slow_viewer_is_joined_but_not_across_its_own_gap():
    slow = make_log([0, 1, 2, 3, 4, 5, 8, 9], viewer="slow")
    frame = read_traces(pl.concat([make_log(), slow])).frame.filter(viewer="slow")
    assert steps(frame) == [*range(26), *range(40, 46)]


def test_a_long_jump_back_is_a_replay_and_a_short_one_is_jitter():
    first, again = np.arange(121) / 30, np.arange(30, 91) / 30
    traces, found = read_with_findings(make_log([*first[:60], first[57], *first[60:], *again]))
    assert steps(traces.frame.filter(viewing=0)) == list(range(21))
    assert steps(traces.frame.filter(viewing=1)) == list(range(5, 16))
    assert found.dropped_rows().select("line", "reason").rows() == [
        (61, "a small step back in time")
    ]


@pytest.mark.parametrize("logged_while_paused", [True, False])
@pytest.mark.parametrize("paused_at", [60, 62])
def test_a_turn_during_a_pause_is_never_between_neighbouring_steps(logged_while_paused, paused_at):
    log = make_log().with_columns(yaw=pl.lit(20.0), clock=1.7e12 + pl.col("time") * 1000)
    before, after = log[: paused_at + 1], log[paused_at + 1 :]
    after = after.with_columns(pl.col("yaw") + 90, pl.col("clock") + 3000)
    pause = before[[-1] * 90].with_columns(pl.col("yaw") + pl.int_range(90))
    parts = [before, pause, after] if logged_while_paused else [before, after]
    log = pl.concat(parts).drop(["clock"] if logged_while_paused else [])
    frame = read_traces(log).frame
    assert steps(frame) == [step for step in range(21) if step != 10]
    assert (
        degrees_from(frame, np.where(frame["time"] < 2, 20, 110), 20 * np.sin(frame["time"])).max()
        < 0.01
    )
    assert_frame_equal(read_traces(frame).frame, frame, check_exact=True)


@pytest.mark.parametrize(
    "disturb",
    [
        lambda log: log.sort("time", maintain_order=True),
        lambda log: log.reverse(),
        lambda log: log.sample(fraction=1, shuffle=True, seed=0),
        lambda log: log[np.repeat(np.arange(log.height), 3)],
        lambda log: pl.concat([log[:50], log[[49] * 200], log[50:]]),
    ],
    ids=["interleaved", "newest first", "shuffled", "repeated", "still during a pause"],
)
def test_the_order_and_repeats_of_rows_do_not_matter(disturb):
    assert_frame_equal(read_traces(disturb(two_viewers())).frame, read_traces(two_viewers()).frame)


def test_shuffled_replays_need_a_clock():
    replay = make_log(np.arange(121) / 30 + 0.01).with_columns(pl.col("yaw") - 120)
    log = pl.concat([make_log(), replay]).with_row_index("clock")
    shuffled = log.sample(fraction=1, shuffle=True, seed=0)
    assert_frame_equal(read_traces(shuffled).frame, read_traces(log).frame)
    with pytest.raises(ViewcastError, match="several viewings mixed"):
        read_traces(shuffled.drop("clock"))


def test_viewings_keep_their_numbers_or_are_counted_in_order():
    def numbers(*labels):
        log = pl.concat(
            make_log().with_columns(pl.col("pitch") + turn, viewing=pl.lit(label))
            for turn, label in enumerate(labels)
        )
        return read_traces(log).frame["viewing"].unique().sort().to_list()

    assert numbers(7, 3) == [3, 7]
    assert numbers("z", "a") == [0, 1]
    assert numbers(7, 7, 3) == [0, 1, 2]


def test_blocks_do_not_change_the_result(monkeypatch):
    again = two_viewers().with_columns(-pl.col("pitch"))
    log = pl.concat([two_viewers(), again, make_log(np.arange(9), viewer="c")])
    whole = read_traces(log).frame
    monkeypatch.setattr(gridding, "_BLOCK_ROWS", 50)
    assert_frame_equal(read_traces(log).frame, whole, check_exact=True)


def test_roll_crosses_its_own_seam():
    log = make_log([0.1, 0.5]).with_columns(roll=pl.Series([170.0, -170.0]))
    assert read_traces(log).frame["roll"].to_list() == pytest.approx([175, -175])


def test_gaze_is_kept_or_followed_and_blinks_are_no_fault():
    blink = pl.col("time").is_between(1.9, 2.1)
    log = make_log().with_columns(gaze_yaw=pl.when(~blink).then("yaw"), gaze_pitch="pitch", yaw=9.0)
    head = read_traces(log)
    assert head.frame.filter(pl.col("gaze_u").is_null())["time"].to_list() == [2.0]
    assert steps(read_traces(log, direction="gaze").frame) == list(range(21))
    assert error_deg(read_traces(log, direction="gaze").frame) < 0.3
    assert error_deg(read_traces(head, direction="gaze").frame) < 0.01
    with pytest.raises(ViewcastError, match="holds no gaze"):
        read_traces(make_log(), direction="gaze")
