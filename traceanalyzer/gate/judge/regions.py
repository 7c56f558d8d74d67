"""Compares ranges, modules and functions. Baseline files keep only hashes, so names come from a trace."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from traceanalyzer.gate.align.sides import Sides
from traceanalyzer.gate.baseline.digest import Digest
from traceanalyzer.gate.baseline.names import region_key
from traceanalyzer.gate.outcome import GrownRegion
from traceanalyzer.names.ranges import family

# These are judgements.
_MOST_OF_THE_GROWTH = 0.6
_ALL_OF_THE_GROWTH = 1.25  # a new region with more than that is a new name for old work
_WRAPPER = 0.9  # of the step; to name such a region says nothing
_OUTGROWS = 1.2  # a region's share of the growth must be this many times its share of the step, or it is merely large


def grown_region(sides: Sides) -> GrownRegion | None:
    """Find the smallest region that holds most of the growth, if a side knows its name."""
    old, new = sides.old.mean, sides.new.mean
    before, after, growth_ns = old.regions_ns, new.regions_ns, new.value_ns - old.value_ns
    if not before or growth_ns <= 0:
        return None

    def explains(key: str) -> bool:
        share, part = before.get(key, 0) / old.value_ns, (after[key] - before.get(key, 0)) / growth_ns
        if not share:
            return _MOST_OF_THE_GROWTH <= part <= _ALL_OF_THE_GROWTH and after[key] < _WRAPPER * new.value_ns
        return share < _WRAPPER and part >= max(_MOST_OF_THE_GROWTH, _OUTGROWS * share)

    names = _names(sides.digests)
    key = min((key for key in sorted(after) if key in names and explains(key)), key=after.__getitem__, default=None)
    return GrownRegion(*names[key], round(before.get(key, 0)), round(after[key])) if key else None


def range_keys(pattern: str, runs: Sequence[Digest]) -> set[str]:
    """Return the keys of the ranges with this name or glob. Between two baseline files only a whole name can match."""
    patterns = pattern, family(pattern)
    ranges = {key: name for key, (kind, name) in _names(runs).items() if kind == "range"}
    matching = {key for key, name in ranges.items() if any(fnmatchcase(name, own) for own in patterns)}
    return matching | {region_key("range", own) for own in patterns}


def _names(runs: Sequence[Digest]) -> dict[str, tuple[str, str]]:
    return {key: named for run in runs for key, named in run.names.regions.items()}
