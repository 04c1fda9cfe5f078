"""The one optimisation loop: any module, on a CPU, a GPU or several processes."""

import atexit
import copy
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn
from torch import Tensor, nn

from viewcast.errors import ViewcastError
from viewcast.models.network import Recipe, Tensors
from viewcast.training.checkpoints import Checkpoint, TrainingState
from viewcast.training.data_loader import Batches, feed, spare_workers

Module = TypeVar("Module", bound=nn.Module)

_VALIDATIONS = 8
_FIRST_EARLY_VALIDATION = 128
_CHECKPOINT_EVERY_S = 20.0


@dataclass(frozen=True)
class Budget:
    """Training ends at whichever comes first. Only a count of steps repeats exactly."""

    steps: int | None = None
    minutes: float | None = None

    def __post_init__(self) -> None:
        if not all(limit is None or 0 < limit < 1e12 for limit in (self.steps, self.minutes)):
            raise ViewcastError("The budget of steps or minutes must be above 0.")

    def used(self, state: TrainingState) -> float:
        by_steps = state.step / self.steps if self.steps else 0.0
        return max(by_steps, state.seconds / (60 * self.minutes) if self.minutes else 0.0)


class _Objective(nn.Module, Generic[Module]):
    """Makes the loss the forward pass, which is the call that Accelerate synchronises."""

    def __init__(self, module: Module, loss: Callable[[Module, Tensors], Tensor]) -> None:
        super().__init__()
        self.module, self.loss = module, loss

    def forward(self, batch: Tensors) -> Tensor:
        return self.loss(self.module, batch)


def accelerator() -> Accelerator:
    unused = DistributedDataParallelKwargs(find_unused_parameters=True)
    return Accelerator(cpu=not torch.accelerator.is_available(), kwargs_handlers=[unused])


@atexit.register
def _leave_process_group() -> None:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()
        # Gloo's threads outlive it, and abort the process if they free a tensor while Python ends.
        time.sleep(0.3)


