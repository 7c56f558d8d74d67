"""From a lane to its phases: find the loops, give each slot of time an owner, and make a phase of each owner."""

from dataclasses import replace

import numpy as np

from traceanalyzer.measure.loops import opening, order, pauses, warmup
from traceanalyzer.measure.loops.filling import fill_in
from traceanalyzer.measure.loops.kinds import Part, classify
from traceanalyzer.measure.loops.lost import lost_pieces
from traceanalyzer.measure.loops.markers import Markers
from traceanalyzer.measure.loops.phase import RECORDS_LOST, Phase
from traceanalyzer.measure.loops.pieces import Pieces
from traceanalyzer.measure.loops.sequence import Vocabulary
from traceanalyzer.measure.loops.serving import serving_steps
from traceanalyzer.measure.loops.slots import CHECKPOINT, LOST, OTHER, STARTUP, WAITING, Slots
from traceanalyzer.measure.loops.tree import Node, find_loops
from traceanalyzer.measure.timeline.lane import Lane
from traceanalyzer.measure.timeline.selection import Selection
from traceanalyzer.measure.timeline.steps import Label, Steps

_FEW_LAUNCHES = 0.25  # of the operations have a launch call. With fewer, ranges cannot be tied to the GPU's work
_KINDS_BY_OWNER = {STARTUP: "startup", CHECKPOINT: "checkpoint", WAITING: "waiting", OTHER: "other", LOST: "other"}


def find_phases(lane: Lane, whole: Lane, selection: Selection) -> list[Phase]:
    """Return the phases that cover a lane's span, the main one first and then the longest.

    `whole` is the lane without the user's window. The loops are found in that, so a window never changes the step.
    """
    step_range = selection.step_range
    vocabulary = Vocabulary(whole)
    has_ranges = len(whole.ranges) and (step_range is not None or whole.launched.mean() > _FEW_LAUNCHES)
    markers = Markers(whole) if has_ranges else None
    if step_range is None:
        serving = serving_steps(vocabulary.signs, markers) if markers else None
        stated = serving.marks if serving else None
        seeks_steps = bool(serving) or not selection.as_one_step
    else:
        serving, stated = None, markers.matching(step_range) if markers else None
        seeks_steps = stated is not None and len(stated) > 1
    nodes = find_loops(vocabulary, markers, stated) if seeks_steps else []
    pieces = Pieces.of(vocabulary, nodes)
    if not order.loops_matter(nodes, pieces):
        nodes, serving, pieces = [], None, Pieces.of(vocabulary, [])
    parts = classify(pieces, nodes, serving)

    # So far there is a slot for each piece.
    slots = Slots.of(whole, pieces, parts)
    if serving:
        slots.tokens[pieces.at(serving.marks.rows)] = serving.tokens
    slots.owner[lost_pieces(whole, pieces.rows, slots.edges(whole), pieces.is_step)] = LOST
    if markers:
        warmup.mark_named(slots, markers, pieces)

    # From here on slots are split and joined.
    opening.mark_start_up(slots)
    if nodes and not nodes[0].stated:
        opening.mark_first_prefill(whole, vocabulary.signs, slots, parts)
    vocabulary.free_memory()
    _carve_pauses(whole, markers, slots, parts)
    if whole.stand_ins:
        fill_in(slots, whole, whole.stand_ins)
    slots.tidy(whole)
    warmup.set_apart(whole, slots, [part.kind for part in parts])

    steps_before = 0 if lane is whole else slots.clip(lane, whole)
    span = _span(lane, slots, steps_before)
    phases = [_phase(span, slots, owner, parts, nodes) for owner in np.unique(slots.owner).tolist()]
    phases = order.numbered(order.main_first(sorted(phases, key=lambda phase: -phase.total_ns)))
    return opening.with_first_wait(phases, lane, markers) if lane is whole else phases


def _carve_pauses(lane: Lane, markers: Markers | None, slots: Slots, parts: list[Part]) -> None:
    """Take the time that is no part of any step out of the steps."""
    slots.carve(lane, pauses.checkpoints(lane, markers, int(slots.is_step.sum())), CHECKPOINT)
    kind = np.array([*(part.kind for part in parts), ""])[np.maximum(slots.owner, -1)]
    before_prompts = pauses.before_prompts(lane, slots.edges(lane), kind)
    waits = pauses.waits_for_requests(lane, markers, before_prompts)
    slots.carve(lane, waits, WAITING)
    slots.carve(lane, before_prompts - waits, OTHER)


def _span(lane: Lane, slots: Slots, steps_before: int) -> Steps:
    """Return the slots as every phase sees those of the others. `steps_before` came before the user's window."""
    rows = np.minimum(np.searchsorted(lane.ops.start, slots.start), len(lane.ops) - 1)
    number = steps_before + np.cumsum(slots.is_step) if slots.is_step.any() else np.ones(len(rows), np.int64)
    start_up = np.where(slots.is_step | (slots.label == Label.WARMUP), Label.WARMUP, Label.STARTUP)
    seen_from_outside = np.where(slots.owner == STARTUP, start_up, Label.OTHER)
    tokens = None if np.isnan(slots.tokens).all() else slots.tokens
    none = np.zeros(len(rows), bool)
    return Steps(slots.edges(lane), rows, number, seen_from_outside, none, tokens=tokens, stand_in=slots.stand_ins())


def _phase(span: Steps, slots: Slots, owner: int, parts: list[Part], nodes: list[Node]) -> Phase:
    own = slots.owner == owner
    has_steps = owner >= 0 and (slots.label[own] == Label.STEADY).any()  # a window may hold only part of one
    label = np.where(own, slots.label if has_steps else Label.STEADY, span.label).astype(np.int8)
    steps = replace(span, label=label, judged=label == Label.STEADY)
    if owner < 0:
        lost = owner == LOST
        return Phase(_KINDS_BY_OWNER[owner], RECORDS_LOST if lost else "", own, steps, records_lost=lost)
    kind, node = parts[owner].kind, nodes[max(parts[owner].node, 0)]
    is_one_prompt = kind == "prefill" and own.sum() == 1 and not node.stated
    if is_one_prompt or not has_steps:
        return Phase(kind, "", own, steps)
    source = "pattern" if node.family is None else "ranges"
    return Phase(kind, "", own, replace(steps, source=source, marker=node.marker), node)
