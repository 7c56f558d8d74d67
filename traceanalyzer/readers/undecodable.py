"""Says so where a text file has bytes that are no characters, as one has that was saved in a Windows code page.

Such a byte may have been a space, a quote, the mark between thousands or the µ of a unit. Rows and whole tables can
then be missed or misread, which no reader can notice by itself.
"""

import codecs
import re
from collections.abc import Iterator, Sequence

from traceanalyzer.decoding import SAMPLE_BYTES, encoding_of
from traceanalyzer.errors import InputError
from traceanalyzer.readers.containers.streams import chunks_of
from traceanalyzer.readers.source import Source
from traceanalyzer.trace import Notice

_LOST = "\ufffd"
_BESIDE_A_NUMBER = re.compile(f"[0-9]{_LOST}|{_LOST} ?[0-9]")
_CAUSE = "Some of the file's bytes are not UTF-8"
_REMEDY = "If Excel or an editor saved it, save it again as UTF-8."


def notices(sources: Sequence[Source]) -> list[Notice]:
    """Return the warning for text files that have such bytes. It is lossy if one of them touches a number."""
    count, in_numbers = 0, False
    for source in sources:
        for block in _spoiled_blocks(source):
            count += block.count(_LOST)
            in_numbers = in_numbers or _BESIDE_A_NUMBER.search(block) is not None
    effect = "Rows may be missing and times wrong" if in_numbers else "Names with those bytes may not be recognised"
    return [Notice("undecodable-bytes", f"{_CAUSE}. {effect}. {_REMEDY}", count, lossy=in_numbers)] if count else []


def explained(error: InputError, sources: Sequence[Source]) -> InputError:
    """Return the refusal of text files, with this likely cause first in its hint if they have such bytes."""
    if not any(any(_spoiled_blocks(source)) for source in sources):
        return error
    return type(error)(error.source, error.cause, f"{_CAUSE}. {_REMEDY} {error.hint}".rstrip())


def _spoiled_blocks(source: Source) -> Iterator[str]:
    with source.path.open("rb") as file:
        decoder = codecs.getincrementaldecoder(encoding_of(file.read(SAMPLE_BYTES)))("replace")
        file.seek(0)
        yield from (block for block in map(decoder.decode, chunks_of(file)) if _LOST in block)
