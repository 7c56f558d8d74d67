"""The warnings about text input. None quotes the file, whose lines may hold paths and a program's output."""

from collections.abc import Iterator

from traceanalyzer.audience import advice
from traceanalyzer.readers.text.lines import Damage
from traceanalyzer.readers.text.sheets import Flaws
from traceanalyzer.trace import Notice
from traceanalyzer.units import percent

_LOSSY_SHARE = 0.02
_NEARLY_ALL = 0.995
_COARSE_NS = 1000


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def why_unreadable(flaws: Flaws) -> str:
    return f"first at line {flaws.first_unreadable_line:,}: {flaws.unreadable.most_common(1)[0][0]}"


def about_damage(files: list[Damage]) -> Iterator[Notice]:
    if any(file.zeroed for file in files):
        text = (
            "Part of the file is NUL bytes, as after a crash or an unfinished copy. The rows in that part are missing, "
            "so totals may be too low. Copy or record it again."
        )
        yield Notice("zeroed-bytes", text, lossy=True)
    elif any(file.cut for file in files):
        text = (
            "The file stops in the middle of a row. Whatever followed is missing, so totals may be too low. Give the "
            "profiler's whole output."
        )
        yield Notice("truncated", text, lossy=True)


def about_flaws(flaws: Flaws, listed_ns: float, is_timeline: bool, is_pytorch: bool) -> Iterator[Notice]:
    share = flaws.missing_ns / max(listed_ns + flaws.missing_ns, 1)
    column = "Self CUDA %" if is_pytorch else "Time(%)"
    if flaws.cut_tables:
        all_rows = "To get every row, print the profiler's table with `table(row_limit=-1)`."
        remedy = all_rows if is_pytorch else "Give the profiler's whole output."
        amount = "nearly all" if share >= _NEARLY_ALL else percent(share)
        text = (
            f"Rows are missing from {counted(flaws.cut_tables, 'table')}. By the {column} column, they hold {amount} "
            f"of the GPU time. Totals are too low and shares too high. {remedy}"
        )
        yield Notice("cut-off-table", text, flaws.cut_tables, lossy=share > _LOSSY_SHARE)
    elif flaws.elisions and is_timeline:
        text = (
            f"Rows were left out of the trace in {counted(flaws.elisions, 'place')}. Totals are too low, and the GPU "
            "looks idle there. Give the profiler's whole output."
        )
        yield Notice("cut-off-table", text, flaws.elisions, lossy=True)
    if rows := flaws.unreadable.total():
        matter = flaws.unreadable_gpu_work
        lossy = matter and (flaws.unmeasured_loss or share > _LOSSY_SHARE)
        effect = "Any GPU work in them is missing from the totals." if matter else "GPU times are not affected."
        text = f"{counted(rows, 'row')} could not be read ({why_unreadable(flaws)}). {effect}"
        yield Notice("unreadable-rows", text, rows, lossy=lossy, limits_trust=matter)
    if flaws.inconsistent:
        text = (
            f"In {counted(flaws.inconsistent, 'row')} the time does not match the {column} column or calls × average. "
            "Times are used as printed, and totals may be wrong. Was the file edited, or saved by a spreadsheet?"
        )
        lossy = flaws.inconsistent_ns > _LOSSY_SHARE * listed_ns
        yield Notice("inconsistent-rows", text, flaws.inconsistent, lossy=lossy)


def several_runs(runs: int, is_timeline: bool) -> Notice:
    how = "Totals cover all of them, and the busiest is judged" if is_timeline else "They are summed and judged as one"
    choose = advice("Choose one with --run N.", to_sender="For a report on one run, send only its part of the log.")
    text = f"The log holds {runs:,} runs. {how}. {choose}"
    return Notice("several-runs", text, runs)


def several_processes(processes: int) -> Notice:
    text = (
        f"nvprof timed each of the {processes:,} processes from its own start, so how their work overlaps is unknown. "
        "Idle time is unreliable on a GPU that they share."
    )
    return Notice("several-processes", text, processes)


def about_resolution(resolution_ns: int, rows: int, is_timeline: bool) -> Iterator[Notice]:
    if resolution_ns <= _COARSE_NS:
        return
    step = next(f"{resolution_ns / ns:g} {unit}" for unit, ns in _STEPS if resolution_ns >= ns)
    effect = "Shorter gaps and overlaps cannot be measured" if is_timeline else "It is read as a summary, without gaps"
    text = (
        f"The trace's {counted(rows, 'start time')} have a resolution of only {step}. {effect}; durations are not "
        "affected. The profiler's own database keeps nanoseconds."
    )
    yield Notice("coarse-timestamps", text, rows)


_STEPS = (("s", 1e9), ("ms", 1e6), ("µs", 1e3))


def lost_records(warnings: list[int]) -> Notice:
    count = sum(max(records, 1) for records in warnings)
    what = counted(count, "record") if all(warnings) else "some records"
    text = (
        f"nvprof warned that it lost or could not time {what}. That GPU work is missing from the totals. Record again "
        "with a larger --device-buffer-size, and call cudaProfilerStop() before the program ends."
    )
    return Notice("lost-records", text, count, lossy=True)


def guessed_devices(devices: int) -> Notice:
    text = (
        f"nvprof's text cuts off the GPUs' numbers, so each of the {devices:,} CUDA contexts is treated as one GPU. If "
        "they shared a GPU, it was busier than shown. Output with --csv keeps the numbers."
    )
    return Notice("guessed-devices", text, devices)


def parts_differ(count: int) -> Notice:
    text = (
        f"In {counted(count, 'run')}, two reports list the kernels with different totals, so they may come from "
        "different runs. Only the fuller report is counted. To compare runs, "
        + advice("use `traceanalyze compare`.", to_sender="send each by itself.")
    )
    return Notice("parts-differ", text, count)


def kernels_not_listed(count: int) -> Notice:
    text = (
        f"For {counted(count, 'run')} there is no list of kernels, so kernel time is missing and copies look larger "
        "than they are. Add the cuda_gpu_kern_sum report."
    )
    return Notice("kernels-not-listed", text, count, lossy=True)


def clipped_names(count: int, is_pytorch: bool) -> Notice:
    tool = "PyTorch" if is_pytorch else "nsys"
    remedy = "table(max_name_column_width=1000)" if is_pytorch else "nsys stats --format csv"
    text = (
        f"{tool} clipped {counted(count, 'kernel name')}, so different kernels may be counted as one or stay "
        f"unclassified. `{remedy}` keeps whole names."
    )
    return Notice("clipped-names", text, count, limits_trust=False)


def no_cuda_events() -> Notice:
    text = (
        "nsys found no CUDA calls at all. Either the program never used the GPU, or CUDA was not traced: check that "
        "--trace includes cuda and that nsys is as new as the driver."
    )
    return Notice("no-cuda-events", text)


def untimed_migrations(count: int) -> Notice:
    text = (
        f"nvprof's CSV gives no time for {counted(count, 'unified-memory migration')}, so their cost is not shown. "
        "Its text output has the times."
    )
    return Notice("untimed-migrations", text, count, limits_trust=False)
