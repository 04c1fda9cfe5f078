"""The one graph, against closed forms, the `onnx` package and the published vectors."""

import base64
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from builders import degrees_apart, replay, wandering
from scipy.signal import lfilter

import viewcast as vc
from viewcast.forecasting.audience_pages import read_audience_pages
from viewcast.forecasting.loading import export_graphs
from viewcast.forecasting.runs import BUNDLED, RunConfig
from viewcast.forecasting.torch_runner import load_network
from viewcast.models.crowd import features
from viewcast.models.crowd.model import Crowd
from viewcast.models.graph import features_session, graph_inputs
from viewcast.models.inputs import viewer_inputs
from viewcast.models.memory import DECAYS, MEMORY_SHAPE, memory_session
from viewcast.models.observations import VideoContext, observe
from viewcast.onnx_graphs import GraphBuilder, Session, drop_output
from viewcast.onnx_schema import OnnxModel
from viewcast.sphere import tiles
from viewcast.sphere.directions import from_yaw_pitch, to_yaw_pitch, turn, wrap_deg

VECTORS = json.loads((Path(__file__).parents[2] / "docs" / "graph-vectors.json").read_text())
CASES = pytest.mark.parametrize("case", VECTORS["cases"], ids=lambda case: case["name"])
VIEWING, *OTHERS = wandering(["a"]).viewings("a")
COMMON_OPERATORS = (
    "Abs Add Asin Asinh Atan Cast Clip Concat Cos CumSum Div Exp Floor Gather Gelu Gemm Identity "
    "Less Log MatMul Mul ReduceL2 ReduceMax ReduceSum Reshape Round Slice Softmax Split Sqrt Sub "
    "Tanh Transpose Unsqueeze Where"
)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    return export_graphs("crowd", tmp_path_factory.mktemp("graph") / "crowd.onnx")[0]


def test_the_exported_graph_is_valid_small_and_of_common_operators(exported):
    model = onnx.load(exported)
    onnx.checker.check_model(model, full_check=True)
    assert {node.op_type for node in model.graph.node} <= set(COMMON_OPERATORS.split())
    assert exported.stat().st_size < 1.5e6


@CASES
def test_the_exported_graph_gives_the_published_vectors(exported, case):
    inputs = {name: np.array(values, np.float32) for name, values in case["inputs"].items()}
    expected = {name: np.array(values) for name, values in case["outputs"].items()}
    state, path, mixture, shares = onnxruntime.InferenceSession(exported).run([*expected], inputs)
    assert state == pytest.approx(expected["new_state"], abs=0.005)
    assert path == pytest.approx(expected["path"], abs=0.05)
    assert mixture[0, :, VECTORS["step"]] == pytest.approx(expected["mixture"], abs=0.05)
    assert shares[0, VECTORS["step"]] == pytest.approx(expected["shares"], abs=0.001)


@CASES
def test_a_tracker_gives_the_published_vectors(case):
    pages = [base64.b64decode(case["page"])] if case["page"] else []
    tracker, eyes = vc.load().track(read_audience_pages(pages)), case["gaze_less_head"]
    for time, *head in case["poses"]:
        tracker.observe(time, *head, gaze=eyes and tuple(np.add(head, eyes)))
    forecast, expected = tracker.forecast(), case["outputs"]
    path = np.column_stack([forecast.yaw, forecast.pitch])
    assert path == pytest.approx(np.array(expected["path"][0]), abs=0.05)
    shares = forecast.tile_shares(12, 24, (100, 100))[VECTORS["step"]]
    assert shares == pytest.approx(np.array(expected["shares"]), abs=0.001)


def test_the_memory_is_fading_sums_of_each_steps_numbers():
    poses = np.random.default_rng(0).uniform([-700, -90], [700, 90], (31, 2))
    now, before = from_yaw_pitch(*poses[1:].T), from_yaw_pitch(*poses[:-1].T)
    speed = np.linalg.norm(now - before, axis=1)
    waves = np.exp(1j * np.radians(poses[1:, :1]) * np.arange(9)).view(float)
    habits = [now[:, 2], now[:, 2] ** 2, np.cross(now, before)[:, 2], speed, speed**0.5]
    added = np.column_stack([waves, *habits])
    expected = [lfilter([1], [1, -float(decay)], added, axis=0)[-1] for decay in DECAYS]

    state = np.zeros((1, *MEMORY_SHAPE), np.float32)
    for steps in np.split(np.hstack([poses[1:], poses[:-1]]), [1, 1, 12]):
        padded = np.pad(steps, ((2, 1), (0, 0)), constant_values=77)[None].astype(np.float32)
        mask = np.pad(np.ones(len(steps), np.float32), (2, 1))[None, :, None]
        state = memory_session()({"state": state, "new_poses": padded, "new_mask": mask})
        state = state["new_state"]
    assert state[0] == pytest.approx(np.array(expected), abs=0.001)


