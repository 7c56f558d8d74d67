"""A user's rule that uses the members that release 0.2.0 added."""

from traceanalyzer.rulekit import MATRIX_CATEGORIES, Fix, Problem

ID = "every-member"
TITLE = "Every new member"
ACTION = "Do as the rule says"


def check(profile, thresholds):
    matrix = profile.kernels(lambda kernel: kernel.category in MATRIX_CATEGORIES)
    others = profile.kernels(lambda kernel: kernel.category not in MATRIX_CATEGORIES)
    return Problem(
        "Matrix work is slow.",
        profile.share(matrix),
        low=Fix(ops=0.5 * matrix - 0.1 * others, launches=-0.1 * others),
        high=Fix(ops=1.0 * matrix),
        expected=Fix(ops=0.95 * matrix),
        doubt="It depends.",
        action="Do as the problem says",
    )
