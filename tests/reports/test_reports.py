import pytest
from builders import wandering

import viewcast as vc
from viewcast.reports.evaluation import examples_figure
from viewcast.reports.simulation_verdict import caution, headline

TRACES = wandering(("a",))


def test_the_examples_are_the_best_models_and_not_the_baselines():
    evaluation = vc.evaluate(TRACES, ["last-pose", "audience"])
    held, best = (figures["long_od"] for figures in evaluation.summary().values())
    assert best < held
    assert examples_figure(evaluation).axes[-1].get_ylabel().startswith("audience:")


@pytest.mark.parametrize(
    ("mbps", "opening"), [(4, ""), (80, "uniform uses"), (0.3, "uniform stal")]
)
def test_a_network_far_from_the_ladder_is_pointed_out(tmp_path, mbps, opening):
    (network := tmp_path / "link.txt").write_text(f"0 {mbps}\n")
    simulation = vc.simulate(TRACES, "1000,2000,4000,8000", network, "linear", tiles=(2, 4))
    assert caution(simulation)[:12] == opening
    assert f"{mbps} Mbit/s" in simulation.description
    assert f"linear saves {simulation.summary()['linear']['bits_saved']:z.0%}" in headline(
        simulation
    )
