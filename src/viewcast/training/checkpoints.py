"""Everything that a killed run needs to go on, in one file that is replaced atomically.

Accelerate's `save_state` and `torch.distributed.checkpoint` both pickle part of what they save, so
resuming could run a stranger's code. Both also write several files, which a kill can leave at odds.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from viewcast.errors import ViewcastError
from viewcast.files import atomic_file
from viewcast.training.budget import TrainingState


@dataclass
class Checkpoint:
    """Modules and their optimisers in a safetensors file. With no `path`, nothing is kept."""

    path: Path | None
    job: str
    """Identifies the model, data and settings, so that no other job is ever resumed."""
    modules: Mapping[str, nn.Module]
    optimizers: list[torch.optim.Optimizer]

    def save(self, state: TrainingState) -> None:
        """Replace the file. An optimiser's tensors are named `optimiser/weight/slot`."""
        if self.path is None:
            return
        tensors = dict(nn.ModuleDict(self.modules).state_dict())
        for number, optimizer in enumerate(self.optimizers):
            for index, slots in optimizer.state_dict()["state"].items():
                tensors |= {f"{number}/{index}/{slot}": value for slot, value in slots.items()}
        copies = {name: value.cpu().contiguous().clone() for name, value in tensors.items()}
        with atomic_file(self.path) as staged:
            save_file(copies, staged, {"job": self.job, "state": state.model_dump_json()})

    def resume(self) -> TrainingState:
        """Load the modules and optimizers, if there is a checkpoint."""
        if self.path is None or not self.path.exists():
            return TrainingState()
        try:
            with safe_open(self.path, "pt") as stored:
                metadata = stored.metadata() or {}
            tensors = load_file(self.path)
        except SafetensorError:
            raise ViewcastError(f"{self.path} is damaged. Delete it to start afresh.") from None
        if metadata.get("job") != self.job:
            raise ViewcastError(
                f"{self.path} is an unfinished run with other data or settings. "
                "Repeat its command to finish it, or choose another folder."
            )
        slots: list[dict[int, dict[str, Tensor]]] = [{} for _ in self.optimizers]
        for name in [name for name in tensors if "/" in name]:
            number, index, slot = name.split("/")
            slots[int(number)].setdefault(int(index), {})[slot] = tensors.pop(name)
        try:
            nn.ModuleDict(self.modules).load_state_dict(tensors)
        except RuntimeError:
            raise ViewcastError(
                f"{self.path} was written with other layers. Delete it to start afresh."
            ) from None
        for optimizer, state in zip(self.optimizers, slots, strict=True):
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
        return TrainingState.model_validate_json(metadata["state"])
