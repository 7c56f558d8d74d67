"""Says what kind of work each loop's steps are, and which steps are one phase."""

from dataclasses import dataclass

import numpy as np

from traceanalyzer.measure.loops.pieces import NO_LOOP, Pieces
from traceanalyzer.measure.loops.serving import SERVING_KINDS, Serving
from traceanalyzer.measure.loops.signs import Sign
from traceanalyzer.measure.loops.tree import Node, least_phase_ns
from traceanalyzer.measure.timeline.steps import MIN_STEPS
from traceanalyzer.trace.tables import Floats, Mask

# These are judgements. Each comment says what it separates.
_OTHER_SIZE = 3.5  # times the next smaller size: a prompt against one token. The batches of one job lie closer together
_NEXT_SIZE = 1.5  # times the grids; a benchmark mostly doubles its size, and a growing sequence adds a few percent
_IN_RUNS = 0.7  # of a benchmark's steps have the very size of the one before; batches of varying length do not
_DECODING_BLOCKS = 300  # a typical kernel of a decoding step launches fewer: about two for each SM of a large GPU
_PROMPT_OVER_TOKEN = 2  # times the GPU time; a larger batch of tokens has larger grids, but takes hardly longer
_MOST_AMONG_BATCHES = 20  # times the GPU time; a mean over steps that differ by more describes none of them
_FORWARD_PART = 0.02  # of a training step; a forward pass has more even with a small batch, and one operator less
_GROWING = 0.8  # of the steps that change their grids enlarge them, where the sequence grows with each token
_FEWEST_GROWN = 3  # steps; fewer grow by chance
_USUALLY = 0.5


@dataclass(frozen=True, eq=False)
class Part:
    """The pieces of one phase."""

    kind: str
    pieces: Mask
    node: int  # the loop that gives it its marker, or NO_LOOP


def classify(pieces: Pieces, nodes: list[Node], serving: Serving | None) -> list[Part]:
    """Divide the steps into phases. A step that ends up in none is other work."""
    parts = _served(pieces, serving) if serving else []
    steps_of = {place: pieces.node == place for place in range(bool(serving), len(nodes))}
    training = [nodes[place].typical.mix.sum() for place, steps in steps_of.items() if _trains(pieces, steps)]
    sampling = [steps for steps in steps_of.values() if _usually(pieces, Sign.SAMPLER, steps)]
    token_ns = _token_ns(pieces, max(sampling, key=np.sum)) if sampling else 0  # there are more tokens than prompts
    for place, steps in steps_of.items():
        is_forward_pass = nodes[place].typical.mix.sum() >= _FORWARD_PART * min(training, default=np.inf)
        for same_size in _by_size(pieces, steps):
            kind = _kind(pieces, same_size, is_forward_pass, token_ns)
            if kind != "loop" or not place or pieces.time_ns[same_size].sum() >= least_phase_ns(pieces.vocabulary.lane):
                _join(parts, Part(kind, same_size, place), pieces)
    if token_ns:
        # A prefill may pick other kernels than decoding does, and then it is no step of the decoding loop.
        prefills = ~pieces.is_step & pieces.has(Sign.SAMPLER) & pieces.has(Sign.MATRIX)
        prefills[0] = False  # this one holds start-up too
        if prefills.any():
            _join(parts, Part("prefill", prefills, NO_LOOP), pieces)
    return parts


def _served(pieces: Pieces, serving: Serving) -> list[Part]:
    kind = np.full(len(pieces.rows), -1)
    kind[pieces.at(serving.marks.rows)] = serving.kind
    return [Part(name, kind == code, 0) for code, name in enumerate(SERVING_KINDS) if (kind == code).any()]


def _usually(pieces: Pieces, sign: Sign, chosen: Mask) -> bool:
    return bool(pieces.has(sign)[chosen].mean() >= _USUALLY)


def _trains(pieces: Pieces, chosen: Mask) -> bool:
    updates = _usually(pieces, Sign.OPTIMIZER, chosen) and _usually(pieces, Sign.MATRIX, chosen)
    return updates or _usually(pieces, Sign.BACKWARD, chosen)


def _kind(pieces: Pieces, chosen: Mask, is_forward_pass: bool, token_ns: float) -> str:
    if _trains(pieces, chosen):
        return "train"
    has_loss = _usually(pieces, Sign.LOSS, chosen)
    if token_ns and _usually(pieces, Sign.SAMPLER, chosen):
        if np.median(pieces.time_ns[chosen]) <= _PROMPT_OVER_TOKEN * token_ns:
            return "decode"
        if not has_loss:
            return "prefill"
    return "eval" if has_loss or (is_forward_pass and _usually(pieces, Sign.MATRIX, chosen)) else "loop"


