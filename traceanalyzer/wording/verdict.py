"""What limits the job, in words that a newcomer understands, and what will not help."""

from dataclasses import dataclass, replace

from traceanalyzer.capture_commands import RECORD, RECORD_LATE
from traceanalyzer.engine import limits
from traceanalyzer.engine.diagnose import Diagnosis, Judgement
from traceanalyzer.engine.outcomes import Advice
from traceanalyzer.measure.features.compiling import compiling_share
from traceanalyzer.measure.features.replicas import find_replicas
from traceanalyzer.measure.kernels.launches import Launches
from traceanalyzer.measure.kernels.top_kernels import KernelShare
from traceanalyzer.measure.losses import WAITS
from traceanalyzer.measure.scope import Scope
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.names import MATRIX_CATEGORIES, classify
from traceanalyzer.units import percent, plural
from traceanalyzer.wording import counters, job, pauses, phases, shared_advice, short_gaps, summary
from traceanalyzer.wording.amounts import at_most, only
from traceanalyzer.wording.checks import OBSTACLES
from traceanalyzer.wording.counter_command import counter_command, handing_back
from traceanalyzer.wording.inside_kernels import kernel_sentence, lacks_counters

# The smallest shares of the step that earn a clause of their own.
_OTHER_IDLE = 0.05
_ASIDE = 0.08
_SIDE_COST = 0.1
_ROUNDS_TO_NOTHING = 0.005
_EXPLAINED = 0.3  # of a loss: with a finding worth this much, the reader has a next step already

_CLAIMS = {
    "transfer": "{subject} is limited by copies: the GPU spends {share} of {unit} moving data instead of computing",
    "communication": "{subject} is limited by communication: {share} of {unit} goes to exchanges with other GPUs, "
    "or to waiting for them, with no computing alongside",
    "launch": "{subject} is limited by launch overhead: the GPU sits idle for {share} of {unit} in many short gaps "
    "between kernels",
    "sync": (
        "{subject} is limited by synchronisation: the host keeps stopping to wait for the GPU, which then sits idle "
        "until the next launch, for up to {share} of {unit}"
    ),
    "host": "{subject} is limited by the host: the GPU sits idle for {share} of {unit}",
    "unknown": "The trace cannot tell what limits {object}: the GPU is idle for {share} of {unit}",
}
_MIXED_HOST_CLAIM = "{subject} is limited by the host, which leaves the GPU idle for {share} of {unit}"
_PAGING_CLAIM = "{subject} is limited by unified memory: page faults and migrations cost up to {share} of {unit}"
_ASIDES = {
    "transfer": "goes to copies",
    "communication": "goes to communication",
    "launch": "goes to short gaps between kernels",
    "sync": "is idle time after blocking calls",
    "host": "is spent waiting for the host",
    "unknown": "is idle time of unknown cause",
}
_MAY_BE_SHARED = "It may be shared with another process, or waiting for another GPU."
_QUEUED_ASIDE = "is idle time with work queued, as when another process shares the GPU"
_CAUSES = {
    buckets.INPUT: "waiting for the next batch",
    buckets.HOST: "while the CPU does other work",
    buckets.ALLOCATING: "while memory is allocated and freed",
    buckets.LOADING: "while kernels are loaded and compiled",
    buckets.OTHER_CALLS: "during slow set-up calls",
    buckets.PROFILER: "largely because of the profiler's own overhead",
    buckets.QUEUED: "although work is queued",
}
# For a limit that no finding explains.
_LOOK_FURTHER = {
    "launch": Advice(
        "Give each launch more work, or replay the step as one graph.", caution=shared_advice.GRAPH_BUFFERS
    ),
    "unknown": Advice("Record again, with API calls, on a GPU that no other process uses.", RECORD),
}
_TAKING_TURNS = Advice(
    "Split each batch into micro-batches so that the GPUs work at once (pipelining), or give each GPU a whole copy of "
    "the model if it fits.",
    caution=shared_advice.MICRO_BATCHES,
)
_WITH_ALL_RANKS = Advice(
    "Analyze all ranks' traces together. A single rank's trace cannot tell a slow link from a late rank."
)
_SEND_LESS = Advice(
    "Send less: keep reused data on the GPU, and send inputs in a compact type.", caution=shared_advice.SMALLER_TYPE
)
_MOVE_LESS = Advice(
    "Clear and copy only the used part of each buffer, swap pointers instead of copying, and do not clear "
    "what the next kernel overwrites.",
    caution="A kernel that adds to a buffer needs it cleared.",
)
_WITHOUT_METRICS = Advice("Record a timeline, without collecting metrics.", RECORD)
_JOIN = Advice(
    "To see what a fix is worth to the whole job, record a timeline and analyze it together with this file.", RECORD
)
_RECORD_A_TIMELINE = Advice("Record a timeline to see idle time and what limits the job.", RECORD)


