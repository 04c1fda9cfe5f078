"""Where people face in any 360° video: the source of the constants in `encoding/attention.py`.

    python benchmarks/viewing_habit.py [DATA]

Each of the five public datasets counts equally. Yaw is smoothed, as it is in an audience.
"""

import numpy as np
from public_data import TRAINING_SETS, data_argument, open_dataset

from viewcast.sphere.harmonics import on_ring


def main() -> None:
    densities = []
    for name in TRAINING_SETS:
        dataset = open_dataset(data_argument(), name)
        sums = sum(dataset.audience(video).sums.sum(axis=0) for video in dataset.traces.videos)
        ring = on_ring(sums, 24, first_deg=7.5)
        densities.append(ring / ring.sum())
    density = np.mean(densities, axis=0, dtype=float)
    by_yaw = 24 * density.sum(axis=0)
    print("Share of time by pitch band:", density.sum(axis=1).round(4).tolist())
    print("Time by 15° from the front, over the mean:", ((by_yaw + by_yaw[::-1]) / 2)[:12].round(2))


if __name__ == "__main__":
    main()
