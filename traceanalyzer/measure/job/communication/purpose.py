"""Tells which kind of parallelism each communication kernel serves.

Names decide first: of process groups, kernels and ranges. For the rest, the pattern decides. An all-reduce that blocks
in every layer is tensor parallelism, and any other large one in training sums gradients.
"""

from enum import IntEnum

import numpy as np

from traceanalyzer.measure.job.communication.kernels import CommunicationKernels
from traceanalyzer.measure.profile import Profile
from traceanalyzer.measure.program.stack import Program
from traceanalyzer.names import MATRIX_CATEGORIES, marks
from traceanalyzer.trace.collectives import Exchange
from traceanalyzer.trace.tables import Ints, Mask


class Parallelism(IntEnum):
    UNKNOWN = 0
    DATA = 1  # gradients are all-reduced, as by DDP
    SHARDED = 2  # parameters are gathered and gradients scattered, as by FSDP or ZeRO
    TENSOR = 3
    PIPELINE = 4
    EXPERT = 5


# Tensor parallelism exchanges twice in each layer, so in every part of a step, and the next kernel needs the result.
# Gradients come only after the forward pass, which is about a third of the compute.
_PARTS = 5
_MIN_LAYER_EXCHANGES = 8  # a step
_BLOCKING = 0.75  # of their time, exposed; a judgement
_SCALARS_BYTES = 1_000  # a group that never reduces more sums losses or norms, not gradients
_MATRIX_WORK = 0.2  # of the compute; with less, the job is not taken for a neural network


def purposes(profile: Profile, kernels: CommunicationKernels, stack: Program) -> tuple[Ints, Mask]:
    """Return each kernel's `Parallelism`, and whether that is only inferred from the pattern of the exchanges."""
    kind, names, ranges = kernels.kind, profile.ops.names, profile.trace.ranges.names
    sharding = np.isin(kind, (Exchange.ALL_GATHER, Exchange.REDUCE_SCATTER))
    reducing = kind == Exchange.ALL_REDUCE
    found = np.zeros(len(kernels), np.int8)

    def claim(chosen: Mask, purpose: Parallelism) -> None:
        found[chosen & (found == Parallelism.UNKNOWN)] = purpose

    for group, description in profile.trace.capture.groups.items():
        if named := _named_in(description):
            claim((kernels.group == group) & sharding & (named is Parallelism.DATA), Parallelism.SHARDED)
            claim(kernels.group == group, named)
    codes, code_of = np.unique(profile.ops.name[kernels.rows], return_inverse=True)
    for_tensors = marks.found_in((names[code] for code in codes), marks.of_kernel("tensor_parallel"))
    claim(for_tensors[code_of], Parallelism.TENSOR)
    claim(np.isin(kind, (Exchange.DISPATCH, Exchange.COMBINE)), Parallelism.EXPERT)
    claim((kind == Exchange.BARRIER) & (kind == Exchange.DISPATCH).any(), Parallelism.EXPERT)
    claim(sharding & marks.found_in(ranges, marks.of_range("sharded_parallel")).any(), Parallelism.SHARDED)
    claim(reducing & marks.found_in(ranges, marks.of_range("data_parallel")).any(), Parallelism.DATA)
    stated = found != Parallelism.UNKNOWN

    matrix = profile.kernels(lambda kernel: kernel.category in MATRIX_CATEGORIES)
    if not stated.all() and profile.compute_share(matrix) >= _MATRIX_WORK:
        if (kind == Exchange.ALL_TO_ALL).any() and any(map(marks.of_range("experts").search, [*ranges, *names])):
            claim(kind == Exchange.ALL_TO_ALL, Parallelism.EXPERT)
        for group in np.unique(kernels.group[reducing & ~stated]):
            own = reducing & ~stated & (kernels.group == group)
            if stack.serves or _in_every_layer(profile, kernels.rows[own], matrix):
                claim(own, Parallelism.TENSOR)
            elif stack.trains and not 0 <= kernels.bytes[own].max() < _SCALARS_BYTES:
                claim(own, Parallelism.DATA)
        # Sequence parallelism and FSDP without prefetching both block in every layer, but only the former scatters
        # in the forward pass.
        scattering = kernels.rows[(kind == Exchange.REDUCE_SCATTER) & ~stated]
        if len(scattering):
            in_layers = stack.serves or _in_every_layer(profile, scattering, matrix)
            claim(sharding, Parallelism.TENSOR if in_layers else Parallelism.SHARDED)
    return found, ~stated


def _named_in(description: str) -> Parallelism | None:
    """Return the parallelism that a process group's description names. The first that is found decides."""
    kinds = Parallelism.DATA, Parallelism.EXPERT, Parallelism.TENSOR, Parallelism.PIPELINE
    return next((kind for kind in kinds if marks.of_range(f"{kind.name.lower()}_group").search(description)), None)


def _in_every_layer(profile: Profile, rows: Ints, matrix: Mask) -> bool:
    """Return whether these exchanges block, and no long stretch of matrix work goes without one."""
    ops, rows = profile.ops, rows[profile.steady[rows]]
    if not profile.trace.is_timeline or len(rows) < _MIN_LAYER_EXCHANGES * profile.step_count:
        return False
    work_ns = np.cumsum(ops.duration * (matrix & profile.steady))
    between_ns = np.diff(work_ns[rows], prepend=0, append=work_ns[-1])
    spread = between_ns.max() < work_ns[-1] / profile.step_count / _PARTS
    return bool(spread and profile.exposed_ns[rows].sum() >= _BLOCKING * profile.weighted(ops.duration)[rows].sum())
