from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import Bounds, LinearConstraint, milp

import viewcast as vc
from viewcast.adaptation.allocation import allocate, appraise, choose_rungs
from viewcast.adaptation.manifest import Manifest

LADDER = (1000.0, 2000.0, 4000.0, 8000.0)


def random_case(seed, rows, cols):
    """Sizes and PSNR that need not rise with the rung, and shares of which some are 0."""
    rng = np.random.default_rng(seed)
    shape = (1, rows * cols, len(LADDER))
    bits = LADDER * rng.lognormal(3, 0.6, (1, rows * cols, 1)) * rng.lognormal(0, 0.4, shape)
    psnr = 30 + rng.normal(3, 2, shape).cumsum(axis=-1) if seed % 2 else None
    shares = rng.dirichlet(np.full(rows * cols, rng.choice([0.2, 3])))
    shares[shares < 0.01] = 0
    budget = rng.uniform(bits.min(axis=-1).sum(), bits.max(axis=-1).sum())
    return shares.reshape(rows, cols), Manifest(rows, cols, 1, LADDER, bits, 1, psnr), budget


def assert_near_best(shares, manifest, budget, best):
    cheapest, chosen = (allocate(shares, manifest, 0, bits) for bits in (0, budget))
    floor, found = (
        shares.ravel() @ manifest.utility[0, np.arange(manifest.tiles), rungs.ravel()]
        for rungs in (cheapest, chosen)
    )
    assert appraise(chosen, shares, manifest, 0).bits <= budget
    assert found - floor >= 0.99 * (best - floor) - 1e-9


@settings(max_examples=300)
@given(st.integers(0, 10**6), st.sampled_from([(1, 1), (1, 3), (2, 2), (2, 3)]))
def test_within_one_percent_of_trying_everything(seed, grid):
    shares, manifest, budget = random_case(seed, *grid)
    every = np.array(list(product(range(manifest.rungs), repeat=manifest.tiles)))
    places = (0, np.arange(manifest.tiles), every)
    fits = manifest.bits[places].sum(axis=1) <= budget
    best = (manifest.utility[places] @ shares.ravel())[fits].max()
    assert_near_best(shares, manifest, budget, best)


@pytest.mark.parametrize("seed", range(20))
def test_within_one_percent_of_an_integer_programme(seed):
    shares, manifest, budget = random_case(seed, 4, 4)
    limits = [
        LinearConstraint(np.kron(np.eye(16), np.ones(4)), 1, 1),
        LinearConstraint(manifest.bits.ravel() / budget, 0, 1),
    ]
    values = (shares.reshape(-1, 1) * manifest.utility[0]).ravel()
    solved = milp(-values, constraints=limits, integrality=1, bounds=Bounds(0, 1))
    assert_near_best(shares, manifest, budget, -solved.fun)


@pytest.mark.parametrize("seed", range(8))
def test_a_batch_of_every_budget_is_within_one_percent_of_a_full_table(seed):
    rng = np.random.default_rng(seed)
    bits = rng.integers(5, 60, (1, 24, len(LADDER))).cumsum(axis=-1)
    manifest, shares = Manifest(4, 6, 1, LADDER, bits * 1.0, 1), rng.dirichlet(np.ones(24))
    best = np.zeros(bits.sum(axis=1).max() + 1)
    for sizes, values in zip(bits[0], shares[:, None] * manifest.quality[0], strict=True):
        options = zip(sizes, values, strict=True)
        best = np.max([np.r_[[-np.inf] * size, best[:-size] + value] for size, value in options], 0)
    budgets = np.flatnonzero(np.isfinite(best))[:800]
    grids = np.broadcast_to(shares.reshape(4, 6), (len(budgets), 4, 6))
    choice = appraise(allocate(grids, manifest, 0, budgets), grids, manifest, 0)
    floor = best[budgets[0]]
    assert (choice.bits <= budgets).all()
    assert (choice.quality - floor >= 0.99 * (best[budgets] - floor) - 1e-9).all()


def test_bits_go_where_they_remove_the_most_squared_error():
    # The sharp tile would gain 6 dB and the poor one only 3, but the poor one holds the error.
    psnr_db = np.array([[[45.0, 51.0], [30.0, 33.0]]])
    manifest = Manifest(1, 2, 1, (2.0, 4.0), np.tile([1e3, 2e3], (1, 2, 1)), 1, psnr_db)
    shares = np.array([[0.5, 0.5]])
    choice = appraise(allocate(shares, manifest, 0, 3e3), shares, manifest, 0)
    assert choice.rungs.tolist() == [[0, 1]]
    assert choice.quality == pytest.approx(-10 * np.log10((10**-4.5 + 10**-3.3) / 2))


def test_budgets_at_the_extremes():
    manifest, shares = Manifest.from_ladder(LADDER, 3, 4), np.full((3, 4), 1 / 12)
    assert (allocate(shares, manifest, 7, 0) == 0).all()
    assert (allocate(shares, manifest, 7, np.inf) == 3).all()
    assert (allocate(shares, Manifest.from_ladder([500], 3, 4), 0, 1e9) == 0).all()


def test_uniform_bits_of_a_uniform_choice_are_its_own():
    manifest, shares = Manifest.from_ladder(LADDER, 2, 2), np.full((2, 2), 0.25)
    assert appraise(np.full((2, 2), 2), shares, manifest, 0).uniform_bits == pytest.approx(4e6)
    halves = appraise(np.array([[1, 2], [1, 2]]), shares, manifest, 0)
    assert halves.uniform_bits == pytest.approx(np.sqrt(2e6 * 4e6))


def test_a_batch_gives_each_viewer_their_own_answer_around_where_they_look():
    predictor, manifest = vc.load("last-pose"), Manifest.from_ladder(LADDER, 4, 8)
    yaws, budgets = np.linspace(-170, 170, 70), np.linspace(2.5e6, 4e6, 70)
    trackers = [predictor.track() for _ in yaws]
    for tracker, yaw in zip(trackers, yaws, strict=True):
        tracker.observe(time=0.9, yaw=yaw, pitch=10)
    batch = choose_rungs(predictor.forecast_many(trackers), manifest, 1, budgets)
    for tracker, yaw, budget, rungs in zip(trackers, yaws, budgets, batch.rungs, strict=True):
        assert (choose_rungs(tracker.forecast(), manifest, 1, budget).rungs == rungs).all()
        col = int((yaw + 180) // 45)
        assert rungs[1, col] > rungs[1, col - 4] == 0


@pytest.mark.parametrize(
    ("shares", "segment", "budget"),
    [
        (np.ones((2, 3)), 0, 1e6),
        (np.full((2, 2), np.nan), 0, 1e6),
        (np.ones((2, 2)), 1, 1e6),
        (np.ones((2, 2)), -1, 1e6),
        (np.ones((2, 2)), 0.5, 1e6),
        (np.ones((2, 2)), 0, np.nan),
    ],
)
def test_bad_requests_are_refused(shares, segment, budget):
    with pytest.raises(vc.ViewcastError):
        allocate(shares, random_case(0, 2, 2)[1], segment, budget)
