"""Forecasts mixed precision for a job in fp32 or TF32.

Each matrix kernel gets faster by the ratio of the GPU's peak rates, but no faster than memory allows. Some of the
memory-bound kernels move half the bytes. Against that, autocast adds casts, which cost GPU time and launches.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from traceanalyzer.measure.features.latency import scalable
from traceanalyzer.measure.features.optimizer import in_unfused_optimizer
from traceanalyzer.measure.features.time_slices import own_part
from traceanalyzer.measure.replay.fix import Fix, Forecast
from traceanalyzer.measure.scope import Scope, per_scope
from traceanalyzer.names import MATRIX_CATEGORIES, GpuFacts, KernelClass
from traceanalyzer.names.authors import Author, author_of
from traceanalyzer.trace.tables import Floats, Mask


@dataclass(frozen=True)
class Constants:
    """The gain model's only fitted numbers. `benchmarks/gains_real.py` measures each on real pairs of traces."""

    unchanged: float  # the part of a matrix kernel's time that a higher peak does not shorten: its start and its tail
    following: float  # the part of the memory-bound kernels' time that moves to 16 bits; the rest stays in fp32
    flops_per_cast: float  # of matrix work for each element that is cast: about the width of a layer
    # These two are not fitted.
    tuning: float = 1.0  # the 16-bit kernel's distance from its peak, over that of the kernel that it replaces
    cast_launch: float = 1.0  # a cast's host time, over that of the job's mean launch

    def forms(self) -> tuple[Constants, Constants, Constants]:
        """Return a poor, the fitted and a good set of constants.

        All five move at once here, so each moves less than it does between real jobs.
        """
        poor = Constants(self.unchanged * 1.5, self.following / 2, self.flops_per_cast / 1.3, 1.1, 1.25)
        good = Constants(self.unchanged / 2, min(self.following * 2, 1), self.flops_per_cast * 2, 0.85, 0.25)
        return poor, self, good


FITTED = Constants(unchanged=0.032, following=0.34, flops_per_cast=1500)  # the medians over the real jobs

_HALF_THE_BYTES = 2  # the speed-up of a kernel that memory limits, and of TF32, which also has half the peak rate
_CAST_BYTES = 6  # a cast reads four and writes two
_REACHED = 0.8  # of a peak rate or bandwidth, by large kernels
# Autocast converts both operands of a product. Training has three products for those two casts and their gradients'.
_CASTS_PER_PRODUCT, _CASTS_PER_PRODUCT_IN_TRAINING = 2, 4 / 3
_TF32_PER_FP32 = 3  # fused attention gets fp32's accuracy from three TF32 products
_WINOGRAD = 2  # in fp32, cuDNN saves about half of a 3×3 convolution's multiplications, which tensor cores do in full
_SHARED_LANES = 0.7  # where half of the fp32 lanes also do the integer work, products reach less of the fp32 peak
_SHARED_LANE_CAPABILITIES = ((8, 6), (8, 7), (8, 9), (12, 0))
_STAND_IN = GpuFacts(fp32_tflops=15.7, fp16_tflops=125, memory_gb_per_s=900)  # a V100, where the GPU is not known
_MOST_PEAK_RATIO = 16  # the A100's; newer GPUs exceed it only on paper
_VOLTA = (7, 0)  # the first compute capability with tensor cores
_MIXED = 0.1  # 16-bit matrix time over that in 32 bits, from which a job counts as mixed; a judgement
_CONVOLUTIONAL = 0.5  # convolutions over other matrix time; 1×1 convolutions run as matrix products
_FOLLOWERS = ("elementwise", "copy", "layout", "pooling")  # autocast keeps reductions and layer norms in fp32


def is_wide(kernel: KernelClass) -> bool:
    """Return whether the kernel is matrix work in fp32 or TF32 that 16-bit tensor cores could do."""
    ordinary = kernel.tensor_core is False and kernel.precision not in ("fp64", "int8")
    return (
        kernel.category in MATRIX_CATEGORIES
        and (ordinary or kernel.precision in ("fp32", "tf32"))
        and not kernel.traits & {"gemv", "depthwise", "autotune"}
        and not ("complex" in kernel.traits and kernel.category == "gemm" and "cudnn" not in kernel.traits)
    )


