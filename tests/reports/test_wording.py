import json

import numpy as np
import polars as pl
import pytest
from builders import rows, wandering

import viewcast as vc
from viewcast.reports.evaluation import drawn_model
from viewcast.reports.evaluation_verdict import verdict
from viewcast.reports.names import short_names
from viewcast.reports.simulation_verdict import cautions, describe, explanation, headline
from viewcast.synthetic.viewers import generate_traces

TRACES = wandering(("a",), viewers=20)


def verdict_of(evaluation):
    return verdict(evaluation, short_names(evaluation.scores))


def test_the_verdict_names_the_winner_and_its_lead_in_degrees():
    evaluation = vc.evaluate(wandering(viewers=40), ["last-pose", "audience"])
    held, best = (np.degrees(figures["long_od"]) for figures in evaluation.summary().values())
    said = verdict_of(evaluation)
    assert f"audience wins: it misses by {best:.1f}°" in said
    assert f"{held - best:.1f}° less than last-pose (95% interval over viewers" in said


def test_models_that_cannot_be_told_apart_tie():
    time = np.arange(100) / 5
    # Half of the viewers turn steadily, which suits linear, and half sway, which suits last-pose.
    yaws = [8 * time if n % 2 else 20 * np.sin(time) for n in range(12)]
    traces = pl.concat(rows("a", str(n), time, yaw, 0.0) for n, yaw in enumerate(yaws))
    split = {"train": {"viewers": ["0", "1"]}, "test": {"viewers": [str(n) for n in range(2, 12)]}}
    assert " tie: " in verdict_of(vc.evaluate(traces, ["last-pose", "linear"], split=split))


def test_the_examples_are_a_models_even_where_a_baseline_wins():
    evaluation = vc.evaluate(generate_traces(1, 20, 20), ["audience", "crowd", "last-pose"])
    evaluation.scores["audience"].od[:] = 0
    assert drawn_model(evaluation) == "crowd"
    assert drawn_model(vc.evaluate(TRACES, ["last-pose", "audience"])) == "audience"


def simulated(tmp_path, network, **options):
    (path := tmp_path / "link.txt").write_text(network)
    return vc.simulate(TRACES, "1000,2000,4000,8000", path, "linear", tiles=(2, 4), **options)


@pytest.mark.parametrize(
    ("network", "words"),
    [
        ("0 4", "how other networks differ"),
        ("0 80", "No policy uses more than"),
        ("0 0.3", "Check all the units"),
        ("0 0.3\n80 40", "These networks start slowly: they carry 0.3 Mbit/s"),
    ],
)
def test_a_network_far_from_the_ladder_is_pointed_out(tmp_path, network, words):
    assert words in cautions(simulated(tmp_path, network))[-1]


def test_the_saving_has_an_interval_and_is_squared_with_the_megabits(tmp_path):
    simulation = simulated(tmp_path, "0 4")
    names, summary = short_names(simulation.scores), simulation.summary()
    saved, (low, high) = summary["linear"]["bits_saved"], summary["linear"]["bits_saved_interval"]
    assert low < saved < high
    assert f"needs {saved:.0%} fewer bits" in headline(simulation, names)
    assert f"(95% interval over viewers: {low:.0%} to {high:.0%})." in headline(simulation, names)
    fewer = abs(1 - summary["linear"]["megabits"] / summary["uniform"]["megabits"])
    assert f"linear downloaded {fewer:.0%}" in explanation(simulation, names)[0]
    assert "4 Mbit/s" in describe(simulation)


def test_a_saving_is_never_announced_without_the_stalls_that_it_costs(tmp_path):
    simulation = simulated(tmp_path, "0 4")
    simulation.scores["linear"]["stall_s"] += 2
    assert "but it stalls more: for 2.00 s" in headline(simulation, short_names(simulation.scores))


def test_evaluate_takes_another_grid_and_view(cli, tmp_path):
    TRACES.frame.write_parquet(log := tmp_path / "views.parquet")
    options = ("evaluate", log, "--model", "last-pose", "--json")
    given = json.loads(cli(*options, "--tiles", "4x8", "--fov", "120x90").out)["last-pose"]
    expected = vc.evaluate(TRACES, "last-pose", tiles=(4, 8), fov=(120, 90)).summary()["last-pose"]
    assert given["long_iou"] == pytest.approx(expected["long_iou"], abs=0.1)
    assert abs(given["long_iou"] - json.loads(cli(*options).out)["last-pose"]["long_iou"]) > 1
