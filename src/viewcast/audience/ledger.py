"""Which viewings an audience holds, as short hashes that give back no id and no path.

The ledger lets a viewing that is given again count once, and lets a viewer be taken out again.
"""

from collections.abc import Iterable, Sequence
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from viewcast.audience.weighting import WeightedPath, weighted_paths
from viewcast.traces.fingerprints import opening_fingerprint, whole_fingerprint
from viewcast.traces.viewing import Viewing

Entries = NDArray[np.void]

ENTRY = np.dtype([("receipt", "<i8"), ("whole", "<i8"), ("group", "<i8"), ("steps", "<i4")])
"""One viewing.

- `receipt` hashes its viewer's id with how its path opens, so a longer cut of it has the same.
- `whole` is its `whole_fingerprint`.
- `group` is shared by the viewings that were weighted together, as one viewer's in one log.
- `steps` is its length. It is 0 in format 1, which summed each viewing alone and unweighted.
"""


def entries_of(own: Sequence[Viewing]) -> Entries:
    """The entries of one viewer's viewings in one log."""
    wholes = [whole_fingerprint(viewing) for viewing in own]
    receipts = [
        _digest(f"{opening_fingerprint(viewing) or whole} {viewing.viewer}")
        for viewing, whole in zip(own, wholes, strict=True)
    ]
    group = _digest(repr((receipts, wholes)))
    rows = zip(receipts, wholes, own, strict=True)
    return np.array([(receipt, whole, group, len(v.steps)) for receipt, whole, v in rows], ENTRY)


def format_1_entries(wholes: Iterable[int]) -> Entries:
    """The entries of an audience that kept only each viewing's `whole_fingerprint`."""
    return np.array([(whole, whole, row, 0) for row, whole in enumerate(sorted(wholes))], ENTRY)


def summed_paths(group: Entries, viewings: Sequence[Viewing]) -> list[WeightedPath] | None:
    """What a group added to the sums, or None unless `viewings` hold all of it.

    A viewing may have gone on since, and is then cut to the length that it had.
    """
    added = []
    for entry in group:
        cuts = (viewing.cut(slice(int(entry["steps"]) or None)) for viewing in viewings)
        if (cut := next((c for c in cuts if whole_fingerprint(c) == entry["whole"]), None)) is None:
            return None
        added.append(cut)
    if group["steps"].any():
        return weighted_paths(added)
    return [WeightedPath(cut.steps, cut.directions, None) for cut in added]


def _digest(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), "little", signed=True)
