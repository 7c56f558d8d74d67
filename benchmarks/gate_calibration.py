"""How often the gate and `history` cry wolf, cannot tell, and catch a 5% slowdown, with their default settings.

    python -m benchmarks.gate_calibration [--pairs 1000] [--seed 0] [--only steady] [--corpus FOLDER]

Step times are drawn from the seed, made into digests, and judged by the whole gate. Finding the steps in a trace
is left out, since it would take a hundred times as long; only warm-up is decided here, by the product's own rule.
With a corpus, steps are also resampled from its real traces. The figures stand in docs/figures.md.
"""

import argparse
import os
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

import traceanalyzer
from benchmarks.gate_digests import digest
from traceanalyzer.gate.baseline.digest import Digest
from traceanalyzer.gate.compare import compare_digests
from traceanalyzer.gate.history import follow
from traceanalyzer.gate.outcome import EXIT_FAILED, EXIT_UNKNOWN, exit_code
from traceanalyzer.gate.policy import Policy

SLOWDOWN = 0.05
STEPS = 30
NIGHTS = 20
STEP_NS = 20e6
BLOCK = 5  # consecutive real steps are drawn together, which keeps their correlation
REAL_TRACES = (  # training jobs with some 30 steps or more, from the steadiest to the least steady
    "nsys/vit-a100-bf16-aa-run1.sqlite",
    "nsys/unet3d-ddp-clock-skew.sqlite",
    "nsys/ddp-unet3d-1-baseline.sqlite",
    "nsys/unet3d-a100-3-dali.sqlite",
    "nsys/mnist-cnn-1-baseline.sqlite",
    "nsys/unet3d-a100-4-dali-amp.sqlite",
)

Draw = Callable[[np.random.Generator, int], np.ndarray]
"""So many step times, as parts of a usual step."""


def correlated(rng: np.random.Generator, count: int, noise: float = 0.01) -> np.ndarray:
    """With a correlation of 0.5 from one step to the next."""
    values = rng.normal(size=count)
    for index in range(1, count):
        values[index] = 0.5 * values[index - 1] + 0.75**0.5 * values[index]
    return 1 + noise * values


def heavy_tails(rng: np.random.Generator, count: int) -> np.ndarray:
    """One step in twenty is late by a Pareto-distributed time: 10% of a step on average, and with no variance."""
    return correlated(rng, count) + (rng.random(count) < 0.05) * 0.1 * rng.pareto(2, count)


def stalls(rng: np.random.Generator, count: int) -> np.ndarray:
    """Every fourth step takes twice as long."""
    return correlated(rng, count) * (1 + (np.arange(count) % 4 == rng.integers(4)))


def drift(rng: np.random.Generator, count: int) -> np.ndarray:
    """The last step is 2% to 4% slower than the first, as on a GPU that warms up."""
    return correlated(rng, count) * np.linspace(1, rng.uniform(1.02, 1.04), count)


