"""The trainable models by name. Listing them needs no PyTorch."""

import pkgutil
import sys
from importlib import util
from pathlib import Path
from typing import TYPE_CHECKING

from viewcast.errors import ViewcastError

if TYPE_CHECKING:
    from viewcast.models.network import Network

NETWORKS = {
    "crowd": "viewcast.models.crowd.model:Crowd",
    "diffvp": "viewcast.models.diffvp.model:DiffVP",
    "mda": "viewcast.models.mda:Mda",
    "pos-only": "viewcast.models.comparison.pos_only:PosOnly",
    "track": "viewcast.models.comparison.track:Track",
    "vpt360": "viewcast.models.comparison.vpt360:Vpt360",
    "mftr": "viewcast.models.comparison.mftr:Mftr",
    "star-vp": "viewcast.models.comparison.star_vp:StarVp",
    "wu-aaai20": "viewcast.models.comparison.wu_aaai20:WuAaai20",
    "dvms": "viewcast.models.comparison.dvms:Dvms",
}


def network_class(name: str) -> "type[Network]":
    """One of ours, or a researcher's as `file.py:Class` or `package.module:Class`."""
    from viewcast.models.network import Network

    place, _, attribute = NETWORKS.get(name, name).rpartition(":")
    if not place:
        raise ViewcastError(
            f"There is no trainable model {name!r}. Choose from {', '.join(NETWORKS)}, "
            "or give a run's folder or file.py:Class."
        )
    if place.endswith(".py"):
        if not Path(place).is_file():
            raise ViewcastError(f"{place}: no such file. Give the model as file.py:Class.")
        spec = util.spec_from_file_location(f"viewcast_plugin_{Path(place).stem}", place)
        assert spec is not None
        assert spec.loader is not None
        module = sys.modules[spec.name] = util.module_from_spec(spec)
        # As when Python runs a script, the file can import those beside it.
        if (folder := str(Path(place).resolve().parent)) not in sys.path:
            sys.path.append(folder)
        spec.loader.exec_module(module)
    else:
        try:
            module = pkgutil.resolve_name(place)
        except (ImportError, ValueError) as error:
            raise ViewcastError(f"Cannot import {place}: {error}") from None
    found = getattr(module, attribute, None)
    if not (isinstance(found, type) and issubclass(found, Network)):
        raise ViewcastError(f"{place} has no subclass of viewcast's Network called {attribute!r}.")
    return found
