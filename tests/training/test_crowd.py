"""`crowd` with content, and with teachers."""

from itertools import islice

import numpy as np
import polars as pl
import pytest
import torch
from builders import degrees_apart, replay, rows, wandering
from scipy import stats

import viewcast as vc
from viewcast.evaluation.dataset import Dataset
from viewcast.evaluation.splits import Split
from viewcast.forecasting.loading import export_graphs
from viewcast.forecasting.runs import RunConfig
from viewcast.models.crowd.cues import MAPS, Cues
from viewcast.models.crowd.features import VERSIONS
from viewcast.models.crowd.losses import draw
from viewcast.models.crowd.model import Crowd
from viewcast.models.inputs import viewer_inputs
from viewcast.models.network import Preset
from viewcast.models.observations import VideoContext, observe
from viewcast.sphere.directions import wrap_deg
from viewcast.training import job
from viewcast.training.content_trust import clearly_lower, judged_videos
from viewcast.training.objective import batch_loss
from viewcast.training.sampling import WindowSampler
from viewcast.training.teaching import Teachers

STEPS = 200
QUICK = {"batch_size": 128, "validation_windows": 300}


def chased_spots(folder, shown):
    """Viewers who turn to a spot that jumps every 3 s. The maps show it, or another one."""
    rng, time, tables = np.random.default_rng(0), np.arange(STEPS) / 5, []
    for video in "abcdefghi":
        spots, decoys = rng.uniform(-180, 180, (2, STEPS // 15 + 1)).repeat(15, axis=1)[:, :STEPS]
        apart = np.radians(np.arange(192) * 1.875 - 179 - (spots if shown else decoys)[:, None])
        vc.Content(np.exp(20 * (np.cos(apart) - 1))[:, None].repeat(96, 1)).save(folder / video)
        path = np.convolve(np.unwrap(spots, period=360), np.ones(4) / 4)[:STEPS]
        tables += [rows(video, str(n), time, path + rng.normal(0, 5, STEPS), 0) for n in range(7)]
    return Dataset.open(vc.Traces(pl.concat(tables)), content=folder)


@pytest.mark.parametrize("shown", [True, False])
def test_content_counts_only_where_it_helps_on_videos_that_training_did_not_see(tmp_path, shown):
    dataset = chased_spots(tmp_path / "content", shown)
    run = vc.train("crowd", dataset, tmp_path / "run", steps=120, settings=QUICK)
    blind = Dataset(dataset.traces, dataset.split)
    seeing, unseeing = (
        vc.evaluate(data, run, audience_size=0).summary()[str(run)]["long_od"]
        for data in (dataset, blind)
    )
    assert RunConfig.read(run).training.content_counts.startswith("never") != shown
    assert seeing < 0.8 * unseeing if shown else seeing == unseeing


def test_the_maps_of_judged_videos_never_reach_training(tmp_path, monkeypatch):
    dataset = chased_spots(tmp_path / "content", shown=False)
    assert judged_videos(dataset) == {"a", "d", "g"}
    for video in "bcefhi":
        vc.Content(np.full((STEPS, 96, 192), 0.5)).save(tmp_path / "content" / video)
    drawn = []

    def draw_only(network, batches, *_, **__):
        drawn.extend(batch["saliency"].max() for batch in islice(batches(0, 0), 4))
        raise KeyboardInterrupt

    monkeypatch.setattr(job, "fit", draw_only)
    with pytest.raises(KeyboardInterrupt):
        vc.train("crowd", dataset.traces, tmp_path / "run", content=tmp_path / "content")
    assert max(drawn) == pytest.approx(0.5, abs=0.01)


def test_content_of_one_video_is_refused(tmp_path):
    traces = chased_spots(tmp_path / "content", shown=True).traces.select(videos="a")
    with pytest.raises(vc.ViewcastError, match="two videos or more"):
        vc.train("crowd", traces, tmp_path / "run", content=tmp_path / "content")


def test_cues_turn_with_the_viewer_and_stop_at_the_limit():
    torch.manual_seed(0)
    cues = Cues(sectors=12, width=8)
    torch.nn.init.normal_(cues.add.weight)
    maps = {name: torch.rand(1, w.steps, w.rows, w.cols) for name, w in MAPS.items()}
    nobody = torch.zeros(1)
    ahead = cues(cues.encode(maps), torch.tensor([[1.0, 0.0]]), nobody)
    to_the_right = {name: values.roll(6, dims=3) for name, values in maps.items()}
    turned = cues(cues.encode(to_the_right), torch.tensor([[0.0, 1.0]]), nobody)
    assert torch.allclose(ahead, turned, atol=1e-4)

    viewing, *others = wandering(["a"]).viewings("a")
    cues.most_viewers.fill_(5)
    for size in (5, 6):
        seen = observe([(viewing, np.array([50]))], VideoContext(vc.Audience().add(others[:size])))
        own = torch.as_tensor(viewer_inputs(vc.load().config.signature, seen)["own"])
        now = own[:, VERSIONS[1].viewers_now()]
        assert now.item() == pytest.approx(size / (size + 8))
        assert cues(cues.encode(maps), torch.tensor([[1.0, 0.0]]), now).any() == (size == 5)


def test_a_gain_on_one_video_alone_is_not_clear():
    same = [np.ones(50)] * 8
    assert not clearly_lower([np.zeros(50), *same[1:]], same)
    assert clearly_lower([errors - 0.01 for errors in same], same)


def test_draws_have_the_mixtures_distribution():
    torch.manual_seed(0)
    fields = torch.tensor([[0.3, 0.7], [-50, 40], [0, 10], [5, 12], [2, 2]])
    yaw, _ = draw(fields[None, :, None].expand(4000, -1, -1, -1))

    def below(x):
        return 0.3 * stats.logistic.cdf(x, -50, 5) + 0.7 * stats.logistic.cdf(x, 40, 12)

    assert stats.kstest(yaw[:, 0], below).pvalue > 0.01


def still_viewers():
    time = np.arange(100) / 5
    return pl.concat(rows("v", str(n), time, 30 * n + np.sin(time + n), 0) for n in range(8))


def test_a_student_takes_on_its_teachers_doubt():
    # These viewers hardly move, so any doubt that the student has is the teacher's.
    dataset = Dataset.open(vc.Traces(still_viewers()))
    drawn = next(WindowSampler([dataset], Crowd.signature, Preset(batch_size=64), "none", 0)(0, 0))
    batch = {name: torch.as_tensor(values) for name, values in drawn.items()}

    def strays_deg(network):
        mixture = network.eval()(batch["ring"], batch["own"])["mixture"].detach()
        return np.abs(wrap_deg(draw(mixture.repeat(20, 1, 1, 1))[0][:, -1].numpy())).mean()

    def trained(loss):
        torch.manual_seed(0)
        optimizer = torch.optim.Adam((student := Crowd()).parameters(), 2e-3)
        for _ in range(80):
            optimizer.zero_grad()
            loss(student, batch).backward()
            optimizer.step()
        return strays_deg(student)

    teacher = strays_deg(vc.load(runtime="torch").model.runner.network)
    assert trained(Teachers(["crowd", "crowd"])) == pytest.approx(0.8 * teacher, rel=0.3)
    assert trained(batch_loss) < 0.3 * teacher


def test_a_student_counts_as_having_seen_what_its_teachers_have(cli, tmp_path):
    dataset = Dataset.open(vc.Traces(still := still_viewers()))
    options = {"preset": "base", "steps": 2, "settings": QUICK}
    run = vc.train("crowd", dataset, tmp_path / "taught", teachers=["crowd"], **options)
    assert RunConfig.read(run).fingerprints > vc.load().config.fingerprints

    other = Dataset.open(dataset.traces, Split.by_viewer(dataset.traces.viewers, seed=3))
    with pytest.raises(vc.ViewcastError, match="was trained on"):
        vc.train("crowd", other, tmp_path / "leak", preset="base", teachers=[run])
    still.write_parquet(table := tmp_path / "views.parquet")
    refused = cli("train", "crowd", table, "--teacher", "diffvp", "-o", tmp_path / "wrong")
    assert "cannot teach" in refused.err


def test_a_run_that_reads_content_exports_as_one_graph_with_its_encoder(tmp_path):
    dataset = chased_spots(tmp_path / "content", shown=True)
    run = vc.train("crowd", dataset, tmp_path / "run", steps=1, settings=QUICK)
    graph, _ = export_graphs(run, tmp_path / "m.onnx")
    content, viewing = vc.Content.load(tmp_path / "content" / "a"), dataset.traces.viewings("a")[0]
    first, *others = (
        replay(predictor.track(content=content), viewing, 40).forecast()
        for predictor in (vc.load(run, runtime="torch"), vc.load(run), vc.load(graph))
    )
    assert max(degrees_apart(first, other) for other in others) < 0.05
