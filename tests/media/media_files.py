"""Small media files for tests, made with PyAV and closed forms, not with viewcast's own writer."""

import struct
import wave
from fractions import Fraction

import av
import numpy as np

RATE = 48_000


def unit(yaw_deg, pitch_deg):
    """x front, y left, z up; yaw grows to the right."""
    yaw, pitch = np.broadcast_arrays(np.radians(yaw_deg), np.radians(pitch_deg))
    return np.stack([np.cos(pitch) * np.cos(yaw), -np.cos(pitch) * np.sin(yaw), np.sin(pitch)], -1)


def cells(rows, cols):
    return unit(
        (np.arange(cols) + 0.5) * 360 / cols - 180,
        90 - (np.arange(rows)[:, None] + 0.5) * 180 / rows,
    )


def miss_deg(found_map, yaw_deg, pitch_deg):
    peak = cells(*found_map.shape).reshape(-1, 3)[np.argmax(found_map)]
    return np.degrees(np.arccos(min(peak @ unit(yaw_deg, pitch_deg), 1)))


def ball_picture(yaw_deg, pitch_deg, rows=96):
    """A red ball over a still, mottled background."""
    mottle = np.random.default_rng(0).integers(70, 130, (12, 24, 3), np.uint8)
    picture = mottle[np.arange(rows)[:, None] * 12 // rows, np.arange(2 * rows) * 12 // rows]
    picture[cells(rows, 2 * rows) @ unit(yaw_deg, pitch_deg) > np.cos(np.radians(9))] = 240, 40, 30
    return picture


def grey_pictures(levels, rows=32, cols=64):
    return [np.full((rows, cols, 3), level, np.uint8) for level in levels]


def panned(yaw_deg, pitch_deg, seconds=1.0, convention="ambix"):
    """(samples, 4): a chord from one direction."""
    times = np.arange(round(seconds * RATE)) / RATE
    x, y, z = unit(yaw_deg, pitch_deg)
    gains = [1, y, z, x] if convention == "ambix" else [0.5**0.5, x, y, z]
    return 0.1 * np.outer(sum(np.sin(2 * np.pi * hz * times) for hz in (310, 770, 1900)), gains)


def write_wav(path, samples):
    with wave.open(str(path), "wb") as file:
        file.setparams((samples.shape[1], 2, RATE, 0, "NONE", ""))
        file.writeframes((samples * 32767).astype("<i2").tobytes())
    return path


def write_media(
    path, pictures=(), rate=5, times=None, codec="libx264", options=None, muxer=None,
    sound=None, sound_codec="aac", layout="4.0", sound_options=None, sound_start_s=0,
):  # fmt: skip
    with av.open(str(path), "w", options=muxer) as container:
        if len(pictures):
            video = container.add_stream(
                codec, rate, options or {"crf": "12", "preset": "veryfast"}
            )
            video.codec_context.height, video.codec_context.width = pictures[0].shape[:2]
            if times is not None:
                video.codec_context.time_base = Fraction(1, 1000)
        if sound is not None:
            audio = container.add_stream(sound_codec, RATE, sound_options, layout=layout)
            values = np.ascontiguousarray(sound, np.float32).reshape(1, -1)
            block = av.AudioFrame.from_ndarray(values, "flt", layout)
            block.rate, block.pts = RATE, round(sound_start_s * RATE)
            container.mux(audio.encode(block) + audio.encode(None))
        for index, picture in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")
            frame.pts = index if times is None else round(times[index] * 1000)
            frame.time_base = video.codec_context.time_base or 1 / Fraction(rate)
            container.mux(video.encode(frame))
        if len(pictures):
            container.mux(video.encode(None))
    return path


def write_hdr(path, row, rows=32, transfer=16):
    """One grey picture of 10-bit luma codes, tagged as BT.2020 with PQ (16) or HLG (18)."""
    frame = av.VideoFrame(row.shape[1], rows, "yuv420p10le")
    for plane, codes in zip(frame.planes, (row, 512, 512), strict=True):
        np.frombuffer(plane, np.uint16).reshape(plane.height, -1)[:, : plane.width] = codes
    with av.open(str(path), "w") as container:
        stream = container.add_stream("ffv1", 5, width=frame.width, height=rows)
        stream.codec_context.pix_fmt = frame.format.name
        for tagged in (stream.codec_context, frame):
            tagged.color_range, tagged.colorspace = 1, 9
            tagged.color_primaries, tagged.color_trc = 9, transfer
        container.mux(stream.encode(frame) + stream.encode(None))
    return path


def box(name, *payloads):
    return struct.pack(">I4s", 8 + sum(map(len, payloads)), name) + b"".join(payloads)


def add_boxes(path, parent, boxes, last_track=False):
    """Append boxes inside `parent`, in the first or last track of an MP4 whose header ends it."""
    data = bytearray(path.read_bytes())
    at = data.rindex(b"moov")
    for name in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", parent):
        at = data.rindex(name) if last_track and name == b"trak" else data.index(name, at)
        (size,) = struct.unpack_from(">I", data, at - 4)
        struct.pack_into(">I", data, at - 4, size + len(boxes))
        if name == parent:
            break
    path.write_bytes(data[: at - 4 + size] + boxes + data[at - 4 + size :])
    return path


def v2_tags(surface=b"equi", fields=bytes(20), stereo=0):
    projection = box(b"proj", box(b"prhd", bytes(16)), box(surface, fields))
    return box(b"st3d", bytes([0, 0, 0, 0, stereo])) + box(
        b"sv3d", box(b"svhd", bytes(5)), projection
    )


def v1_tags(**fields):
    fields = {"Spherical": "true", "Stitched": "true", "StitchingSoftware": "test"} | fields
    xml = "".join(f"<GSpherical:{key}>{value}</GSpherical:{key}>" for key, value in fields.items())
    return box(b"uuid", bytes.fromhex("ffcc8263f8554a938814587a02521fdd"), xml.encode())