def test_the_blocks_hold_what_they_are_named_for():
    seen = observe([(VIEWING, np.array([50]))], VideoContext(vc.Audience().add(OTHERS[:3])))
    own, blocks = features_session(1)(graph_inputs(seen))["own"][0], features.VERSIONS[1]
    recent = VIEWING.directions[36:51]
    turned = turn(recent, -to_yaw_pitch(recent[-1])[0])
    assert len(own) == blocks.size("own") == 143
    assert own[blocks.place("directions")] == pytest.approx(turned.ravel(), abs=1e-5)
    moves = np.arcsinh(20 * np.diff(turned, axis=0))
    assert own[blocks.place("moves")] == pytest.approx(moves.ravel(), abs=1e-4)
    assert own[blocks.place("known")] == 1
    assert own[blocks.viewers_now()] == pytest.approx(3 / 11)


def test_an_input_is_added_as_a_new_version_which_old_weights_never_read(monkeypatch):
    pitch = features.FeatureBlock("pitch", 1, lambda v: v.from_history(lambda poses: poses[-1, 1]))
    first = features.VERSIONS[1]
    monkeypatch.setitem(features.VERSIONS, 98, first._replace(own=(*first.own, pitch)))
    network, seen = Crowd(features=98), observe([(VIEWING, np.array([50]))], VideoContext())
    own = viewer_inputs(network.signature, seen)["own"]
    assert own.shape == (1, network.motion.in_features) == (1, 144)
    assert own[0, -1] == pytest.approx(to_yaw_pitch(VIEWING.directions[50])[1], abs=1e-3)

    # The same sizes in another order would load without a word, but for the version.
    monkeypatch.setitem(features.VERSIONS, 99, first._replace(own=first.own[::-1]))
    config = RunConfig.read(BUNDLED / "crowd")
    config.network["features"] = 99
    with pytest.raises(vc.ViewcastError, match="trained on version 1"):
        load_network(BUNDLED / "crowd", config)


def test_features_of_a_later_release_are_refused(tmp_path):
    run = shutil.copytree(BUNDLED / "crowd", tmp_path / "run")
    config = json.loads((run / "config.json").read_text())
    config["signature"]["features"] = 50
    (run / "config.json").write_text(json.dumps(config))
    with pytest.raises(vc.ViewcastError, match=r"version 50 .* Upgrade"):
        vc.load(run)


def test_a_viewer_who_spins_for_minutes_is_forecast_like_one_who_just_began():
    def forecast(turns):
        tracker = vc.load("linear").track()
        for step in range(turns * 20 + 1):
            tracker.observe(step / 5, wrap_deg(np.float64(18 * step)), 10)
        return vc.load("linear").track(state=tracker.state()).forecast()

    assert max(degrees_apart(forecast(1), forecast(turns)) for turns in (2, 3, 60)) < 0.01


def test_forecasts_on_the_way_do_not_change_a_later_one():
    asked, unasked = vc.load().track(), vc.load().track()
    for time in np.arange(0, 20, 0.07):
        for tracker in (asked, unasked):
            tracker.observe(time, 170 + 60 * np.sin(time), 20 * np.cos(time))
        asked.forecast()
    assert degrees_apart(asked.forecast(), unasked.forecast()) < 0.02


def test_a_state_of_version_1_goes_on():
    tracker = replay(vc.load().track(), VIEWING, 40)
    head, rows = np.split(np.frombuffer(tracker.state()).copy(), [16 + 3 * 23])
    clock, roll, yaw, pitch, _, _ = rows.reshape(-1, 6).T
    vectors, head[0] = from_yaw_pitch(yaw, pitch), 1
    state = np.concatenate([head, np.column_stack([clock, vectors, roll, vectors]).ravel()])
    resumed = vc.load().track(state=state.tobytes())
    assert degrees_apart(resumed.forecast(), tracker.forecast()) < 0.01


def test_a_forecast_needs_no_table_library_reader_or_training_library():
    blocked = "polars av onnx torch viewcast.logs viewcast.datasets viewcast.traces.table"
    program = f"""
import sys
sys.modules.update(dict.fromkeys({blocked!r}.split()))
import viewcast as vc
tracker = vc.load().track(vc.Audience())
tracker.observe(0, 10, 0)
assert abs(tracker.forecast().segment(4, 4, 6, 12).share.sum() - 1) < 0.01
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_projector_that_is_held_is_not_built_again():
    held = tiles.tile_projector(2, 3, 90, "any")
    tiles._recently_used.cache_clear()
    assert tiles.tile_projector(2, 3, 90, "any") is held


def test_a_function_that_is_not_linear_is_refused():
    with pytest.raises(ValueError, match="not linear"):
        GraphBuilder().input("x", "n", 3).linear(np.abs, 3)


def test_a_network_with_a_branch_can_be_embedded_and_pruned():
    network = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 20]>
        network (float[1] x) => (float[1] y) {
            twice = Add(x, x)
            flag = Cast<to = 9>(x)
            y = If(flag) <then_branch = a () => (float[1] p) {p = Neg(twice)},
                          else_branch = b () => (float[1] q) {q = Abs(x)}>
        }""")
    graph = GraphBuilder()
    x = graph.input("x", 1)
    y = graph.embed(OnnxModel.FromString(network.SerializeToString()), {"x": x + 1})["y"]
    model = graph.model(y=y, unused=x.op("Exp"))
    drop_output(model, "unused")
    assert "Exp" not in [node.op_type for node in model.graph.node]
    assert Session(model)({"x": np.array([2], np.float32)}) == {"y": -6}
