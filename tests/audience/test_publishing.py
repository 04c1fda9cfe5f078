import numpy as np
import pytest
from builders import wandering

import viewcast as vc
from viewcast.audience.publishing import LEVELS, publishable, segment_viewers, segments_to_update

VIEWINGS = wandering(["a"], viewers=17).viewings("a")


def audience_of(count, *others):
    return vc.Audience("a").add([*VIEWINGS[:count], *others])


def test_a_moment_is_used_only_from_five_viewers_on():
    assert publishable(audience_of(4)).viewers == publishable(vc.Audience("a")).viewers == 0
    assert not len(publishable(audience_of(4)).sums)
    fifth = VIEWINGS[4].cut(slice(12, 33))
    shown = publishable(audience_of(4, fifth))
    assert shown.steps == range(12, 33)
    assert shown.viewers_per_step().tolist() == [5] * 21


def test_what_four_viewers_did_alone_leaves_no_mark():
    fifth = VIEWINGS[4].cut(slice(12, 33))
    only_together = vc.Audience("a").add(v.cut(slice(12, 33)) for v in VIEWINGS[:5])
    assert np.array_equal(publishable(audience_of(4, fifth)).sums, publishable(only_together).sums)


def test_it_is_each_seconds_mean_in_coarse_levels():
    exact, shown = audience_of(17), publishable(audience_of(17))
    levels = (shown.sums * LEVELS / 17).view(np.float32).reshape(20, 5, -1)
    assert levels == pytest.approx(np.rint(levels[:, :1]).repeat(5, axis=1), abs=1e-4)
    means = (exact.sums * LEVELS / 17).view(np.float32).reshape(20, 5, -1).mean(axis=1)
    assert np.abs(levels[:, 0] - means).max() <= 1


def test_it_changes_only_after_five_more_viewers():
    shown, changed_at = publishable(vc.Audience("a")), []
    for count in range(1, 18):
        earlier, shown = shown, publishable(audience_of(count), shown)
        if not np.array_equal(shown.sums, earlier.sums) or shown.viewers != earlier.viewers:
            changed_at.append(count)
    assert changed_at == [5, 10, 15]


def test_five_who_leave_early_do_not_expose_one_who_stays():
    earlier = publishable(audience_of(6))
    brief = [viewing.cut(slice(10)) for viewing in VIEWINGS[7:12]]
    shown = publishable(audience_of(7, *brief), earlier)
    assert np.array_equal(shown.sums[10:], earlier.sums[10:])
    assert shown.viewers_per_step()[:10].tolist() == [12] * 10


def test_segments_follow_the_same_rule():
    brief = [viewing.cut(slice(10)) for viewing in VIEWINGS[7:12]]
    before, after = (segment_viewers(a, 2.0, 11) for a in (audience_of(6), audience_of(7, *brief)))
    assert before.tolist() == [6] * 10 + [0]
    assert segments_to_update(before, after).tolist() == [True] + [False] * 10
