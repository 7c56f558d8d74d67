"""The stages of a pipeline wait for one another.

While a pipeline fills and drains, most of its stages have nothing to do. With p equal stages and m micro-batches that
is (p-1)/(m+p-1) of the step, and no rank is to blame. It looks like communication, because a stage waits inside its
receive. A stage with more work than the others adds to it, since every micro-batch must pass through that stage.
"""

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
    capture_commands,
    describe_lateness,
    duration,
    percent,
    shared_advice,
)

TITLE = "The pipeline's stages wait for one another"
ACTION = "shrink the pipeline's bubble"
NEEDS = (Need.GPU_WORK,)
THRESHOLDS = {"min_share": 0.15}  # of the step, for the mean stage; about what four stages lose with 16 micro-batches

_PER_STAGE = 4  # micro-batches, from which GPipe's authors found the bubble negligible
# Of the computed gain. Smaller micro-batches use the GPU less well, and layers cannot be divided at will.
_LEAST = 0.5


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    if not scope.kernels(lambda kernel: kernel.category == "communication").any():
        return Passed("there is no communication between GPUs")
    if not scope.communication.has_messages:
        return Passed("no rank sends to another, as the stages of a pipeline do")
    if not scope.job:
        return Skipped("this is one rank; give the traces of all ranks together", capture_commands.RECORD_EVERY_RANK)
    waits = scope.rank_waits
    if not waits or not waits.job.pipeline:
        return Skipped("the ranks' sends and receives do not show a whole pipeline")
    if waits.job.pipeline.steps_are_micro_batches and not waits.job.pipeline.is_uneven:
        return Skipped("what repeats here is a micro-batch; record three or more whole steps")
    if waits.bubble_share < thresholds["min_share"] and not waits.job.pipeline.is_uneven:
        return Passed(f"the pipeline's bubble takes {percent(waits.bubble_share)} of {scope.unit}")
    return _problem(scope)


def _problem(scope: Scope) -> Problem:
    waits = scope.rank_waits
    assert waits and waits.job.pipeline
    pipeline, words = waits.job.pipeline, describe_lateness(waits.job)
    stages, now = len(pipeline.stages), pipeline.micro_batches
    more = max(2 * (now or 0), _PER_STAGE * stages)
    filling_ns = pipeline.filling_ns * (1 - now / more if now else 0.5)
    uneven_ns = pipeline.uneven_ns if pipeline.is_uneven else 0.0
    split = f"{more} micro-batches" if now else "twice as many micro-batches"
    advice = [
        Advice(
            f"Split the batch into {split}, or give each stage several chunks of the model (an interleaved schedule).",
            unless="Each micro-batch must stay large enough to fill the GPU.",
            caution=shared_advice.MICRO_BATCHES,
        )
    ]
    summary = f"Each of the {stages} stages waits for the others for {percent(waits.bubble_share)} of {scope.unit}"
    evidence = {"Stages": str(stages), "Micro-batches": str(now) if now else "unknown"}
    if pipeline.implied_share:
        evidence["Bubble that the schedule implies"] = percent(pipeline.implied_share)
    evidence[f"With {split}"] = f"{duration(filling_ns)} less{scope.per}"
    implied = (
        f"the bubble with {now} micro-batches would be {percent(pipeline.implied_share)}"
        if pipeline.implied_share
        else ""
    )
    if uneven_ns:
        summary = f"{summary}, on average. {words.slow_stage}" + (f" With equal stages, {implied}." if implied else "")
        evidence["With equal stages"] = f"{duration(uneven_ns)} less{scope.per}"
        balance = Advice(
            f"Move layers from stage {pipeline.slowest} to the others until all take about "
            f"{duration(pipeline.mean_own_ns)}. The embedding and the loss count as layers too."
        )
        advice.insert(0 if uneven_ns > filling_ns else 1, balance)
    else:
        summary += f". In theory, {implied}. No rank is to blame." if implied else ". No rank is to blame."

    def gaining(ns: float) -> Fix:
        """This rank's waits, cut by that much in all."""
        return Fix(ops=waits.fraction * min(1.0, ns / max(waits.waiting.waiting_ns, 1)))

    return Problem(
        summary,
        waits.bubble_share,
        gaining(_LEAST * max(filling_ns, uneven_ns)),
        gaining(filling_ns + uneven_ns),
        advice,
        evidence,
        waits.fraction > 0,
        title=f"Stage {pipeline.slowest} of the pipeline holds the others up" if uneven_ns > filling_ns else None,
        action="even out the stages" if uneven_ns > filling_ns else "use more micro-batches",
        expected=gaining(max(filling_ns, uneven_ns)),
    )
