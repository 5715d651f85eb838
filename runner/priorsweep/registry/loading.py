"""Fill a registry from the entry-point group `priorsweep`, built-ins and all."""

import sys
from collections.abc import Hashable, Iterable
from contextlib import suppress
from functools import lru_cache
from importlib.metadata import entry_points
from itertools import chain
from pathlib import Path
from typing import Any

import pluggy
from polars.exceptions import PanicException

from priorsweep.data.source import Source
from priorsweep.errors import show_traceback
from priorsweep.model.family import Family
from priorsweep.model.prior import Prior
from priorsweep.model.summary import Summary
from priorsweep.registry import hooks
from priorsweep.registry.catalogue import Origin, Registry
from priorsweep.registry.report_format import ReportFormat

KINDS = {
    "families": Family,
    "priors": Prior,
    "sources": Source,
    "summaries": Summary,
    "reports": ReportFormat,
}


def load_registry(extra: Iterable[object] = ()) -> Registry:
    """The installed plugins, and `extra` modules or objects with hooks of their own."""
    registry = Registry()
    found = list(_installed(tuple((folder, _changed_at(folder)) for folder in sys.path)))
    for plugin in extra:
        name = getattr(plugin, "__name__", type(plugin).__name__)
        found.append(
            (Origin(name, name, getattr(plugin, "__version__", "unversioned")), lambda p=plugin: p)
        )
    for origin, load in found:
        try:
            provided = _provided_by(load())
        except (Exception, SystemExit, PanicException) as error:  # other specs must still run
            show_traceback()
            registry.broken.append(
                f"Note that {origin} did not load: {type(error).__name__}: {error}"
            )
            continue
        for kind, item in provided:
            getattr(registry, kind).add(item.name, item, origin)
    return registry


def _changed_at(folder: str) -> int | None:
    with suppress(OSError):
        return Path(folder).stat().st_mtime_ns
    return None


@lru_cache(maxsize=1)
def _installed(_folders: Hashable) -> list[tuple[Origin, Any]]:
    """Each plugin and its loader. They are sought again once an install has changed a folder."""
    points, found = entry_points(group="priorsweep"), []
    packages = {each: each.metadata for each in {point.dist for point in points} if each}
    for point in points:
        about = packages[point.dist] if point.dist else {"Name": "", "Version": ""}
        found.append((Origin(point.name, about["Name"], about["Version"]), point.load))
    return sorted(found, key=lambda x: (not x[0].is_built_in, x[0].package, x[0].plugin))


def _provided_by(plugin: object) -> list[tuple[str, Any]]:
    version = getattr(plugin, "API_VERSION", None)
    if version != hooks.API_VERSION:
        written_for = (
            "it sets no API_VERSION"
            if version is None
            else f"it is for plugin API version {version}"
        )
        raise ImportError(f"{written_for}, and this priorsweep has version {hooks.API_VERSION}.")
    manager = pluggy.PluginManager("priorsweep")
    manager.add_hookspecs(hooks)
    manager.register(plugin)
    manager.check_pending()
    provided = []
    for kind, expected in KINDS.items():
        for item in chain.from_iterable(getattr(manager.hook, f"priorsweep_{kind}")()):
            is_family = expected is Family and isinstance(item, type) and issubclass(item, Family)
            if not is_family and (expected is Family or not isinstance(item, expected)):
                raise TypeError(
                    f"priorsweep_{kind} gave {item!r}, which is not a {expected.__name__}."
                )
            for needed in ("name", "parameters", "size") if is_family else ("name",):
                if not hasattr(item, needed) and not getattr(item, "borrows_likelihood", False):
                    raise TypeError(f"{item!r} does not set {needed}.")
            provided.append((kind, item))
    return provided
