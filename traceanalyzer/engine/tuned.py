"""Decides whether a job is near its limit, so that the reader can stop looking. Only a measured rate shows that."""

from traceanalyzer.engine.limits import NearLimit
from traceanalyzer.measure import noticeable
from traceanalyzer.measure.features.attention import find_unfused_attention
from traceanalyzer.measure.features.conv_search import find_conv_search
from traceanalyzer.measure.features.drift import measure_drift
from traceanalyzer.measure.features.precision import measure_precision
from traceanalyzer.measure.features.prompt import find_recomputed_prompt
from traceanalyzer.measure.features.recomputation import find_recomputation
from traceanalyzer.measure.features.time_slices import find_time_slices
from traceanalyzer.measure.scope import Scope
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.names import MATRIX_CATEGORIES

# Judgements. With these shares of the step, halving all the rest would save less than a high finding's 15%.
_BUSY = 0.9
_MATRIX_WORK = 0.7
_OF_ROOFLINE = 0.5  # well-shaped products reach 60 to 80%
_MOSTLY_COUNTED = 0.5


def near_limit(scope: Scope) -> NearLimit | None:
    """Check that a library's 16-bit matrix kernels fill the step, and that nothing shows needless work in them."""
    narrow = measure_precision(scope).narrow
    share = scope.share(narrow)
    if not scope.framework or share < _MATRIX_WORK or scope.bucket_share(*buckets.COMPUTE) < _BUSY:
        return None
    attention, search = find_unfused_attention(scope), find_conv_search(scope)
    if (
        find_recomputed_prompt(scope)
        or measure_drift(scope)
        or find_recomputation(scope)
        or find_time_slices(scope)
        or (search and (search.trials & scope.steady).any())
        or (attention and scope.share(attention.ops) >= noticeable.UNFUSED_ATTENTION)
    ):
        return None
    times = scope.operators.times(scope.gpu, narrow * scope.weight) if scope.operators else []
    rated = [
        (time.gpu_ns, time.reached.of_peak)
        for time in times
        if time.reached and time.work.count and time.work.count.kind in MATRIX_CATEGORIES
    ]
    rated_ns = sum(ns for ns, _ in rated)
    if rated_ns < _MOSTLY_COUNTED * scope.total(scope.ops.duration, narrow) * scope.step_count:
        return NearLimit(share, None)
    of_roofline = sum(ns * of_peak for ns, of_peak in rated) / rated_ns
    return NearLimit(share, of_roofline) if of_roofline >= _OF_ROOFLINE else None
