"""Fit each scenario to its track before the study runs, and tell the reader what was chosen."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from dse.core.errors import InputError
from dse.core.imported import Imported
from dse.core.section import Grid, Section
from dse.core.stages import Call
from dse.evaluators.driving.fitting import Fit, fit
from dse.evaluators.driving.settings import Drive

_STRETCH_M = 0.5  # the line counts as driven in pieces this long
_SPECKS_NAMED = 5


def fit_drives(drives: Sequence[Drive], tracks: Sequence[Call]) -> tuple[list[Drive], dict[str, Imported]]:
    """The drives with their open settings chosen, and an account of each. A corridor's stay as they are."""
    fitted = []
    accounts = {}
    for number, (drive, track) in enumerate(zip(drives, tracks, strict=True), 1):
        if drive.on_corridor:
            fitted.append(drive)
            continue
        try:
            found = fit(drive, _computed(track))
        except InputError as error:
            if len(drives) == 1:
                raise
            raise InputError(f"{drive.name}: {error}") from None
        fitted.append(found.drive)
        accounts[f"track {number}"] = _account(found, f"Track of {drive.name}" if len(drives) > 1 else "Track")
    return fitted, accounts


def _computed(call: Call) -> Any:
    return call.stage.load()(*(_computed(each) if isinstance(each, Call) else each for each in call.args))


def _account(found: Fit, title: str) -> Imported:
    given = found.given
    track = found.track
    scenario = found.drive.scenario
    widths_m = track.centre[:, 2:].sum(axis=1)
    specks = [] if track.specks is None else track.specks.round(2).tolist()
    covered = _covered_share(found)
    source = given.map.name if given.map else "A generated circuit"
    text = [
        f"{source}: {'a loop' if track.closed else 'an open line'} of {track.arc_m[-1]:.1f} m, {widths_m.min():.1f} to "
        f"{widths_m.max():.1f} m wide. The ideal car's runs cover {covered:.0%} of it, and keep "
        f"{found.ideal.room_m:.2f} m from the walls (simulated)."
    ]
    if specks:
        named = ", ".join(f"({x:.1f}, {y:.1f})" for x, y in specks[:_SPECKS_NAMED])
        more = " and elsewhere" if len(specks) > _SPECKS_NAMED else ""
        text.append(f"{len(specks)} speck(s) of noise were cleared from the map, at {named}{more}.")

    def origin(is_given: bool, reason: str) -> str:
        return "the study" if is_given else reason

    shortened = scenario.duration_s < given.duration_s
    rows = [
        [
            "starts",
            f"{len(scenario.starts.triples)} cars",
            origin(bool(given.starts.model_fields_set & {"stations", "places"}), "chosen to cover the track"),
        ],
        [
            "controller.lookahead_m",
            f"{scenario.controller.lookahead_m:g}",
            origin("lookahead_m" in given.controller.model_fields_set, "chosen to leave the ideal car room"),
        ],
        [
            "duration_s",
            f"{scenario.duration_s:g}",
            origin("duration_s" in given.model_fields_set, "chosen to end on the line" if shortened else "the default"),
        ],
    ]
    if scenario.laps:
        rows[-1] = ["laps", str(scenario.laps), "the study"]
    facts = {
        "length_m": float(track.arc_m[-1]),
        "closed": track.closed,
        "covered_share": covered,
        "ideal_clearance_m": found.ideal.room_m,
        "specks": specks,
        "places": [list(place) for place in scenario.starts.places],
        "lookahead_m": scenario.controller.lookahead_m,
        "duration_s": scenario.duration_s,
    }
    return Imported(Section(title, text, [Grid(["setting", "value", "from"], rows)]), facts)


def _covered_share(found: Fit) -> float:
    track = found.track
    stretches = (track.arc_m[:-1] // _STRETCH_M).astype(int)
    nearest = KDTree(track.centre[:-1, :2]).query(found.ideal.positions.reshape(-1, 2))[1]
    return float(np.isin(stretches, stretches[nearest]).mean())
