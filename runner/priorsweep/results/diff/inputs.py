"""Which inputs of a run changed, from its provenance."""

from collections.abc import Iterator, Mapping
from typing import Any

from priorsweep.results import Results
from priorsweep.results.words import place


def changed_inputs(old: Results, new: Results) -> list[str]:
    before, after = old.provenance, new.provenance
    found = []
    if before["spec"]["sha256"] != after["spec"]["sha256"]:
        found.append("The spec changed.")
    formulas = {heading.name: heading.formula for heading in old.headings}
    for heading in new.headings:
        if (was := formulas.get(heading.name, heading.formula)) != heading.formula:
            found.append(f'{heading.name} was "{was}", and is now "{heading.formula}".')
    if before["set"] != after["set"]:
        was, now = (place(side["set"], 15) or "nothing" for side in (before, after))
        found.append(f"The settings (--set) were {was}, and are now {now}.")
    return [*found, *_changed_data(before, after), *_changed_versions(before, after)]


def _changed_data(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[str]:
    old, new = ({source.get("arm"): source for source in s["sources"]} for s in (before, after))
    for arm in old | new:
        whose = f"The data of {arm}" if arm else "The data"
        was, now = (side[arm]["source"] if arm in side else "the spec" for side in (old, new))
        if was != now:
            yield f"{whose} came from {was}, and now come from {now}."
        if arm in old and arm in new and old[arm]["sha256"] != new[arm]["sha256"]:
            counts = f"{old[arm]['rows_read']:,} rows before, {new[arm]['rows_read']:,} now"
            yield f"{whose} changed in {now} ({counts})."


def _changed_versions(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[str]:
    old, new = (
        {plugin["package"]: plugin["version"] for plugin in side["plugins"].values()}
        | side["versions"]
        for side in (before, after)
    )
    for package in old | new:
        if (was := old.get(package, "none")) != (now := new.get(package, "none")):
            yield f"The version of {package} changed from {was} to {now}."
