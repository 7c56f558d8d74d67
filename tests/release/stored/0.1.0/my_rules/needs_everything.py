"""A user's rule with every need, and the default id."""

from traceanalyzer.rulekit import Need, Passed

TITLE = "Needs everything"
NEEDS = (Need.GPU_WORK, Need.KERNEL_NAMES, Need.COPIES, Need.TIMELINE, Need.GAPS, Need.CALLS, Need.STEPS)


def check(profile, thresholds):
    return Passed("all is there")
