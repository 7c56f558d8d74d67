"""Safe and fast reading of SQLite files that we do not trust."""

from traceanalyzer.readers.sqlite.database import Database, open_database
from traceanalyzer.readers.sqlite.scan import NULL, Raw, Text, capacity, scan, scan_all

__all__ = ["NULL", "Database", "Raw", "Text", "capacity", "open_database", "scan", "scan_all"]
