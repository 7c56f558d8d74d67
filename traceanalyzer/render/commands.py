"""Finds the commands that our sentences quote in backticks, so that pages and replies can show them as code."""

import re

# Match only our own commands, and only as whole words, so that backticks in a name from a trace stay as they are.
QUOTED_COMMAND = re.compile(
    r"(?<![^ (])`((?:traceanalyze|nsys|nvprof|sqlite3|QdstrmImporter|torch\.profiler|prof\.|table\(|--\w)[^`\n]*)`"
    r"(?=[.,;:)]*(?: |$))"
)
