"""The errors that are the user's to fix. Anything else that is raised is a fault of ours."""


class InputError(Exception):
    """A file, option or setting that cannot be used. The command line prints it and exits with 2."""

    def __init__(self, source: str, cause: str, hint: str = "") -> None:
        super().__init__(source, cause, hint)  # the full argument list keeps it picklable
        self.source = source
        self.cause = cause
        self.hint = hint

    def __str__(self) -> str:
        message = f"{self.source}: {self.cause}" if self.source else self.cause
        return f"{message.rstrip('.')}. {self.hint}".rstrip()


class NotAProfile(InputError):
    """A file in no format that we know, as against a profile that is broken or holds no GPU timings."""


class UnusableCounters(InputError):
    """Nsight Compute's output that cannot be used. Beside a timeline it is known not to be a lost rank."""


# What the interpreter, the loader and SQLite say when they get no memory, as under `ulimit -v`.
_NO_MEMORY = ("can't start new thread", "failed to map segment", "Cannot allocate memory", "out of memory")


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or any(words in str(error) for words in _NO_MEMORY)
