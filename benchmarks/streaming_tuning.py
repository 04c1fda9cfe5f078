"""Search each policy's settings for the best QoE, on `val` viewers and the tuning networks.

python benchmarks/streaming_tuning.py DATA [POLICY]...
"""

import sys
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

import viewcast as vc
from viewcast.adaptation.loading import load_manifest
from viewcast.adaptation.plans import make_plan
from viewcast.evaluation.dataset import Dataset
from viewcast.simulation.bandwidth import Links, NetworkTrace
from viewcast.simulation.expected_shares import ForecastShares
from viewcast.simulation.network_files import read_networks
from viewcast.simulation.scores import score
from viewcast.simulation.tile_player import replay
from viewcast.simulation.tile_policies import BufferAware, Planned, Pyramid, Uniform
from viewcast.simulation.tile_replays import one_rung_yardstick
from viewcast.simulation.viewed_tiles import ViewedTiles, within

VIDEO, FOV, BUFFER_S = "exp1_2", (100, 100), 40
TUNING_TRACES = 20
"""The first of each folder, by name. Results are reported on the others."""
OWN_SETTINGS = (
    "thrift",
    "upgrade_lead_s",
    "upgrade_price",
    "upgrade_haste",
    "idle_price",
    "patience",
)
STEPS = (1.5, 1.2)


def tuning_links(data):
    fcc = [read_networks(data / "network" / name)[:TUNING_TRACES] for name in ("fcc_hd", "fcc_sd")]
    # At full speed, 4G carries the top rung and leaves nothing to decide.
    ghent = read_networks(data / "network/ghent_4g")[:TUNING_TRACES]
    slowed = [replace(trace, bits_per_s=trace.bits_per_s / 4) for trace in ghent]
    steady = [
        NetworkTrace("steady", np.ones(1), np.array([mbps * 1e6]), np.array([0.02]))
        for mbps in (2.5, 3, 4, 6, 9, 14)
    ]
    return Links([*fcc[0], *fcc[1], *slowed, *steady])


def tune(policy, viewed, links, most_stall_s=np.inf):
    """Scale one setting at a time, in ever smaller steps, while that helps."""
    own = {name: value for name in OWN_SETTINGS if (value := getattr(policy, name, None))}
    control = asdict(policy.controller)

    yardstick = one_rung_yardstick(viewed, policy.manifest)

    def measure(settings):
        controller = replace(policy.controller, **{name: settings[name] for name in control})
        tried = replace(policy, controller=controller, **{name: settings[name] for name in own})
        scores = score(replay(viewed, links, tried), viewed, yardstick)
        qoe, stall_s = scores["qoe"].mean(), scores["stall_s"].mean()
        return qoe - 0.2 * max(stall_s - most_stall_s, 0), stall_s

    best = own | control
    result = start = measure(best)
    for step in STEPS:
        for name in best:
            for factor in (step, 1 / step):
                moved = False
                while True:
                    tried = best | {name: best[name] * factor}
                    if (found := measure(tried))[0] < result[0] + 5e-4:
                        break
                    best, result, moved = tried, found, True
                if moved:
                    break
    print(f"  QoE {start[0]:.3f} as shipped; {result[0]:.3f}, with {result[1]:.1f} s of stalls, at")
    print("  " + ", ".join(f"{name}={value:.3g}" for name, value in best.items()), flush=True)


def main(data, names):
    dataset = Dataset.open(data / "traces/wu.parquet", data / "splits/wu.json")
    manifest = load_manifest(data / "tiles/sabre360/movie360.json")
    viewings = [within(viewing, manifest) for viewing in dataset.viewings("val")[VIDEO]]
    viewed, audience = ViewedTiles(viewings, manifest, FOV), dataset.audience(VIDEO)
    crowd, last_pose = (
        ForecastShares(viewed, predictor, predictor.scene(audience))
        for predictor in map(vc.load, ("crowd", "last-pose"))
    )
    policies = {
        "uniform": Uniform(manifest, BUFFER_S),
        "plan": Planned(manifest, BUFFER_S, make_plan(audience, manifest, fov=FOV)),
        "pyramid": Pyramid(manifest, BUFFER_S, viewed),
        "crowd": BufferAware(manifest, BUFFER_S, crowd),
        "last-pose": BufferAware(manifest, BUFFER_S, last_pose),
    }
    links = tuning_links(data)
    uniform_stall_s = replay(viewed, links, policies["uniform"]).stall_s.mean()
    for name in names or policies:
        print(name)
        # The buffer-aware controller must also stall less than uniform does.
        is_bound = isinstance(policies[name], BufferAware)
        tune(policies[name], viewed, links, 0.98 * uniform_stall_s if is_bound else np.inf)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
