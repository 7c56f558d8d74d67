"""Groups the names that differ only in which digits they have, as `layer_12` and `layer_47` do.

A trace with tens of thousands of names owes them to counters, and has only a few hundred such forms. A question whose
answer does not depend on the digits is then asked once for each form.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from traceanalyzer.trace.tables import Ints

_ZERO_DIGITS = bytes.maketrans(b"123456789", b"000000000")
_WORTH_GROUPING = 2000  # names


class Forms(NamedTuple):
    examples: Sequence[str]  # the first name of each form
    of_name: Ints  # each name's index in `examples`


def forms_of(names: Sequence[str]) -> Forms:
    """Group the names by their form. Where they are few, each is a form of its own."""
    return _grouped(tuple(names)) if len(names) > _WORTH_GROUPING else Forms(names, np.arange(len(names)))


@lru_cache(maxsize=4)  # a trace's kernels, ranges, frames and regions are each asked about many times
def _grouped(names: tuple[str, ...]) -> Forms:
    codes: dict[bytes, int] = {}
    forms = (name.encode(errors="surrogatepass").translate(_ZERO_DIGITS) for name in names)
    of_name = np.array([codes.setdefault(form, len(codes)) for form in forms], np.int32)
    first = np.unique(of_name, return_index=True)[1]
    return Forms([names[code] for code in first.tolist()], of_name)
