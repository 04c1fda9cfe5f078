"""How a frame holds the sphere and the eyes, and how that is decided from tags, shape and words."""

from dataclasses import dataclass

from viewcast.errors import ViewcastError, check_choice, option

LAYOUTS = ("mono", "top-bottom", "side-by-side")
"""How a frame holds the eyes. The left eye is at the top, or on the left."""

SURFACES = ("equirectangular", "cubemap", "eac", "vr180")
"""How one eye's picture covers the sphere. VR180 is the front half of an equirectangular one."""

RIGHT_EYE_FIRST = {"bottom-top": "top-bottom", "right-left": "side-by-side"}
PROJECTIONS = (*LAYOUTS, *RIGHT_EYE_FIRST, *SURFACES)
"""What `projection` accepts. People also call a surface a projection."""

EYES_ACROSS_AND_DOWN = {"mono": (1, 1), "top-bottom": (1, 2), "side-by-side": (2, 1)}

# One eye's usual width over its height. YouTube stretches EAC's 3 × 2 faces to 16:9.
_EYE_SHAPES: dict[str, list[float]] = {
    "equirectangular": [2],
    "cubemap": [3 / 2],
    "eac": [3 / 2, 16 / 9],
    "vr180": [1],
}
_SHAPE_TOLERANCE = 0.03


@dataclass(frozen=True)
class SphericalTags:
    """What a file says about itself. None stands where it says nothing.

    `surface` and `layout` may also name something that cannot be read, such as "mesh".
    """

    surface: str | None = None
    layout: str | None = None
    cube_padding: int = 0
    pose_deg: tuple[float, float, float] = (0.0, 0.0, 0.0)


@dataclass(frozen=True)
class Geometry:
    """How a video's frames hold the sphere.

    Attributes:
        surface: One of `SURFACES`.
        layout: One of `LAYOUTS`.
        right_eye_first: Whether the right eye is the top or left picture.
        cube_padding: Pixels to ignore at each edge of a cubemap's faces.
        pose_deg: The tagged yaw, pitch and roll. It is passed on, and not applied.
    """

    surface: str = "equirectangular"
    layout: str = "mono"
    right_eye_first: bool = False
    cube_padding: int = 0
    pose_deg: tuple[float, float, float] = (0.0, 0.0, 0.0)

    @property
    def half_sphere(self) -> bool:
        return self.surface == "vr180"

    @property
    def is_cube(self) -> bool:
        return self.surface in ("cubemap", "eac")

    def eye_height(self, frame_width: int, frame_height: int) -> int:
        """The even height at which one equirectangular eye keeps a frame's detail."""
        across, down = EYES_ACROSS_AND_DOWN[self.layout]
        width, height = frame_width // across, frame_height // down
        # A wide eye, such as a 16:9 one, is measured by its width, so that 4K stays 4K.
        if self.surface == "equirectangular" and width >= 1.5 * height:
            height = width // 2
        return height + height % 2

    def describe(self) -> str:
        """Such as "mono", or "side-by-side vr180"."""
        words = [self.layout]
        if self.surface != "equirectangular":
            words.append(self.surface)
        if self.right_eye_first:
            words.append("(right eye first)")
        return " ".join(words)


def split_projection(projection: str | None, surface: str | None) -> tuple[str | None, str | None]:
    """Check the user's two words, and give the layout and the surface that they ask for."""
    check_choice("projection", projection, PROJECTIONS)
    check_choice("surface", surface, SURFACES)
    if projection not in SURFACES:
        return projection, surface
    if surface not in (None, projection):
        raise ViewcastError(
            f"{option('projection', projection)} contradicts {option('surface', surface)}. "
            "Give one of them."
        )
    return None, projection


def choose_geometry(
    path: object,
    tags: SphericalTags,
    frame_shape: float,
    projection: str | None,
    surface: str | None,
) -> Geometry:
    """Take the user's word first, then the tags, then the frame's shown width over its height."""
    asked_layout, asked_surface = split_projection(projection, surface)
    surface = asked_surface or tags.surface
    if surface is not None and surface not in SURFACES:
        raise ViewcastError(
            f"{path} is tagged with a {surface} projection, which cannot be converted. Export it "
            f"as equirectangular. If it is a YouTube download in the EAC layout, give "
            f"{option('surface', 'eac')}."
        )

    layout = asked_layout or tags.layout
    if tags.layout in RIGHT_EYE_FIRST and RIGHT_EYE_FIRST[tags.layout] == asked_layout:
        layout = tags.layout  # The user named the layout, and the tag adds the eyes' order.
    is_tagged_as_sphere = surface == tags.surface and surface not in (None, "vr180")
    if layout is None and is_tagged_as_sphere:
        layout = "mono"  # Tagging tools leave the stereo tag out for one eye.
    if layout is None:
        layout = _layout_by_shape(path, frame_shape, surface)
    elif not (surface or asked_layout or _fits(frame_shape, layout, "equirectangular")):
        raise _ambiguous(path, frame_shape)
    right_eye_first = layout in RIGHT_EYE_FIRST
    layout = RIGHT_EYE_FIRST.get(layout, layout)
    if layout not in LAYOUTS:
        raise ViewcastError(
            f"{path} is tagged with a {layout} stereo layout, which does not say where each eye "
            f"is. If they are in two halves, give {option('projection', 'top-bottom')} or "
            "side-by-side. Otherwise export it in one of those layouts."
        )
    if surface == "eac" and layout == "side-by-side" and frame_shape < 2:
        raise ViewcastError(
            f"{path} has upright eyes, as in YouTube's stereo EAC with turned faces, which cannot "
            "be converted. Export it as equirectangular."
        )
    return Geometry(
        surface or "equirectangular", layout, right_eye_first, tags.cube_padding, tags.pose_deg
    )


def _fits(frame_shape: float, layout: str, surface: str) -> bool:
    across, down = EYES_ACROSS_AND_DOWN.get(RIGHT_EYE_FIRST.get(layout, layout), (1, 1))
    eye_shape = frame_shape * down / across
    return any(abs(eye_shape / usual - 1) <= _SHAPE_TOLERANCE for usual in _EYE_SHAPES[surface])


def _layout_by_shape(path: object, frame_shape: float, surface: str | None) -> str:
    if surface is None:
        if not _fits(frame_shape, "mono", "equirectangular"):
            raise _ambiguous(path, frame_shape)
        return "mono"
    for layout in LAYOUTS:
        if _fits(frame_shape, layout, surface):
            return layout
    raise ViewcastError(
        f"{path} has no stereo tag, and its shape of {frame_shape:.2f}:1 does not tell how many "
        f"eyes it holds. Give {option('surface', surface)} with {option('projection', 'mono')}, "
        "top-bottom or side-by-side."
    )


def _ambiguous(path: object, frame_shape: float) -> ViewcastError:
    return ViewcastError(
        f"{path} has no spherical tags, and its shape of {frame_shape:.2f}:1 is not the 2:1 of one "
        f"sphere. If it is equirectangular, give {option('projection', 'mono')}, top-bottom or "
        f"side-by-side. Otherwise give {option('surface', 'cubemap')}, eac or vr180."
    )
