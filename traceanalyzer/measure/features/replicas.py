"""Finds `nn.DataParallel`: one process that copies the model to its other GPUs in every step."""

from dataclasses import dataclass

import numpy as np

from traceanalyzer.measure.features import marked
from traceanalyzer.measure.scope import Scope, per_scope
from traceanalyzer.trace import Kind
from traceanalyzer.trace.distinct import distinct
from traceanalyzer.trace.intervals import Intervals
from traceanalyzer.trace.tables import Mask

_OF_STEPS = 0.5  # a judgement: other programs broadcast their weights once


@dataclass(frozen=True, eq=False)
class Replicas:
    gpus: int | None  # None where a summary adds all GPUs up
    broadcasts: Mask  # of the weights
    reductions: Mask  # of the gradients
    peer_copies: Mask  # of the batch and the outputs; without NCCL, of the weights and gradients too
    in_forward: Intervals  # when the host is in its forward pass, where it makes the replicas and runs their threads

    @property
    def is_named(self) -> bool:
        """Whether its range shows it. Otherwise it follows from the collectives."""
        return len(self.in_forward) > 0


@per_scope
def find_replicas(scope: Scope) -> Replicas | None:
    if scope.framework != "pytorch":
        return None
    forward = marked.ranges(scope, "replicates_model")
    is_named = len(forward) > 0
    if not is_named and not _only_broadcasts_and_reduces(scope):
        return None
    broadcasts, reductions = marked.kernels(scope, "nccl_broadcast"), marked.kernels(scope, "nccl_reduce")
    peer_copies = np.asarray(scope.ops.kind == Kind.PEER)
    gpus = _gpus_of_process(scope)
    if not is_named and (gpus == 1 or not _in_most_steps(scope, broadcasts)):
        return None
    # With one GPU, DataParallel only calls the model.
    if not ((broadcasts | peer_copies) & scope.steady).any():
        return None
    in_forward = Intervals.union(forward.start, forward.end)
    return Replicas(gpus if gpus > 1 else None, broadcasts, reductions, peer_copies, in_forward)


def _only_broadcasts_and_reduces(scope: Scope) -> bool:
    has_both = marked.has_kernel(scope, "nccl_broadcast") and marked.has_kernel(scope, "nccl_reduce")
    return has_both and not marked.has_kernel(scope, "nccl_among_all")


def _gpus_of_process(scope: Scope) -> int:
    if not scope.device:
        return len(distinct(scope.trace.ops.device))
    return sum(device.process == scope.device.process for device in scope.measured.devices)


def _in_most_steps(scope: Scope, chosen: Mask) -> bool:
    if not scope.device or not scope.has_steps:
        return True
    return scope.stretch.steps_with(scope.ops.start[chosen]) >= _OF_STEPS * scope.steps.count