@dataclass(frozen=True)
class Verdict:
    bound: str
    sentences: tuple[str, ...]  # the first says what limits the job, and the others what will not help
    next_step: Advice | None = None
    prices_faster_gpu: bool = False  # a sentence says what a GPU twice as fast would save

    @property
    def text(self) -> str:
        return " ".join(self.sentences)


def verdict(judgement: Judgement) -> Verdict:
    limit, waits, unit = judgement.limit, judgement.scope.rank_waits, judgement.scope.unit
    sentences = _sentences(limit, judgement.scope, phases.subject(judgement.scope))
    priced = getattr(limit, "faster_gpu", None) is not None
    if waits and not isinstance(limit, limits.UnevenRanks):
        if limit.bound == "communication":
            sentences.append(job.waiting_within_communication(waits, unit))
        elif waits.for_straggler or waits.in_turns:
            sentences[1:] = [job.waiting_as_well(waits, unit)]  # the others would hold for this rank alone
            priced = False
    step = _next_step(judgement)
    step = step and replace(step, code=judgement.scope.stack.tools.code(step.code))
    return Verdict(limit.bound, tuple(sentences), step, priced)


def leading_verdict(diagnosis: Diagnosis) -> Verdict:
    """Return the main phase's verdict, after the claim about another phase if that holds the largest loss."""
    main, lead = verdict(diagnosis.main), diagnosis.lead
    if not lead or not lead.judgement:
        return main
    claim = verdict(lead.judgement).sentences[0]
    if not isinstance(lead.limit, limits.Checkpoints):
        where = phases.within_sentence(phases.label(lead.phase))
        claim = f"The largest loss is in {where}, which takes {percent(lead.share)} of the time. {claim}"
    phase = diagnosis.phases[0].phase
    subject = "The main loop" if phase.kind == "loop" else phases.own_subject(phase)
    own = _sentences(diagnosis.main.limit, diagnosis.main.scope, subject)
    return replace(main, sentences=(claim, own[0]), prices_faster_gpu=False)


def quotes_short_gaps(limit: limits.Limit) -> bool:
    """Return whether the verdict gives a figure for the short gaps between kernels."""
    if isinstance(limit, limits.GpuBound):
        return limit.runner_up == "launch" and limit.runner_up_share >= _ASIDE
    return isinstance(limit, limits.Loss) and limit.bound == "launch"


def evident_verdict(limit: limits.OfPhase) -> Verdict:
    return Verdict(limit.bound, (phases.sentence(limit),))


