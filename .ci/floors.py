"""Print the oldest release of each dependency that users may have, as requirements for pip."""

import re
import tomllib
from pathlib import Path

from packaging.requirements import Requirement

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
extras = (project["optional-dependencies"][name] for name in ("train", "media", "serve"))
for text in sorted({*project["dependencies"], *(text for extra in extras for text in extra)}):
    if Requirement(text).name != "torch":
        print(re.sub(r">=([\d.]+)", r"==\1.*", text))
