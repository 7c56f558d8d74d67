"""Sorting takes a real share of the step. Top-k is often enough."""

from traceanalyzer.rulekit import Advice, Fix, Need, Passed, Problem, percent

TITLE = "Heavy sorting"
NEEDS = (Need.KERNEL_NAMES,)
THRESHOLDS = {"min_share": 0.1}


def check(profile, thresholds):
    sorts = profile.kernels(lambda kernel: kernel.category == "sort")
    share = profile.share(sorts)
    if share < thresholds["min_share"]:
        return Passed(f"sorting takes {percent(share)} of {profile.unit}")
    return Problem(
        f"Sorting takes {percent(share)} of {profile.unit}.",
        share,
        low=Fix(ops=0.5 * sorts),
        high=Fix(ops=0.9 * sorts),
        advice=[Advice("Use top-k where only the first few are needed.")],
        ops=sorts,
    )
