"""The uploads and their queue. What is accepted is in the catalogue, so the queue itself need not be saved."""

from __future__ import annotations

import logging
import threading
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from traceanalyzer import units
from traceanalyzer.errors import InputError
from traceanalyzer.review.analysis import Request, analyze, entries_of
from traceanalyzer.review.options import Options
from traceanalyzer.review.records import Analysis, Refused, Upload
from traceanalyzer.review.server.earlier import EarlierReports
from traceanalyzer.review.server.refusal import BROKE_OFF, Refusal
from traceanalyzer.review.store import Store, remove
from traceanalyzer.workers import Failed, Failure
from traceanalyzer.workers.protocol import unpacked
from traceanalyzer.workers.tasks import Runner

_RETRY_S = 10  # after a full disk or a lost scheduler
_REFUSALS_KEPT = 200  # a judgement: more than anyone drops at once, and a script that retries cannot fill the disk
_log = logging.getLogger("traceanalyze")


@dataclass(frozen=True)
class State:
    upload: Upload
    status: str  # "queued", "analyzing" or "done"
    progress: str | None = None
    analysis: Analysis | None = None
    suffix: str = ""  # such as " (2)" for the second upload of a name


@dataclass
class _Work:
    """One subject, however many uploads have it."""

    upload: Upload
    backlog: bool  # from before a restart: it waits for new uploads, and takes no room from them
    task: str | None = None  # the runner's key, once it has begun
    stage: str = "Starting"


