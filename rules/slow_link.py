"""Large messages between GPUs move far more slowly than any fast link would carry them, though no rank is late.

The rate is the bus bandwidth that nccl-tests reports, with the waiting for other ranks taken out. That needs the traces
of all ranks: in a single trace, a slow link looks like a late peer. NVLink, InfiniBand and direct PCIe all reach
well over the threshold. TCP sockets, a narrow slot, and copies through the host's memory may not.
"""

import numpy as np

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
    describe_collectives,
    missing,
    percent,
    size,
)

TITLE = "A slow link between the GPUs"
ACTION = "use a faster link"
NEEDS = (Need.GPU_WORK,)
# Smaller messages do not reach a link's rate. PCIe 3.0 with 8 lanes carries about 6 GB/s, and 25 Gb Ethernet 3.
THRESHOLDS = {"min_bytes": 8 * 2**20, "max_gb_per_s": 4, "min_saving": 0.05}
YIELDS_TO = ("straggler",)

# The bus rates that a better link is taken to reach, in GB/s: PCIe 3.0 with 8 lanes, 100 Gb InfiniBand, and NVLink.
_POOR, _USUAL, _GOOD = 6, 12, 100
_GB = 1e9


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    communication = scope.communication
    if not len(communication):
        return Passed("there is no communication between GPUs")
    if skipped := missing(scope, Need.TIMELINE):
        return skipped
    sizes = communication.bytes[scope.steady[communication.rows]]
    if len(sizes) and (sizes < 0).all():
        return Skipped("the file does not give the sizes of the messages")
    large = scope.steady[communication.rows] & (communication.bytes >= thresholds["min_bytes"])
    if not large.any():
        return Passed("no message is large enough to show the link's rate")
    if not (large := large & communication.matched).any():
        return Skipped("the traces of all ranks are needed to tell a slow link from a late rank")
    rows = [row for row in communication.table(large) if row.bus_bytes_per_s]
    if not rows:
        return Skipped("the file does not say how many ranks take part")
    # Groups may use different links, so each is judged by its fastest kind of message.
    best = {row.group: max(it.bus_bytes_per_s or 0 for it in rows if it.group == row.group) for row in rows}
    slow_rows = [row for row in rows if best[row.group] < thresholds["max_gb_per_s"] * _GB]
    if not slow_rows:
        return Passed(f"large messages reach {size(min(best.values()))}/s")
    rate = float(
        np.average([row.bus_bytes_per_s or 0 for row in slow_rows], weights=[row.total_ns for row in slow_rows])
    )
    names, slow_groups = scope.trace.capture.groups, {row.group for row in slow_rows}
    ids = [group for group in np.unique(communication.kernels.group).tolist() if names.get(group) in slow_groups]
    slow = large & np.isin(communication.kernels.group, ids)
    in_transfer = communication.of_ops(slow * communication.transfer_ns) / np.maximum(scope.ops.duration, 1)
    share = float((scope.exposed_ns * in_transfer).sum()) / scope.step_count / max(scope.step_ns, 1)

    def at(gb_per_s: float) -> Fix:
        return Fix(ops=max(0.0, 1 - rate / (gb_per_s * _GB)) * in_transfer)

    return Problem(
        f"Large messages move at only {size(rate)}/s, not counting any wait for other ranks. That is far below "
        f"{scope.stack.tools.link}, InfiniBand or direct PCIe. The transfers take {percent(share)} of {scope.unit} "
        "with no computing alongside.",
        share,
        at(_POOR),
        at(_GOOD),
        [_advice(scope)],
        {"Messages": describe_collectives(slow_rows)},
        communication.of_ops(slow) > 0,
        expected=at(_USUAL),
        doubt="The gain depends on the fastest link that these machines have.",
    )


def _advice(scope: Scope) -> Advice:
    return Advice(
        "Check the transport in the library's log. NET/Socket means TCP in place of InfiniBand or RoCE, and SHM means "
        "copies through the host in place of direct ones. If there is no faster link, send less data, or send it less "
        "often.",
        f"NCCL_DEBUG=INFO YOUR_COMMAND 2>&1 | grep ' via '\n{scope.stack.tools.show_topology}",
        "nccl-tests measures the link without the job.",
    )
