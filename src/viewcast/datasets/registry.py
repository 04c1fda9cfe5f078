"""The public datasets by name: their credit, their pinned copies and their splits."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from viewcast.errors import ViewcastError

SplitFile = dict[str, dict[str, list[str]]]


@dataclass(frozen=True)
class PublicDataset:
    """`folder` is where a GitHub `repository` holds the traces, at `commit`.

    A converted copy must have about so many `steps`, and this `mean_direction`. If the commit also
    holds the `videos`, each is `<video_folder>/<id>.mp4`.
    """

    size: str
    citation: str
    terms: str
    repository: str
    commit: str
    folder: str
    format: str
    steps: int
    mean_direction: tuple[float, float, float]
    video_folder: str = ""
    videos: tuple[str, ...] = ()

    @property
    def source(self) -> str:
        """Where a person can look at the files."""
        return f"https://github.com/{self.repository}/tree/{self.commit}/{self.folder}"


_DAVID_TITLES = (
    "PortoRiverside Diner PlanEnergyBioLab Ocean Waterpark DroneFlight GazaFishermen Sofa "
    "MattSwift Cows Abbottsford TeatroRegioTorino Fountain Warship Cockpit Turtle "
    "UnderwaterPark Bar Touvet"
)
DAVID_VIDEOS = [f"{number}_{title}" for number, title in enumerate(_DAVID_TITLES.split(), start=1)]
_NETLLM = ("duowuyms/NetLLM", "105bcf070f2bec808f7b14f8f5a953de6e4e6e54")
DATASETS = {
    "david": PublicDataset(
        "19 videos, 57 viewers, 6 h",
        "David et al., MMSys 2018",
        "the copy is Apache-2.0; the authors' own terms were not seen",
        "Jnlcy/VR-motion-trajectory-correlation",
        "866bf039262365c4aef7023f914ef6a1e4d214e6",
        "David_MMSys_18/sampled_dataset",
        "rondon",
        108_300,
        (0.1403, 0.0053, -0.0732),
        "David_MMSys_18/Stimuli",
        tuple(DAVID_VIDEOS),
    ),
    "wu": PublicDataset(
        "18 videos, 48 viewers, 70 h",
        "Wu et al., MMSys 2017",
        "the authors ask to be cited; the copy is MIT",
        *_NETLLM,
        "viewport_prediction/data/viewports/Wu2017",
        "netllm",
        1_263_885,
        (0.5403, -0.0991, -0.0586),
    ),
    "jin": PublicDataset(
        "27 videos, 84 viewers, 37 h",
        "Jin et al., ACM MM 2022",
        "the copy is MIT; the authors' own terms were not seen",
        *_NETLLM,
        "viewport_prediction/data/viewports/Jin2022",
        "netllm",
        673_277,
        (0.6358, 0.0267, 0.0409),
    ),
    "xu_cvpr": PublicDataset(
        "208 videos, 45 viewers, 67 h, with gaze",
        "Xu et al., CVPR 2018",
        "the authors state none; the copy is MIT",
        "meqtMac/FoV_Prediction",
        "c8ec64af7a8bbd6db26259f2e4230d748e1affc3",
        "Gaze_txt_files",
        "xu_cvpr",
        1_201_281,
        (0.3943, 0.0164, 0.0294),
    ),
    "nasrabadi": PublicDataset(
        "28 videos, 60 viewers, 14 h",
        "Nasrabadi et al., MMSys 2019",
        "MIT, from the authors",
        "afshin-aero/360dataset",
        "61515108247bce4c32b9944e7ffce360c211617c",
        "Traces",
        "nasrabadi",
        252_852,
        (0.3815, 0.0291, -0.0011),
    ),
}
VARIANTS = {"wu_all": "wu", "david_new_videos": "david", "xu_cvpr_new_videos": "xu_cvpr"}
"""Other splits of the same traces."""
XU_PAMI_ADVICE = (
    "xu_pami (PVS-HM) is given out by its authors on request. Ask them at the addresses in the "
    "README of https://github.com/YuhangSong/DHP, then run `viewcast import` on "
    "FULLdata_per_video_frame.mat."
)


def numbered(spans: str, pattern: str = "{}") -> list[str]:
    """`1-3 7` is 1, 2, 3 and 7."""
    ends = [span.split("-") for span in spans.split()]
    return [pattern.format(n) for end in ends for n in range(int(end[0]), int(end[-1]) + 1)]


XU_CVPR_VIDEOS = numbered("1-35 37-60 62-83 85 87-106 109-206 208-215", "{:03}")
_NASRABADI_VIEWERS = re.findall(
    r"\w+",
    "0EUCC2 0Z4VWJ 2PG1QX 322SAJ 4YG7YB 5L115E 6YDO10 88XYOT AJ8V5N ANPIUN "
    "APUOOC AXMQX4 BN6V1W E9C5GX FPE9VT G9W4CJ HM58CY I3T5FG ILEBGM JAKTKV "
    "JSIAAJ K217UN LKJF0Q MD58DX MFV8IE MITA71 NCLRBI NFBNUI PTJLQ5 R51ADW "
    "R9G91X S9G44K T5817Q T9DQFK VDRFDG WDRIB9 XJAXSU YHN1WZ Z8AOYI ZFCNY8 "
    "1CSD3Y 79A9GO 805G37 BGQZ3M FQF0XQ FW6GWL IU1BX7 LFY674 O6PITP OFE3NS "
    "2Z5V9L 6Q9DTK AQ013T CSHZWW HURQCM KXN38J NPDAIX U9LXBX UBCLRB YHSYQO ",
)

# All ids, those of `val`, and those of `test`. The rest train.
_VIEWERS = {
    "david": (
        numbered("0-56"),
        numbered("2 7 24 30-31 34 39 42 47 49"),
        numbered("3 6 12 15-16 18 48 50-51"),
    ),
    "wu": (numbered("1-48"), numbered("1-3 9 18 24 26 35"), numbered("6 14 22 27 31 40 42 44")),
    "jin": (
        numbered("1-84"),
        numbered("5 9 24 26 35-37 56 58 67 69 77-78 83"),
        numbered("6 10 12 14 17 20-21 28 40 44-45 54 71-72"),
    ),
    "xu_cvpr": (
        numbered("1-45", "p{:03}"),
        numbered("3 9 15 21 27 33 39 45", "p{:03}"),
        numbered("6 12 18 24 30 36 42", "p{:03}"),
    ),
    "nasrabadi": (_NASRABADI_VIEWERS, _NASRABADI_VIEWERS[40:50], _NASRABADI_VIEWERS[50:]),
}
_VIDEOS = {
    "david_new_videos": (
        DAVID_VIDEOS,
        [DAVID_VIDEOS[number - 1] for number in (4, 10)],
        [DAVID_VIDEOS[number - 1] for number in (1, 3, 5, 14, 16)],
    ),
    "xu_cvpr_new_videos": (
        XU_CVPR_VIDEOS,
        numbered("3 5 10 22 45 50 89 93 114 116-117 120 124-125 150 153 156 184 194 202", "{:03}"),
        numbered("23-34 58-60 62-71 96-106 131-143 166-178 203-206 208-215", "{:03}"),
    ),
}


def dataset_of(name: object) -> str | None:
    """The dataset that a name stands for. A path that exists is never one."""
    if not isinstance(name, str) or (name not in DATASETS and name not in VARIANTS):
        return None
    return None if Path(name).exists() else VARIANTS.get(name, name)


def cache_folder() -> Path:
    """`VIEWCAST_CACHE`, or the system's usual place for caches."""
    import pooch  # Slow to import, and only dataset names need it.

    return Path(os.environ.get("VIEWCAST_CACHE") or pooch.os_cache("viewcast"))


