"""Loads the pattern files and finds the rules that a function's name meets. data/categories.toml explains the form."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

_DATA = Path(__file__).parent / "data"
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_LONGEST_TERM_WORDS = 5
_NOT_IN_TERMS = str.maketrans("", "", "0123456789_")


@cache
def load(file_name: str) -> dict[str, Any]:
    import tomllib

    return tomllib.loads((_DATA / file_name).read_text(encoding="utf-8"))


def file_names() -> list[str]:
    return [path.name for path in _DATA.glob("*.toml")]


def terms(listing: str) -> frozenset[str]:
    """The terms of a rule, reduced as names are, so that `layer_norm`, `LayerNorm` and `layernorm` are one."""
    return frozenset(listing.lower().translate(_NOT_IN_TERMS).split())


def phrases(name: str, fragments: Iterable[str] = ()) -> set[str]:
    """Every run of up to five words in a name, joined; its first words as `^first`; and the fragments that it holds."""
    words = [word.lower() for word in _WORD.findall(name)]
    found = set(words)
    runs = words
    for length in range(1, _LONGEST_TERM_WORDS + 1):
        if not runs:
            break
        found.add("^" + runs[0])
        found.update(runs)
        runs = [run + word for run, word in zip(runs, words[length:], strict=False)]
    found.add("=" + "".join(words))
    lowered = name.lower()
    found.update(fragment for fragment in fragments if fragment[1:] in lowered)
    return found


class Rule(NamedTuple):
    name: frozenset[str]
    also: frozenset[str]
    unless: frozenset[str]
    facts: dict[str, Any]


def _rules_of(table: dict[str, Any], context: frozenset[str]) -> Iterator[Rule]:
    name, also, unless, everyday = (terms(table.get(key, "")) for key in ("name", "also", "unless", "everyday"))
    whole_names = {f"={word}{ending}" for word in everyday for ending in ("", "kernel")}
    yield Rule(name | whole_names, also, unless, table)
    if everyday:
        yield Rule(everyday, context, unless, table)


class RuleSet:
    """Ordered rules, indexed by term so that a look-up costs the same however many there are."""

    def __init__(self, tables: list[dict[str, Any]], context: str) -> None:
        self._rules = [rule for table in tables for rule in _rules_of(table, terms(context))]
        self._by_term: dict[str, list[int]] = {}
        for index, rule in enumerate(self._rules):
            for term in rule.name or rule.also:
                self._by_term.setdefault(term, []).append(index)
        every_term = (term for rule in self._rules for term in rule.name | rule.also | rule.unless)
        self.verbatim = [table["verbatim"] for table in tables if "verbatim" in table]
        self.fragments = frozenset(term for term in every_term if term.startswith("*"))

    def matches(
        self, own: set[str], qualified: set[str], verbatim: frozenset[str] = frozenset()
    ) -> Iterator[dict[str, Any]]:
        """The rules met, in file order, given the phrases of the function's own name and of its qualified name."""
        candidates = {index for term in self._by_term.keys() & qualified for index in self._by_term[term]}
        for index in sorted(candidates):
            name, also, unless, facts = self._rules[index]
            if "verbatim" in facts and facts["verbatim"] not in verbatim:
                continue
            if (not name or name & own) and (not also or also & qualified) and not unless & qualified:
                yield facts