def _sentences(limit: limits.Limit, scope: Scope, subject: str) -> list[str]:
    unit, matrix_cores = scope.unit, scope.stack.tools.matrix_cores
    if isinstance(limit, limits.OfPhase):
        return [phases.sentence(limit)]
    match limit:
        case limits.NoKernels(launched=True):
            return ["The program launched kernels, but the capture holds none of them, so the job cannot be judged."]
        case limits.NoKernels(lossy=True):
            return ["The capture is incomplete and holds no kernel, so the job cannot be judged."]
        case limits.NoKernels(copied=True):
            return ["Data was copied, but no kernel ran on the GPU in this capture."]
        case limits.NoKernels():
            return ["The capture shows no work on the GPU. If none ran, a faster GPU would not help."]
        case limits.Replayed():
            return ["This file cannot tell what limits the job: the profiler replayed kernels to collect metrics."]
        case limits.MostlyLost():
            return ["This capture cannot tell what limits the job: nearly all of its records were lost."]
        case limits.SummaryShares(host_ratio=float() as ratio):
            return summary.with_busy_host(limit, ratio, matrix_cores)
        case limits.SummaryShares():
            is_named = limit.own_kernel and not limit.inside
            kernel = [] if is_named else _of_dominant(limit.dominant_kernel, limit.inside, unit)
            return [
                summary.shares(limit, matrix_cores),
                *kernel,
                "A summary cannot show whether the GPU also sits idle.",
            ]
        case limits.KernelReport():
            return _of_kernel_report(limit, unit)
        case limits.FewKernels():
            return [
                f"With only {plural(limit.count, 'kernel')}, the trace cannot tell what limits {subject.lower()}.",
                f"The GPU is idle for {percent(limit.idle_share)} of {unit}, in short gaps that may only be set-up "
                "work.",
            ]
        case limits.SaturatedLink():
            return [
                f"{subject} is limited by copies: they run for {percent(limit.share)} of {unit}, and the kernels can "
                "go no faster than the data moves.",
                f"A GPU twice as fast would save {at_most(limit.faster_gpu)}.",
            ]
        case limits.Loss():
            return _of_loss(limit, scope, subject)
        case limits.GpuBound():
            return _of_gpu_bound(limit, scope, subject)
        case limits.UnevenRanks():
            return job.uneven_ranks(limit.waits, unit)


def _of_dominant(kernel: KernelShare | None, inside: Launches | None, unit: str) -> list[str]:
    if not kernel:
        return []
    return [kernel_sentence(f"One kernel, {kernel.short_name},", f"{percent(min(kernel.share, 1))} of {unit}", inside)]


def _of_kernel_report(report: limits.KernelReport, unit: str) -> list[str]:
    sentences = [
        kernel_sentence(kernel.short_name, percent(kernel.share) + ("" if place else f" of {unit}"), inside)
        for place, (kernel, inside) in enumerate(report.kernels)
    ]
    return [
        *(f"The kernel {sentence}" for sentence in sentences),
        "Nsight Compute runs each kernel alone, so this report cannot show what limits the whole job.",
    ]


@dataclass(frozen=True)
class _Claim:
    """The parts of the statement that a loss limits the job."""

    template: str
    share: float
    clause: str = ""  # ends the sentence, with the cause
    sequel: str = ""  # a second sentence, for a cause that is only a guess


def _of_loss(loss: limits.Loss, scope: Scope, subject: str) -> list[str]:
    unit, claim = scope.unit, _claim(loss, scope)
    text = claim.template.format(subject=subject, object=subject.lower(), share=percent(claim.share), unit=unit)
    text += claim.clause
    if loss.bound in WAITS and loss.idle_share - claim.share >= _OTHER_IDLE:
        text += f" ({percent(loss.idle_share)} idle from all causes)"
    sentences = [
        f"{text}. {claim.sequel}".rstrip(),
        f"A GPU twice as fast would save {at_most(loss.faster_gpu)}{_condition(loss)}.",
    ]
    if loss.may_be_startup:
        sentences.append("The idle time may include start-up.")
    return [*sentences, _parked(loss.parked, unit)] if loss.parked >= _SIDE_COST else sentences


def _condition(loss: limits.Loss) -> str:
    """Return the clause that says what the gain from a faster GPU depends on, or nothing."""
    if loss.loader_may_limit:
        return ", and nothing if the data loader's workers cannot go faster"
    if loss.gain_needs_late_ranks and loss.faster_gpu >= _ROUNDS_TO_NOTHING:
        return ", and only if the exchanges are waiting for other ranks' kernels"
    return ""


def _parked(share: float, unit: str) -> str:
    return f"A sleep kernel pauses the GPU on purpose for {percent(share)} of {unit}; that time needs no tuning."


def _claim(loss: limits.Loss, scope: Scope) -> _Claim:
    """Choose the figure that the verdict quotes for a loss, and name the cause where one is known."""
    claim, bucket = _Claim(_PAGING_CLAIM if loss.paging else _CLAIMS[loss.bound], loss.share), loss.largest_bucket
    if loss.bound == "launch":
        return replace(claim, share=short_gaps.share(scope) or loss.share)
    if loss.bound == "host":
        if bucket is None:
            return replace(claim, clause=" in long pauses (the trace has no API calls to say why)")
        return _compiling_claim(loss, scope) if loss.compiling else _host_claim(loss, bucket, scope)
    if bucket == buckets.UNEXPLAINED:
        reason = OBSTACLES[loss.obstacle] if loss.obstacle else "the records that would explain it are missing"
        return replace(claim, clause=f", and {reason}")
    if bucket:
        return replace(claim, clause=f", {_CAUSES[bucket]}", sequel=_MAY_BE_SHARED if bucket == buckets.QUEUED else "")
    return claim


