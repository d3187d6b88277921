"""Deciding whether a design may continue the study in a folder.

A study only grows: it gains replications, conditions and parts, and stored numbers never change.
"""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import mlca
from mlca.disk import patient
from mlca.text import abridged
from simstudy.design.load import Design
from simstudy.errors import StudyError
from simstudy.replicate import parts
from simstudy.store.files import names_in
from simstudy.store.manifest import Manifest, latest_revision, publish_manifest, read_manifest
from simstudy.variables import TABLES

# The last release with each engine version.
RELEASES = {1: "0.1.0", 2: "0.2.0", 3: "0.3.0", 4: "0.4.0", 5: "0.5.0"}
_DIFFERENCES_SHOWN = 6
_VALUE_WIDTH = 60


class NarrowerDesign(StudyError):
    """Each of two designs lacks something of the other."""


def manifest_of(design: Design) -> Manifest:
    indices: dict[str, int] = {}
    conditions = {}
    for condition in design.conditions:
        fingerprints = json.dumps(parts(design, condition), sort_keys=True)
        conditions[condition.id] = {
            "label": condition.label,
            "replications": design.replications,
            "parts": indices.setdefault(fingerprints, len(indices)),
        }
    document = json.loads(json.dumps(design.document))
    part_sets = [json.loads(fingerprints) for fingerprints in indices]
    return Manifest(mlca.ENGINE_VERSION, design.seed, document, conditions, part_sets)


@patient
def register(folder: Path, offered: Manifest, planned: Mapping[str, int]) -> Manifest:
    """Start or extend the folder's study, with at least the `planned` replications."""
    _require_usable(folder)
    while True:
        revision = latest_revision(folder)
        stored = read_manifest(folder, revision) if revision else None
        manifest = revised(folder, stored, offered, planned)
        if manifest == stored or publish_manifest(folder, manifest, revision + 1):
            for name in ("fits", "runs"):
                (folder / name).mkdir(exist_ok=True)
            return manifest


def revised(
    folder: Path, stored: Manifest | None, offered: Manifest, planned: Mapping[str, int]
) -> Manifest:
    """The manifest that holds both, or an error that shows why there is none."""
    larger = _larger(folder, stored, offered) if stored else offered
    before = stored.planned_counts if stored else {}
    counts = {
        key: max(before.get(key, 0), planned.get(key, 0)) or count
        for key, count in larger.planned_counts.items()
    }
    conditions = {key: {**larger.conditions[key], "replications": counts[key]} for key in counts}
    document = {**larger.document, "replications": max(counts.values())}
    return replace(larger, document=document, conditions=conditions)


def _require_usable(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise StudyError(f"out: {folder} is a file. Name a new folder, or a study's folder.")
    taken = [name for name in (*TABLES, "receipts", "pending", "runs") if names_in(folder / name)]
    if taken and not latest_revision(folder):
        raise StudyError(
            f"out: {folder} is not a study's folder, but has files in {taken[0]}/. "
            "Name a new folder."
        )


def _larger(folder: Path, stored: Manifest, offered: Manifest) -> Manifest:
    def refusal(reason: str, remedy: str = "Undo the change") -> StudyError:
        return StudyError(f"{folder} {reason}. {remedy}, or use a new folder.")

    if stored.engine_version != offered.engine_version:
        release = RELEASES.get(stored.engine_version)
        raise refusal(
            "was computed by an estimator whose numbers differ (engine version: "
            f"{stored.engine_version} → {offered.engine_version})",
            f"Finish it with simstudy {release}" if release else "Upgrade simstudy to finish it",
        )
    if stored.seed != offered.seed:
        raise refusal(f"holds a study with other data (seed: {stored.seed} → {offered.seed})")
    for old, new in _shared_part_sets(stored, offered):
        for key in sorted(old.keys() & new.keys()):
            if old[key] != new[key]:
                change = _describe(old[key], new[key])
                raise refusal(f"holds {key!r} with other settings ({change})")
    lost = _first_lacking(stored, offered)
    if lost is None:
        return offered
    if _first_lacking(offered, stored) is None:
        return stored
    change = _describe(
        {**stored.document, "replications": 0}, {**offered.document, "replications": 0}
    )
    raise NarrowerDesign(
        f"{folder} holds {lost}, which this design changes or drops ({change}). "
        "Keep what is stored in the design and add to it, or use a new folder."
    )


def _shared_part_sets(first: Manifest, second: Manifest) -> list[tuple[dict, dict]]:
    pairs = {
        (first.conditions[key]["parts"], second.conditions[key]["parts"])
        for key in first.conditions.keys() & second.conditions.keys()
    }
    return [(first.part_sets[one], second.part_sets[other]) for one, other in sorted(pairs)]


def _first_lacking(wanted: Manifest, given: Manifest) -> str | None:
    for key, entry in wanted.conditions.items():
        if key not in given.conditions:
            return f"condition {key} ({entry['label']})"
    for wanted_parts, given_parts in _shared_part_sets(wanted, given):
        if lacking := wanted_parts.keys() - given_parts.keys():
            return repr(min(lacking))
    return None


def _describe(old: Any, new: Any) -> str:
    text = abridged(list(_differences(old, new, "")), _DIFFERENCES_SHOWN, "; ")
    return text or "the code that the design names has changed"


def _differences(old: Any, new: Any, path: str) -> Iterator[str]:
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences(old.get(key), new.get(key), f"{path}.{key}" if path else key)
    elif (
        isinstance(old, list)
        and isinstance(new, list)
        and len(old) == len(new)
        and (len(json.dumps(old)) > _VALUE_WIDTH or isinstance(old[0], list | dict))
    ):
        for number, pair in enumerate(zip(old, new, strict=True), 1):
            yield from _differences(*pair, f"{path}[{number}]")
    else:
        yield f"{path}: {_brief(old)} → {_brief(new)}"


def _brief(value: Any) -> str:
    text = "not set" if value is None else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _VALUE_WIDTH else text[: _VALUE_WIDTH - 3] + "..."
