import json

import numpy as np
import polars as pl
import pytest
from builders import rows

LADDER = ("--manifest", "1000,4000", "--tiles", "2x4", "--budgets", "2500")


@pytest.fixture
def plan_of(cli, tmp_path):
    """Plan for viewers who sway about these yaws for so many seconds, and read the file back."""

    def run(*viewers, name="plan.json"):
        frames = []
        for number, (yaw, seconds) in enumerate(viewers):
            time = np.arange(5 * seconds) / 5
            frames.append(rows("v", f"p{number}", time, yaw + 15 * np.sin(time + number), 5.0))
        pl.concat(frames).write_csv(tmp_path / "views.csv")
        assert cli("plan", tmp_path / "views.csv", *LADDER, "-o", tmp_path / name).code == 0
        return json.loads((tmp_path / name).read_text())

    return run


def test_fewer_than_five_viewers_leave_no_mark(plan_of):
    left, right = (plan_of(*[(yaw, 10)] * 4, name=f"{yaw}.json") for yaw in (-135, 135))
    assert left == right
    assert left["audience_viewers"] == 0


def test_those_who_stay_after_the_others_leave_no_mark(plan_of):
    left, right = (plan_of(*[(45, 6)] * 5, (yaw, 12), name=f"{yaw}.json") for yaw in (-135, 135))
    assert left["segment_viewers"] == [6] * 6 + [0] * 6
    assert left["levels"][0]["rungs"][7:] == right["levels"][0]["rungs"][7:]


def test_a_plan_changes_only_after_five_more_viewers(plan_of):
    first = [(135, 10)] * 5
    published = plan_of(*first)
    for newcomers in (1, 4):
        assert plan_of(*first, *[(-45, 10)] * newcomers) == published
    assert plan_of(*first, *[(-45, 10)] * 4, name="new.json")["levels"] != published["levels"]
    updated = plan_of(*first, *[(-45, 10)] * 5)
    assert (updated["audience_viewers"], updated["levels"] != published["levels"]) == (10, True)


def test_corrected_logs_replace_the_plan(plan_of):
    wrong = plan_of(*[(135, 10)] * 6)
    assert plan_of(*[(-135, 10)] * 6) == plan_of(*[(-135, 10)] * 6, name="new.json") != wrong
