"""Which of many files are profiles, and which of those are of one run."""

from contextlib import suppress
from dataclasses import replace

from traceanalyzer.errors import InputError, NotAProfile, UnusableCounters
from traceanalyzer.readers import detect, formats, grouping, siblings
from traceanalyzer.readers.containers.scratch import Scratch
from traceanalyzer.readers.containers.streams import open_stream, system_errors
from traceanalyzer.readers.content import Content
from traceanalyzer.readers.gather import File
from traceanalyzer.readers.source import ReadOptions, Source
from traceanalyzer.readers.unit import Unit

_SMALL_BYTES = 2**20
_STALE_SECONDS = 60  # copying both files can leave the export a little older than its report


class Sorter:
    """Tells profiles from other files without reading them in full, and joins the files of one run."""

    def __init__(self, options: ReadOptions, scratch: Scratch) -> None:
        self._options = options
        self._scratch = scratch
        self.skipped: dict[str, InputError] = {}
        self.repeats: set[str] = set()  # those of `skipped` whose run is read from another file
        self._kinds: dict[Source, frozenset[str]] = {}
        self._printed_counters: set[str] = set()  # the labels of Nsight Compute's text and CSV files

    def units(self, files: list[File]) -> list[Unit]:
        files = [self._examined(file) for file in files]
        files = [file for file in files if self._is_profile(file)]
        files = self._without_printed_tables(self._without_repeats(files))
        named = {file.source for file in files if file.named}
        kinds = {file.source: self._kinds[file.source] for file in files if file.source in self._kinds}
        files = self._without_printed_reports(files)
        units = self._joined_siblings([file for file in files if file.source not in kinds], named)
        for group in grouping.group_parts(kinds, named):
            if named.isdisjoint(group) and not any(kinds[source] & {"kernels", "copies"} for source in group):
                error = self._text_error(group[0])
                if error:
                    self.skipped |= {source.label: error for source in group}
                    continue
            units.append(Unit.of(group))
        return units

    def _joined_siblings(self, files: list[File], named: set[Source]) -> list[Unit]:
        """Return a unit for each file, or for each run of a profiler that writes several."""
        format_of = self._sibling_formats(files)
        units = [self._unit(file) for file in files if file.source not in format_of]
        for chosen, repeats in siblings.runs(format_of):
            if named.isdisjoint(chosen + repeats) and (error := self._why_no_run(chosen, format_of)):
                self.skipped |= {source.label: error for source in chosen + repeats}
                continue
            units.append(Unit.of(chosen))
            for source in repeats:
                self.skipped[source.label] = _repeat(source, chosen[0])
                self.repeats.add(source.label)
        return units

    def _why_no_run(self, sources: list[Source], format_of: dict[Source, formats.Format]) -> InputError | None:
        """Return the error for a few small tables that list no kernels, such as those of a job's launcher."""
        is_whole = any(format_of[source].fullness and not format_of[source].has_parts for source in sources)
        if is_whole or any("kernel" in source.name or source.path.stat().st_size > _SMALL_BYTES for source in sources):
            return None
        try:
            detect.read_parts(sources, self._options, self._scratch)
        except InputError as error:
            return error
        return None

    def _sibling_formats(self, files: list[File]) -> dict[Source, formats.Format]:
        """Return the format of each file whose profiler writes several for a run."""
        sound = [file for file in files if file.content and not file.error]
        found = {file.source: self._format_of(file) for file in sound if file.content is not Content.SQLITE}
        # To glance at a database may take unpacking it, which is worth it only beside another file of its run.
        beside = {_sibling_run(source) for source, format_ in found.items() if format_}
        found |= {
            file.source: self._format_of(file)
            for file in sound
            if file.content is Content.SQLITE and _sibling_run(file.source) in beside
        }
        return {source: format_ for source, format_ in found.items() if format_}

    def _format_of(self, file: File) -> formats.Format | None:
        source, content = file.source, file.content or Content.BINARY
        with suppress(InputError):  # reading the file will raise it again
            self._scratch.begin_input()
            if content is Content.SQLITE:
                source = detect.unpacked(source, self._options, self._scratch)[0]
            try:
                found = formats.recognised(formats.Glance(source, content, self._options.limits))
            finally:
                if source.path != file.source.path:
                    source.path.unlink()
            return found[0] if found and found[0].fullness is not None else None
        return None

    def _unit(self, file: File) -> Unit:
        holds_counters = file.content is Content.NCU_REPORT or file.source.label in self._printed_counters
        return replace(Unit.of([file.source], file.error), holds_counters=holds_counters, may_not_fit=not file.named)

    def _without_printed_reports(self, files: list[File]) -> list[File]:
        """A report of Nsight Compute counts once, by the page that was printed from it and lies beside it."""
        printed = {_run_of(f.source) for f in files if f.source.label in self._printed_counters and not f.error}
        repeats = [file for file in files if file.content is Content.NCU_REPORT and _run_of(file.source) in printed]
        for label in (file.source.label for file in repeats):
            self.skipped[label] = NotAProfile(label, "the output that ncu printed from this report is read instead")
            self.repeats.add(label)
        return [file for file in files if file not in repeats]

    def _is_profile(self, file: File) -> bool:
        if file.error and file.content and not file.named:
            self.skipped[file.source.label] = file.error
            return False
        return True

    def _examined(self, file: File) -> File:
        """With an error and its content if it is no profile, and with an error alone if it is a broken one."""
        if file.error:
            return file
        try:
            self._scratch.begin_input()
            with system_errors(file.source.label):
                return replace(file, error=self._why_no_profile(file))
        except InputError as error:
            return replace(file, content=None, error=error)

    def _why_no_profile(self, file: File) -> InputError | None:
        may_be_text = file.content in (Content.TEXT, Content.JSON)
        if file.content is None or (file.named and not may_be_text):
            return None
        with open_stream(file.source) as stream:
            compressed = stream.compressed
        if compressed and file.content is Content.SQLITE:  # its tables show only once it is unpacked
            return None
        glance = formats.Glance(file.source, file.content, self._options.limits)
        if formats.recognised(glance):
            return None
        if not may_be_text:
            return detect.unrecognised(file.source.label, file.content)
        # `nsys stats` writes a list, and its reports may be parts of one run.
        if file.named and file.content is Content.JSON and "[" not in glance.head[:8]:
            return None
        from traceanalyzer.readers import text

        plain = detect.unpacked(file.source, self._options, self._scratch)[0]
        try:
            if kinds := text.part_kinds(plain, self._options):
                self._kinds[file.source] = kinds
                return None
            return self._text_error(plain)
        finally:
            if compressed:
                plain.path.unlink()

    def _text_error(self, source: Source) -> InputError | None:
        try:
            trace = detect.read_file(source, replace(self._options, run=None), self._scratch)
        except InputError as error:
            if isinstance(error, UnusableCounters):
                self._printed_counters.add(source.label)
            return error
        if trace.is_kernel_report:
            self._printed_counters.add(source.label)
        return None

    def _without_repeats(self, files: list[File]) -> list[File]:
        """nsys leaves a report, its export and its summaries side by side. The run counts once."""
        best: dict[tuple[str, str], File] = {}
        for content in (Content.SQLITE, Content.NSYS_REPORT):
            for file in (file for file in files if file.content is content and not file.error):
                if self._supersedes(file, best.setdefault(_run_of(file.source), file)):
                    best[_run_of(file.source)] = file
        parts = {(grouping.folder_of(source), grouping.reported_run(source)) for source in self._kinds}
        kept = []
        for file in files:
            run = (grouping.folder_of(file.source), grouping.reported_run(file.source) or "")
            other = best.get(_run_of(file.source) if file.content in (Content.SQLITE, Content.NSYS_REPORT) else run)
            if other and other.content is not file.content and self._is_covered(file, other):
                self.skipped[file.source.label] = _repeat(file.source, other.source)
            elif file.error and file.content and run[1] and run in parts:  # such as RUN_osrt_sum.csv
                self.skipped[file.source.label] = file.error
            else:
                kept.append(file)
        self.repeats = {file.source.label for file in files} - {file.source.label for file in kept}
        return kept

    def _without_printed_tables(self, files: list[File]) -> list[File]:
        """A job that saves a trace often prints PyTorch's table to its log too. The trace says all that and more."""
        tables = {file.source for file in files if "pytorch" in self._kinds.get(file.source, ())}
        if all(file.source in tables for file in files):
            return files
        unwanted = {file.source for file in files if file.source in tables and not file.named}
        for source in unwanted:
            cause = "this holds PyTorch's printed table, and a fuller profile is read in its place"
            self.skipped[source.label] = NotAProfile(source.label, cause, "To read the table too, name this file.")
        return [file for file in files if file.source not in unwanted]

    def _is_covered(self, file: File, other: File) -> bool:
        """A summary stays if the report beside it cannot be converted."""
        return file.content is Content.SQLITE or other.content is Content.SQLITE or self._can_convert()

    def _supersedes(self, report: File, export: File) -> bool:
        """A report that was recorded again over the old one leaves the old export behind."""
        if report.content is export.content:
            return False
        age_seconds = report.source.path.stat().st_mtime - export.source.path.stat().st_mtime
        return age_seconds > _STALE_SECONDS and self._can_convert()

    def _can_convert(self) -> bool:
        from traceanalyzer.readers.nsys.report import find_nsys

        with suppress(InputError):
            return self._options.convert and find_nsys(self._options) is not None
        return False


def _repeat(source: Source, fuller: Source) -> NotAProfile:
    return NotAProfile(source.label, f"this is the same run as {fuller.name}, which is read in its place")


def _sibling_run(source: Source) -> tuple[str, str | None]:
    return grouping.folder_of(source), siblings.run_name(source)


def _run_of(source: Source) -> tuple[str, str]:
    return grouping.folder_of(source), grouping.stem_of(source)
