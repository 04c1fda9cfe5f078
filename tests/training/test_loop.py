import os
import socket
import subprocess
import sys
from itertools import count

import numpy as np
import pytest
import torch

from viewcast import ViewcastError
from viewcast.models.network import Recipe
from viewcast.training.budget import Budget
from viewcast.training.data_loader import load_batches
from viewcast.training.loop import fit

SLOPES = np.array([[2.0], [-1.0]], np.float32)


def batches(first_step, process, die_at=None):
    for step in count(first_step):
        if step == die_at:
            raise KeyboardInterrupt
        x = np.random.default_rng(step).normal(size=(32, 2)).astype(np.float32)
        yield {"x": x, "y": x @ SLOPES}


def loss(module, batch):
    return (module(batch["x"] + 0.01 * torch.randn(32, 2)) - batch["y"]).square().mean()


def distance(module):
    return float((module.weight.detach().T - torch.as_tensor(SLOPES)).norm())


def run(source=batches, validate=distance, optimizer="adamw", **options):
    torch.manual_seed(0)
    module = torch.nn.Linear(2, 1)
    recipe = Recipe(steps=160, learning_rate=0.08, weight_decay=0, optimizer=optimizer)
    return module, fit(module, source, loss, validate, recipe, **options)


def test_it_finds_the_least_squares_fit():
    module, state = run()
    assert distance(module) < 0.02
    assert state.step == 160


@pytest.mark.parametrize("optimizer", ["adamw", "muon"])
def test_a_resumed_run_ends_exactly_like_an_unbroken_one(tmp_path, optimizer):
    options = {"checkpoint": tmp_path / "c.safetensors", "job": "a", "optimizer": optimizer}
    with pytest.raises(KeyboardInterrupt):
        run(lambda step, process: batches(step, process, die_at=70), **options)
    with pytest.raises(ViewcastError, match="other data or settings"):
        run(**options | {"job": "b"})
    starts = []
    resumed, _ = run(lambda step, process: starts.append(step) or batches(step, process), **options)
    assert starts == [60]
    assert torch.equal(resumed.weight, run(optimizer=optimizer)[0].weight)


def test_the_best_validated_weights_are_kept_even_if_they_are_the_first():
    module, state = run(validate=lambda module: -distance(module))
    assert state.best_step == 0
    assert distance(module) > 1


def test_a_long_budget_still_finds_an_early_best():
    trained = []

    def counted(first_step, process):
        return (trained.append(1) or batch for batch in batches(first_step, process))

    _, state = run(counted, lambda module: abs(len(trained) - 130), budget=Budget(steps=2400))
    assert state.best_step == 128
    assert len(state.scores) == 1 + len([128, 256]) + 8


def test_a_time_budget_ends_the_run():
    _, state = run(budget=Budget(steps=10**9, minutes=0.002))
    assert state.seconds >= 0.12
    assert state.step < 10**6


def test_divergence_is_an_error():
    with pytest.raises(ViewcastError, match="diverged"):
        run(
            lambda step, process: iter(
                [{"x": np.full((32, 2), np.nan, np.float32), "y": np.zeros(1, np.float32)}]
            )
        )


# Each process can see only one of the two slopes, so the fit is right only if they share gradients.
TWO_PROCESSES = """
import itertools, os, sys, torch
from viewcast.models.network import Recipe
from viewcast.training.data_loader import load_batches
from viewcast.training.loop import fit

module = torch.nn.Linear(2, 1, bias=False)
sample = lambda process: {"x": torch.eye(2)[process], "y": torch.tensor([2.0, -1.0])[process]}
batches = lambda step, process: itertools.repeat(sample(process))
loss = lambda module, batch: (module(batch["x"]) - batch["y"]).square().mean()
scores = itertools.count(0, -1)
fit(module, batches, loss, lambda module: next(scores), Recipe(steps=120, learning_rate=0.1))
print(*module.weight[0].tolist(), file=open(sys.argv[1] + os.environ["RANK"], "w"))
"""


def test_two_processes_train_one_model(tmp_path):
    (tmp_path / "train.py").write_text(TWO_PROCESSES)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = (
        f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    )
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    command = [sys.executable, *launch.split(), tmp_path / "train.py", tmp_path / "rank"]
    subprocess.run(command, check=True, timeout=300, env=os.environ | loopback)
    first, second = (np.loadtxt(tmp_path / f"rank{rank}") for rank in (0, 1))
    assert first == pytest.approx([2, -1], abs=0.05)
    assert np.array_equal(first, second)


def test_workers_take_turns_and_resume_where_they_were():
    def numbered(first_step, stream):
        return ({"at": np.array([stream, step])} for step in count(first_step))

    def drawn(first_step, process):
        stream = load_batches(numbered, first_step, process, workers=2)
        return [tuple(next(stream)["at"].tolist()) for _ in range(9 - first_step)]

    unbroken = drawn(0, process=0)
    assert drawn(5, process=0) == unbroken[5:]
    assert len({*unbroken, *drawn(0, process=1)}) == 18


def test_a_checkpoint_goes_on_to_a_larger_budget(tmp_path):
    options = {"checkpoint": tmp_path / "c.safetensors", "job": "a"}
    run(budget=Budget(steps=1), **options)
    assert run(budget=Budget(steps=30), **options)[1].step == 30
    with pytest.raises(ViewcastError, match="other layers"):
        fit(torch.nn.Linear(3, 1), batches, loss, distance, Recipe(), **options)


def test_a_budget_of_processor_time_resumes_and_does_not_charge_validation(tmp_path, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("time.process_time", lambda: clock[0])

    def ticking(first_step, process, die_at=None):
        for batch in batches(first_step, process, die_at):
            clock[0] += 1
            yield batch

    def slow_validation(module):
        clock[0] += 100
        return distance(module)

    options = {"checkpoint": tmp_path / "c.safetensors", "budget": Budget(cpu_minutes=1)}
    with pytest.raises(KeyboardInterrupt):
        run(lambda step, process: ticking(step, process, 40), slow_validation, **options)
    assert run(ticking, slow_validation, **options)[1].step == 60
