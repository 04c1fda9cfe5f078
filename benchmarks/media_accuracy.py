"""How well the maps find planted objects and sounds, and how well they match real viewers.

python benchmarks/media_accuracy.py DATA [--backbone NAME]... [--head FOLDER]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import viewcast as vc
from viewcast.evaluation.splits import Split
from viewcast.media.content import SALIENCY_SHAPE
from viewcast.media.extraction import AnalysisSettings
from viewcast.media.video import Video
from viewcast.sphere.directions import great_circle_rad, grid_areas, grid_directions, to_yaw_pitch
from viewcast.sphere.smoothing import peak_directions
from viewcast.synthetic.scene import Scene, Target
from viewcast.synthetic.writing import write_scene

AREAS, CELLS = grid_areas(*SALIENCY_SHAPE), grid_directions(*SALIENCY_SHAPE)
EQUATOR = np.exp(-0.5 * (to_yaw_pitch(CELLS)[1] / 20) ** 2)
PLACES = {"front": (20, 5), "seam": (170, -10), "60° up": (-100, 60), "75° down": (60, -75)}


def standardized(values):
    centred = values - (values * AREAS).sum()
    return centred / np.sqrt((centred**2 * AREAS).sum())


def nss_and_cc(saliency, heads):
    """By area on the sphere. The viewers' density has a kernel of about 9°."""
    cos = CELLS @ heads.T
    scores = standardized(saliency)
    density = standardized(np.exp(40 * (cos - 1)).sum(axis=-1))
    at_heads = scores.ravel()[cos.reshape(-1, len(heads)).argmax(axis=0)]
    return at_heads.mean(), (scores * density * AREAS).sum()


def against_viewers(data, methods):
    traces, split = (
        vc.read_traces(data / "traces/david.parquet"),
        Split.read(data / "splits/david.json"),
    )
    groups = (split.train.viewers + split.val.viewers, split.test.viewers)
    stills = sorted((data / "cues/david_frames").glob("*.jpg"))
    heads = []
    for still in stills:
        video, time_s = still.stem.removesuffix("s").rsplit("_t", 1)
        step, viewings = float(time_s) * 5, traces.viewings(video)
        near = [(v.viewer, v.directions[abs(v.steps - step) <= 2.5]) for v in viewings]
        heads.append([np.concatenate([at for who, at in near if who in group]) for group in groups])

    maps = {"equator prior": [EQUATOR] * len(stills)}
    for name, settings in methods.items():
        method = settings.method()
        maps[name] = [method(Video(still).picture_at(0, method.rows)[None])[0] for still in stills]
        maps[f"{name} × equator prior"] = [each * EQUATOR for each in maps[name]]
    print(f"| Map | NSS, {len(groups[0])} viewers | CC | NSS, {len(groups[1])} test viewers | CC |")
    for name, each in maps.items():
        scores = [[nss_and_cc(m, h) for h in pair] for m, pair in zip(each, heads, strict=True)]
        print(f"| {name} |", " | ".join(f"{s:.2f}" for s in np.mean(scores, axis=0).ravel()), "|")


def planted(data, methods, work):
    """The worst error in degrees over 2 s, through a real file, and the same turned in yaw."""
    print("| Worst error |", " | ".join(PLACES), "| Correlation after a 90° turn |")
    targets = [Target(0, 2, *at, yaw_speed_deg_s=12, hue=0.02) for at in PLACES.values()]
    for index, target in enumerate(targets):
        write_scene(Scene(2, (target,), seed=index), work / f"{index}.mp4", rows=224)
    for index, (name, settings) in enumerate(methods.items()):
        options = {key: getattr(settings, key) for key in ("saliency", "backbone", "head")}
        outcomes = vc.analyze(work, work / "maps", workers=1, **options)
        for array, label in [("audio", "sound"), ("saliency", name)][min(index, 1) :]:
            found = [peak_directions(getattr(outcome.content, array)) for outcome in outcomes]
            truth = [target.directions(np.arange(10) / 5) for target in targets]
            errors = np.degrees(great_circle_rad(np.array(found), np.array(truth))).max(axis=1)
            turned = "" if array == "audio" else f"{turn_correlation(data, settings.method()):.3f}"
            print(f"| {label} |", " | ".join(f"{error:.1f}°" for error in errors), "|", turned, "|")


def turn_correlation(data, method):
    pictures = Video(data / "media/meeting_ambix.mp4").pictures(method.rows)
    clip = np.stack([next(pictures) for _ in range(5)])
    turned = method(np.roll(clip, method.rows // 2, axis=2))
    expected = np.roll(method(clip), SALIENCY_SHAPE[1] // 4, axis=2)
    return np.corrcoef(turned.ravel(), expected.ravel())[0, 1]


def real_sounds(data, work):
    for name, convention in (
        ("meeting_ambix.mp4", None),
        ("choir_fuma.ogg", "fuma"),
        ("front_ambix_8ch.wav", "ambix"),
    ):
        (outcome,) = vc.analyze(data / "media" / name, work / "real", ambisonics=convention)
        yaw, pitch = to_yaw_pitch(peak_directions(outcome.content.audio))
        print(f"{name}: median yaw {np.median(yaw):.0f}°, pitch {np.median(pitch):.0f}°")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--backbone", action="append", default=[])
    parser.add_argument("--head")
    arguments = parser.parse_args()
    methods = {"motion": AnalysisSettings()} | {
        name: AnalysisSettings("vit", name) for name in arguments.backbone
    }
    if arguments.head:
        methods["trained head"] = AnalysisSettings("vit", head=arguments.head)
    against_viewers(arguments.data, methods)
    with tempfile.TemporaryDirectory() as folder:
        planted(arguments.data, methods, Path(folder))
        real_sounds(arguments.data, Path(folder))
