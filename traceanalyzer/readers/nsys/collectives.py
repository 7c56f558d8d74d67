"""NCCL's calls, from its NVTX ranges. Sizes, communicators and peers are in their payloads, if the export kept them."""

import re
from collections import defaultdict
from contextlib import suppress

import numpy as np
import orjson

from traceanalyzer.readers import cupti
from traceanalyzer.readers.nsys.events import NVTX, process_of
from traceanalyzer.readers.sqlite import NULL, Database, Raw, Text, scan
from traceanalyzer.trace.collectives import EXCHANGE_NAMES, Collectives, Exchange, exchange_named, is_message
from traceanalyzer.trace.tables import UNKNOWN, Ints, Mask, Ranges, groups

# PyTorch builds an all-to-all from sends and receives, so only its own range says what they are.
_CALL = re.compile(
    r"nccl(?:All(?:Reduce|Gather|toAll|ToAllv?)|ReduceScatter|Reduce|Broadcast|Bcast|Gather|Scatter|Send|Recv)"
    r"|nccl:all_to_all"
)
_GROUP_START, _GROUP_END = "ncclGroupStart", "ncclGroupEnd"
_GROUP, _SIZE, _PEER, _RANKS = _FIELDS = ("NCCL communicator ID", "Message size [bytes]", "Peer rank", "No. of ranks")
_BY_RANK = (Exchange.ALL_GATHER, Exchange.REDUCE_SCATTER, Exchange.ALL_TO_ALL, Exchange.GATHER, Exchange.SCATTER)
_SCHEMAS = "NVTX_PAYLOAD_SCHEMA_ENTRIES"
_LONGEST_PAYLOAD = 400  # NCCL's are under 150 characters
_MOST_RANKS = 2**31 - 1
# A blob starts with four 64-bit numbers: its domain, its schema, its size, and where its fields begin.
_SCHEMA_AT, _FIELDS_AT = slice(8, 16), slice(24, 32)
_FIELD_BYTES = {_GROUP: 8, _SIZE: 8, _PEER: 4, _RANKS: 4}

Layouts = dict[int, dict[str, int]]  # by schema, each field's offset


def read(db: Database, ranges: Ranges) -> Collectives:
    kinds = np.array([exchange_named(name) if _CALL.fullmatch(name) else UNKNOWN for name in ranges.names], np.int8)
    if not (kinds != UNKNOWN).any():
        return Collectives.of()
    calls = ranges.take(kinds[ranges.name] != UNKNOWN)
    kind = kinds[calls.name]
    group, size, peer, group_size = _payloads(db, calls)
    by_rank = np.isin(kind, _BY_RANK)
    return Collectives.of(
        EXCHANGE_NAMES,
        name=kind,
        start=calls.start,
        end=_launched_by(calls, ranges),
        process=calls.process,
        bytes=np.where(by_rank, UNKNOWN, size),
        rank_bytes=np.where(by_rank, size, UNKNOWN),
        group=group,
        group_size=group_size,
        group_peer=np.where(is_message(kind), peer, UNKNOWN),
    )


def _launched_by(calls: Ranges, ranges: Ranges) -> Ints:
    """When each call's kernel has been launched: within a group of calls, only once the outermost group has ended."""
    step = np.array([(name == _GROUP_START) - (name == _GROUP_END) for name in ranges.names], np.int8)[ranges.name]
    marks, step = ranges.take(step != 0), step[step != 0]
    end = calls.end.copy()
    for thread, rows in groups(calls.thread):
        own = np.flatnonzero(marks.thread == thread)
        own = own[np.argsort(marks.start[own], kind="stable")]
        depth = np.append(0, np.cumsum(step[own]))
        depth -= np.minimum.accumulate(depth)  # the capture may have begun inside a group
        closing = own[(depth[1:] == 0) & (step[own] < 0)]
        following = np.searchsorted(marks.start[closing], calls.start[rows])
        grouped = (depth[np.searchsorted(marks.start[own], calls.start[rows])] > 0) & (following < len(closing))
        end[rows[grouped]] = marks.end[closing[following[grouped]]]
    return np.maximum(end, calls.end)


