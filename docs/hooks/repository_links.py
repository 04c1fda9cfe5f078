"""Brings the repository's files that the manual links to into the site, under repository/.

Pages can then use plain relative links, such as ../benchmarks/speed.md, which also work where
the Markdown is read in the repository.
"""

import os
import re
from pathlib import Path

from mkdocs.structure.files import File

DOCS = Path(__file__).resolve().parents[1]
ROOT = DOCS.parent
RELATIVE_LINK = re.compile(r"(?<=\]\()(?!\w+:)[^)#\s]+(?=[)#])")
AS_THEY_ARE = {".md", ".png", ".svg", ".csv", ".json"}
"""Any other file becomes a page that shows its text, and a folder a page that lists it."""


def site_path(path: Path) -> str:
    if path.is_relative_to(DOCS):
        return path.relative_to(DOCS).as_posix()
    name = f"repository/{path.relative_to(ROOT).as_posix()}"
    return name if path.suffix in AS_THEY_ARE else f"{name}.md"


def as_markdown(path: Path) -> str:
    if path.suffix == ".md":
        return path.read_text("utf-8")
    title = f"# `{path.relative_to(ROOT).as_posix()}`\n\n"
    if path.is_dir():
        names = sorted(child.name for child in path.glob("[!_.]*"))
        return title + "".join(f"- [`{name}`]({name})\n" for name in names)
    return f"{title}````{path.suffix[1:]}\n{path.read_text('utf-8')}````\n"


def relinked(path: Path) -> tuple[str, list[Path]]:
    """A page with its links pointed into the site, and the files outside docs/ that they name."""
    folder = path if path.is_dir() else path.parent
    outside = []

    def relink(link: re.Match) -> str:
        target = (folder / link[0]).resolve()
        if not target.exists():
            return link[0]  # MkDocs reports it.
        if not target.is_relative_to(DOCS):
            outside.append(target)
        return Path(os.path.relpath(site_path(target), Path(site_path(path)).parent)).as_posix()

    markdown = as_markdown(path)
    if path.is_dir() or path.suffix == ".md":
        markdown = RELATIVE_LINK.sub(relink, markdown)
    return markdown, outside


def on_files(files, config):
    waiting = []
    for page in files.documentation_pages():
        page.content_string, outside = relinked(DOCS / page.src_uri)
        waiting += outside
    while waiting:
        path = waiting.pop()
        name = site_path(path)
        if files.get_file_from_path(name):
            continue
        if name.endswith(".md"):
            content, outside = relinked(path)
            waiting += outside
        else:
            content = path.read_bytes()
        files.append(File.generated(config, name, content=content))
    return files
