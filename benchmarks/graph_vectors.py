"""Write docs/graph-vectors.json, the test vectors of the bundled `crowd`, from generated viewers.

python benchmarks/graph_vectors.py

Run it again whenever the bundled weights change.
"""

import base64
import json
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime

import viewcast
from viewcast.forecasting.audience_pages import audience_page, read_audience_pages
from viewcast.forecasting.loading import export_graphs
from viewcast.forecasting.tracker import gather
from viewcast.models.graph import graph_inputs
from viewcast.synthetic.viewers import generate_traces

VECTORS = Path(__file__).parents[1] / "docs" / "graph-vectors.json"
KEPT_STEP = 9
"""Of `mixture` and `shares`, which are large, only the forecast for 2 s ahead is kept."""


def rounded(values: np.ndarray) -> list:
    return values.astype(float).round(5).tolist()


def case(name: str, session, times: np.ndarray, page: bytes | None, has_gaze: bool) -> dict:
    """A head that swings across the seam. The graph's inputs are those of its second forecast."""
    yaw, pitch = (330 + 60 * np.sin(times / 2)) % 360 - 180, 20 * np.cos(times)
    poses = rounded(np.column_stack([times, yaw, pitch]))
    gaze = [12.0, -4.0] if has_gaze else None
    tracker = viewcast.load().track(read_audience_pages([page] if page else []))
    for number, (time, *head) in enumerate(poses):
        tracker.observe(time, *head, gaze=gaze and tuple(np.add(head, gaze)))
        if number == len(poses) - 5:
            tracker.forecast()
    inputs = graph_inputs(gather([tracker], with_gaze=True, with_roll=False)[0])
    inputs = {name: np.array(rounded(values), np.float32) for name, values in inputs.items()}
    state, path, mixture, shares = session.run(["new_state", "path", "mixture", "shares"], inputs)
    return {
        "name": name,
        "poses": poses,
        "gaze_less_head": gaze,
        "page": page and base64.b64encode(page).decode(),
        "inputs": {name: rounded(values) for name, values in inputs.items()},
        "outputs": {
            "new_state": rounded(state),
            "path": rounded(path),
            "mixture": rounded(mixture[0, :, KEPT_STEP]),
            "shares": rounded(shares[0, KEPT_STEP]),
        },
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        session = onnxruntime.InferenceSession(export_graphs("crowd", Path(folder, "m.onnx"))[0])
    audience = viewcast.Audience.from_traces(generate_traces(videos=1, viewers=12, seconds=20))
    with_a_gap = np.concatenate([np.arange(0.05, 3, 0.13), np.arange(5, 9, 0.13)])
    vectors = {
        "about": (
            "Generated test vectors of the bundled crowd; see graph.md. `poses` (time, yaw, pitch) "
            "and `page` (base 64) lead to `inputs`, if a forecast is also made at the fifth pose "
            "from the end. `mixture` and `shares` hold only the step of index `step`."
        ),
        "step": KEPT_STEP,
        "cases": [
            case("alone, just begun, with gaze", session, np.arange(1, 2.5, 0.13), None, True),
            case(
                "an audience and a gap", session, with_a_gap, audience_page(audience, 0, 20), False
            ),
        ],
    }
    VECTORS.write_text(json.dumps(vectors, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
