"""Three reductions of a kernel's name: for people to read, to tell programs apart, and to pair kernels."""

import re

from traceanalyzer.names import patterns
from traceanalyzer.names.syntax import GENERIC_LEAVES, leaf, parse, unwrap, without_hashes

MAX_SHORT_LENGTH = 80

# Patterns are compiled on first use, by the re module's own cache, to keep the import quick.
_TILING_DETAIL = r"_(?:stage\d+|warp(?:group)?size[\dx]+|g1|aligna\d+|alignc\d+|execute_kernel\w*)(?![a-z0-9])"
# Compilers number their kernels, or name them by source line, so an unrelated edit renames them all.
_GENERATED_NUMBER = (
    r"^(triton_\w*?|\w*fusion(?:_dot)?|wrapped_\w*?|__omp_offloading\w*?)(?:_+l?\d+)+$|^(\w*?)_\d+(_gpu(?:__red)?)$"
    r"|^(nvkernel_\w*?)_F\d+L\d+_\d+(_\w*)?$"
)
_FUNCTOR_AFFIX = (
    r"^(?:CUDAFunctor(?:OnSelf|OnOther)?_|launch_|scalar_|Tensor(?=[A-Z])|direct_|Fused(?=[A-Z]))"
    r"|(?:_cuda_?|_out|_kernel|_impl|_?[fF]unctor|_op|Ops?|CUDA|Kernel|Impl|Math)+$"
)
# Numba adds its version and its compiler's flags, as in `step[abi:v1,cw51cXTL]`. A clipped name may end inside them.
_ABI_TAG = r"\[abi:[^\]]*\]?"
_IDENTIFIER = r"(?<!\w)([A-Za-z_]\w*+)(?!::)"

# From each demangler's spelling of template arguments to a common one: (text to look for first, pattern, replacement).
_SPELLINGS = (
    # Lambdas: `[lambda(T) (instance 2)]` in nsys, `{lambda(T)#2}` in GNU's spelling and `'lambda0'(T)` in LLVM's.
    ("[lambda", r"\[lambda(\([^\[\]]*?\)) \(instance (\d+)\)\]", r"lambda#\2\1"),
    ("{lambda", r"\{lambda(\([^{}]*?\))#(\d+)\}", r"lambda#\2\1"),
    ("'lambda", r"'lambda(\d{0,6})'", lambda found: f"lambda#{int(found[1] or -1) + 2}"),
    ("operator", r"operator ?\(\)", "operator"),
    # Values: `(int)4`, `int=4`, `4u`; `(bool)1`, `bool=1`, `true`.
    ("(", r"\([\w: ]{1,200}\)(?=-?\d)", ""),
    ("=", r"(?<=[<,])[\w: ]{1,200}=(?=-?\d)", ""),
    ("", r"([<, -]\d++)[uUlL]{1,3}\b", r"\1"),
    ("true", r"\btrue\b", "1"),
    ("false", r"\bfalse\b", "0"),
    ("__int64", r"\b__int64\b", "long long"),
    # The return type of the function that holds a lambda, which only some demanglers print.
    ("void ", r"\bvoid (?=[A-Za-z_])(?!const\b)", ""),
)


def short_name(name: str) -> str:
    """A name for a table or a sentence, of at most 80 characters, such as `elementwise<add>`."""
    function, arguments, _ = unwrap(parse(name))
    text = _own_name(re.sub(_ABI_TAG, "", function)) or name.strip()
    data = patterns.load("functors.toml")
    label = data["labels"].get(text.rstrip("123"))
    if label and (functor := _functor(arguments[:4096], data["passed_over"].split())):
        text = f"{label}<{functor}>"
    if len(text) > MAX_SHORT_LENGTH:
        text = re.sub(_TILING_DETAIL, "", text[:512])
    return text if len(text) <= MAX_SHORT_LENGTH else text[: MAX_SHORT_LENGTH - 1] + "…"


def _own_name(function: str) -> str:
    parts = function.split("::")
    if parts[-1] not in GENERIC_LEAVES:
        return parts[-1]
    return "::".join(parts[-3:-1] if parts[-1] == "Kernel_traits" and len(parts) > 1 else parts[-2:])


def _functor(arguments: str, passed_over: list[str]) -> str | None:
    """The first name among a generic kernel's template arguments that says what it computes."""
    prefixes = tuple(pattern[:-1] for pattern in passed_over if pattern.endswith("*"))
    for found in re.finditer(_IDENTIFIER, arguments):
        word = found[1]
        if len(word) <= 128 and word not in passed_over and not word.startswith(prefixes):
            if arguments.startswith(("…", "..."), found.end()):
                return None
            word = re.sub(_FUNCTOR_AFFIX, "", word)
            return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", word).strip("_").lower() or None
    return None


def base_name(name: str) -> str:
    """The function's own name: no namespace, template arguments, signature, hash or compiler's serial number."""
    own = _own_name(without_hashes(unwrap(parse(name)).function))
    if own[-1:].isdigit() or "_gpu" in own or own.startswith("nvkernel_"):
        own = re.sub(_GENERATED_NUMBER, r"\1\2\3\4\5", own)
    return own or name


def plain_name(name: str) -> str:
    """Return the function's identifier alone, which every profiler's spelling of the kernel holds."""
    function = re.sub(_ABI_TAG, "", unwrap(parse(name)).function)
    return re.sub(r"\$\d+$", "", leaf(function)) or name  # older releases of Numba number each function


def match_key(name: str) -> str:
    """A key that is equal for one kernel however a profiler spells it, and differs between template instances.

    Parameters are left out: nvprof garbles them, and nsys prints `T1` for their types. So overloads share a key, as
    do kernels that differ only by a hash. nvprof prints some enum arguments without their values; such a kernel matches
    only within nvprof's own output.
    """
    function, arguments, _ = parse(name)
    function = without_hashes(function)
    if not leaf(function):
        return name
    if not arguments:
        return function
    arguments = "<" + arguments
    for needle, pattern, replacement in _SPELLINGS:
        if needle in arguments:
            arguments = re.sub(pattern, replacement, arguments)
    if "(" in arguments:
        arguments = _without_signatures(arguments)
    # `const float` and `float const` are one type, so only the number of qualifiers is kept.
    arguments, qualifiers = re.subn(r"const\b(?<!\wconst)", "", arguments)
    return f"{function}{''.join(arguments.split())}>" + (f" const*{qualifiers}" if qualifiers else "")


def _without_signatures(arguments: str) -> str:
    """Drops the parameters of each function that holds a lambda, which demanglers spell in too many ways."""
    kept: list[str] = []
    opened: list[int] = []
    for piece in re.split(r"(\(|\)(?: const)?::|\))", arguments):
        if piece == "(":
            opened.append(len(kept))
        elif piece.startswith(")") and opened:
            start = opened.pop()
            if piece.endswith("::"):
                del kept[start:]
                piece = "::"
        kept.append(piece)
    return "".join(kept)
