"""Renders the report as a page, or for a notebook."""

from __future__ import annotations

from typing import TYPE_CHECKING

from markupsafe import Markup, escape

from traceanalyzer.render.html.page import render_fragment, render_page
from traceanalyzer.render.html.sections import SECTIONS
from traceanalyzer.threads import each

if TYPE_CHECKING:
    from traceanalyzer.wording.report import Report

_SECTIONS_AT_ONCE = 2  # each may hold arrays as long as the trace
MOST_BYTES = 5_000_000
_NOTEBOOK_ROOM = 0.25  # a notebook stores every output that it shows


def report_html(result: Report) -> str:
    """Render the report as one file of at most 5 MB that opens from disk."""
    return _fitted(result, 1.0)


def notebook_html(result: Report) -> str:
    """Render the verdict above an iframe with the report. The verdict is plain HTML, so static viewers show it too."""
    return render_fragment("notebook.html.j2", result=result, report=escape(_fitted(result, _NOTEBOOK_ROOM)))


def _fitted(result: Report, room: float) -> str:
    """Render the page, and retry with fewer rows while it is too large.

    The first try fits any usual trace. Names full of characters that need escaping can make it too large.
    """
    while (size := len((page := _page(result, room)).encode())) > MOST_BYTES and room > 0.02:
        room *= 0.8 * MOST_BYTES / size
    return page


def _page(result: Report, room: float) -> str:
    made = each(lambda section: section.view(result, room), SECTIONS, len(result.scope.ops), _SECTIONS_AT_ONCE)
    views = {section: view for section, view in zip(SECTIONS, made, strict=True) if view is not None}
    shown = {section.id for section in views}
    bodies = [
        Markup(render_fragment(section.template, result=result, section=section, shown=shown, **view))
        for section, view in views.items()
    ]
    data = {key: value for view in views.values() for key, value in view.get("page_data", {}).items()}
    return render_page(
        "report.html.j2",
        title=result.capture.source,
        styles=_once("report.css", *(name for section in views for name in section.styles)),
        scripts=_once(*(name for section in views for name in section.scripts)),
        data=data or None,
        result=result,
        sections=list(views),
        bodies=bodies,
    )


def _once(*names: str) -> list[str]:
    """Drop repeated names and keep the order, since several sections may use the same asset."""
    return list(dict.fromkeys(names))
