"""Each kernel launch returns only when its kernel has ended, as with CUDA_LAUNCH_BLOCKING=1.

The host cannot work ahead, so the GPU waits for every launch, and no other saving on launches can be estimated. The
rule looks for launch calls that outlast their kernels. If the kernels are too short, it reads the recorded variable.
"""

from traceanalyzer.rulekit import (
    Advice,
    Fix,
    Need,
    Outcome,
    Passed,
    Problem,
    Scope,
    Skipped,
    Thresholds,
    Wait,
    buckets,
    launch_blocking_variable,
    launches_block,
    percent,
    sets_launch_blocking,
)

TITLE = "Every launch waits for its kernel"
NEEDS = (Need.GAPS,)
THRESHOLDS = {"min_saving": 0.0}

_LEAST_GAINED = 0.7  # of the replayed gain; a judgement, since launches may be slower once the queue fills


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    variable = launch_blocking_variable(scope)
    if launches_block(scope) is None:
        return Skipped(f"too few long kernels have a launch call, and the file does not show {variable}")
    if not launches_block(scope):
        return Passed("launches return before their kernels end")
    share = scope.bucket_share(buckets.LAUNCHING)
    if scope.stretch.launches_block:
        sign = "Each launch returns only when its kernel has ended"
        cause = f": {variable} is set" if sets_launch_blocking(scope) else f", as with {variable}=1"
        low, high = Fix(releases=Wait.LAUNCH, portion=_LEAST_GAINED), Fix(releases=Wait.LAUNCH)
    else:
        sign, cause = f"{variable} is set", ", so each launch returns only when its kernel has ended"
        # At best the shorter of launching and computing hides behind the longer.
        low, high = Fix(), Fix(fixed_ns=min(share, scope.bucket_share(*buckets.COMPUTE)) * scope.step_ns)
    return Problem(
        f"{sign}{cause}. The GPU is idle for {percent(share)} of {scope.unit} while the host prepares the next launch.",
        share,
        low,
        high,
        [
            Advice(
                "Unset the variable, which is for debugging, and record again before changing anything else.",
                f"unset {variable}",
                "The script itself may set it, in os.environ. A debugger or compute-sanitizer has the same effect.",
            )
        ],
        example=scope.steps.bounds(scope.steps.typical),
        action=f"unset {variable}",
    )
