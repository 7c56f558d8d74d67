"""Caches compiled templates in Jinja's default folder, a temporary one that is private to the user."""

import pickle
from contextlib import suppress

import jinja2
from jinja2.bccache import Bucket

from traceanalyzer.version import __version__


class _CompiledTemplates(jinja2.FileSystemBytecodeCache):
    """A cache that ignores read and write errors, since Jinja can always compile the template again."""

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            super().dump_bytecode(bucket)


def template_cache() -> jinja2.BytecodeCache | None:
    """Return the cache, or None if its folder cannot be created or belongs to another user."""
    try:
        return _CompiledTemplates(pattern=f"traceanalyze-{__version__}-jinja{jinja2.__version__}-%s.cache")
    except (OSError, RuntimeError):
        return None
