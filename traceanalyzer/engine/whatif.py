"""Prices changes that people consider whatever the findings are, such as a faster GPU."""

from dataclasses import replace

import numpy as np

from traceanalyzer.engine.findings import Review
from traceanalyzer.engine.needs import is_mostly_lost
from traceanalyzer.measure import noticeable
from traceanalyzer.measure.features.precision import measure_precision
from traceanalyzer.measure.replay.fix import Fix, Saving, Wait
from traceanalyzer.measure.scope import Scope
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.names import MATRIX_CATEGORIES
from traceanalyzer.trace import Kind
from traceanalyzer.trace.tables import Floats, Mask, among

FASTER_GPU = "faster-gpu"
PERFECT_INPUT = "perfect-input"
MIXED_PRECISION = "mixed-precision"
ALL_FIXED = "all-fixed"

_TWICE = 2
_LEAST_OF_TURNS = 0.6  # of the gain in the wait for the process's other GPUs, whose copies do not get faster
_ALWAYS_COMPUTING = 0.95  # of the step; a host that sets the pace would hardly keep the GPU this busy

_WORTH_16_BITS = 0.1  # of the step in TF32 matrix work; with less, the gain is under 5%


def what_if(scope: Scope) -> dict[str, Saving]:
    """Price each change that applies, by its id. No rule has a say, so the verdict may use the result."""
    if not scope.has_work or is_mostly_lost(scope):
        return {}
    paced = scope.pace_setter or scope
    found = {FASTER_GPU: _faster_gpu(paced)}
    if scope.device:
        found[PERFECT_INPUT] = _perfect_input(paced)
    tf32 = paced.kernels(lambda kernel: kernel.precision == "tf32" and kernel.category in MATRIX_CATEGORIES)
    if paced.share(tf32) >= _WORTH_16_BITS:
        precision = measure_precision(paced)
        forecast = precision.of_layers(tf32) if precision.is_mixed else precision.whole_job
        found[MIXED_PRECISION] = paced.saving(forecast.low, forecast.high, forecast.expected)
    return found


def all_fixed(scope: Scope, review: Review) -> dict[str, Saving]:
    """Price the findings' fixes together. That is never less than the best of them alone."""
    if not review.all_fixes or not scope.has_work:
        return {}
    together = scope.saving(*review.all_fixes)
    savings = [together, *(finding.saving for finding in review.findings)]
    low_ns = round(together.of_ns * max(saving.low for saving in savings))
    high_ns = round(together.of_ns * max(saving.high for saving in savings))
    best_alone = max((finding.saving.expected for finding in review.findings), default=0)
    modelled_ns = round(together.of_ns * max(best_alone, together.expected if len(review.findings) > 1 else 0))
    return {ALL_FIXED: replace(together, low_ns=low_ns, high_ns=high_ns, modelled_ns=modelled_ns)}


def _faster_gpu(scope: Scope) -> Saving:
    bucket = scope.catalog.bucket.take(scope.ops.name)
    compute = (buckets.is_compute(bucket) & ~scope.parked).astype(np.float32)
    # At best the GPU's own copies speed up too, and so may a collective, if it is waiting for a rank that is not seen.
    faster = ("dtod", "memset") if scope.knows_waiting else ("dtod", "memset", buckets.COMMUNICATION)
    maybe = among(bucket, [buckets.BUSY.index(name) for name in faster])
    return scope.saving(*faster_kernels(scope, compute, maybe, _TWICE)).at_most(1 / _TWICE)


def faster_kernels(scope: Scope, parts: Floats, maybe: Mask, factor: float) -> tuple[Fix, Fix]:
    """Describe the least and the most that comes of these parts of the operations being `factor` times as fast.

    The operations in `maybe` are faster only at best.
    """
    cut = 1 - 1 / factor
    # A kernel that waits for pages waits as long on any GPU.
    surely = parts * (1 - scope.lane.faulting) if scope.device else parts
    # The GPUs that this one waits for run such kernels too.
    turns_ns = scope.per_step.get(buckets.OTHER_GPU, 0) * min(scope.compute_share(parts > 0), 1)
    return (
        Fix(ops=cut * surely, fixed_ns=_LEAST_OF_TURNS * cut * turns_ns),
        Fix(ops=cut * (parts + maybe), host=_possible_waits(scope), fixed_ns=cut * turns_ns),
    )


def _possible_waits(scope: Scope) -> dict[str, float]:
    """Return the host's pauses that may shrink with the kernels, as the `host` of a fix.

    A host that pauses, and yet always comes back just in time, is more likely waiting for the GPU than working.
    """
    always_computes = scope.device and scope.bucket_share(*buckets.COMPUTE) >= _ALWAYS_COMPUTING
    return {buckets.HOST: 1.0, buckets.INPUT: 1.0} if always_computes and not scope.host.is_shown_busy else {}


def _perfect_input(scope: Scope) -> Saving:
    if not scope.stack.runtime.has_loader:
        return scope.saving(Fix(), Fix())
    saving = scope.saving(_surely_input(scope), _maybe_input(scope))
    if saving.high < noticeable.INPUT_SAVING:
        saving = replace(saving, low_ns=0)
    waits = scope.rank_waits
    if waits and waits.in_turns and waits.waiting.cause == "input":
        # This rank also waits through the other ranks' stalls.
        return max(saving, scope.saving(waits.least, waits.most), key=lambda either: either.high)
    return saving


def _surely_input(scope: Scope) -> Fix:
    """Describe the least that a perfect loader removes: stalls before batches, if they are large and recur."""
    late = scope.stretch.late_steps(buckets.INPUT)
    accident = late == 1 and scope.steps.count >= noticeable.STEPS_FOR_ONE_OFF
    if accident or scope.bucket_share(buckets.INPUT) < noticeable.INPUT_STALL:
        return Fix()
    usual = late >= noticeable.REGULAR_STALLS * scope.steps.count
    return Fix(host={buckets.INPUT: 1.0}, portion=1 if usual else noticeable.SURE_PART_OF_STALLS)


def _maybe_input(scope: Scope) -> Fix:
    """Describe the most that a perfect loader removes: all idle time that may be a wait for input."""
    # Without steps or uploads to go by, any of the host's pauses may be for input.
    shows_batches = scope.has_steps and (scope.steady & (scope.ops.kind == Kind.HTOD)).any()
    are_known = shows_batches or scope.host.pauses_are_no_input
    stalls = {buckets.INPUT: 1.0} if are_known else {buckets.INPUT: 1.0, buckets.HOST: 1.0}
    # So may any long gap of unknown cause.
    gaps = scope.stretch.gaps
    unknown = (gaps.cause == buckets.IDLE.index(buckets.UNEXPLAINED)) & (gaps.launch_ns == 0)
    unknown &= scope.ops.kind[gaps.next_op] != Kind.MIGRATION
    unknown_ns = scope.stretch.mean_of_gaps((gaps.end - gaps.start) * unknown)
    return Fix(host=stalls, releases=Wait.LOADER, fixed_ns=unknown_ns)
