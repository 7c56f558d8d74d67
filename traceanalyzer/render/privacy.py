"""Keeps user and host names out of pages and answers, which people forward.

Readers already drop the recorded host, user and command line. What is left hides in names: a range that quotes a
source line, a lambda's or an OpenACC kernel's path, and the names that profilers choose for their files.
"""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from traceanalyzer.printable import printable

_MARGIN = 200  # characters scrubbed past the cut, so that a path which the cut would split is still recognised

_SEPARATOR = r"(?:/|\\+)"
_FOLDER = r"[^/\\\s\"'<>()\[\],;:|]+"
_PATH_START = r"(?<![\w~…/\\-])(?:[A-Za-z]:|file://)?"
_FILE = (
    r"[\w.#+-]+\.(?:pyc?|ipynb|cuh?|[ch](?:pp|xx|c)?|inl|f(?:[\d#]{1,2})?|cuf|jl|rs|so|dll|json|ya?ml|onnx|pth?|"
    r"sqlite|csv|txt|log|tar|gz|jpe?g|png|np[yz]|h5|parquet)\b"
)
# Where systems and clusters keep a folder for each user. Clusters put a group or a letter between that root and the
# user, at any depth, so every folder goes and only a file's name stays.
_USER_ROOT = (
    r"(?:[\w.-]{0,20}homes?|users?|Documents and Settings|[a-z]?scratch|work|gpfs|lustre|nfs|afs|mnt|root|u)[\d#]{0,3}"
)
_USER_PATH = (
    rf"{_PATH_START}(?:{_SEPARATOR}{_FOLDER}){{0,6}}?{_SEPARATOR}{_USER_ROOT}{_SEPARATOR}"
    rf"(?:(?:{_FOLDER} ){{1,3}}{_FOLDER}(?={_SEPARATOR})|{_FOLDER})(?:{_SEPARATOR}{_FOLDER})*"
)
_TILDE_PATH = rf"(?<![\w:])~[A-Za-z_][\w.-]*(?:/{_FOLDER})+"
_NETWORK_SHARE = rf"(?<![\w:\\])\\\\[\w.$-]+(?:\\{_FOLDER})+"
# Under any other root, only a file's ending tells a path from an operator's name, such as /encoder/layer.0/MatMul.
_FILE_PATH = rf"{_PATH_START}(?:{_SEPARATOR}{_FOLDER}){{2,40}}{_SEPARATOR}{_FILE}"
_USER_CACHE = r"\b(torchinductor_|pytest-of-)(?=[\w.-]+[/\\])[\w.-]+"
_NAME = r"(?<![\w.-])[\w.-]+?"
# Patterns for the host in the file names that profilers choose. Each key is a text that all such names contain.
# A name that the owner chose in the same form is replaced too, unless the file's content shows that it is no host:
# see `keeping`.
_HOST_IN = {
    # torch.profiler.tensorboard_trace_handler writes HOST_PID.TIMESTAMP.pt.trace.json.
    ".pt.trace": rf"{_NAME}(?=_\d+\.\d{{9,}}\.pt\.trace\b)",
    # TensorFlow and JAX write HOST.xplane.pb, and the rest beside it.
    ".pb": rf"{_NAME}(?=\.(?:xplane|input_pipeline|overview_page|(?:kernel|op|tensorflow)_stats)\.pb\b)",
    ".memory_profile": rf"{_NAME}(?=\.memory_profile\.json\.gz\b)",
    # PyTorch's and SGLang's files end alike, but have `.pt` or a rank before that.
    ".trace.json.gz": r"(?<![\w.-])(?![\w.-]*?(?:\.pt\.trace|rank[-_]?\d|TP-\d))[\w.-]+?(?=\.trace\.json\.gz\b)",
    # TensorBoard's logs lie in the same folders: events.out.tfevents.TIMESTAMP.HOST.PID.N.v2.
    ".tfevents.": r"(?<=\.tfevents\.\d{10}\.)[\w.-]+?(?=(?:\.\d+){0,2}(?:\.v2|\.profile-empty)?(?![\w.-]))",
    # rocprofv3 writes HOST/PID_results.db, or HOST/PID_kernel_trace.csv and others.
    "_results.": rf"{_NAME}(?=[/\\]\d+_results\.(?:db|json|pftrace)\b)",
    ".csv": rf"{_NAME}(?=[/\\]\d+_[a-z_]+_(?:trace|stats|info|collection)\.csv\b)",
}
_FORMS_THAT_OWNERS_USE = (".pb", ".trace.json.gz")
_KEPT: ContextVar[frozenset[str]] = ContextVar("names that only look like hosts", default=frozenset())
# tar and zip store /home/alice/run/a.json as home/alice/run/a.json.
_PACKED_FROM = r"^(?:[^/]+/){0,6}?(?:[\w.-]{0,20}homes?|users?|[a-z]?scratch|gpfs|lustre|nfs|afs)\d{0,3}/[^/]+/"
_JSON_STRING = r'"(?:[^"\\]++|\\.)*+"'


