"""The gate's remarks, as data: why runs cannot be compared, doubts about a verdict, warnings, and what changed."""

from collections.abc import Mapping
from typing import Any, NamedTuple

FORCIBLE = ("incomplete-capture", "different-programs", "one-window", "stopped-early")  # --force makes warnings of them


class Remark(NamedTuple):
    topic: str  # `wording/comparison/remarks.py` has a sentence for each
    facts: Mapping[str, Any]  # the values that its sentence prints


def remark(topic: str, **facts: Any) -> Remark:
    return Remark(topic, facts)


class NotComparable(Exception):
    """Raised where the gate finds that it cannot compare the runs."""

    def __init__(self, obstacle: Remark) -> None:
        super().__init__(obstacle)
        self.obstacle = obstacle