def fit(
    module: Module,
    batches: Batches,
    loss: Callable[[Module, Tensors], Tensor],
    validate: Callable[[Module], float],
    recipe: Recipe,
    *,
    budget: Budget = Budget(),
    seed: int = 0,
    checkpoint: Path | None = None,
    job: str = "",
) -> TrainingState:
    """Train `module`, and leave it on the CPU with the weights that `validate` scored lowest.

    The starting weights compete too, so fine-tuning cannot make the validation score worse.
    A `checkpoint` file of the same `job` is resumed; the caller removes it when all is saved.
    """
    if budget == Budget():
        budget = Budget(steps=recipe.steps)
    runtime = accelerator()
    module.to(runtime.device)
    objective = runtime.prepare(_Objective(module, loss))
    average = copy.deepcopy(module).eval().requires_grad_(False)
    best = copy.deepcopy(average)
    optimizers = _optimizers(module, recipe)
    saved = Checkpoint(
        checkpoint, job, {"now": module, "average": average, "best": best}, optimizers
    )
    state = saved.resume()
    state.used = min(budget.used(state), 1.0)  # The budget may be another than last time.
    bfloat16 = recipe.mixed_precision and _has_bfloat16(runtime.device)
    console = Console(stderr=True, quiet=not runtime.is_main_process)
    if state.step:
        console.print(f"Resuming at step {state.step}")

    def score() -> None:
        with torch.no_grad():
            value = float(validate(average)) if runtime.is_main_process else 0.0
        value = float(runtime.reduce(torch.tensor(value, device=runtime.device), "sum"))
        if not state.scores or value < state.best_score:
            best.load_state_dict(average.state_dict())
            state.best_score, state.best_step = value, state.step
        state.scores.append(value)
        console.print(f"step {state.step}, {state.seconds:.0f} s: validation {value:.4f}")

    if not state.scores:
        score()
    columns = ("{task.description}", BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    workers = spare_workers(runtime.device, runtime.num_processes)
    stream = feed(batches, state.step, runtime.process_index, workers)
    saved_at, began = time.monotonic(), time.monotonic() - state.seconds
    with Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task("training", total=1)
        module.train()
        while state.used < 1:
            _seed(runtime.device, hash((seed, state.step, runtime.process_index)))
            batch = {k: torch.as_tensor(v, device=runtime.device) for k, v in next(stream).items()}
            with torch.autocast(runtime.device.type, torch.bfloat16, enabled=bfloat16):
                value = objective(batch)
            runtime.backward(value)
            if not nn.utils.clip_grad_norm_(module.parameters(), 1.0).isfinite():
                raise ViewcastError(
                    f"Training diverged at step {state.step}. Lower the learning rate."
                )
            for optimizer in optimizers:
                for group in optimizer.param_groups:
                    group["lr"] = recipe.learning_rate * _rate(recipe, state)
                optimizer.step()
                optimizer.zero_grad()
            state.step += 1
            _average_into(average, module, min(recipe.averaging, 1 - 9 / (state.step + 9)))

            # Every process must take the same decisions, so they agree on one clock.
            elapsed = torch.tensor(time.monotonic() - began, device=runtime.device)
            state.seconds = float(runtime.reduce(elapsed, "mean"))
            before, state.used = state.used, min(budget.used(state), 1.0)
            if due := _validation_is_due(state, before):
                score()
            if runtime.is_main_process and (
                due or time.monotonic() > saved_at + _CHECKPOINT_EVERY_S
            ):
                saved.save(state)
                saved_at = time.monotonic()
            bar.update(task, completed=state.used, description=f"loss {value.item():.3f}")
    module.load_state_dict(best.state_dict())
    module.cpu().eval()
    return state


def _validation_is_due(state: TrainingState, used_before: float) -> bool:
    """After each eighth of the budget, and within the first whenever the steps have doubled.

    A small log is overfitted early, and a generous budget must not skip its best weights.
    """
    part = int(state.used * _VALIDATIONS)
    doubled = state.step >= _FIRST_EARLY_VALIDATION and state.step.bit_count() == 1
    return part > int(used_before * _VALIDATIONS) or (part == 0 and doubled)


def _optimizers(module: nn.Module, recipe: Recipe) -> list[torch.optim.Optimizer]:
    trained = [weight for weight in module.parameters() if weight.requires_grad]
    matrices = [w for w in trained if recipe.optimizer == "muon" and w.ndim == 2]
    rest = [w for w in trained if not any(w is matrix for matrix in matrices)]
    groups = [
        {"params": [w for w in rest if w.ndim > 1], "weight_decay": recipe.weight_decay},
        {"params": [w for w in rest if w.ndim <= 1], "weight_decay": 0.0},
    ]
    optimizers: list[torch.optim.Optimizer] = [torch.optim.AdamW(groups, fused=True)]
    if matrices:
        decay = recipe.weight_decay
        optimizers.append(
            torch.optim.Muon(matrices, weight_decay=decay, adjust_lr_fn="match_rms_adamw")
        )
    return optimizers


def _rate(recipe: Recipe, state: TrainingState) -> float:
    """The learning rate as a share of its peak: a short rise, then a straight fall."""
    if recipe.schedule == "constant":
        return 1.0
    return min(0.02 + state.used / 0.03, 1.0) * (1.01 - state.used)


@torch.no_grad()
def _average_into(average: nn.Module, module: nn.Module, decay: float) -> None:
    for mean, weight in zip(average.parameters(), module.parameters(), strict=True):
        mean.lerp_(weight, 1 - decay)
    for kept, buffer in zip(average.buffers(), module.buffers(), strict=True):
        kept.copy_(buffer)


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _seed(device: torch.device, seed: int) -> None:
    """Seeding each step makes a resumed run draw the same numbers as an unbroken one."""
    # torch.manual_seed visits every kind of device, which costs more than a small step on a CPU.
    (torch.default_generator.manual_seed if device.type == "cpu" else torch.manual_seed)(seed)
