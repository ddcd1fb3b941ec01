"""Scenarios like the study's own but not the same, in which one seed's networks are chosen over another's."""

from random import Random

from dse.evaluators.closed_loop.scenario import Corridor, Starts
from dse.evaluators.driving.settings import Drive

_VARIATIONS = 3  # in all, and at least one of each scenario


def variations(drives: list[Drive]) -> list[Drive]:
    """Each has other starts, and a corridor is stretched and reshaped. They run in our own simulator, for its speed."""
    rng = Random(0)
    varied = []
    for drive in drives * max(_VARIATIONS // len(drives), 1):
        changes = {"simulator": "numba", "starts": _other_starts(rng, drive.scenario.starts, drive.on_corridor)}
        if drive.on_corridor:
            changes["corridor"] = _other_corridor(rng, drive.corridor or Corridor())
        varied.append(drive.model_copy(update=changes))
    return varied


def _other_starts(rng: Random, starts: Starts, on_corridor: bool) -> Starts:
    """Each moves a little towards the middle of the track, and towards its direction."""

    def other_offset(offset: float) -> float:
        return offset + (rng.uniform(0.4, 0.6) - offset) * rng.uniform(0, 0.25)

    def other_heading(heading: float) -> float:
        return heading * rng.uniform(0.7, 0.95) + rng.uniform(-3, 3)

    if starts.places:  # backwards, so that no run passes the end of an open line
        places = [
            (max(along_m - rng.uniform(0, 2), 0), other_offset(offset), other_heading(heading))
            for along_m, offset, heading in starts.places
        ]
        return Starts(places=tuple(places))
    return Starts(
        stations=starts.stations if on_corridor else max(starts.stations - 1, 1),
        offsets=tuple(map(other_offset, starts.offsets)),
        headings_deg=tuple(map(other_heading, starts.headings_deg)),
    )


def _other_corridor(rng: Random, corridor: Corridor) -> Corridor:
    """Its ends come no nearer, so that they stay out of sight if they were."""
    stretch = rng.uniform(0.85, 1.2)
    xs, widths = zip(*corridor.profile_m, strict=True)
    ends = max(stretch, 1)
    stretched = [xs[0] * ends, *(x * stretch for x in xs[1:-1]), xs[-1] * ends]
    narrowest, widest = min(widths), max(widths)
    new_narrowest, new_widest = narrowest * rng.uniform(1, 1.2), widest * rng.uniform(0.85, 1)
    shares = [(width - narrowest) / (widest - narrowest or 1) for width in widths]
    reshaped = [new_narrowest + share * (new_widest - new_narrowest) for share in shares]
    return Corridor(profile_m=tuple(zip(stretched, reshaped, strict=True)))