def _payloads(db: Database, calls: Ranges) -> Ints:
    """One row for each of `_FIELDS`, with a column for each call."""
    found = np.full((len(_FIELDS), len(calls)), UNKNOWN, np.int64)
    layouts = _layouts(db)
    if not layouts or not db.rows(NVTX, "1", "coalesce({jsonText}, {binaryData}) IS NOT NULL", 1):
        return found
    # Payloads repeat, so each distinct one is decoded once.
    text = Text(f"substr(coalesce({{jsonText}}, nullif(hex({{binaryData}}), '')), 1, {_LONGEST_PAYLOAD})")
    columns: dict[str, str | Text] = {"start": "{start}", "id": "{globalTid}", "text": text}
    start, process, code = np.hstack([np.empty((3, 0), np.int64), *scan(db, NVTX, columns, _chunk)])
    if not len(start):
        return found
    decoded = np.array([_decoded(payload, layouts) for payload in text.codes], np.int64)
    for owner, rows in groups(calls.process):
        own = np.flatnonzero(process == owner)
        own = own[np.argsort(start[own], kind="stable")]
        at, there = _find(start[own], calls.start[rows])
        found[:, rows[there]] = decoded[code[own[at]]].T
    # Only the call that makes a communicator gives its size.
    made = decoded[(decoded[:, 0] != UNKNOWN) & (decoded[:, 3] > 0)]
    made = made[np.argsort(made[:, 0])]
    at, there = _find(made[:, 0], found[0])
    found[3, there] = made[at, 3]
    return found


def _find(keys: Ints, wanted: Ints) -> tuple[Ints, Mask]:
    """The places among the sorted keys of those wanted values that are there, and which those are."""
    place = np.searchsorted(keys, wanted)
    there = np.searchsorted(keys, wanted, side="right") > place
    return place[there], there


def _chunk(raw: Raw) -> Ints:
    raw = cupti.only(raw, raw["text"] != NULL)
    return np.stack([raw["start"], process_of(raw["id"]), raw["text"]])


def _layouts(db: Database) -> Layouts:
    """Those of NCCL's payloads. An export lists them even where it leaves the payloads out."""
    layouts: Layouts = defaultdict(dict)
    for schema, name, offset in db.rows(_SCHEMAS, "{schemaId}, {name}, coalesce({offset}, 0)"):
        if name in _FIELDS and isinstance(offset, int):
            layouts[schema][name] = offset
    return dict(layouts)


def _decoded(payload: str, layouts: Layouts) -> list[int]:
    fields: object = None
    with suppress(ValueError):
        fields = orjson.loads(payload) if payload.startswith("{") else _of_blob(bytes.fromhex(payload), layouts)
    values = [fields.get(name) if isinstance(fields, dict) else None for name in _FIELDS]
    group, *counts = (value if type(value) is int and value >= 0 else UNKNOWN for value in values)
    limits = (2**56, _MOST_RANKS, _MOST_RANKS)
    plausible = [count if count <= most else UNKNOWN for count, most in zip(counts, limits, strict=True)]
    return [UNKNOWN if group == UNKNOWN else group % 2**63, *plausible]


def _of_blob(blob: bytes, layouts: Layouts) -> dict[str, int]:
    body = blob[int.from_bytes(blob[_FIELDS_AT], "little") :]
    layout = layouts.get(int.from_bytes(blob[_SCHEMA_AT], "little"), {})
    parts = {name: body[offset : offset + _FIELD_BYTES[name]] for name, offset in layout.items()}
    return {name: int.from_bytes(part, "little") for name, part in parts.items() if len(part) == _FIELD_BYTES[name]}