def _compiling_claim(loss: limits.Loss, scope: Scope) -> _Claim:
    """Quote the idle time during compilation, as the finding does. It may span several of the ledger's buckets."""
    compiles = "compiles" if loss.compiling and loss.compiling.is_named else "likely compiles"
    return _Claim(_CLAIMS["host"], compiling_share(scope), f" while the host {compiles}")


def _host_claim(loss: limits.Loss, bucket: str, scope: Scope) -> _Claim:
    """Name the largest cause of the waits for the host.

    A finding quotes that cause's own share. Where the verdict's figure is larger, "mostly" or "largely" explains why.
    """
    guess = None
    if bucket == buckets.INPUT and not loss.input_is_shown:
        clause, guess = f", likely {_CAUSES[bucket]}", "the GPU is likely waiting for the next batch"
    elif loss.why:
        clause, guess = pauses.clause(loss.why), pauses.guess(loss.why)
    elif bucket == buckets.HOST and loss.host_activity:
        doing = f"the host is {loss.host_activity.activity.label}"
        clause, guess = f" while {doing}", doing if loss.host_activity.kind == "likely_computing" else None
    else:
        clause = f" {_CAUSES[bucket]}"
    if loss.bucket_dominates and percent(scope.bucket_share(bucket)) == percent(loss.share):
        return _Claim(_CLAIMS["host"], loss.share, clause)
    if guess:  # "mostly likely" would read badly
        sequel = f"For {'most' if loss.bucket_dominates else 'much'} of that time, {guess}."
        return _Claim(_MIXED_HOST_CLAIM, loss.share, sequel=sequel)
    return _Claim(_MIXED_HOST_CLAIM, loss.share, f", {'mostly' if loss.bucket_dominates else 'largely'}{clause}")


def _aside(limit: limits.GpuBound, scope: Scope) -> str:
    """Name the largest loss of a job that the GPU's own work limits."""
    share, words = limit.runner_up_share, _ASIDES[limit.runner_up]
    if limit.queued:
        words = _QUEUED_ASIDE
    elif limit.runner_up == "launch":
        share = short_gaps.share(scope) or share
    elif limit.runner_up == "host" and not len(scope.lane.calls):
        words = "goes to long pauses of unknown cause"
    return f"{percent(share)} {words}"


def _of_gpu_bound(limit: limits.GpuBound, scope: Scope, subject: str) -> list[str]:
    unit, matrix_cores = scope.unit, scope.stack.tools.matrix_cores
    claim = f"{subject} is limited by the GPU's own work: it computes for {percent(limit.computing)} of {unit}"
    mostly_parked = limit.parked > limit.computing
    if mostly_parked:
        claim = f"The GPU computes for {percent(limit.computing)} of {unit}"
    if limit.runner_up_share >= _ASIDE:
        claim += f", and {_aside(limit, scope)}"
    sentences = [f"{claim}."]
    if mostly_parked or limit.parked >= _SIDE_COST:
        sentences.insert(0 if mostly_parked else 1, _parked(limit.parked, unit))
    if limit.time_slices >= _ASIDE:
        sentences.append(
            "However, that computing likely includes pauses while another process uses the GPU: "
            f"{percent(limit.time_slices)} of {unit}."
        )
    if limit.tuning >= _ASIDE:
        sentences.append(
            f"However, {percent(limit.tuning)} of {unit} goes to trial runs of convolution algorithms (autotuning)."
        )
    if limit.node_gaps >= _ASIDE:
        sentences.append(
            f"Another {percent(limit.node_gaps)} goes to gaps between graph nodes; only fewer, larger kernels would "
            "close them."
        )
    if limit.drawing >= _OTHER_IDLE:
        sentences.append(
            f"For another {percent(limit.drawing)}, the kernels wait while the GPU draws the program's graphics."
        )
    if limit.hardware:
        sentences.append(counters.hardware_limit(limit.hardware))
    elif limit.near_limit:
        sentences.append(_near_limit(limit.near_limit))
    if limit.own_copies >= _SIDE_COST:
        sentences.append(f"Another {percent(limit.own_copies)} goes to copies and memsets within GPU memory.")
    if (tensor := limit.little_on_tensor_cores) is not None:
        sentences.append(
            f"{only(tensor).capitalize()} of {unit} is on {matrix_cores}{summary.speedup_limit(tensor, matrix_cores)}."
        )
    sentences += _of_dominant(limit.dominant_kernel, limit.inside, unit)
    if limit.other_gpus >= _SIDE_COST:
        sentences.append(
            f"The GPUs take turns: this one waits for the others for {percent(limit.other_gpus)} of {unit}."
        )
    if limit.faster_gpu is not None:
        sentences.append(f"The host barely keeps up, so a GPU twice as fast would save {at_most(limit.faster_gpu)}.")
    elif limit.perfect_input is not None:
        sentences.append(f"A faster input pipeline would save {at_most(limit.perfect_input)}.")
    return sentences


