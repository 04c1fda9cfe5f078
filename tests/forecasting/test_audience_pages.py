import struct

import numpy as np
import polars as pl
import pytest
from builders import degrees_apart, replay, rows, wandering

import viewcast as vc
from viewcast.forecasting.audience_pages import audience_page, read_audience_pages

VIEWING, *OTHERS = wandering(["a"], viewers=12, steps=100).viewings("a")


def audience_of(viewers):
    return vc.Audience().add(OTHERS[:viewers])


def test_a_page_is_as_the_docs_describe():
    time = np.arange(20) / 5
    table = pl.concat(rows("v", str(n), time, 60 + 0 * time, 35) for n in range(6))
    page = audience_page(vc.Audience.from_traces(table), 1, 3)
    magic, version, steps_per_row, first_step, count, *units = struct.unpack_from("<4sHHII3f", page)
    assert (magic, version, steps_per_row, first_step, count) == (b"VCAP", 1, 5, 5, 2)
    assert np.frombuffer(page, "<u2", count, 28).tolist() == [6, 6]
    means = np.frombuffer(page, np.int8, offset=32).reshape(2, 3, 18) * np.array(units)[:, None]
    waves = np.exp(1j * np.radians(60) * np.arange(9)).view(float)
    assert means[1] == pytest.approx(np.outer((35 / 90) ** np.arange(3), waves), abs=0.02)


def test_pages_forecast_nearly_as_the_audience_does_wherever_they_are_cut():
    exact = audience_of(11)
    whole = read_audience_pages([audience_page(exact, 0, 20)])
    spans = [(8.008, 20), (0, 4.004), (4.004, 4.5), (4.5, 8.008)]
    in_parts = read_audience_pages(audience_page(exact, *span) for span in spans)
    assert np.array_equal(whole.sums, in_parts.sums)
    truth, coarse, alone = (
        replay(vc.load().track(audience), VIEWING, 40).forecast()
        for audience in (exact, whole, None)
    )
    assert degrees_apart(truth, coarse) < degrees_apart(truth, alone) / 3


def test_four_viewers_publish_nothing():
    assert not any(audience_page(audience_of(4), 0, 20)[28:])
    assert read_audience_pages([audience_page(audience_of(4), 0, 20)]).viewers == 0
    assert not any(audience_page(audience_of(11), 100, 120)[28:])


def test_a_page_changes_only_after_five_more_viewers():
    first = audience_page(audience_of(5), 0, 20)
    assert audience_page(audience_of(9), 0, 20, earlier=first) == first
    assert (
        audience_page(audience_of(10), 0, 20, earlier=first)
        == audience_page(audience_of(10), 0, 20)
        != first
    )


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda page: page[:-1], "damaged"),
        (lambda page: page[:10], "damaged"),
        (lambda page: b"<html>" + page[6:], "damaged"),
        (lambda page: page[:4] + b"\x09" + page[5:], "newer format 9"),
    ],
)
def test_a_bad_page_is_refused(change, words):
    with pytest.raises(vc.ViewcastError, match=words):
        read_audience_pages([change(audience_page(audience_of(5), 0, 4))])
