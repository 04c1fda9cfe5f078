"""Turns a posted viewing into sums that hold no id, by the importer's own checks."""

from hashlib import blake2b

import numpy as np
import polars as pl

from viewcast.audience.sums import Audience
from viewcast.datasets.reading import read_with_findings
from viewcast.errors import ViewcastError
from viewcast.logs.conventions import Convention
from viewcast.serving.messages import ViewingPost
from viewcast.serving.viewers import check_poses


def summarise(post: ViewingPost, convention: Convention, key: str) -> tuple[Audience, bytes]:
    """The post as an audience, and a receipt that a retry of it will share.

    The receipt hashes every number too, so it cannot be matched to a guessed id or key.
    """
    if not post.samples:
        raise ViewcastError("samples is empty. Post the whole viewing.")
    names = ["time", *convention.fields]
    numbers = np.array([[sample[name] for sample in post.samples] for name in names])
    check_poses(convention, numbers[1:].T)
    frame = pl.DataFrame(dict(zip(names, numbers, strict=True))).with_columns(
        video=pl.lit("posted"), viewer=pl.lit("anyone")
    )
    clocks = [sample.get("clock") for sample in post.samples]
    if None not in clocks:
        frame = frame.with_columns(clock=pl.Series(clocks, dtype=pl.Float64))
    try:
        # What the importer would ask about, the service's convention has settled.
        traces, _ = read_with_findings(
            frame,
            form=convention.form or "yaw-pitch",
            angles=convention.angles or ("degrees" if "yaw" in names else None),
            axes=convention.axes or ("viewcast" if convention.form == "vector" else None),
            flip=convention.flip,
            yaw_offset=convention.yaw_offset_deg,
            time_unit=convention.time_unit,
        )
    except ViewcastError as error:
        message = str(error).replace("the data frame", "samples")
        raise ViewcastError(message.replace("`viewcast import`", "`viewcast serve`")) from None
    named = f"{len(post.video)}:{post.video}{len(key)}:{key}".encode()
    receipt = blake2b(named + numbers.astype("<f8").tobytes(), digest_size=16).digest()
    return Audience(post.video).add(traces.viewings("posted")), receipt
