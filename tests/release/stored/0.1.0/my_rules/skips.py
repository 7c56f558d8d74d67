"""A user's rule that cannot tell."""

from traceanalyzer.rulekit import RECORD, Skipped

TITLE = "Skips"


def check(profile, thresholds):
    return Skipped("no counters", RECORD + " --counters", "Record counters too.")
