"""Why the host paused, in words that the verdict and the findings share, and what to do about each cause."""

from dataclasses import dataclass, replace

from traceanalyzer.engine.outcomes import Advice
from traceanalyzer.measure.host.causes import Cause
from traceanalyzer.measure.ledger.host_facts import Explanation
from traceanalyzer.measure.scope import Scope
from traceanalyzer.measure.timeline.lane import BATCH_BYTES
from traceanalyzer.names import marks
from traceanalyzer.units import size
from traceanalyzer.wording import runtime_advice, shared_advice


@dataclass(frozen=True)
class _Words:
    clause: str  # follows "while"
    title: str
    action: str


_WORDS = {
    Cause.INPUT: _Words("the host prepares the next batch", "The GPU waits for input", "speed up the input"),
    Cause.SAVING: _Words(
        "the host is writing files", "The GPU waits while data is saved", "save less often or in the background"
    ),
    Cause.CPU_OPTIMIZER: _Words(
        "the optimizer runs on the CPU", "The optimizer runs on the CPU", "keep the optimizer on the GPU"
    ),
    Cause.CPU_LAYERS: _Words(
        "a part of the model runs on the CPU", "A part of the model runs on the CPU", "run the whole model on the GPU"
    ),
    Cause.ROUND_TRIP: _Words(
        "the CPU works on data that then returns to the GPU",
        "A part of each step runs on the CPU",
        "move that work to the GPU",
    ),
    Cause.VIDEO: _Words(
        "the host waits for video to be decoded or encoded",
        "The GPU waits for the video codec",
        "process videos in parallel",
    ),
    Cause.DRAWING: _Words("the host draws or waits for the display", "The kernels wait for drawing", "draw less often"),
    Cause.MPI: _Words("the host is in MPI calls", "The GPU waits for MPI", "overlap MPI with the kernels"),
    Cause.PREPARING: _Words(
        "the host prepares data to copy to the GPU",
        "The GPU waits while the host prepares its data",
        "prepare the data sooner or on the GPU",
    ),
    Cause.RESULTS: _Words(
        "the host saves or processes results from the GPU",
        "The GPU waits while the host handles results",
        "handle the results in the background",
    ),
}

_ADVICE = {
    Cause.SAVING: Advice(
        "Write less often, write to a local disk, or let another thread write while the GPU keeps working.",
        unless="Saving less often loses more work in a crash.",
        caution=shared_advice.COPY_FOR_THREAD,
    ),
    Cause.CPU_OPTIMIZER: Advice(
        "Keep the optimizer on the GPU if its state fits there, sharded over the ranks or in 8 bits. "
        "Otherwise accumulate more gradients for each update, and give the job more CPUs.",
        unless="Offloading has to stay if the model fits in no other way.",
        caution="An 8-bit optimizer state and more gradient accumulation both change the training. Sharding does not.",
    ),
    Cause.CPU_LAYERS: Advice("Run all of the model's layers on the GPU, if they fit."),
    Cause.ROUND_TRIP: Advice(
        "Do the work between the two copies on the GPU, so that the data can stay there.",
        unless="Data that goes to other ranks needs a GPU-aware MPI instead.",
    ),
    Cause.VIDEO: Advice(
        "One video keeps only one codec busy. Process several videos, or several parts of one, in separate threads, "
        "and queue the next frames before waiting for this one.",
        unless="A GPU has few hardware codecs (NVDEC, NVENC). Once all are busy, more threads gain nothing.",
    ),
    Cause.DRAWING: Advice(
        "Run several steps for each frame that is drawn, and switch vertical sync off when you measure.",
        unless="A program that keeps pace with the display is idle by design.",
    ),
    Cause.MPI: Advice(
        "Start the exchanges without blocking, and launch the kernels that do not need them before waiting. Pass GPU "
        "buffers to a GPU-aware MPI, and check that the ranks have equal work.",
        unless="A long MPI call may only be waiting for a slower rank.",
        caution="Wait for the kernels that fill a buffer before sending it, and for a receive before using its data.",
    ),
    Cause.PREPARING: Advice(
        "Make the data on the GPU, make it once and reuse it, or prepare it in other threads while the GPU works.",
        unless="In a benchmark, making the test data is usually not timed.",
        caution="Give each thread its own buffer and its own random numbers.",
    ),
    Cause.RESULTS: Advice(
        "Reduce the results on the GPU, fetch them less often, or handle them in another thread while the GPU keeps "
        "working.",
        unless="The next launch may depend on those results.",
        caution=shared_advice.COPY_FOR_THREAD,
    ),
}
_SAVE_IN_BACKGROUND = Advice(
    "Save less often, use a local disk, or save in the background, as torch.distributed.checkpoint.async_save does.",
    unless="Saving less often loses more work in a crash, and saving in the background needs host memory for a copy.",
    caution="A background save needs its own copy of the weights, and must end before the job does.",
)


def clause(why: Explanation) -> str:
    """Return the end of a sentence about idle time, such as ", likely while the optimizer runs on the CPU"."""
    text = f"while {_WORDS[why.cause].clause}"
    if why.rival:
        return f", either {text} or while {_WORDS[why.rival].clause.replace('the host', 'it')}"
    return f" {text}" if why.shown else f", likely {text}"


def guess(why: Explanation) -> str | None:
    """Return an uncertain cause as a clause that can stand alone, or None if the trace shows the cause."""
    text = _WORDS[why.cause].clause
    if why.rival:
        return f"either {text}, or {_WORDS[why.rival].clause}"
    return None if why.shown else f"it is likely that {text}"


def alternative(cause: Cause) -> str:
    """Return the end of a sentence that begins "The pause may also be"."""
    return f"time in which {_WORDS[cause].clause}"


def title(cause: Cause) -> str:
    return _WORDS[cause].title


def action(cause: Cause) -> str:
    return _WORDS[cause].action


def grounds(why: Explanation) -> str | None:
    """Return the copies that an inferred cause rests on, as a sentence."""
    down, up = (copied * (copied >= BATCH_BYTES) for copied in (why.downloaded_bytes, why.uploaded_bytes))
    if why.shown or not (down or up):
        return None
    parts = [f"follows a copy of {size(down)} from the GPU"] * bool(down) + [
        f"ends with a copy of {size(up)} to the GPU"
    ] * bool(up)
    return f"A typical pause {' and '.join(parts)}."


def advice(scope: Scope, cause: Cause) -> Advice:
    if cause is Cause.CPU_LAYERS:
        return runtime_advice.CPU_LAYERS.get(scope.framework or "", _ADVICE[cause])
    if cause is Cause.SAVING and scope.framework == "pytorch" and scope.phase and scope.phase.kind == "checkpoint":
        return _SAVE_IN_BACKGROUND
    if cause is Cause.VIDEO and not marks.found_in(scope.trace.library_calls.names, marks.of_function("video")).any():
        on_gpu = (
            " The trace does not show whether the GPU's own codec does this work. If the CPU does it, try the GPU's "
            "codec."
        )
        return replace(_ADVICE[cause], text=_ADVICE[cause].text + on_gpu)
    return _ADVICE[cause]