def resampled(real: np.ndarray, rng: np.random.Generator, count: int) -> np.ndarray:
    starts = rng.integers(len(real), size=(-(-count // BLOCK), 1))
    return real[(starts + np.arange(BLOCK)).ravel()[:count] % len(real)] / real.mean()


@dataclass(frozen=True)
class Case:
    draw: Draw = correlated
    between_runs: float = 0.005  # a standard deviation; five pairs of runs in six then agree within 1%
    runs: tuple[int, int] = (1, 1)  # of the baseline, and of the candidate
    steps: int = STEPS
    phases: tuple[str, ...] = ("train",)  # equally long; the slowdown lies in the last


CASES = {
    "steady": Case(),
    "heavy tails": Case(heavy_tails),
    "periodic stalls": Case(stalls),
    "drift": Case(drift),
    "three phases": Case(phases=("train", "eval", "loop")),
    "3% step noise": Case(partial(correlated, noise=0.03)),
    "10 steps": Case(steps=10),
    "1% between runs": Case(between_runs=0.01),
    "1% between runs, three a side": Case(between_runs=0.01, runs=(3, 3)),
    "1% between runs, six against three": Case(between_runs=0.01, runs=(6, 3)),
    "1% between runs, ten against one": Case(between_runs=0.01, runs=(10, 1)),
}

# Each gives the steps that take all of the slowdown.
PLACES: dict[str, Callable[[int], slice]] = {
    "throughout": lambda count: slice(None),
    "first third": lambda count: slice(count // 3),
    "last third": lambda count: slice(count - count // 3, None),
    "every tenth": lambda count: slice(4, None, 10),
}


# Each gives the level of every night, from the nights' numbers and a random one of them.
COURSES: dict[str, Callable[[np.ndarray, int], np.ndarray]] = {
    "unchanged": lambda nights, night: np.ones(len(nights)),
    "one night 20% slower": lambda nights, night: 1 + 0.2 * (nights == night),
    "a 5% step": lambda nights, night: 1 + SLOWDOWN * (nights >= night),
    "a creep to 5%": lambda nights, night: 1 + SLOWDOWN * nights / nights[-1],
}


def slowed(times: np.ndarray, place: str | None) -> np.ndarray:
    if place:
        chosen = PLACES[place](len(times))
        times[chosen] *= 1 + SLOWDOWN * times.sum() / times[chosen].sum()
    return times


def tally(case: Case, place: str | None, pairs: int, seed: int = 0) -> Counter[int]:
    """How often the gate ends with each exit code. Without a place, the job is unchanged."""
    rng, counts = np.random.default_rng(seed), Counter[int]()

    def run(place: str | None) -> Digest:
        step_ns = STEP_NS * (1 + case.between_runs * rng.normal())
        phases = {kind: step_ns * case.draw(rng, case.steps) for kind in case.phases}
        slowed(phases[case.phases[-1]], place)
        return digest(phases)

    for _ in range(pairs):
        found = compare_digests(
            *([run(own) for _ in range(runs)] for own, runs in zip((None, place), case.runs, strict=True))
        )
        counts[exit_code(found.judgement.verdict, ())] += 1
    return counts


def history_tally(course: str, series: int, seed: int = 0) -> Counter[str]:
    """How many series of 20 nights, which differ by 1%, show any change, fail, and have a step at the right night."""
    rng, counts = np.random.default_rng(seed), Counter[str]()
    for _ in range(series):
        night = int(rng.integers(2, NIGHTS - 1))  # a level must hold for two nights
        levels = COURSES[course](np.arange(NIGHTS), night) * rng.normal(1, 0.01, NIGHTS)
        found = follow([[digest({"train": np.full(1, STEP_NS * level)})] for level in levels], Policy())
        shifts = [shift for shift, _ in found.shifts]
        largest = max(shifts, key=lambda shift: shift.change, default=None)
        counts["change"] += bool(shifts)
        counts["fails"] += found.exit_code == EXIT_FAILED
        counts["unknown"] += found.exit_code == EXIT_UNKNOWN
        counts["placed"] += bool(largest and not largest.is_creep and abs(largest.first - night) <= 1)
    return counts


def real_cases(corpus: Path) -> Iterator[tuple[str, Case]]:
    for name in REAL_TRACES:
        steps = traceanalyzer.analyze(corpus / name).scope.steps
        real = steps.duration[steps.judged].astype(float)
        yield f"{Path(name).stem} (±{real.std() / real.mean():.1%})", Case(partial(resampled, real))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--pairs", type=int, default=1000, help="of unchanged runs; each slowdown gets a quarter")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="a part of the cases' names")
    parser.add_argument("--corpus", type=Path, default=os.environ.get("TRACEANALYZE_CORPUS"))
    arguments = parser.parse_args()
    pairs, fewer, seed = arguments.pairs, arguments.pairs // len(PLACES), arguments.seed
    print("| Job | False regression | Inconclusive |", " | ".join(PLACES), "| Slowdown passes |")
    for name, case in (*CASES.items(), *(real_cases(arguments.corpus) if arguments.corpus else ())):
        if arguments.only in name:
            same, slower = (
                tally(case, None, pairs, seed),
                [tally(case, it, fewer, seed + n) for n, it in enumerate(PLACES, 1)],
            )
            missed = sum(counts[0] for counts in slower) / (fewer * len(PLACES))
            caught = (f"{counts[1] / fewer:.0%}" for counts in slower)
            cells = name, f"{same[1] / pairs:.1%}", f"{same[3] / pairs:.1%}", *caught, f"{missed:.1%}"
            print("|", " | ".join(cells), "|", flush=True)
    print("| History | Shows a change | Exits with 1 | Exits with 3 | Step placed within one night |")
    for course in COURSES:
        if arguments.only in f"history: {course}":
            counts = history_tally(course, pairs, seed)
            print(
                f"| {course} |",
                *(f"{counts[key] / pairs:.1%} |" for key in ("change", "fails", "unknown", "placed")),
                flush=True,
            )


if __name__ == "__main__":
    main()