class Desk:
    def __init__(self, store: Store, options: Options, runner: Runner, max_queue: int) -> None:
        self.store = store
        self._options, self._runner, self._max_queue = options, runner, max_queue
        self._changed = threading.Condition()  # also guards the store
        self._work: dict[str, _Work] = {}
        self._arriving: dict[str, bool] = {}  # by id, whether it holds a place in the queue
        self._earlier = EarlierReports(store, options)
        self._stopped = threading.Event()

    @contextmanager
    def working(self, jobs: int) -> Iterator[None]:
        self._list_again(self.store.unlisted_originals())
        uploads = self.store.catalog.uploads()
        self._earlier.hold_outdated(uploads)
        self._earlier.release()
        self.store.prune()
        self.store.catalog.remove("refusals", [upload.id for upload in uploads])  # a kill within `accept` leaves both
        for upload in uploads:
            self._enqueue(upload, backlog=True)
        for _ in range(jobs):
            threading.Thread(target=self._serve_queue, daemon=True).start()
        try:
            yield
        finally:
            with self._changed:
                self._stopped.set()
                self._work.clear()
                self._changed.notify_all()

    @contextmanager
    def arrival(self, upload_id: str, name: str) -> Iterator[None]:
        """Held while a file arrives. Unless it is accepted, the file is listed as refused, even after a kill."""
        with self._changed:
            if upload_id in self._arriving or self.store.catalog.upload(upload_id):
                raise Refusal(409, "Another upload has this id.")
            self._arriving[upload_id] = False
            self._list_refused(upload_id, name, BROKE_OFF)
        try:
            yield
        except Refusal as refusal:
            self._list_refused(upload_id, name, str(refusal))
            raise
        finally:
            with self._changed:
                del self._arriving[upload_id]

    def take_place_in_queue(self, upload_id: str) -> None:
        """For a file that is arriving, so that a refusal comes before the upload and not after it."""
        with self._changed:
            unfinished = sum(self._arriving.values()) + sum(not work.backlog for work in self._work.values())
            if unfinished >= self._max_queue:
                raise Refusal(503, f"The queue is full (it holds {self._max_queue:,}). Try again in a minute.")
            self._arriving[upload_id] = True

    def accept(self, upload_id: str, name: str, staged: Path, content: str) -> State:
        upload = Upload(upload_id, name, content, staged.stat().st_size, _now())
        with self._changed:
            if not (target := self.store.original(content)).is_file():
                target.parent.mkdir(mode=0o700, exist_ok=True)  # a trace holds its job's environment
                staged.replace(target)
            try:
                self.store.catalog.add_upload(upload)
            except InputError:  # the sender is told that it was not taken
                self._remove_original(content)
                raise
            self._arriving[upload_id] = False
            self._enqueue(upload, backlog=False)
            self.store.catalog.remove("refusals", [upload_id])
            return self.state(upload_id)

    def refused(self) -> list[Refused]:
        """The newest first."""
        with self._changed:
            return [row for row in reversed(self.store.catalog.refusals()) if row.id not in self._arriving]

    def states(self) -> list[State]:
        """The newest first."""
        with self._changed:
            places, uploads = self._places(), self.store.catalog.uploads()
            suffixes = _suffixes(uploads)
            return [replace(self._state(upload, places), suffix=suffixes[upload.id]) for upload in reversed(uploads)]

    def state(self, upload_id: str) -> State:
        with self._changed:
            if not (upload := self.store.catalog.upload(upload_id)):
                raise Refusal(404, "There is no such upload. It may have been deleted.")
            suffixes = _suffixes(self.store.catalog.uploads())
            return replace(self._state(upload, self._places()), suffix=suffixes[upload_id])

    def rename(self, upload_id: str, name: str) -> State:
        """Its reports bear the name, so they are made again. The old ones stay until then."""
        with self._changed:
            before = self.state(upload_id).upload
            self._earlier.hold(before)
            self.store.catalog.rename_upload(upload_id, name)
            self._enqueue(replace(before, name=name), backlog=False)
            self._forget(before.subject)
            return self.state(upload_id)

    def delete(self, upload_id: str) -> None:
        """An upload, or the row of a refused file."""
        with self._changed:
            if any(row.id == upload_id for row in self.refused()):
                self.store.catalog.remove("refusals", [upload_id])
                return
            upload = self.state(upload_id).upload
            self.store.catalog.remove("uploads", [upload_id])
            self._forget(upload.subject)
            self._remove_original(upload.content)

    def _remove_original(self, content: str) -> None:
        """Unless another upload has the same bytes."""
        if all(upload.content != content for upload in self.store.catalog.uploads()):
            remove(self.store.original(content))

    def _forget(self, subject: str) -> None:
        """Stop its analysis and delete its reports, as far as no upload still needs them."""
        if all(upload.subject != subject for upload in self.store.catalog.uploads()):
            work = self._work.pop(subject, None)
            if work and work.task:
                self._runner.cancel(work.task)
        self._earlier.release()
        self.store.prune()

    def _list_again(self, originals: list[Path]) -> None:
        """Their names and ids were only in the catalogue, so they get new ones."""
        for path in originals:
            status, content = path.stat(), path.name
            received = _timestamp(datetime.fromtimestamp(status.st_mtime, UTC))
            upload = Upload(uuid.uuid4().hex[:16], f"recovered {content[:8]}", content, status.st_size, received)
            self.store.catalog.add_upload(upload)
        if originals:
            lacking = units.plural(len(originals), "upload")
            _log.warning(
                'Found %s on disk but not in the catalogue. Added, with names like "%s".', lacking, upload.name
            )

    def _list_refused(self, upload_id: str, name: str, reason: str) -> None:
        catalog = self.store.catalog
        with self._changed, suppress(InputError):  # on a full disk the answer alone has to tell it
            catalog.add_refusal(Refused(upload_id, name, reason, _now()))
            catalog.remove("refusals", [row.id for row in catalog.refusals()[:-_REFUSALS_KEPT]])

    def _enqueue(self, upload: Upload, backlog: bool) -> None:
        if upload.subject not in self._work and not self.store.current(upload.subject, self._options):
            with self._changed:
                self._work[upload.subject] = _Work(upload, backlog)
                self._changed.notify()

    def _places(self) -> dict[str, int]:
        """What waits, in its order."""
        waiting = [subject for subject, work in self._work.items() if not work.task]
        return {subject: n for n, subject in enumerate(sorted(waiting, key=lambda c: self._work[c].backlog), 1)}

    def _state(self, upload: Upload, places: dict[str, int]) -> State:
        if place := places.get(upload.subject):
            return State(upload, "queued", f"Number {place:,} in the queue", self._earlier.held(upload))
        if work := self._work.get(upload.subject):
            return State(upload, "analyzing", work.stage, self._earlier.held(upload))
        return State(upload, "done", analysis=self._earlier.shown(upload))

    def _serve_queue(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._stopped.is_set() or self._places())
                if self._stopped.is_set():
                    return
                work = self._work[subject := next(iter(self._places()))]
                work.task = uuid.uuid4().hex
            self._finish(subject, work)

    def _finish(self, subject: str, work: _Work) -> None:
        """Until it is recorded, deleted, or left for the next start."""
        last_try = False
        while self._work.get(subject) is work:
            try:
                self._attempt(subject, work, last_try)
                last_try = True
            except Exception as error:
                _log.error("An upload has to wait: %s", error, exc_info=not isinstance(error, InputError))
                work.stage = f"Waiting: {error.cause if isinstance(error, InputError) else 'the server has a fault'}"
                self._stopped.wait(_RETRY_S)

    def _attempt(self, subject: str, work: _Work, last_try: bool) -> None:
        options, original = self._options, self.store.original(work.upload.content)
        request = Request((original,), (work.upload.name,), self.store.new_staging_path(), options)
        task = options.task(analyze, request)
        work.task = uuid.uuid4().hex
        try:
            outcome = unpacked(self._runner.run(work.task, task, lambda stage: setattr(work, "stage", stage)))
            # A shutdown that signals every process can reach a worker before it reaches us.
            if isinstance(outcome, Failed) and outcome.kind is Failure.DIED and not last_try:
                return
            with self._changed:
                if self._work.get(subject) is work:
                    self.store.record(subject, options, entries_of(request, outcome), request.staged)
                    del self._work[subject]
                    if self._earlier.release():
                        self.store.prune()
        finally:
            remove(request.staged)


def _suffixes(uploads: list[Upload]) -> dict[str, str]:
    """Number the uploads that share a name, the oldest first, as the index does. Returns the suffixes by id."""
    seen: Counter[str] = Counter()
    suffixes = {}
    for upload in uploads:
        seen[upload.name] += 1
        suffixes[upload.id] = f" ({seen[upload.name]})" if seen[upload.name] > 1 else ""
    return suffixes


def _now() -> str:
    return _timestamp(datetime.now(UTC))


def _timestamp(time: datetime) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ")
