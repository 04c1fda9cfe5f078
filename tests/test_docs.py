"""The manual stays short, points at things that exist, and its examples run."""

import contextlib
import re
import shlex
from pathlib import Path

import pytest
import typer.main

import viewcast as vc
from viewcast.cli import build_app
from viewcast.cli.commands import demo
from viewcast.experiments.definition import Experiment
from viewcast.serving.messages import ForecastRequest

ROOT = Path(__file__).parents[1]
SOURCE, DOCS = ROOT / "src/viewcast", ROOT / "docs"
MANUAL = sorted(DOCS.glob("*.md"))
ALL_PAGES = [*ROOT.glob("*.md"), *ROOT.glob("*/*.md"), *SOURCE.glob("**/README.md")]
MOST_WORDS = 15_000


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text("utf-8"))


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", page.read_text("utf-8"))


def shell_lines(page):
    text = "".join(blocks(page, "sh")).replace("\\\n", "")
    return [shlex.split(line, comments=True) for line in text.splitlines() if line.strip()]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.+)$", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_manual_is_short():
    assert sum(len(page.read_text("utf-8").split()) for page in DOCS.rglob("*.md")) <= MOST_WORDS


@pytest.mark.parametrize("page", sorted(ALL_PAGES), ids=name_of)
def test_no_link_is_dead(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        # The site's strict build checks the anchors that it makes for Python's names.
        if anchor and not anchor.startswith("viewcast."):
            assert anchor in anchors(target), link


def test_the_code_names_pages_that_exist():
    files = [*SOURCE.rglob("*.py"), *ROOT.glob("benchmarks/*.py"), *ROOT.glob("examples/*.sh")]
    for file in files:
        for page in re.findall(r"\b(?:docs|benchmarks)/[\w-]+\.md", file.read_text("utf-8")):
            assert (ROOT / page).exists(), (file, page)


def test_the_index_lists_every_benchmark():
    index = ROOT / "benchmarks/README.md"
    listed = set(re.findall(r"\((\w+\.md)\)", index.read_text("utf-8")))
    assert listed | {index.name} == {page.name for page in index.parent.glob("*.md")}


def test_the_map_of_the_papers_names_real_code():
    places = re.findall(r"`([\w/]+\.py)`: ((?:`[\w.]+`(?:, )?)+)", prose(DOCS / "papers.md"))
    assert len(places) > 15
    for file, names in places:
        code = (SOURCE / (file if "/" in file else f"models/diffvp/{file}")).read_text("utf-8")
        for name in re.findall(r"\w+", names):
            assert re.search(rf"(?m)^\s*(class |def )?{name}[(:]", code), (file, name)


def options_of(command):
    own = {name for option in command.params for name in (*option.opts, *option.secondary_opts)}
    return own.union(*map(options_of, getattr(command, "commands", {}).values()))


def test_every_command_and_option_exists():
    root = typer.main.get_command(build_app())
    for page in MANUAL:
        assert set(re.findall(r"`(--[a-z-]+)", prose(page))) <= options_of(root), page
        for program, *words in shell_lines(page):
            if program == "viewcast":
                used = {word for word in words if word.startswith("-")}
                assert used <= options_of(root.commands[words[0]]), (page, words)


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    """The folder that a reader is left in, after all steps but `play`, which never returns."""
    with pytest.MonkeyPatch.context() as patch:
        # A shorter and smaller scene takes the same steps in a fraction of the time.
        patch.setattr(demo, "_SECONDS", 16)
        patch.setattr(demo, "_ROWS", 64)
        patch.chdir(tmp_path_factory.mktemp("tutorial"))
        for program, *words in shell_lines(DOCS / "tutorial.md"):
            if program == "cd":
                patch.chdir(words[0])
            elif words[0] != "play":
                assert not build_app()(words, standalone_mode=False)
        return Path.cwd()


def test_the_tutorial_leaves_what_it_promises(tutorial):
    for file in re.findall(r"`([\w-]+\.(?:html|csv|mp4))`", prose(DOCS / "tutorial.md")):
        assert (tutorial / file).stat().st_size, file
    *_, (_, command, folder) = shell_lines(DOCS / "tutorial.md")
    encode = vc.Encode.load(tutorial / folder)
    assert (command, encode.versions, encode.audience_viewers) == ("play", 2, 30)
    assert encode.rungs[0].matched_name


@pytest.mark.parametrize("page", [p for p in MANUAL if blocks(p, "python")], ids=name_of)
def test_the_python_examples_run(page, tutorial):
    names = {"__name__": "example"}
    with contextlib.chdir(tutorial):
        for block in blocks(page, "python"):
            exec(block, names)
    if network := names.get("MapNet"):
        import torch

        model = network()
        scene = model.encode(saliency=torch.rand(2, 25, 12, 24))
        assert model(history=torch.rand(2, 15, 3), scene=scene)["path"].shape == (2, 25, 3)


def test_the_example_files_are_valid(tmp_path):
    (experiment,) = blocks(DOCS / "experiments.md", "toml")
    (tmp_path / "maps.toml").write_text(experiment, "utf-8")
    variants = Experiment.read(tmp_path / "maps.toml").variants
    assert [(v.model, v.maps) for v in variants.values()] == [("diffvp", "none"), ("diffvp", None)]

    (request,) = blocks(DOCS / "service.md", "json")
    assert ForecastRequest.model_validate_json(request).segment.index == 14

    (split,) = blocks(DOCS / "evaluation.md", "json")
    (tmp_path / "split.json").write_text(split, "utf-8")
    assert list(vc.Split.read(tmp_path / "split.json").test.videos) == ["v1"]