def _of_libraries(scope: Scope) -> Mask:
    """Return which names are a library's wide kernels. 16 bits do not move a hand-written one to tensor cores."""
    names, runtime = scope.ops.names, scope.stack.engine or scope.framework
    wide, identity = scope.catalog.kernels_where(is_wide), scope.catalog.identity
    codes = [code for code in set(identity[wide].tolist()) if author_of(names[code], runtime) is Author.LIBRARY]
    return wide & np.isin(identity, codes)


class Precision:
    """A scope's matrix work by precision, with forecasts of moving it to 16 bits."""

    def __init__(self, scope: Scope) -> None:
        self._scope, self._stack, self._operators = scope, scope.stack, scope.operators
        # The optimizer keeps its type, whatever the model computes in.
        self._stays = scope.kernels(lambda kernel: kernel.category == "optimizer") | in_unfused_optimizer(scope)
        gpu = scope.gpu
        self._gpu = gpu if gpu.fp32_tflops and gpu.fp16_tflops else _STAND_IN
        self._bytes_per_ns = gpu.memory_gb_per_s or _STAND_IN.memory_gb_per_s or 1
        self.wide = _of_libraries(scope).take(scope.ops.name) & scope.kernels(is_wide)
        self.ordinary = self.wide & scope.kernels(lambda kernel: kernel.tensor_core is False)
        self.narrow = scope.kernels(
            lambda kernel: kernel.category in MATRIX_CATEGORIES and kernel.precision in ("fp16", "bf16", "fp8")
        )
        self._is_convolutional = scope.bucket_share("conv") > _CONVOLUTIONAL * scope.bucket_share("gemm", "attention")
        self.is_mixed = bool(scope.share(self.narrow) >= _MIXED * scope.share(self.wide) > 0)
        # If some fp32 convolutions already use tensor cores, the rest have shapes for which cuDNN has no such kernel.
        on_tensor_cores = scope.kernels(lambda kernel: kernel.category == "conv" and kernel.tensor_core)
        self._convolutions_stay = not self.is_mixed and bool(on_tensor_cores.any())
        self.mostly_ordinary = scope.share(self.ordinary) > scope.share(self.wide & ~self.ordinary)

    @property
    def tensor_cores_are_likely(self) -> bool:
        """The GPU is known to have them, a kernel runs on them, or one was built for a GPU that has them."""
        scope = self._scope
        in_use = scope.catalog.kernels_where(lambda kernel: kernel.tensor_core).any()
        return bool(scope.gpu.tensor_cores or in_use or scope.catalog.newest_target >= _VOLTA)

    @cached_property
    def whole_job(self) -> Forecast:
        """The forecast for turning mixed precision on."""
        return Forecast(*map(self._autocast, FITTED.forms()))

    def of_layers(self, chosen: Mask) -> Forecast:
        """Forecast moving only these kernels to 16-bit tensor cores."""
        return Forecast(*(Fix(ops=self.faster(constants) * chosen) for constants in FITTED.forms()))

    def _autocast(self, constants: Constants) -> Fix:
        scope, ops = self._scope, self._scope.ops
        removed = self.faster(constants) + self.followers * self._scalable * (constants.following / _HALF_THE_BYTES)
        if self._stack.engine or self._stack.compiled:  # casts are made once, or fused into other kernels
            return Fix(ops=removed)
        casts = scope.total(ops.count, self._cast)
        casts *= _CASTS_PER_PRODUCT_IN_TRAINING if self._stack.trains else _CASTS_PER_PRODUCT
        more_launches = constants.cast_launch * casts / max(scope.total(ops.count, ~self._stays), 1)
        return Fix(ops=removed - self.casts(constants), launches=np.float32(-more_launches) * ~self._stays)

    @cached_property
    def followers(self) -> Mask:
        """The memory-bound kernels that compute in the type of their input, as a convolutional network's norms do."""
        categories = (*_FOLLOWERS, "norm") if self._is_convolutional else _FOLLOWERS
        return np.asarray(self._scope.kernels(lambda kernel: kernel.category in categories) & ~self._stays)

    @cached_property
    def _cast(self) -> Mask:
        """The kernels whose operands are cast. Attention gets its own from products, in 16 bits."""
        return np.asarray(self.wide & self._scope.kernels(lambda kernel: kernel.category != "attention"))

    @cached_property
    def _scalable(self) -> Floats:
        return np.asarray(scalable(self._scope.ops) * own_part(self._scope))

    def _peak_tflops(self, kernel: KernelClass) -> float:
        """Return the rate that limits the kernel as it runs now."""
        gpu = self._gpu
        assert gpu.fp32_tflops and gpu.fp16_tflops
        if kernel.tensor_core is False or (kernel.tensor_core is None and kernel.category != "attention"):
            lanes = _SHARED_LANES if gpu.compute_capability in _SHARED_LANE_CAPABILITIES else 1
            return gpu.fp32_tflops * lanes * (_WINOGRAD if kernel.category == "conv" else 1)
        tf32_tflops = gpu.fp16_tflops / _HALF_THE_BYTES
        return tf32_tflops / _TF32_PER_FP32 if kernel.precision == "fp32" else tf32_tflops

    def _peak_ratio(self, kernel: KernelClass) -> float:
        """Return the 16-bit peak over the one that limits the kernel now."""
        if kernel.category == "conv" and kernel.tensor_core is False and self._convolutions_stay:
            return _HALF_THE_BYTES
        ratio = (self._gpu.fp16_tflops or 0) / self._peak_tflops(kernel)
        return min(max(ratio, _HALF_THE_BYTES), _MOST_PEAK_RATIO)

    def faster(self, constants: Constants) -> Floats:
        """Estimate the part of each matrix kernel's time that 16 bits remove."""

        def removed(kernel: KernelClass) -> float:
            return (1 - constants.unchanged) * (1 - constants.tuning / self._peak_ratio(kernel)) * is_wide(kernel)

        ops = self._scope.ops
        part = self._scope.catalog.by_class(removed).take(ops.name) * self._scalable * self.wide
        if (moved := self._bytes) is None:
            return part
        memory_ns = moved / _HALF_THE_BYTES / (self._bytes_per_ns * _REACHED)
        return np.asarray(np.fmin(part, np.maximum(1 - memory_ns / np.maximum(ops.duration, 1), 0)), np.float32)

    def casts(self, constants: Constants) -> Floats:
        """Estimate the time of each matrix kernel's casts, as a part of its own time."""
        ops = self._scope.ops
        if self._is_convolutional:  # its activations stay in 16 bits from layer to layer, and its weights are small
            return np.zeros(len(ops), np.float32)
        # A TFLOP/s is a thousand FLOPs a nanosecond. Arithmetic and memory reach a like part of their peaks.
        per_tflops = 1000 * _CAST_BYTES / self._bytes_per_ns / constants.flops_per_cast
        part = self._scope.catalog.by_class(lambda kernel: self._peak_tflops(kernel) * per_tflops).take(ops.name)
        if (moved := self._bytes) is not None:
            # Two of a product's three matrices are cast, which moves one and a half times their bytes.
            counted = moved / (self._bytes_per_ns * _REACHED) / np.maximum(ops.duration, 1)
            part = np.where(np.isnan(moved), part, np.minimum(counted, 1))
        return np.asarray(part * self._cast, np.float32)

    @property
    def _bytes(self) -> Floats | None:
        """What each operation moves, where shapes and the GPU's bandwidth are known. NaN for uncounted ones."""
        known = self._operators and self._operators.has_shapes and self._scope.gpu.memory_gb_per_s
        return self._operators.bytes if self._operators and known else None


@per_scope
def measure_precision(scope: Scope) -> Precision:
    return Precision(scope)