def cache_path(dataset: str) -> Path:
    """Where a converted dataset is kept. The name changes with the pinned commit."""
    return cache_folder() / f"{dataset}-{DATASETS[dataset].commit[:12]}-v1.parquet"


def videos_path(dataset: str) -> Path:
    """The folder in which a dataset's videos are kept, each as `<id>.mp4`."""
    return cache_folder() / f"{dataset}-{DATASETS[dataset].commit[:12]}-videos"


def cached_table(dataset: str) -> Path:
    """The converted dataset, which must have been downloaded."""
    if not (path := cache_path(dataset)).is_file():
        raise ViewcastError(f"{dataset} is not downloaded yet. Run: viewcast data get {dataset}")
    return path


def _parts(everyone: list[str], val: list[str], test: list[str]) -> dict[str, list[str]]:
    train = [one for one in everyone if one not in val and one not in test]
    return {"train": train, "val": list(val), "test": list(test)}


def published_split(name: str) -> SplitFile | None:
    """The split that goes with a dataset's name, as a split file holds it; otherwise None."""
    if (dataset := dataset_of(name)) is None:
        return None
    split = {part: {"viewers": ids} for part, ids in _parts(*_VIEWERS[dataset]).items()}
    for part, members in split.items():
        if name in _VIDEOS:
            members["videos"] = _parts(*_VIDEOS[name])[part]
        elif name == "wu":
            members["videos"] = numbered("0-8", "exp1_{}")
    return split
