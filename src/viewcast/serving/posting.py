"""Turns a posted viewing into sums that hold no id, by the importer's own checks."""

from hashlib import blake2b

import numpy as np
import polars as pl

from viewcast.audience.sums import Audience
from viewcast.datasets.reading import read_with_findings
from viewcast.errors import ViewcastError, option
from viewcast.logs.conventions import Convention
from viewcast.serving.messages import ViewingPost
from viewcast.serving.stretches import sum_by_stretch
from viewcast.serving.viewers import check_poses
from viewcast.sphere.directions import Floats
from viewcast.traces.motion import MotionFault, motion_fault
from viewcast.traces.viewing import Viewing

_RECEIPT_BYTES = 16


def read_post(post: ViewingPost, convention: Convention, key: str) -> tuple[list[Audience], bytes]:
    """Check and resample one viewer's post.

    Args:
        post: The video's id and the samples.
        convention: How the samples are written.
        key: The request's `Idempotency-Key`, or "".

    Returns:
        An audience for each stretch that was watched, or none if the headset lay unworn, and a
        receipt that a retry will share. The receipt hashes every number too, so it cannot be
        matched to a guessed id or key.

    Raises:
        ViewcastError: A sample is impossible, or the view does not move as a person's does.
    """
    if not post.samples:
        raise ViewcastError("samples is empty. Post the whole viewing.")
    names = ["time", *convention.fields]
    numbers = np.array([[sample[name] for sample in post.samples] for name in names])
    check_poses(convention, numbers[1:].T)
    columns = dict(zip(names, numbers, strict=True))
    clocks = [sample.get("clock") for sample in post.samples]
    if None not in clocks:
        columns["clock"] = np.array(clocks, np.float64)
    viewings = _resampled(columns, convention)
    if (fault := motion_fault(viewings)) is not None:
        is_angles = fault is MotionFault.LIKE_RADIANS
        cure = option("angles", "radians") if is_angles else option("time_unit")
        raise ViewcastError(f"samples: {fault.value}. Convert them, or use {cure}.")
    named = f"{len(post.video)}:{post.video}{len(key)}:{key}".encode()
    receipt = blake2b(named + numbers.astype("<f8").tobytes(), digest_size=_RECEIPT_BYTES).digest()
    return sum_by_stretch(post.video, viewings), receipt


def _resampled(columns: dict[str, Floats], convention: Convention) -> list[Viewing]:
    frame = pl.DataFrame(columns).with_columns(video=pl.lit("posted"), viewer=pl.lit("anyone"))
    # What the importer would ask about, the service's convention has settled.
    traces, _ = read_with_findings(
        frame,
        name="samples",
        form=convention.form or "yaw-pitch",
        angles=convention.angles or ("degrees" if "yaw" in columns else None),
        axes=convention.axes or ("viewcast" if convention.form == "vector" else None),
        flip=convention.flip,
        yaw_offset=convention.yaw_offset_deg,
        time_unit=convention.time_unit,
    )
    return traces.viewings("posted")