def scrub(text: str) -> str:
    """Shorten the paths in a text to `…/file`, and replace the host in profilers' file names with `host`."""
    # The patterns are compiled on first use, by the re module's own cache: most reports need none of them.
    text = without_host(text)
    if text.count("/") + text.count("\\") > 1 or ("~" in text and "/" in text):
        paths = f"{_TILDE_PATH}|{_NETWORK_SHARE}|{_USER_PATH}|{_FILE_PATH}"
        text = re.sub(_USER_CACHE, r"\1user", re.sub(paths, _file_alone, text, flags=re.IGNORECASE))
    return text


def without_host(text: str) -> str:
    """Replace the host in profilers' file names with `host`."""
    for sign, pattern in _HOST_IN.items():
        if sign in text:
            text = re.sub(pattern, _unless_kept if sign in _FORMS_THAT_OWNERS_USE else "host", text)
    return text


@contextmanager
def keeping(own_names: Iterable[str]) -> Iterator[None]:
    """Stop scrubbing these file names inside the `with` block, although they look as if named after a host.

    Each is a `Capture.own_name`. They are kept in all text that is scrubbed in the block, since any sentence may name a
    file.
    """
    found = (re.search(_HOST_IN[sign], name) for name in own_names for sign in _FORMS_THAT_OWNERS_USE if sign in name)
    before = _KEPT.set(frozenset(match[0] for match in found if match))
    try:
        yield
    finally:
        _KEPT.reset(before)


def scrub_own_name(name: str) -> str:
    """Prepare a `Capture.own_name` for storing, by removing any host that PyTorch put into it."""
    with keeping([name]):
        return without_host(name)


def _unless_kept(name: re.Match[str]) -> str:
    return name[0] if name[0] in _KEPT.get() else "host"


def scrub_member(name: str) -> str:
    """Return the name of a file in an archive without a host, and without the user's folder that it was packed from.

    The folders below that one stay, since they tell the archive's files apart.
    """
    return re.sub(_PACKED_FROM, "…/", without_host(name), flags=re.IGNORECASE)


def scrub_json(text: str) -> str:
    """Return JSON with every string scrubbed, keys too, and its layout as it was."""

    def scrubbed(token: re.Match[str]) -> str:
        string = json.loads(token[0])
        cleaned = scrub(string)
        return token[0] if cleaned == string else json.dumps(cleaned, ensure_ascii=False)

    return re.sub(_JSON_STRING, scrubbed, text)


def _file_alone(path: re.Match[str]) -> str:
    last = re.split(_SEPARATOR, path[0])[-1]
    return f"…/{last}" if re.match(_FILE, last, re.IGNORECASE) else "…"


def clean(text: str, most: int = 2000) -> str:
    """Make text safe to forward: scrub it, cut it to `most` characters, and keep no control code but line breaks."""
    whole = len(text) <= most + _MARGIN
    text = scrub(text[: most + _MARGIN])
    if len(text) > most or not whole:
        text = text[: most - 1] + "…"
    return text if text.isprintable() else "\n".join(map(printable, text.split("\n")))
