"""A file in Chrome's trace-event format, which PyTorch, TensorFlow, JAX and rocprof v1 all write."""

import re
from collections.abc import Iterator
from typing import Any

from traceanalyzer.errors import InputError, NotAProfile
from traceanalyzer.readers import formats
from traceanalyzer.readers.jsonstream.parsing import Parser, parse_leniently
from traceanalyzer.readers.jsonstream.stream import JsonStream, open_json
from traceanalyzer.readers.limits import Limits
from traceanalyzer.readers.source import Source

_EXACT_FLOAT_US = 2**43  # up to here a float still tells nanoseconds apart

_EVENTS_START = re.compile(rb'\A\s*\[|"traceEvents"\s*:\s*\[')  # a file may be the bare list
_FRACTIONAL_TIME = re.compile(rb'("ts"\s*:\s*)(\d+\.\d+)(?![\deE])')


class Document:
    """The attributes are complete once `batches` is exhausted."""

    def __init__(self, source: Source, limits: Limits, parser: Parser) -> None:
        self._source = source
        self._limits = limits
        self.parser = parser
        self.header: dict[str, Any] = {}  # the other top-level keys
        self.truncated = False

    def batches(self) -> Iterator[list[Any]]:
        with open_json(self._source, self._limits) as stream:
            self._read_head(stream)
            times_as_text = False
            for piece in stream.list_pieces(depth=2):
                times_as_text = times_as_text or _too_fine_for_floats(piece)
                yield self.parser.objects(_FRACTIONAL_TIME.sub(rb'\1"\2"', piece) if times_as_text else piece)
            self.truncated = stream.truncated
            if not self.truncated:
                self._read_tail(stream)

    def _read_head(self, stream: JsonStream) -> None:
        head, has_events = stream.read_until(_EVENTS_START)
        if has_events:
            self._read_header(stream, head + b"]}")
        elif b'"schemaVersion"' in head[:200] and b'"deviceProperties"' in head:
            raise InputError(self._source.label, "the JSON is truncated before its events", "Copy it again.")
        else:
            hint = f"{formats.what_we_read()} From Nsight Systems, export with --type sqlite."
            raise NotAProfile(self._source.label, "this JSON has no `traceEvents`", hint)

    def _read_tail(self, stream: JsonStream) -> None:
        tail = stream.rest()
        # Events out here mean that a stray quote or bracket ended the list early, or that traces were concatenated.
        if re.search(rb'"ph"\s*:\s*"X"', tail):
            hint = "Give each trace as a file of its own, as the profiler wrote it."
            raise InputError(
                self._source.label, "the JSON is not valid: it has events after the end of the event list", hint
            )
        self._read_header(stream, b'{"": 0' + tail)

    def _read_header(self, stream: JsonStream, text: bytes) -> None:
        stream.structure(text, depth=0)
        if isinstance(header := parse_leniently(text), dict):
            self.header |= header


def _too_fine_for_floats(text: bytes) -> bool:
    """Whether times are fractional microseconds since 1970. All of a file's have one form, so a few decide."""
    return any(float(found[2]) >= _EXACT_FLOAT_US for found in _FRACTIONAL_TIME.finditer(text, 0, 2**13))
