"""The network of `crowd`: a best path, five candidates, and a mixture for every step."""

import math
from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

from viewcast.models.crowd.cues import MAPS, Cues
from viewcast.models.crowd.features import NEWEST_VERSION, RING_POINTS, feature_set
from viewcast.models.crowd.losses import (
    angles_deg,
    draw,
    expected_distance,
    mixture_nll,
    nearest_distance,
)
from viewcast.models.network import Network, Preset, Tensors, great_circle
from viewcast.models.signature import Signature
from viewcast.traces.clock import HORIZON_STEPS

_SECTORS = RING_POINTS // 2
"""A sector is two neighbouring yaws of the ring."""
_FIELDS = 5
"""Of a blob, which is one component of the mixture: its weight, yaw, pitch and two spreads."""
_KNOTS = (1, 2, 4, 7, 11, 15, 20, 25)
"""The steps at which curves are learned."""
_LOG_SPREAD_RANGE = (-0.7, 3.7)
"""From 0.5° to 40°."""
_LOSS_STRIDE = 5
_CANDIDATES = 5
_TEACHERS_SHARE = 0.8
_NEAR = slice(0, 7)
"""The steps at which the path learns the truth itself."""


def _curve_head(inputs: int, fields: int) -> nn.Linear:
    """Gives each field at the knots. It starts at zero, where the forecast is the last pose."""
    head = nn.Linear(inputs, fields * len(_KNOTS))
    nn.init.zeros_(head.weight)
    nn.init.zeros_(head.bias)
    return head


def _between_knots() -> Tensor:
    """(steps, knots): straight lines between the few steps that are learned."""
    knots, ones = torch.tensor(_KNOTS), torch.ones(HORIZON_STEPS, 1)
    passed = (torch.arange(1, HORIZON_STEPS + 1)[:, None] - knots[:-1]) / knots.diff()
    return -passed.clamp(0, 1).diff(prepend=ones, append=0 * ones)


def _blob_origins_and_scales(reach: Tensor, own_blobs: int) -> tuple[Tensor, Tensor]:
    """Each (fields, steps, blobs): a blob's field is its origin plus its scale times the output."""
    origin, scale = torch.zeros(2, _FIELDS, HORIZON_STEPS, _SECTORS + own_blobs)
    logit, yaw, angles, log_spreads = 0, 1, slice(1, 3), slice(3, None)
    sectors, own = slice(0, _SECTORS), slice(_SECTORS, None)
    # A sector's blob starts at its centre, 9° wide, and counts for little in the first steps.
    origin[logit, :, sectors] = -2 + 2 * reach.log()
    origin[yaw, :, sectors] = (torch.arange(_SECTORS) * 2 + 0.5) * 360 / RING_POINTS
    origin[log_spreads, :, sectors] = math.log(9)
    # The viewer's own blobs start ahead, and widen to between 2° and 16°.
    origin[log_spreads, :, own] = (reach * torch.logspace(0.3, 1.2, own_blobs)).log()
    scale[logit], scale[log_spreads] = 2, 1
    scale[angles, :, sectors], scale[angles, :, own] = 15, 50 * reach
    return origin, scale


