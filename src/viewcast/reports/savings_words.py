"""What `savings` found, in sentences and table rows. The command and the report share them."""

from viewcast.encoding.savings_figures import HeightSavings, SavingsFigures

_STEERING_WORTH_HAVING = 0.95
"""Steering needs a plug-in and more storage, which a gain under 5% does not repay."""
NO_FIGURE = "no common quality"


def verdict(figures: SavingsFigures) -> str:
    """One sentence with the saving and its interval."""
    ratio, interval = figures.bits_ratio, figures.bits_ratio_interval
    if ratio is None:
        return "The two encodes reach no quality in common, so give CRFs that lie further apart."
    sentence = (
        f"For the same picture quality as its viewers saw it, {figures.video} needs "
        f"{_bits_against(ratio)} an ordinary encode"
    )
    if interval is None:
        return f"{sentence}, judged by a single viewer, which gives no interval."
    low, high = interval
    if high < 1:
        return f"{sentence} (95% interval: {1 - high:.0%} to {1 - low:.0%} fewer)."
    ending = ", so it is not worth it" if low > 1 else ", so a saving is not certain"
    return f"{sentence} (95% interval: {change(low)} to {change(high)}){ending}."


def change(ratio: float) -> str:
    return f"{1 - ratio:.0%} fewer" if ratio <= 1 else f"{ratio - 1:.0%} more"


def _rounds_to_no_change(ratio: float) -> bool:
    return round(100 * ratio) == 100


def _bits_against(ratio: float) -> str:
    """Such as "30% fewer bits than"."""
    return "as many bits as" if _rounds_to_no_change(ratio) else f"{change(ratio)} bits than"


def method(figures: SavingsFigures) -> str:
    guide = f"{figures.audience_viewers} earlier viewers"
    if not figures.audience_viewers:
        guide = "people's general habits, as no moment had five earlier viewers"
    others = "viewer" if figures.held_out_viewers == 1 else "viewers"
    codec = {"h264": "H.264", "hevc": "HEVC"}[figures.codec]
    return (
        f"The encode followed {guide}, and was judged by what {figures.held_out_viewers} other "
        f"{others} looked at. The ordinary encode is the whole picture with the same settings: "
        f"{codec}, preset {figures.preset}, {figures.height} rows, and a keyframe every "
        f"{figures.segment_s:.3g} s."
    )


def notes(figures: SavingsFigures) -> list[str]:
    """What a reader must know beside the verdict."""
    found = []
    if figures.is_sampled:
        measured_s, duration_s = round(figures.measured_s, 1), round(figures.duration_s, 1)
        found.append(
            f"The video was sampled: {measured_s:g} s of its {duration_s:g} s "
            "were encoded, spread evenly over the part that the held-out viewers watched."
        )
    worst = figures.bits_ratio_worst_5
    if worst is not None and worst > 1 and not _rounds_to_no_change(worst):
        found.append(
            f"To match the worst 5% of views, it needs {_bits_against(worst)} the ordinary encode."
        )
    steered, single = (figures.steered_bits_ratio or {}).get("1"), figures.bits_ratio
    if steered and single:
        pays = steered < _STEERING_WORTH_HAVING * single
        found.append(
            f"Steering {'pays' if pays else 'does not pay'} for this video: chosen 1 s ahead, it "
            f"fetches {_bits_against(steered / single)} the single stream, and its versions "
            f"take {figures.storage_ratio:.1f} times the storage of the ordinary encode."
        )
    return found


def ratio_table(figures: SavingsFigures) -> tuple[list[str], list[list[str]]]:
    """A header and rows, with a column for each height."""
    columns = [_ratios(height) for height in figures.heights]
    rows = [[name, *(_shown(column[name]) for column in columns)] for name in columns[0]]
    return ["", *(f"{height.height} rows" for height in figures.heights)], rows


def _ratios(at: HeightSavings) -> dict[str, float | None]:
    return {
        "at equal mean PSNR of the views": at.bits_ratio,
        "at equal PSNR of the worst 5% of views": at.bits_ratio_worst_5,
        "at equal mean VMAF": at.bits_ratio_vmaf,
        "with no audience, at equal mean PSNR": at.bits_ratio_no_audience,
        **{
            f"steered {lead} s ahead, at equal mean PSNR": ratio
            for lead, ratio in (at.steered_bits_ratio or {}).items()
        },
    }


def _shown(ratio: float | None) -> str:
    return NO_FIGURE if ratio is None else f"{ratio:.2f}"
