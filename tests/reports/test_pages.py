"""The reports as a reader meets them: in a browser, on a phone's screen, and in print."""

import os
import shutil
import warnings
from contextlib import redirect_stdout
from io import StringIO

import numpy as np
import polars as pl
import pytest
from builders import wandering
from PIL import Image
from playwright.sync_api import sync_playwright

from viewcast.cli import build_app
from viewcast.forecasting.loading import locate

LONG = "a_very_long_id_without_any_space_" * 4
VIDEOS = ("全景视频", "파노라마", "वीडियो", "วิดีโอ", f"{LONG}first", f"{LONG}second")
REPORTS = ("evaluate", "simulate", "inspect")
PHONE_WIDTH, TABLET_WIDTH, PAPER_WIDTH = 390, 768, 718


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Every report, of ids in many scripts, with a long path as a run's name."""
    folder = tmp_path_factory.mktemp("private_folder")
    frame = wandering(VIDEOS, viewers=12, steps=60).frame.drop("viewing", strict=False)
    frame.with_columns(gaze_u=pl.col("u"), gaze_v=pl.col("v")).write_csv(
        log := folder / "views.csv"
    )
    shutil.copytree(locate("crowd"), run := folder / LONG / "run")
    (folder / "link.txt").write_text("0 3\n")
    Image.fromarray(np.full((32, 64, 3), 90, np.uint8)).save(folder / "still.png")
    options = {
        "evaluate": ["--model", run, "--model", "last-pose", "--max-windows", 60, "--allow-seen"],
        "simulate": ["--model", run, "--manifest", "1000,4000", "--network", folder / "link.txt"],
        "inspect": ["--flip", "yaw", "--video", VIDEOS[-1], "--picture", folder / "still.png"],
    }
    options["evaluate"] += ["--direction", "gaze", "--best-of", 2]
    options["simulate"] += ["--tiles", "2x4", "--buffer", 7, "--video", VIDEOS[0]]
    for command, given in options.items():
        arguments = [command, log, *given, "--report", folder / f"{command}.html"]
        with warnings.catch_warnings(), redirect_stdout(StringIO()):
            warnings.filterwarnings("error", "Glyph")
            build_app()([str(argument) for argument in arguments], standalone_mode=False)
    return folder


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(browser, folder):
    page = browser.new_page()

    def opened(report, width=PHONE_WIDTH):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto((folder / f"{report}.html").as_uri())
        return page

    yield opened
    page.close()


@pytest.mark.parametrize("report", REPORTS)
@pytest.mark.parametrize(
    ("media", "width"), [("screen", PHONE_WIDTH), ("screen", TABLET_WIDTH), ("print", PAPER_WIDTH)]
)
def test_nothing_leaves_the_page_and_no_text_is_tiny(show, report, media, width):
    page = show(report, width)
    page.emulate_media(media=media)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    sizes_px = page.eval_on_selector_all(
        ".plot text",
        """texts => texts.map(text => {
            const {a, b} = text.getScreenCTM();
            return parseFloat(getComputedStyle(text).fontSize) * Math.hypot(a, b);
        })""",
    )
    assert min(sizes_px) >= 9.5


@pytest.mark.parametrize("report", REPORTS)
def test_it_opens_with_a_sentence_and_names_no_local_folder(show, folder, report):
    page = show(report)
    assert "360°" in page.inner_text("h1 + p")
    assert str(folder.parent) not in page.content()
    assert folder.name not in page.content()


@pytest.mark.parametrize("report", REPORTS)
def test_every_plot_has_units_on_both_axes_and_a_key(show, report):
    figures = show(report).locator("figure").all()
    assert len(figures) >= 4
    for figure in figures:
        with_units = [text for text in figure.locator("text").all_text_contents() if "(" in text]
        has_colour_bar = len(with_units) == 3
        assert len(with_units) >= 2
        assert has_colour_bar or figure.locator(".legend li").count()


@pytest.mark.parametrize(
    ("report", "options"),
    [
        ("evaluate", ["--allow-seen", "--direction gaze", "--max-windows 60", "--model run"]),
        ("simulate", ["--buffer 7", f"--video {VIDEOS[0]}", "--network link.txt"]),
        ("inspect", ["--flip yaw", f"--video {VIDEOS[-1]}"]),
    ],
)
def test_options_that_change_the_meaning_are_stated(show, report, options):
    text = show(report).inner_text("body")
    assert [option for option in options if option not in text] == []


def test_each_policy_is_explained_and_has_its_buffer(show):
    page = show("simulate")
    policies = page.locator("table").first.locator("tbody th").all_inner_texts()
    assert set(policies) <= set(page.locator("dt").all_inner_texts())
    assert page.locator('[data-label="buffer (s)"]').all_inner_texts() == ["7"] * len(policies)


def test_ids_are_whole_and_are_the_browsers_own_text(show):
    assert set(VIDEOS) <= set(show("evaluate").locator("tbody th").all_inner_texts())


@pytest.mark.parametrize("report", REPORTS)
def test_in_print_a_heading_stays_with_what_it_heads(show, report):
    # Columns break by the rules that pages do, and a script can see where each part then lies.
    page = show(report, PAPER_WIDTH)
    page.emulate_media(media="print")
    for height in range(880, 1100, 23):
        style = (
            f"height: {height}px; column-width: {PAPER_WIDTH}px; column-fill: auto; column-gap: 0"
        )
        page.evaluate("style => document.body.setAttribute('style', style)", style)
        parted = page.evaluate(
            """width => {
                const sheetOf = box => Math.floor((box.left + 1) / width);
                const sheets = part => [...part.getClientRects()].map(sheetOf);
                const start = section => [...section.querySelectorAll("h2, h2 + p, thead"),
                    section.querySelector("figure, tbody tr, dl > div")];
                const groups = [...document.querySelectorAll("section")].map(start);
                groups.push(...[...document.querySelectorAll("figure")].map(figure => [figure]));
                return groups.filter(parts => new Set(parts.map(part => sheets(part)[0])).size > 1
                        || sheets(parts.at(-1)).length > 1)
                    .map(parts => parts[0].textContent.slice(0, 40));
            }""",
            PAPER_WIDTH,
        )
        assert page.evaluate("document.body.scrollWidth") > PAPER_WIDTH
        assert parted == []
