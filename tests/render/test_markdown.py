import html
import re
from dataclasses import replace

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tests.render.pages import MARKUP, fixture_result, named_result, parsed, text_of
from traceanalyzer.render import markdown
from traceanalyzer.render.privacy import scrub
from traceanalyzer.trace import Notice

render = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render
PIECES = [*"`*_[]()<>|~&#!+-=\\$@.:1a ", "http://", "&amp;", "```", "www."]
awkward = st.lists(st.sampled_from(PIECES), min_size=1, max_size=12).map("".join).filter(str.strip)


def shown(source):
    return html.unescape(re.sub("<[^>]*>", "", render(source))).strip()


@given(awkward)
@example(MARKUP)
@example("1. # a_b_ __init__ ![x](http://a) @team #12")
def test_escaped_text_renders_as_itself(text):
    assert shown(markdown.escape(text)) == scrub(text).strip()
    assert parsed(render(markdown.escape(text))).tags <= {"p", "code"}


@given(awkward)
def test_code_renders_as_itself(text):
    assert shown(f"x {markdown.code(text)}") == f"x {scrub(text).strip()}"
    assert shown(markdown.code_block(text)) == scrub(text).strip()


@given(awkward)
@example("a|b")
@example("a\\|b")
def test_a_cell_stays_one_cell(text):
    page = render(markdown.table(["A", "B", "C"], [[markdown.escape(text), markdown.code(text), "end"]], numeric=[2]))
    cells = [html.unescape(re.sub("<[^>]*>", "", cell)) for cell in re.findall("<td.*?>(.*?)</td>", page)]
    assert cells == [scrub(text).strip(), scrub(text).strip(), "end"]


def test_mentions_and_addresses_become_code():
    assert markdown.escape("by @team in #12 at https://a.example") == "by `@team` in `#12` at `https://a.example`"


def test_the_answer_leads_with_the_verdict_and_gives_the_fix():
    result = fixture_result("gpu-waits.sqlite")
    page = render(result.to_markdown())
    assert text_of(page).startswith(result.verdict.text)
    findings, plan = page.split("Plan:")
    assert findings.count("<li>") == len(result.findings) > 1 and plan.count("<li>") == len(result.plan)
    assert result.findings[0].advice[0].code in [
        html.unescape(c).strip() for c in re.findall("<pre><code>([^<]*)", page)
    ]
    assert len(result.to_markdown()) < 4000


def test_only_notices_that_limit_trust_are_in_the_answer():
    notices = (Notice("a", "Records were lost."), Notice("b", "A mere hint.", limits_trust=False))
    answer = replace(fixture_result("healthy.sqlite"), notices=notices, findings=()).to_markdown()
    assert "> **Warning:** Records were lost." in answer
    assert "A mere hint" not in answer
    assert "No findings" in answer


@pytest.mark.parametrize("name", [MARKUP, "[x](http://a.example) `` **b**\n# c"])
def test_names_stay_text_in_the_answer(name):
    page = render(named_result(name, name, name).to_markdown())
    assert parsed(page).tags <= {"p", "strong", "em", "code", "pre", "ol", "li", "blockquote"}
    assert " ".join(name.split()) in text_of(page)
