"""The one optimisation loop: any module, on a CPU, a GPU or several processes."""

import atexit
import copy
import time
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import Generic, TypeVar

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn
from torch import Tensor, nn

from viewcast.errors import ViewcastError
from viewcast.models.network import Recipe, Tensors
from viewcast.training.budget import Budget, CurvePoint, TrainingState
from viewcast.training.checkpoints import Checkpoint
from viewcast.training.data_loader import Batch, Batches, load_batches, spare_workers
from viewcast.training.optimizers import build_optimizers, learning_rate, update_average

Module = TypeVar("Module", bound=nn.Module)

_VALIDATIONS = 8
_FIRST_EARLY_VALIDATION = 128
_CURVE_POINTS = 200
"""Enough for a plot, and few enough to ride along in every checkpoint."""
_CHECKPOINT_EVERY_S = 20.0
_MOST_GRADIENT_NORM = 1.0


def accelerator() -> Accelerator:
    """This process's place among those that train together, and its device."""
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
    budget: Budget | None = None,
    seed: int = 0,
    checkpoint: Path | None = None,
    job: str = "",
    on_checkpoint: Callable[[TrainingState], None] = lambda state: None,
) -> TrainingState:
    """Train `module`, and leave it on the training device with the weights that scored lowest.

    The starting weights compete too, so fine-tuning cannot make the validation score worse.

    Args:
        module: Any PyTorch module.
        batches: Gives endless batches, from a first step and the number of a stream.
        loss: The loss of a module on one batch.
        validate: Scores the running average of the weights, on the training device.
        recipe: The optimiser and its schedule.
        budget: When to stop. By default, after the recipe's steps.
        seed: Decides what the module and the loss draw at random.
        checkpoint: A file to resume from and to save to. The caller removes it when all is saved.
        job: Names the data and settings. The checkpoint of another job is refused.
        on_checkpoint: Called in the first process whenever a checkpoint is due.

    Returns:
        The steps and time taken, the curves, and the best score.

    Raises:
        ViewcastError: Training diverged, or the checkpoint is damaged or another job's.
    """
    if budget is None or budget == Budget():
        budget = Budget(steps=recipe.steps)
    runtime = accelerator()
    trainer = _Trainer(module, loss, recipe, runtime, seed)
    saved = Checkpoint(checkpoint, job, trainer.modules, trainer.optimizers)
    state = saved.resume()
    console = Console(stderr=True, quiet=not runtime.is_main_process)
    if state.step:
        console.print(f"Resuming at step {state.step}")

    def add_point(point: CurvePoint, validated: bool) -> None:
        if validated:
            point.validation = trainer.validate(validate, state)
            console.print(
                f"step {state.step}, {state.seconds:.0f} s: validation {point.validation:.4f}"
            )
        state.curve.append(point)

    if not state.curve:
        add_point(CurvePoint(step=0, seconds=0), validated=True)
    workers = spare_workers(runtime.device, runtime.num_processes)
    stream = load_batches(batches, state.step, runtime.process_index, workers)
    saved_at, began = time.monotonic(), time.monotonic() - state.seconds
    used, losses = budget.share_used(state), []
    columns = ("{task.description}", BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    with Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task("training", total=1)
        while used < 1:
            cpu_began, rate = time.process_time(), learning_rate(recipe, used)
            losses.append(trainer.step(next(stream), state.step, rate))
            state.step += 1
            # Every process must take the same decisions, so they agree on the clocks.
            clocks = [time.monotonic() - began, time.process_time() - cpu_began]
            agreed = runtime.reduce(torch.tensor(clocks, device=runtime.device), "mean")
            state.seconds, step_cpu_seconds = agreed.tolist()
            state.cpu_seconds += step_cpu_seconds
            used_before, used = used, budget.share_used(state)
            bar.update(task, completed=used, description=f"loss {losses[-1]:.3f}")

            validated = _validation_is_due(recipe, state.step, used_before, used)
            if validated or _enters_next_part(used_before, used, _CURVE_POINTS):
                point = CurvePoint(
                    step=state.step, seconds=state.seconds, loss=fmean(losses), learning_rate=rate
                )
                add_point(point, validated)
                losses = []
            save_is_due = validated or time.monotonic() > saved_at + _CHECKPOINT_EVERY_S
            if save_is_due and runtime.is_main_process:
                saved.save(state)
                on_checkpoint(state)
                saved_at = time.monotonic()
    module.load_state_dict(trainer.best.state_dict())
    module.eval()
    return state


class _LossAsForward(nn.Module, Generic[Module]):
    """Makes the loss the forward pass, which is the call that Accelerate synchronises."""

    def __init__(self, module: Module, loss: Callable[[Module, Tensors], Tensor]) -> None:
        super().__init__()
        self.module, self.loss = module, loss

    def forward(self, batch: Tensors) -> Tensor:
        return self.loss(self.module, batch)


class _Trainer(Generic[Module]):
    """The weights that learn, their running average, and the best average so far."""

    def __init__(
        self,
        module: Module,
        loss: Callable[[Module, Tensors], Tensor],
        recipe: Recipe,
        runtime: Accelerator,
        seed: int,
    ) -> None:
        self._module, self._recipe, self._runtime, self._seed = module, recipe, runtime, seed
        module.to(runtime.device).train()
        self._loss = runtime.prepare(_LossAsForward(module, loss))
        self._average = copy.deepcopy(module).eval().requires_grad_(False)
        self.best = copy.deepcopy(self._average)
        self.modules = {"now": module, "average": self._average, "best": self.best}
        self.optimizers = build_optimizers(module, recipe)
        self._bfloat16 = recipe.mixed_precision and _has_bfloat16(runtime.device)

    def step(self, batch: Batch, step: int, rate: float) -> float:
        """Update the weights once, and give the batch's loss."""
        device = self._runtime.device
        _seed(device, hash((self._seed, step, self._runtime.process_index)))
        tensors = {name: torch.as_tensor(rows, device=device) for name, rows in batch.items()}
        with torch.autocast(device.type, torch.bfloat16, enabled=self._bfloat16):
            loss = self._loss(tensors)
        self._runtime.backward(loss)
        if not nn.utils.clip_grad_norm_(self._module.parameters(), _MOST_GRADIENT_NORM).isfinite():
            raise ViewcastError(f"Training diverged at step {step}. Lower the learning rate.")
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = rate
            optimizer.step()
            optimizer.zero_grad()
        update_average(self._average, self._module, self._recipe.averaging, step + 1)
        return float(loss.detach())

    def validate(self, score: Callable[[Module], float], state: TrainingState) -> float:
        """Score the average in the first process, and keep it if it is the best so far."""
        runtime = self._runtime
        with torch.no_grad():
            value = float(score(self._average)) if runtime.is_main_process else 0.0
        value = float(runtime.reduce(torch.tensor(value, device=runtime.device), "sum"))
        if not state.scores or value < state.best_score:
            self.best.load_state_dict(self._average.state_dict())
            state.best_score, state.best_step = value, state.step
        return value


def _enters_next_part(used_before: float, used: float, parts: int) -> bool:
    return int(used * parts) > int(used_before * parts)


def _validation_is_due(recipe: Recipe, step: int, used_before: float, used: float) -> bool:
    """By default after each eighth of the budget, and in the first whenever the steps have doubled.

    A small log is overfitted early, and a generous budget must not skip its best weights.
    """
    if recipe.validate_every is not None:
        return step % recipe.validate_every == 0 or used == 1
    is_early = used < 1 / _VALIDATIONS
    has_doubled = step >= _FIRST_EARLY_VALIDATION and step.bit_count() == 1
    return _enters_next_part(used_before, used, _VALIDATIONS) or (is_early and has_doubled)


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _seed(device: torch.device, seed: int) -> None:
    """Seeding each step makes a resumed run draw the same numbers as an unbroken one."""
    # torch.manual_seed visits every kind of device, which costs more than a small step on a CPU.
    (torch.default_generator.manual_seed if device.type == "cpu" else torch.manual_seed)(seed)
