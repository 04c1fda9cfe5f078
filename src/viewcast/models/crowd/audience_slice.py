"""The slice of an audience that `crowd` reads: its sums in 13 spans of time around the present."""

import numpy as np

from viewcast.audience.sums import Audience
from viewcast.models.observations import Observations
from viewcast.sphere.directions import Floats, Ints
from viewcast.sphere.harmonics import ORDERS

EDGES = np.array([-300, -50, -15, -10, -5, 0, 5, 10, 15, 20, 25, 35, 75, 300])
"""In steps from the present. A span runs from after one edge up to and with the next."""
REACH_STEPS = int(EDGES[-1])
"""How far from the present the audience is read, either way."""
CHANNELS = 3
"""Each sample counts by 1, by its pitch and by its pitch squared, with pitch in right angles."""
NUMBERS = CHANNELS * 2 * len(ORDERS)
"""Each channel holds the cosine and sine of 0 to 8 times the yaw."""
SLICE_SHAPE = (len(EDGES) - 1, NUMBERS)


def totals_until(audience: Audience, steps: Ints) -> Floats:
    """(..., 54): the audience's numbers, summed up to and with each of the media `steps`."""
    totals = audience.running_totals
    return totals.take(steps - (audience.first_step - 1), 0, mode="clip")


def audience_slices(observations: Observations) -> Floats:
    """(n, 13, 54): the graph's input `audience`."""
    slices = np.zeros((len(observations.step), *SLICE_SHAPE), np.float32)
    for scene, rows, steps in observations.media_steps(EDGES):
        if scene.audience is not None:
            # Hours of totals need doubles, so they are subtracted here and not in the graph.
            totals = totals_until(scene.audience, steps)
            slices[rows] = totals[:, 1:] - totals[:, :-1]
    return slices
