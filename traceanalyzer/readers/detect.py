"""Choose the reader for one file by its content, after undoing any compression or conversion."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING

from traceanalyzer.capture_commands import NSYS_EXPORT
from traceanalyzer.errors import InputError, NotAProfile
from traceanalyzer.readers import formats
from traceanalyzer.readers.containers.scratch import Scratch
from traceanalyzer.readers.containers.streams import open_stream, system_errors
from traceanalyzer.readers.content import ARCHIVES, Content
from traceanalyzer.readers.source import ReadOptions, Source

if TYPE_CHECKING:
    from traceanalyzer.trace import Trace

_SLOW_BYTES = 2**24  # compressed files from this size on take long enough to say so


def refusal(label: str, content: Content) -> InputError | None:
    """Why a file is of no use, where its first bytes are enough to tell."""
    if content is Content.EMPTY:
        return NotAProfile(
            label, "the file is empty", "Check that the profiler finished and the file was fully copied."
        )
    if content is Content.ZEROED:
        cause = "the file begins with nothing but NUL bytes, as after a crash or an unfinished copy"
        return NotAProfile(label, cause, "Copy or record it again.")
    if content is Content.OTHER_ARCHIVE:
        return InputError(label, "this is a 7z, rar or lz4 file", "Unpack it, or use zip, tar, gz, bz2, xz or zst.")
    if content is Content.BINARY and label.lower().endswith(".qdstrm"):
        hint = "Finish it with `QdstrmImporter -i FILE`, from the same version of Nsight Systems."
        return InputError(label, "this is the raw stream of an unfinished Nsight Systems recording", hint)
    if content is Content.BINARY:
        return NotAProfile(label, "this is a binary file in no format that we know", formats.what_we_read())
    return None


def unpacked(source: Source, options: ReadOptions, scratch: Scratch) -> tuple[Source, Content]:
    """The file as it is, or a decompressed copy."""
    with open_stream(source) as stream:
        if error := refusal(source.label, stream.content):
            raise error
        if not stream.compressed:
            return source, stream.content
        if options.progress and source.path.stat().st_size >= _SLOW_BYTES:
            options.progress(f"Unpacking {source.name}")
        return replace(source, path=scratch.write(source.label, stream.chunks)), stream.content


def read_file(source: Source, options: ReadOptions, scratch: Scratch) -> Trace:
    source, content = unpacked(source, options, scratch)
    if content in ARCHIVES:
        raise InputError(source.label, "an archive is not a single trace", "Open it with open_inputs.")
    with system_errors(source.label):
        return _with_damage_named(lambda: _read_likeliest(source, content, options, scratch), [(source, content)])


def _read_likeliest(source: Source, content: Content, options: ReadOptions, scratch: Scratch) -> Trace:
    candidates = formats.to_try(formats.Glance(source, content, options.limits))
    if not candidates:
        raise unrecognised(source.label, content)
    try:
        return _read_as(candidates[0], source, options, scratch)
    except NotAProfile:
        for other in candidates[1:]:
            with suppress(InputError):  # the likeliest format's reason says the most
                return _read_as(other, source, options, scratch)
        raise


def read_parts(sources: Sequence[Source], options: ReadOptions, scratch: Scratch) -> Trace:
    """Read several files of one run as one trace. The first decides their reader."""
    plain = [unpacked(source, options, scratch) for source in sources]
    first, content = plain[0]
    format_ = formats.to_try(formats.Glance(first, content, options.limits))[0]
    reader = format_.reader if format_.fullness is not None else import_module("traceanalyzer.readers.text")
    return _with_damage_named(lambda: reader.read_parts([source for source, _ in plain], options), plain)


def _with_damage_named(read: Callable[[], Trace], files: Sequence[tuple[Source, Content]]) -> Trace:
    """Read the files, and add to the trace or the refusal what is amiss with their bytes, whatever their format."""
    from traceanalyzer.readers import undecodable

    texts = [source for source, content in files if content is Content.TEXT]
    try:
        trace = read()
    except InputError as error:
        raise undecodable.explained(error, texts) from error.__cause__
    notices = undecodable.notices(texts)
    first, content = files[0]
    if content is Content.SQLITE:
        from traceanalyzer.readers.database_losses import losses

        notices += losses(first.path, trace.ops)
    return replace(trace, notices=(*notices, *trace.notices)) if notices else trace


def unrecognised(label: str, content: Content) -> NotAProfile:
    """The error for a file that has none of the formats."""
    if content is Content.SQLITE:
        hint = f"From Nsight Systems, give the .nsys-rep file or the result of `{NSYS_EXPORT}`."
        return NotAProfile(label, "this SQLite database is not from Nsight Systems, nvprof or rocprof", hint)
    return NotAProfile(label, "this file is in no format that we know", formats.what_we_read())


def _read_as(format_: formats.Format, source: Source, options: ReadOptions, scratch: Scratch) -> Trace:
    if format_.is_converted:
        exported = format_.reader.exported(source, options, scratch)
        return read_file(replace(source, path=exported), options, scratch)
    try:
        trace: Trace = format_.reader.read(source, options)
    except InputError as refused:
        if not format_.otherwise:
            raise
        try:
            trace = import_module(format_.otherwise).read(source, options)
        except NotAProfile:
            raise refused from None
    return trace
