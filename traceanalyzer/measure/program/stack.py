"""The program that a scope belongs to: what it runs on, what it does, and the fixes that it already uses.

Causes and advice are chosen within this description.
"""

from dataclasses import dataclass

import numpy as np

from traceanalyzer.measure.profile import Profile
from traceanalyzer.measure.program.regions import RegionMap
from traceanalyzer.measure.program.regions.labels import names_backward_pass
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.measure.timeline.runtime import MOST_NAMES, READ_LENGTH, Runtime
from traceanalyzer.names import MATRIX_CATEGORIES, detect_framework, marks
from traceanalyzer.names.forms import forms_of
from traceanalyzer.names.tools import Tools, tools_of
from traceanalyzer.trace import Kind

# A judgement: of the time in memory-bound kernels. A library's stray compiled function stays below it.
_COMPILED = 0.3


@dataclass(frozen=True)
class Program:
    runtime: Runtime
    engine: str | None  # "vllm", "sglang" or "tensorrt": its users set options, and do not touch the model's code
    vendor: str  # of the GPU: a table of names/data/tools.toml
    tools: Tools
    trains: bool  # the judged time holds a backward pass or an optimizer
    runs_a_model: bool  # it holds matrix work or a framework's kernels, and not only those of, say, a video codec
    compiled: bool  # a compiler has fused the memory-bound kernels
    fused_optimizer: bool
    uses_ddp: bool  # PyTorch's DistributedDataParallel exchanges the gradients
    lacks_dataloader: bool  # PyTorch's operators were recorded, as its DataLoader would have been
    prefetches: bool  # managed memory
    draws: bool  # it shares buffers with OpenGL, Vulkan or Direct3D

    @property
    def serves(self) -> bool:
        """Whether a language-model server runs the job."""
        return self.engine is not None and self.engine == self.runtime.server


def describe_program(profile: Profile, runtime: Runtime, region_map: RegionMap | None) -> Program:
    ops, trace = profile.ops, profile.trace
    time_ns = ops.sum_by_name(ops.duration * profile.weight) * (profile.catalog.kind == Kind.KERNEL)
    costliest = np.argsort(-time_ns, kind="stable")[: min(MOST_NAMES, np.count_nonzero(time_ns))]
    names = [ops.names[code][:READ_LENGTH] for code in costliest]
    backward = profile.catalog.kernels_named(marks.of_kernel("backward"))
    trains = bool(time_ns[backward].any()) or profile.bucket_share("optimizer") > 0
    if region_map and not trains:
        in_backward = region_map.tree.innermost(region_map.nodes_where(names_backward_pass)) > 0
        trains = bool((in_backward[region_map.node_of_op] & profile.steady).any())

    engine = runtime.server
    if not engine and "tensorrt" in (profile.framework, detect_framework(names, ())):
        engine = "tensorrt"

    catalog = profile.catalog
    in_networks = catalog.kernels_where(lambda kernel: kernel.category in MATRIX_CATEGORIES)
    fusible = catalog.kernels_where(lambda kernel: kernel.category in ("elementwise", "cast", "norm", "reduction"))
    fused = fusible & catalog.kernels_where(lambda kernel: "fused" in kernel.traits)
    optimizer = catalog.bucket[costliest] == buckets.BUSY.index("optimizer")
    is_amd = marks.of_gpu("amd").search(profile.gpu.name or "")

    def calls(role: str) -> bool:
        return bool(marks.found_in(trace.calls.names, marks.of_function(role)).any())

    def has_range(role: str) -> bool:
        return any(marks.of_range(role).search(name, 0, READ_LENGTH) for name in forms_of(trace.ranges.names).examples)

    on_host = (name[:READ_LENGTH] for name in (*trace.ranges.names[:MOST_NAMES], *trace.frames.names[:MOST_NAMES]))
    vendor = trace.capture.vendor or ("amd" if is_amd or calls("hip") else "nvidia")
    return Program(
        runtime=runtime,
        engine=None if trains else engine,
        vendor=vendor,
        tools=tools_of(vendor, profile.framework, trace.capture.profiler),
        trains=trains,
        runs_a_model=bool(time_ns[in_networks].any()) or detect_framework(names, ()) is not None,
        compiled=bool(time_ns[fused].sum() > _COMPILED * time_ns[fusible].sum()),
        fused_optimizer=bool((optimizer & ~marks.found_in(names, marks.of_kernel("foreach_pass"))).any()),
        uses_ddp=any(map(marks.of_range("data_parallel").search, on_host)),
        lacks_dataloader=has_range("torch_operator") and not has_range("torch_loader"),
        prefetches=calls("prefetch"),
        draws=len(trace.drawing) > 0 or calls("graphics_interop"),
    )
