"""The figures that `savings` gives. Every ratio is our bits over an ordinary encode's."""

from pydantic import BaseModel


class RungSavings(BaseModel):
    """Both encodes at one CRF: their bit rates, and the mean and worst 5% of views' quality."""

    crf: float
    kbps: float
    ordinary_kbps: float
    psnr_db: float
    ordinary_psnr_db: float
    worst_5_psnr_db: float
    ordinary_worst_5_psnr_db: float
    vmaf: float
    ordinary_vmaf: float


class HeightSavings(BaseModel):
    """The ratios at one height. A ratio is None where the two encodes share no quality.

    Attributes:
        height: One eye's rows of pixels.
        bits_ratio: At equal mean PSNR of the views. 0.7 is a saving of 30%.
        bits_ratio_interval: Its 95% interval, from resampling viewers. None with one viewer.
        bits_ratio_worst_5: At equal PSNR of the worst 5% of views.
        bits_ratio_vmaf: At equal mean VMAF of a sample of the views.
        bits_ratio_no_audience: `bits_ratio` of an encode that had no logs to go by.
        steered_bits_ratio: `bits_ratio` with steering, by the seconds of lead: "1", "2" and "3".
        steered_bits_ratio_worst_5: The same for the worst 5% of views.
        storage_ratio: The bytes of all versions over the ordinary encode's, at the same CRFs.
        rungs: The points of the curves, best first.
    """

    height: int
    bits_ratio: float | None
    bits_ratio_interval: tuple[float, float] | None
    bits_ratio_worst_5: float | None
    bits_ratio_vmaf: float | None
    bits_ratio_no_audience: float | None
    steered_bits_ratio: dict[str, float | None] | None = None
    steered_bits_ratio_worst_5: dict[str, float | None] | None = None
    storage_ratio: float | None = None
    rungs: list[RungSavings]


class SavingsFigures(HeightSavings):
    """The top height's ratios, which are the headline, and how they were measured.

    Attributes:
        video: The video's id.
        codec, preset, segment_s, versions: The settings of both encodes.
        part: Which viewers were held out: "test" or "val".
        audience_viewers: How many viewers the maps came from. Fewer than five count as none.
        held_out_viewers: How many viewers' views were scored.
        duration_s, measured_s: The video's length, and how much of it was encoded.
        is_sampled: Whether that was only a part.
        heights: The ratios at every height, the top one first.
    """

    video: str
    codec: str
    preset: str
    segment_s: float
    versions: int
    part: str
    audience_viewers: int
    held_out_viewers: int
    duration_s: float
    measured_s: float
    is_sampled: bool
    heights: list[HeightSavings]
