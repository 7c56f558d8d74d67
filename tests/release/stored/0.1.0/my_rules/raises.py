"""A user's rule with a fault, which must not stop the others."""

TITLE = "Raises"


def check(profile, thresholds):
    raise ValueError("a fault in the rule")
