"""When a steering player asks for its next segment. The browser's plug-ins follow the same rule.

A forecast helps only just before a segment plays, so steering needs a short buffer, and a short
buffer is safe only on a fast link. No segment is fetched twice: a reserve at the lowest rung would
cost more bytes than steering saves.
"""

from dataclasses import dataclass

import numpy as np

from viewcast.sphere.directions import Floats


@dataclass(frozen=True)
class BufferPolicy:
    """Decide late while the link has margin, and otherwise keep the player's own deep buffer.

    The defaults come from `benchmarks/steering_networks.py tune`, on validation viewers.

    Attributes:
        margin: Steer only on a link that carries this many times the top rung's bit rate.
        lead_s: Seconds of buffer that should be left when a download ends.
        safety: Allow for a download that takes this many times as long as expected.
        max_lead_s: Further ahead than this, a forecast chooses no better than the audience.
    """

    margin: float = 8.0
    lead_s: float = 0.75
    safety: float = 2.0
    max_lead_s: float = 3.0

    def buffer_goal_s(self, throughput_bps: Floats, rung_bps: float, segment_s: float) -> Floats:
        """The seconds of buffer at which to ask for the next segment.

        Args:
            throughput_bps: Each player's own estimate, or 0 if it has none yet.
            rung_bps: The mean bit rate of the highest rung that the players may use.
            segment_s: A segment's length in seconds.

        Returns:
            One goal for each player, which is infinite where the link has no margin.

        Example:
            >>> policy = BufferPolicy(margin=4, lead_s=1, safety=2)
            >>> policy.buffer_goal_s(np.array([3e6, 8e6]), rung_bps=1e6, segment_s=4).tolist()
            [inf, 2.0]
        """
        has_margin = throughput_bps >= self.margin * rung_bps
        download_s = segment_s * rung_bps / np.maximum(throughput_bps, 1)
        return np.where(has_margin, self.lead_s + self.safety * download_s, np.inf)