class Crowd(Network):
    """Each sector of the ring proposes a blob, and a few more follow the viewer's own motion."""

    # A path that changes sides would otherwise pass over a pole.
    signature = Signature(inputs=("ring", "own"), pitch_leeway_deg=20)
    presets: ClassVar[dict[str, Preset]] = {
        "base": Preset(
            config={"features": NEWEST_VERSION},
            steps=22_000,
            batch_size=512,
            learning_rate=3e-3,
            weight_decay=0.15,
            optimizer="muon",
            averaging=0.998,
            mixed_precision=True,
            thin_audience=0.4,
            moments_per_draw=128,
        )
    }
    # Content matters most to a video's first viewers, so more windows get a thin audience.
    settings_with_content: ClassVar[dict[str, Any]] = {"content": True, "thin_audience": 0.8}
    optional_parts = ("content",)
    takes_teachers = True

    blob_origin: Tensor
    blob_scale: Tensor
    pitch_carry: Tensor
    reach: Tensor
    blend: Tensor
    hold_path: Tensor
    blend_path: Tensor

    def __init__(
        self,
        width: int = 64,
        hidden: int = 192,
        own_blobs: int = 4,
        dropout: float = 0.15,
        content: bool = False,
        features: int = 1,
    ) -> None:
        """Build the network with random weights.

        Args:
            width: The channels of each of the ring's twelve sectors.
            hidden: The channels of the layers that see the whole ring.
            own_blobs: How many blobs follow the viewer's own motion.
            dropout: The share of the sectors' channels that training drops.
            content: Whether it also reads saliency and audio maps.
            features: The version of its inputs, a key of `features.VERSIONS`. The default stays 1,
                as a run that names none was trained on that. The preset asks for the newest.
        """
        super().__init__()
        blocks = feature_set(features)
        self.signature = self.signature.model_copy(update={"features": features})
        self._present, self._viewers_now = blocks.present_direction(), blocks.viewers_now()
        self.own_blobs = own_blobs
        self.dropout = nn.Dropout(dropout)
        self.motion = nn.Linear(blocks.size("own"), hidden)
        self.read = nn.Linear(2 * blocks.size("ring"), width, bias=False)
        self.places = nn.Parameter(0.3 * torch.randn(2, _SECTORS, width))
        self.motion_to_ring = nn.Linear(hidden, width)
        self.mix = nn.Linear(width, width // 2, bias=False)
        self.summarise = nn.Linear(_SECTORS * (width // 2), hidden)
        self.think = nn.Linear(hidden, hidden)
        self.thought_to_ring = nn.Linear(hidden, width)
        self.refine = nn.Linear(width // 2, width, bias=False)
        self.decide = nn.Linear(hidden, hidden)
        self.sector_head = _curve_head(width, _FIELDS)
        self.own_head = _curve_head(hidden, own_blobs * _FIELDS)
        self.paths_head = _curve_head(hidden, 3 * (1 + _CANDIDATES))
        with torch.no_grad():
            sideways = self.paths_head.bias.view(1 + _CANDIDATES, len(_KNOTS), 3)[1:, :, 1]
            sideways += torch.linspace(-1.5, 1.5, _CANDIDATES)[:, None]
        self.cues = Cues(_SECTORS, width) if content else None
        if content:
            self.signature = self.signature.model_copy(
                update={"inputs": ("ring", "own", "heading"), "maps": MAPS}
            )

        # How far a head may have got by each step, from 0 to 1.
        reach = (torch.arange(1, HORIZON_STEPS + 1) / HORIZON_STEPS)[:, None] ** 0.8
        origin, scale = _blob_origins_and_scales(reach, own_blobs)
        # Degrees of a blob's pitch per radian of the present's: far turns tend to level out.
        carry = torch.tensor([30.0] * _SECTORS + [180 / math.pi] * own_blobs)
        constants = {
            "blob_origin": origin,
            "blob_scale": scale,
            "pitch_carry": carry,
            "reach": reach,
            "blend": _between_knots(),
            # These act on flat paths, as one large product is far quicker than many small ones.
            "hold_path": torch.eye(3).repeat(1, HORIZON_STEPS),
            "blend_path": torch.kron(reach * _between_knots(), torch.eye(3)).T.contiguous(),
        }
        for name, constant in constants.items():
            self.register_buffer(name, constant, persistent=False)

    def encode(self, **maps: Tensor) -> Tensor:
        assert self.cues is not None
        return self.cues.encode(maps)

    def forward(
        self,
        ring: Tensor,
        own: Tensor,
        heading: Tensor | None = None,
        scene: Tensor | None = None,
        steps: slice = slice(None),
    ) -> Tensors:
        """Forecast n viewers, in the viewer's frame.

        Args:
            ring: (n, channels, 24), as `features` lists them.
            own: (n, numbers), likewise.
            heading: (n, 2), the cosine and sine of the present yaw. Only with `content`.
            scene: What `encode` made of the maps. Only with `content`.
            steps: Those of the mixture to compute.

        Returns:
            `path` (n, 25, 3) and `candidates` (n, 5, 25, 3) as vectors of any length, and `mixture`
            (n, 5, steps, blobs) with each blob's weight, and its yaw, pitch and spreads in degrees.
        """
        motion = gelu(self.motion(own))
        sectors = self.read(ring.transpose(1, 2).reshape(-1, _SECTORS, self.read.in_features))
        if self.cues is not None:
            sectors = sectors + self.cues(scene, heading, own[:, self._viewers_now]).to(sectors)
        sectors = gelu(sectors + self.places[0].to(sectors) + self.motion_to_ring(motion)[:, None])
        sectors = gelu(self.mix(sectors))
        thought = gelu(motion + self.summarise(self.dropout(sectors.flatten(1))))
        thought = thought + gelu(self.think(thought))
        hint = self.places[1].to(sectors) + self.thought_to_ring(thought)[:, None]
        sectors = gelu(self.refine(sectors) + hint)
        thought = thought + gelu(self.decide(thought))

        present = own[:, None, self._present]
        moves = self.paths_head(thought).reshape(-1, 1 + _CANDIDATES, 3 * len(_KNOTS))
        paths = present @ self.hold_path + moves @ self.blend_path
        paths = paths.reshape(-1, 1 + _CANDIDATES, HORIZON_STEPS, 3)

        own_blobs = self.own_head(thought).unflatten(1, (self.own_blobs, -1))
        knots = torch.cat([self.sector_head(sectors), own_blobs], dim=1).transpose(1, 2)
        knots = torch.unflatten(knots, 1, (_FIELDS, len(_KNOTS)))
        blobs = (self.blend[steps] @ knots) * self.blob_scale[:, steps] + self.blob_origin[:, steps]
        logits, yaw, pitch, spreads = torch.split(blobs, [1, 1, 1, 2], dim=1)
        pitch = pitch + present[..., None, 2:].clamp(-1, 1).asin() * self.pitch_carry
        fields = [logits.softmax(-1), yaw, pitch, spreads.clamp(*_LOG_SPREAD_RANGE).exp()]
        return {"path": paths[:, 0], "candidates": paths[:, 1:], "mixture": torch.cat(fields, 1)}

    def loss(
        self, inputs: Tensors, future: Tensor, teacher: Callable[[slice], Tensor] | None = None
    ) -> Tensor:
        """A `teacher` gives its mixture at some steps, and takes most of the truth's place."""
        # Neighbouring steps teach the mixture nearly the same, so each batch scores only a few.
        steps = slice(int(torch.randint(_LOSS_STRIDE, ())), None, _LOSS_STRIDE)
        outputs = self(**inputs, steps=steps)
        path, mixture = outputs["path"], outputs["mixture"]
        likelihood = mixture_nll(mixture, *angles_deg(future[:, steps])).mean()
        believed = mixture.detach()
        if teacher is not None:
            believed = teacher(steps)
            likelihood = likelihood.lerp(
                mixture_nll(mixture, *draw(believed)).mean(), _TEACHERS_SHARE
            )
        # Far ahead, one viewer's truth is so noisy that the path would learn it by heart. There it
        # learns the mixture's median instead, which scores better on `val`.
        near = (great_circle(path[:, _NEAR], future[:, _NEAR]) / self.reach[_NEAR, 0].sqrt()).mean()
        far = expected_distance(path[:, steps], believed).mean()
        covering = nearest_distance(outputs["candidates"], future, steps).mean()
        return likelihood + near + 4 * far + 0.5 * covering
