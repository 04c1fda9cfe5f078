"""Generated scenes as real files: videos with ambisonic sound, and their viewers' traces."""

from functools import partial
from pathlib import Path

from viewcast.errors import ViewcastError
from viewcast.files import StrPath, atomic_folder
from viewcast.media.writing import SAMPLE_RATE_HZ, write_video
from viewcast.synthetic.rendering import render_pictures, render_sound
from viewcast.synthetic.scene import Scene, generate_scenes
from viewcast.synthetic.viewers import generate_traces

VIDEOS_FOLDER = "videos"
TRACES_FILE = "traces.parquet"
_MARKER = "GENERATED.txt"


def write_scene(
    scene: Scene, path: StrPath, rows: int = 96, rate_hz: int = 5, textured: bool = False
) -> None:
    """Write a scene as an equirectangular MP4 file, with first-order AmbiX sound.

    Args:
        scene: What to draw.
        path: The file to write.
        rows: The pictures' height in pixels, an even number from 16 to 2,048.
        rate_hz: Pictures a second, from 5 to 120.
        textured: Add moving clouds and grass, so that every direction costs bits, as in footage.

    Raises:
        ViewcastError: An argument is out of range, or the file cannot be written.
    """
    if rows % 2 or not 16 <= rows <= 2048 or not 5 <= rate_hz <= 120:
        raise ViewcastError(
            f"Cannot draw {rows} rows at {rate_hz} Hz. Give an even height in 16..2048, at 5..120."
        )
    sound = partial(render_sound, scene, SAMPLE_RATE_HZ)
    write_video(path, render_pictures(scene, rows, rate_hz, textured), rate_hz, sound)


def write_scenes(
    folder: StrPath,
    videos: int,
    viewers: int,
    seconds: float,
    seed: int = 0,
    rows: int = 96,
    rate_hz: int = 5,
    textured: bool = False,
) -> Path:
    """Write generated scenes as `videos/<id>.mp4`, and their viewers as `traces.parquet`.

    Args:
        folder: The folder to write.
        videos, viewers, seconds, seed: As for `generate_traces`.
        rows, rate_hz, textured: As for `write_scene`.

    Returns:
        The folder of videos.

    Raises:
        ViewcastError: An argument is out of range, or the folder holds other files.
    """
    for entry in Path(folder, VIDEOS_FOLDER).glob("[!.]*"):
        if not entry.match("scene-[0-9]*.mp4"):
            raise ViewcastError(f"{entry} would be lost. Move it, or choose a new folder.")
    traces = generate_traces(videos, viewers, seconds, seed)
    with atomic_folder(folder, _MARKER) as staged:
        for video, scene in generate_scenes(videos, seconds, seed).items():
            write_scene(scene, staged / VIDEOS_FOLDER / f"{video}.mp4", rows, rate_hz, textured)
        traces.frame.drop("viewing").write_parquet(staged / TRACES_FILE)
        (staged / _MARKER).write_text(
            "These videos and viewers are generated. No person was recorded.\n"
            f"viewcast generate --videos {videos} --viewers {viewers} --seconds {seconds:g} "
            f"--seed {seed} --rows {rows} --rate {rate_hz}{' --textured' if textured else ''}\n",
            encoding="utf-8",
        )
    return Path(folder, VIDEOS_FOLDER)