def _token_ns(pieces: Pieces, sampling: Mask) -> float:
    """Return the GPU time of a decoding step, or 0 if these steps, which end in a sampler, generate no text."""
    smallest = _by_size(pieces, sampling)[0]
    grows = _grow(pieces, smallest)
    if _usually(pieces, Sign.GRAPH, smallest):
        # A CUDA graph that is traced as a whole hides its kernels, so the prefills have to show the model.
        is_language_model = bool(pieces.has(Sign.GENERATION).any())
    else:
        # A detector or a classifier also picks maxima and looks up a few rows, but it runs convolutions.
        hinted = grows or _usually(pieces, Sign.FEW_TOKENS, smallest)
        is_language_model = _usually(pieces, Sign.GENERATION, smallest)
        is_language_model |= hinted and not _usually(pieces, Sign.CONVOLUTION, smallest)
    is_small = grows or not np.median(pieces.log_blocks[smallest]) > np.log(_DECODING_BLOCKS)
    return float(np.median(pieces.time_ns[smallest])) if is_language_model and is_small else 0


def _grow(pieces: Pieces, chosen: Mask) -> bool:
    """Return whether the grids get larger from each step to the next."""
    change = np.diff(pieces.total_blocks[chosen & ~pieces.is_open])
    return bool((change > 0).sum() >= max(_FEWEST_GROWN, _USUALLY * len(change), _GROWING * np.count_nonzero(change)))


def _by_size(pieces: Pieces, chosen: Mask) -> list[Mask]:
    """Divide steps where their sizes differ greatly, the smallest first. Open steps go with the nearest size."""
    log_size = np.log1p(pieces.cost_ns) if np.isnan(pieces.log_blocks[chosen]).all() else pieces.log_blocks
    sizes = log_size[chosen & ~pieces.is_open]
    limits = _wide_gaps(sizes, _OTHER_SIZE)
    # A benchmark runs each size many times in a row, and its sizes lie closer together.
    in_a_run = sizes[1:][np.diff(sizes) == 0]
    if len(in_a_run) > _IN_RUNS * len(sizes) and not _usually(pieces, Sign.SAMPLER, chosen):
        beyond_the_runs = (limits < in_a_run.min()) | (limits > in_a_run.max())
        limits = np.union1d(limits[beyond_the_runs], _wide_gaps(in_a_run, _NEXT_SIZE))
    level = np.searchsorted(limits, np.nan_to_num(log_size))
    return [chosen & (level == place) for place in np.unique(level[chosen])]


def _wide_gaps(log_sizes: Floats, least_ratio: float) -> Floats:
    """Return the middle of each gap between the sizes that is wider than this ratio."""
    log_sizes = np.sort(log_sizes)
    gaps = np.flatnonzero(np.diff(log_sizes) > np.log(least_ratio))
    return np.asarray((log_sizes[gaps] + log_sizes[gaps + 1]) / 2)


def _join(parts: list[Part], new: Part, pieces: Pieces) -> None:
    """Add steps to the part that they belong with, or as a new part."""
    for place, part in enumerate(parts):
        if part.kind == new.kind and _are_one_phase(part, new, pieces):
            parts[place] = Part(part.kind, part.pieces | new.pieces, part.node)
            return
    parts.append(new)


def _are_one_phase(one: Part, other: Part, pieces: Pieces) -> bool:
    """Decide for two parts of one kind. Batches of several sizes take turns, and the sizes of a benchmark do not."""
    same_loop = one.node == other.node
    if one.kind in SERVING_KINDS or (same_loop and min(one.pieces.sum(), other.pieces.sum()) < MIN_STEPS):
        return True  # a step or two of another size may be warm-up, or the short last batch of an epoch
    mine, theirs = np.flatnonzero(one.pieces), np.flatnonzero(other.pieces)
    take_turns = bool(mine[0] < theirs[-1] and theirs[0] < mine[-1])
    shorter_ns, longer_ns = sorted(np.median(pieces.time_ns[part.pieces]) for part in (one, other))
    if one.kind != "train" and longer_ns > _MOST_AMONG_BATCHES * shorter_ns:
        return False
    if one.kind == "loop":  # the two sizes of a language model whose sampler we do not know are prompts and tokens
        return take_turns and same_loop and not _usually(pieces, Sign.GENERATION, one.pieces)
    return take_turns
