"""All that a rule file imports. docs/rules.md lists the names that are stable; the others serve the built-in rules."""

from collections.abc import Mapping

from traceanalyzer import capture_commands
from traceanalyzer.capture_commands import RECORD
from traceanalyzer.engine.needs import Need, lacking
from traceanalyzer.engine.outcomes import Advice, Outcome, Passed, Problem, Skipped
from traceanalyzer.measure import noticeable, series
from traceanalyzer.measure.features import marked
from traceanalyzer.measure.features.attention import find_unfused_attention
from traceanalyzer.measure.features.compiling import compiling_share, find_compiling
from traceanalyzer.measure.features.conv_search import find_conv_search
from traceanalyzer.measure.features.copies import Copies
from traceanalyzer.measure.features.drift import measure_drift
from traceanalyzer.measure.features.latency import scalable
from traceanalyzer.measure.features.launch_blocking import (
    launch_blocking_variable,
    launches_block,
    sets_launch_blocking,
)
from traceanalyzer.measure.features.leading_kernels import LeadingKernel, forecast_of, leading_kernels, rows_of
from traceanalyzer.measure.features.optimizer import find_unfused_optimizer, in_unfused_optimizer
from traceanalyzer.measure.features.paging import measure_paging
from traceanalyzer.measure.features.precision import measure_precision
from traceanalyzer.measure.features.prompt import find_recomputed_prompt
from traceanalyzer.measure.features.recomputation import find_recomputation
from traceanalyzer.measure.features.replicas import find_replicas
from traceanalyzer.measure.features.slow_steps import SlowSteps, find_slow_steps
from traceanalyzer.measure.features.syncs import measure_syncs
from traceanalyzer.measure.features.time_slices import find_time_slices, own_part
from traceanalyzer.measure.host.causes import Cause
from traceanalyzer.measure.kernels import headroom
from traceanalyzer.measure.kernels.top_kernels import top_kernels
from traceanalyzer.measure.profile import Profile
from traceanalyzer.measure.replay.fix import Fix, Wait
from traceanalyzer.measure.scope import Scope
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.measure.timeline.steps import MIN_STEPS
from traceanalyzer.names import MATRIX_CATEGORIES, KernelClass, marks, target_architecture
from traceanalyzer.names.authors import Author, author_of
from traceanalyzer.names.occupancy import WARP, Occupancy, warps_of
from traceanalyzer.trace import UNKNOWN, Kind, Memory
from traceanalyzer.trace.distinct import distinct
from traceanalyzer.trace.intervals import Intervals
from traceanalyzer.trace.kernel_counters import KernelCounters
from traceanalyzer.trace.tables import Mask
from traceanalyzer.units import duration, percent, plural, size, times
from traceanalyzer.wording import amounts, loader_advice, pauses, runtime_advice, shared_advice
from traceanalyzer.wording.checks import skipped_for
from traceanalyzer.wording.collectives import describe_collectives
from traceanalyzer.wording.job import describe_lateness
from traceanalyzer.wording.kernel_flaws import NEXT_LIMIT, Flaw, describe_block, for_author, judge_own_kernels
from traceanalyzer.wording.pinning import pinning_advice
from traceanalyzer.wording.precision import precision_advice
from traceanalyzer.wording.shared_advice import for_framework

Thresholds = Mapping[str, float]

__all__ = [
    "MATRIX_CATEGORIES",
    "MIN_STEPS",
    "NEXT_LIMIT",
    "RECORD",
    "UNKNOWN",
    "WARP",
    "Advice",
    "Author",
    "Cause",
    "Copies",
    "Fix",
    "Flaw",
    "Intervals",
    "KernelClass",
    "KernelCounters",
    "Kind",
    "LeadingKernel",
    "Mask",
    "Memory",
    "Need",
    "Occupancy",
    "Outcome",
    "Passed",
    "Problem",
    "Profile",
    "Scope",
    "Skipped",
    "SlowSteps",
    "Thresholds",
    "Wait",
    "amounts",
    "author_of",
    "buckets",
    "capture_commands",
    "compiling_share",
    "describe_block",
    "describe_collectives",
    "describe_lateness",
    "distinct",
    "duration",
    "find_compiling",
    "find_conv_search",
    "find_recomputation",
    "find_recomputed_prompt",
    "find_replicas",
    "find_slow_steps",
    "find_time_slices",
    "find_unfused_attention",
    "find_unfused_optimizer",
    "for_author",
    "for_framework",
    "forecast_of",
    "headroom",
    "in_unfused_optimizer",
    "judge_own_kernels",
    "launch_blocking_variable",
    "launches_block",
    "leading_kernels",
    "loader_advice",
    "marked",
    "marks",
    "measure_drift",
    "measure_paging",
    "measure_precision",
    "measure_syncs",
    "missing",
    "noticeable",
    "own_part",
    "pauses",
    "percent",
    "pinning_advice",
    "plural",
    "precision_advice",
    "rows_of",
    "runtime_advice",
    "scalable",
    "series",
    "sets_launch_blocking",
    "shared_advice",
    "size",
    "target_architecture",
    "times",
    "top_kernels",
    "warps_of",
]


def missing(profile: Profile, *needs: Need) -> Skipped | None:
    """Why a rule with these needs cannot run, or None if it can."""
    assert isinstance(profile, Scope)
    lack = lacking(profile, *needs)
    return skipped_for(profile, lack) if lack else None
