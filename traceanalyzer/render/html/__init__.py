"""Renders the report as one HTML file, and holds the design that the other pages share (see `page`)."""

from traceanalyzer.render.html.report import notebook_html, report_html

__all__ = ["notebook_html", "report_html"]
