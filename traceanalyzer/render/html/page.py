"""Builds one self-contained page: a Jinja template with its styles and scripts inlined, under a policy of no requests.

A page's template extends `base.html.j2` and fills the blocks `subject` (beside the product's name), `nav` and `main`.
`parts.html.j2` has the shared macros, and `assets/base.css` and `assets/table.js` describe their own markup.

Every string that a template prints is escaped, cleared of control codes and of users' paths (`privacy.scrub`), and cut
at 2,000 characters. The filter `verbatim` only escapes, for a link's address. The other filters:

    duration  size  percent  plural(noun)    from `units`; the first three print a dash for None
    flop_rate                                such as 611 TFLOP/s
    count                                    1,234, or a dash for None
    clip(most)  sentence  listed             cut to a length; begin with a capital; a, b and c
    prose                                    our sentences, with the commands that they quote as code
    whole_name                               a name without the cut, unless it is absurdly long
    bucket                                   a ledger bucket's label
    gain  expected_share  beside  doubt  saving_time  speedup    from `words`
    width                                    a fraction as a CSS length
"""

import base64
import hashlib
import re
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import orjson
from markupsafe import Markup, escape

from traceanalyzer import units
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.render.commands import QUOTED_COMMAND
from traceanalyzer.render.html.compiled import template_cache
from traceanalyzer.render.privacy import clean
from traceanalyzer.version import __version__
from traceanalyzer.wording import phrases as words

_HERE = Path(__file__).parent
# Templated C++ names run to a few thousand characters. This only keeps a broken file from filling the page.
LONGEST_NAME = 20_000
_BASE_STYLES = ("base.css", "buckets.css", "table.css")
_BASE_SCRIPTS = ("base.js", "address.js", "touch.js", "table.js")


def render_page(
    template: str,
    *,
    title: str,
    scripts: Sequence[str] = (),
    styles: Sequence[str] = (),
    folders: Sequence[Path] = (),
    data: object = None,
    connect_self: bool = False,
    **context: Any,
) -> str:
    """Render a whole page, and return its HTML.

    `template`, `scripts` and `styles` are file names, looked for in `folders` and then in this package's `templates/`
    and `assets/`. The base styles and scripts come first, and all scripts share one scope, in order. `data` is embedded
    as JSON for the scripts' `pageData()`; it is not scrubbed. `connect_self` lets scripts call the page's own server.
    """
    environment = _environment(tuple(folders))
    style = _portable("\n".join(_asset(environment, name) for name in (*_BASE_STYLES, *styles)))
    code = "\n".join(_asset(environment, name) for name in (*_BASE_SCRIPTS, *scripts))
    script = f'(() => {{\n"use strict";\n{code}}})();'
    page = {
        "title": title,
        "policy": Markup(_policy(style, script, connect_self)),
        "style": Markup(style),
        "script": Markup(script),
        "data": None if data is None else _embedded(data),
    }
    return environment.get_template(template).render(page=page, **context)


def render_fragment(template: str, **context: Any) -> str:
    """Render a template without the page around it, with the same escaping and filters."""
    return _environment(()).get_template(template).render(**context)


def with_way_back(page: str, address: str) -> str:
    """Add a link to a finished page's header, which leads back to the list of traces at `address`."""
    link = f'<a class="button" id="way-back" href="{escape(address)}">← All traces</a>'
    return page.replace("<!-- way back -->", link, 1)


def _portable(style: str) -> str:
    """Replace light-dark(), which browsers from before 2024 lack, with two CSS variables.

    For each theme, base.css leaves one variable unset, so that its fallback colour applies, and makes the other empty.
    """
    return re.sub(r"light-dark\((#\w+), *(#\w+)\)", r"var(--if-light, \1) var(--if-dark, \2)", style)


def _policy(style: str, script: str, connect_self: bool) -> str:
    # Style attributes carry the charts' widths. They can load nothing, since no other source is allowed.
    rules = [
        "default-src 'none'",
        f"script-src '{_digest(script)}'",
        f"style-src '{_digest(style)}'",
        "style-src-attr 'unsafe-inline'",
        "img-src data:",
        "base-uri 'none'",
    ]
    return "; ".join(rules + (["connect-src 'self'", "form-action 'self'"] if connect_self else ["form-action 'none'"]))


def _digest(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _embedded(data: object) -> Markup:
    """Return JSON with every `<` escaped, so that it cannot end the script element or open a comment."""
    return Markup(orjson.dumps(data, option=orjson.OPT_SERIALIZE_NUMPY).decode().replace("<", "\\u003c"))


def _asset(environment: jinja2.Environment, name: str) -> str:
    assert environment.loader
    return environment.loader.get_source(environment, name)[0]


def _finalize(value: object) -> object:
    return clean(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _prose(text: str) -> Markup:
    pieces = [escape(piece) for piece in QUOTED_COMMAND.split(clean(text))]
    pieces[1::2] = [Markup("<code>{}</code>").format(piece) for piece in pieces[1::2]]
    return Markup().join(pieces)


def _or_dash(format_: Callable[[Any], str]) -> Callable[[Any], str]:
    return lambda value: "–" if value is None else format_(value)


@cache
def _environment(folders: tuple[Path, ...]) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([*folders, _HERE / "templates", _HERE / "assets"]),
        autoescape=True,
        finalize=_finalize,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
        bytecode_cache=template_cache(),
        optimized=False,  # folding constants costs more than it saves in a template that is rendered once
    )
    environment.globals.update(version=__version__, between=units.between)
    environment.policies["json.dumps_kwargs"] = {}  # keep the order of keys
    environment.filters.update(
        duration=_or_dash(units.duration),
        size=_or_dash(units.size),
        percent=_or_dash(units.percent),
        count=_or_dash("{:,.0f}".format),
        flop_rate=units.flop_rate,
        plural=units.plural,
        clip=clean,
        prose=_prose,
        whole_name=lambda name: escape(clean(name, LONGEST_NAME)),
        sentence=units.capitalized,
        listed=lambda items: " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:]))),
        bucket=buckets.label,
        gain=words.gain,
        expected_share=words.expected_share,
        beside=words.beside,
        doubt=words.doubt,
        summary=words.summary,
        checks_run=words.checks_run,
        saving_time=words.saving_time,
        speedup=words.speedup,
        width=lambda fraction: f"{100 * min(max(fraction, 0), 1):.2f}%",
        verbatim=escape,
    )
    return environment
