"""`history`, and the History that it returns. Renderers are imported when first used."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from traceanalyzer.api.analysis import File
from traceanalyzer.api.gate import Runs, digests, listed, opened, with_stored_selection
from traceanalyzer.config import Config
from traceanalyzer.errors import InputError, NotAProfile
from traceanalyzer.files import ending, is_our_output, write_text
from traceanalyzer.gate.baseline.store import is_baseline
from traceanalyzer.gate.history import Night, follow
from traceanalyzer.gate.policy import Policy
from traceanalyzer.render.comparison import HISTORY_ENDINGS
from traceanalyzer.render.privacy import keeping
from traceanalyzer.settings import Settings, Window
from traceanalyzer.wording.comparison.history import WordedHistory, word_history


@dataclass(frozen=True, repr=False)
class History(WordedHistory):
    """How a job's speed changed over its runs, and why."""

    _own_names: tuple[str, ...] = ()  # of the runs' files, which pages may show

    def __repr__(self) -> str:
        return f"<History: {self.text}>"

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        from traceanalyzer.render.comparison.history import history_data

        return history_data(self)

    def to_html(self) -> str:
        """Return one self-contained page."""
        from traceanalyzer.render.comparison.history import history_html

        with keeping(self._own_names):
            return history_html(self)

    def to_markdown(self) -> str:
        """Return text for a job's summary."""
        from traceanalyzer.render.comparison.history import history_markdown

        with keeping(self._own_names):
            return history_markdown(self)

    def save(self, path: str | PathLike[str]) -> Path:
        """Write it in the format that the name ends in: .html, .json or .md."""
        from traceanalyzer.render.json_text import to_json

        renderers: dict[str, Callable[[], str]] = {
            ".html": self.to_html,
            ".json": lambda: to_json(self.to_dict()),
            ".md": self.to_markdown,
        }
        return write_text(Path(path), renderers[ending(Path(path), HISTORY_ENDINGS)]())


def history(
    runs: Runs,
    *,
    threshold: float | None = None,
    metric: str | None = None,
    step_range: str | None = None,
    window: Window | None = None,
    device: int | None = None,
    run: int | None = None,
    nsys: File | None = None,
    config: Config | File | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> History:
    """Find the lasting changes in a job's runs. The arguments are the command's options.

    `runs` are baselines or traces, or one folder of them. If all have a recorded time they are taken in that order,
    else files are taken in the order of their names, and objects as they are given.
    """
    settings = Settings.of(
        config, step_range=step_range, window=window, device=device, run=run, nsys=nsys, jobs=jobs, scheduler=scheduler
    )
    return history_with(runs, settings, Policy.of(settings.config, threshold=threshold, metric=metric))


def history_with(runs: Runs, settings: Settings, policy: Policy) -> History:
    given = listed(runs)
    paths = [Path(run) for run in given if isinstance(run, str | PathLike)]
    is_folder = len(given) == len(paths) == 1 and paths[0].is_dir()
    if len(paths) == len(given):
        given = [*sorted(_entries(paths[0]) if is_folder else paths, key=_in_natural_order)]
    loaded = opened(given) if given else []
    settings = with_stored_selection(settings, loaded)
    nights: list[Night] = []
    for entry in loaded:
        try:
            nights.append(digests([entry], settings))
        except NotAProfile:
            if not is_folder:  # which may hold notes too
                raise
    if not nights:
        raise InputError(str(paths[0]) if paths else "", "no run was found", "Give baselines or traces.")
    if all(night[0].recorded for night in nights):
        nights.sort(key=lambda night: night[0].recorded.timestamp() if night[0].recorded else 0)
    worded = word_history(follow(nights, policy), History)
    return replace(worded, _own_names=tuple(night[0].names.own_name for night in nights))


def _entries(folder: Path) -> Iterator[Path]:
    """Yield what may be a run. A folder within it is one run of several ranks."""
    try:
        for path in folder.iterdir():
            if not path.name.startswith(".") and (is_baseline(path) or not is_our_output(path)):
                yield path
    except OSError as error:
        raise InputError(str(folder), f"cannot be read ({error.strerror})", "Check the path.") from error


def _in_natural_order(path: Path) -> list[tuple[int, str]]:
    """Sort numbers by their value, so that night-9 comes before night-10."""
    parts = re.split(r"([0-9]{1,18})", str(path))
    return [(int(part), "") if place % 2 else (0, part) for place, part in enumerate(parts)]