def _near_limit(near: limits.NearLimit) -> str:
    work = f"work in 16 bits or fewer takes {percent(near.matrix_work)} of the time"
    if near.of_roofline is None:
        return f"Matrix {work}; the trace does not show how close it gets to the GPU's peak."
    return (
        f"The GPU is near its limit: matrix {work}, at {percent(near.of_roofline)} of the peak rate for those shapes."
    )


def _next_step(judgement: Judgement) -> Advice | None:
    scope = judgement.scope
    if isinstance(judgement.limit, limits.OfPhase):
        return None
    if scope.phase and scope.phase.is_no_fault and not scope.is_main:
        return None
    match limit := judgement.limit:
        case limits.Replayed():
            return _WITHOUT_METRICS
        case limits.KernelReport(kernels=[(kernel, inside), *_]):
            needs_more = lacks_counters(inside) and not judgement.review.findings
            return _look_inside(kernel, scope, limit_is_known=bool(inside and inside.limit)) if needs_more else _JOIN
        case limits.MostlyLost():
            return Advice("Record a shorter window, of a few seconds.", RECORD_LATE)
        case limits.SummaryShares():
            return _RECORD_A_TIMELINE
        case limits.FewKernels():
            return Advice("Run the work ten times or more in a loop, at its real size, and record that.")
        case limits.SaturatedLink():
            return _SEND_LESS
        case limits.Loss(bound="communication") if not scope.job and not find_replicas(scope):
            return _WITH_ALL_RANKS
        case limits.Loss(bound="host") if not _is_explained(limit.share, judgement):
            return Advice(
                f"Record ten or more steps after warm-up, with {scope.stack.tools.ranges} around the parts of the "
                "loop, to see what the host does while the GPU waits."
            )
        case limits.Loss():
            return None if _is_explained(limit.share, judgement) else _LOOK_FURTHER.get(limit.bound)
        case limits.GpuBound(takes_turns=True):
            return _TAKING_TURNS
        case limits.GpuBound() if limit.own_copies > limit.computing:
            return _MOVE_LESS
        case limits.GpuBound(dominant_kernel=KernelShare() as kernel):
            # A library's matrix kernel cannot be edited, so any other answer is worth more than a look inside it.
            is_answered = judgement.review.findings or limit.near_limit
            is_matrix = classify(kernel.name).category in MATRIX_CATEGORIES
            if (
                (is_matrix and is_answered)
                or _is_explained(kernel.share, judgement)
                or not lacks_counters(limit.inside)
            ):
                return None
            return _look_inside(kernel, judgement.scope, limit_is_known=bool(limit.hardware or limit.inside))
    return None


def _is_explained(share: float, judgement: Judgement) -> bool:
    return any(finding.saving.high >= _EXPLAINED * share for finding in judgement.review.findings)


def _look_inside(kernel: KernelShare, scope: Scope, limit_is_known: bool) -> Advice | None:
    command, tools = counter_command(scope), scope.stack.tools
    if not command:
        return None
    text = f"{tools.kernel_profiler} can show {'in detail ' * limit_is_known}what limits {kernel.short_name}."
    return Advice(text if tools.profile_kernel else f"{text} {handing_back(scope)}", command)
