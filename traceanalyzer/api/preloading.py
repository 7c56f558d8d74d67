"""Loads the analysis while a large file is being read.

SQLite reads without Python's lock, so this is the one time when Python's own slow work leaves no core idle.
"""

from importlib import import_module

_MODULES = (
    "traceanalyzer.api.result",
    "traceanalyzer.measure.sampling.thinning",
    "traceanalyzer.render.html",
    "traceanalyzer.render.terminal",
)


def preload() -> None:
    """Import the modules, the rules and the data files that nearly every report needs."""
    from traceanalyzer.engine.rule import built_in_rules
    from traceanalyzer.names import marks, patterns

    for module in _MODULES:
        import_module(module)
    built_in_rules()
    for file_name in patterns.file_names():
        patterns.load(file_name)
    marks.compile_all()
