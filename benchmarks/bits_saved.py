"""The bits that `encode` needs against an ordinary encode, on the paired videos' test viewers.

    python benchmarks/bits_saved.py DATA/paired [GROUP...]

Each group's rows replace its earlier ones in results/bits_saved.csv, so a stopped run goes on from
the groups that it had not reached. All of them take about 40 minutes of one core.
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import polars as pl
from bits_saved_eac import ordinary_in_eac
from pages import fill_table
from paired import RUNGS, VERSIONS, VIDEOS, open_paired

import viewcast as vc
from viewcast.encoding.bits_ratio import RateCurve, bits_ratio, ratio_interval, worst_views
from viewcast.encoding.detail import relative_errors
from viewcast.encoding.ladder import Ladder
from viewcast.encoding.quality_maps import quality_maps
from viewcast.encoding.steering_trial import SteeringTrial
from viewcast.encoding.trial import Trial, TrialEncode
from viewcast.evaluation.dataset import Dataset
from viewcast.media.video import Video

RESULTS = Path(__file__).parent / "results" / "bits_saved.csv"
EVERY_RUNG = range(len(RUNGS))
SAMPLED_SEGMENTS = 3
"""For the slow encoders. Their rows have the reference setting on the same sample beside them."""

Row = dict[str, object]


class Case:
    """One video's test viewers, and its ordinary encode at one setting."""

    def __init__(
        self, paired: Path, dataset: Dataset, video: str, cores: int | None, **settings: object
    ) -> None:
        segments, self._with_vmaf = settings.pop("segments", 10), settings.pop("vmaf", False)
        ladder = Ladder.checked(Video(paired / f"{video}.mp4"), RUNGS, **settings)
        self.trial = Trial(ladder, dataset.viewings("test")[video], segments)
        self.audience, self._cores = dataset.audience(video), cores
        self.smaller_audience = lambda size: dataset.audience(video, size)
        self._errors = relative_errors(ladder)
        self.ordinary = self.trial.encode(None, self._with_vmaf, cores)

    def encodes(self, audience: vc.Audience | None, versions: int = 0) -> list[TrialEncode]:
        maps = quality_maps(audience, self._errors, float(self.trial.ladder.segment_s), versions)
        vmaf = self._with_vmaf and audience is self.audience
        return [
            self.trial.encode(maps[:, k], vmaf and k == 0, self._cores) for k in range(versions + 1)
        ]

    def row(self, name: str, encode: TrialEncode) -> Row:
        row = self.compared(name, encode.curve(EVERY_RUNG), self.ordinary.curve(EVERY_RUNG))
        if encode.vmaf.size:
            by_vmaf = (each.curve(EVERY_RUNG, by_vmaf=True) for each in (encode, self.ordinary))
            row["vmaf"] = bits_ratio(*by_vmaf)
        return row

    def compared(self, name: str, ours: RateCurve, baseline: RateCurve) -> Row:
        low, high = ratio_interval(ours, baseline, self.trial.views.viewer)
        gaps_db = ours.quality.mean(axis=1) - baseline.quality.mean(axis=1)
        return {
            "row": name,
            "mean": bits_ratio(ours, baseline),
            "low": low,
            "high": high,
            "worst_5": bits_ratio(ours, baseline, worst_views),
            "widest_gap_db": gaps_db[np.abs(gaps_db).argmax()],
        }

    def steered_rows(self, audience: vc.Audience | None, models: list[str]) -> Iterator[Row]:
        versions = self.encodes(audience, VERSIONS)
        yield self.row("single stream", versions[0])
        steering, known = SteeringTrial(self.trial, versions), audience or vc.Audience()
        choices = {
            f"{model}, {lead_s} s ahead": steering.forecast_choices(vc.load(model), known, lead_s)
            for model in models
            for lead_s in (1, 2, 3)
        }
        baseline = steering.unsteered_curve(self.ordinary, EVERY_RUNG)
        storage = {"storage": steering.storage_ratio(self.ordinary, EVERY_RUNG)}
        for name, chosen in (choices | {"oracle": steering.oracle_choices()}).items():
            yield self.compared(name, steering.curve(chosen, EVERY_RUNG), baseline) | storage


def reference(open_case: Callable[..., Case]) -> Iterator[Row]:
    case = open_case(vmaf=True)
    yield from case.steered_rows(case.audience, ["crowd", "last-pose"])
    yield case.row("no audience", case.encodes(None)[0])
    for size in (5, 10):
        yield case.row(f"{size} viewers", case.encodes(case.smaller_audience(size))[0])


def other_settings(open_case: Callable[..., Case]) -> Iterator[Row]:
    case = open_case(segments=SAMPLED_SEGMENTS)
    yield case.row("H.264 veryfast", case.encodes(case.audience)[0])
    for name, settings in (
        ("HEVC veryfast", {"codec": "hevc"}),
        ("H.264 medium", {"preset": "medium"}),
    ):
        case = open_case(segments=SAMPLED_SEGMENTS, **settings)
        yield case.row(name, case.encodes(case.audience)[0])


def eac(open_case: Callable[..., Case]) -> Iterator[Row]:
    case = open_case(segments=SAMPLED_SEGMENTS)
    against_source, against_itself = ordinary_in_eac(case.trial)
    yield case.row("EAC, against the source", against_source)
    yield case.row("EAC, against its own pictures", against_itself)


def steering_no_audience(open_case: Callable[..., Case]) -> Iterator[Row]:
    yield from open_case(segments=SAMPLED_SEGMENTS).steered_rows(None, ["crowd"])


GROUPS = {group.__name__: group for group in (reference, other_settings, eac, steering_no_audience)}


def store(group: str, video: str, rows: list[Row]) -> None:
    table = pl.DataFrame([{"group": group, "video": video} | row for row in rows])
    if RESULTS.exists():
        others = pl.read_csv(RESULTS).remove(group=group, video=video)
        table = pl.concat([others, table], how="diagonal_relaxed")
    table.write_csv(RESULTS, float_precision=3)


def write_tables() -> None:
    for (group,), results in pl.read_csv(RESULTS).group_by("group", maintain_order=True):
        rows = []
        for (name,), found in results.group_by("row", maintain_order=True):
            cells = [
                f"{each['mean']:.2f} ({each['low']:.2f} to {each['high']:.2f})"
                for video in VIDEOS
                for each in found.filter(video=video).iter_rows(named=True)
            ]
            means = found.select(pl.col("mean", "worst_5", "vmaf").log().mean().exp()).row(0)
            rows.append([name, *cells, *("" if m is None else f"{m:.2f}" for m in means)])
        header = ["", *VIDEOS, "geometric mean", "worst 5%", "VMAF"]
        if results["vmaf"].is_null().all():
            header, rows = header[:-1], [row[:-1] for row in rows]
        fill_table("bits_saved.md", group, header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paired", type=Path)
    parser.add_argument("groups", nargs="*", default=list(GROUPS))
    parser.add_argument("--cores", type=int)
    arguments = parser.parse_args()
    dataset = open_paired(arguments.paired)
    for group in arguments.groups:
        for video in VIDEOS:

            def open_case(video: str = video, **settings: object) -> Case:
                return Case(arguments.paired, dataset, video, arguments.cores, **settings)

            rows = []
            for row in GROUPS[group](open_case):
                print(video, row, flush=True)
                rows.append(row)
            store(group, video, rows)

    write_tables()


if __name__ == "__main__":
    main()
