"""Cut or zero a file anywhere: it is refused, marked lossy, or cannot be told from a shorter whole file.

TRACEANALYZE_FUZZ=N tries N times as many offsets.
"""

import bz2
import gzip
import lzma
import os
import random
import re

import pytest
import zstandard

from tests.readers import samples
from tests.readers.samples import codes, kernel, write
from tests.readers.text import samples as texts
from traceanalyzer.errors import InputError
from traceanalyzer.readers import load, open_inputs, read_unit

OFFSETS = 40 * int(os.environ.get("TRACEANALYZE_FUZZ", 1))
KERNELS = [kernel(1000 * n, 1000 * n + 500) for n in range(1, 60)]
TRACE = samples.kineto(samples.launches(5))
RANKS = {"rank0.json": TRACE, "rank1.json": TRACE}
EXACT = {  # formats that say where they end
    "nsys-sqlite": lambda folder: samples.nsys(folder / "db", kernel=KERNELS, runtime=[]).read_bytes(),
    "nvprof-db": lambda folder: samples.nvprof(folder / "db").read_bytes(),
    "pytorch-json": lambda _: TRACE,
    "gz": lambda _: gzip.compress(TRACE, mtime=0),
    "bz2": lambda _: bz2.compress(TRACE),
    "xz": lambda _: lzma.compress(TRACE),
    "zst": lambda _: zstandard.ZstdCompressor(write_checksum=True).compress(TRACE),
    "zip": lambda _: samples.zipped(RANKS),
}
TEXTS = texts.ALL | {"pytorch-table": texts.TORCH_TABLE}


def cut(data, offset):
    return data[:offset]


def zeroed(data, offset):
    return data[:offset].ljust(len(data), b"\0")


def offsets(data):
    """Half of them lie near the end, where damage is hardest to see."""
    dice = random.Random(len(data))
    everywhere, late = range(len(data)), range(len(data))[-200:]
    return sorted({dice.choice(among) for among in (everywhere, late) for _ in range(OFFSETS // 2)})


def quiet_traces(path):
    """The file's traces; None if any is refused, listed as skipped or marked lossy."""
    try:
        with open_inputs([path]) as inputs:
            traces = [read_unit(unit) for unit in inputs.units]
    except InputError:
        return None
    return None if inputs.skipped or any(notice.lossy for trace in traces for notice in trace.notices) else traces


def work(traces):
    return [texts.rows(trace.ops, "kind", "count", "start", "end") for trace in traces]


def timings(traces):
    return [[row[1:] for row in rows] for rows in work(traces)]


@pytest.mark.parametrize("damage", [cut, zeroed])
@pytest.mark.parametrize("format_", EXACT)
def test_a_format_that_says_where_it_ends_loses_no_work_quietly(tmp_path, format_, damage):
    data = EXACT[format_](tmp_path)
    whole = quiet_traces(write(tmp_path / "f", data))
    assert whole
    for offset in offsets(data):
        if traces := quiet_traces(write(tmp_path / "f", damage(data, offset))):
            assert timings(traces) == timings(whole), offset


@pytest.mark.parametrize("damage", [cut, zeroed])
def test_a_tar_loses_no_member_quietly(tmp_path, damage):
    data = samples.tarred(RANKS)
    second = data.index(b"rank1.json")
    whole = quiet_traces(write(tmp_path / "f", data))
    for offset in [*offsets(data[: 2 * second]), second]:
        if traces := quiet_traces(write(tmp_path / "f", damage(data, offset))):
            # Zeros mark a tar's end, so zeros from the end of a member on make a whole tar with fewer members.
            is_shorter_tar = damage is zeroed and data.index(TRACE) + len(TRACE) - 2 <= offset <= second
            assert work(traces) == work(whole[:1] if is_shorter_tar else whole), offset


def shows_its_cut(text):
    """Whether the last line is plainly no whole row: it has an open quote, or its name an open bracket."""
    line = text.rpartition("\n")[2]
    return line.count('"') % 2 == 1 or re.search(r"gemm<[^>]*$|\(float[^)]*$|\[CUDA[^]]*$", line) is not None


@pytest.mark.parametrize("format_", TEXTS)
def test_cut_text_that_passes_is_a_shorter_whole_text(tmp_path, format_):
    text = TEXTS[format_]
    (whole,) = timings(quiet_traces(write(tmp_path / "f", text.encode())))
    for offset in offsets(text):
        if traces := quiet_traces(write(tmp_path / "f", text[:offset].encode())):
            (rows,) = timings(traces)
            assert set(rows) <= set(whole), offset
            assert rows == whole or not shows_its_cut(text[:offset]), offset


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("format_", TEXTS)
def test_zeroed_text_never_passes(tmp_path, format_, encoding):
    data = TEXTS[format_].encode(encoding)
    step = 1 if encoding == "utf-8" else 8  # guessing an encoding is slow
    for offset in offsets(data[: -len("x\n".encode(encoding))])[::step]:
        assert quiet_traces(write(tmp_path / "f", zeroed(data, offset))) is None, offset


@pytest.mark.parametrize("end", ['"void gemm<fl', '"void gemm<fl\n', "void gemm<fl"])
def test_a_trace_cut_inside_a_name_keeps_its_rows_and_is_lossy(tmp_path, end):
    text = texts.NSYS_TRACE_CSV.partition('"void')[0] + end
    trace = texts.read(tmp_path, text)
    assert len(trace.ops) == 2
    assert [(notice.code, notice.lossy) for notice in trace.notices] == [("truncated", True)]


def test_the_stump_of_one_row_in_thousands_is_lossy(tmp_path):
    header, _, _, row = texts.NSYS_TRACE_CSV.splitlines()
    rows = [row.replace("102250000", str(10**8 + n * 10**5)) for n in range(3000)]
    assert texts.notices(texts.read(tmp_path, "\n".join([header, *rows, "4001"])))["truncated"].lossy


@pytest.mark.parametrize("format_", TEXTS)
@pytest.mark.parametrize("end", ["", "\n```", "\nDone in 3 s", "\n\0"])
def test_a_paste_without_a_last_line_end_is_whole(tmp_path, format_, end):
    assert quiet_traces(write(tmp_path / "f", (TEXTS[format_].rstrip("\n") + end).encode()))


def test_a_long_zeroed_tail_is_neither_binary_nor_a_long_line(tmp_path):
    trace = load(write(tmp_path / "f", texts.NSYS_TRACE_CSV.encode() + bytes(3 * 2**20)))
    assert (texts.totals(trace), codes(trace)) == (texts.TRACED_JOB, ["zeroed-bytes"])


@pytest.mark.parametrize(
    "text",
    [
        texts.torch_table([("aten::mm", 900, 7000, 10), texts.TORCH_ROWS[3]]),
        "".join(line for line in texts.NVPROF_OLD_TEXT.splitlines(keepends=True)[:4] if "gemm" not in line),
        texts.NSYS_TRACE_CSV.partition("100500000")[0] + "\0" * 99,
    ],
    ids=["pytorch-table", "nvprof-summary", "nsys-trace"],
)
def test_a_file_that_lost_all_its_kernels_is_no_job_without_kernels(tmp_path, text):
    with pytest.raises(InputError, match="incomplete, and what is left holds no kernels"):
        load(write(tmp_path / "f", text.encode()))


def test_a_file_of_zeros_says_so(tmp_path):
    with pytest.raises(InputError, match="nothing but NUL bytes"):
        load(write(tmp_path / "f", bytes(5000)))


def test_zeros_in_the_middle_of_a_log_are_lossy(tmp_path):
    header, _, *rest = texts.NSYS_TRACE_CSV.splitlines(keepends=True)
    assert codes(texts.read(tmp_path, "".join([header, "\0" * 512, *rest]))) == ["zeroed-bytes"]


def test_kernels_whose_names_the_string_table_lacks_are_lossy(tmp_path):
    rows = [kernel(10, 20), kernel(30, 40, demangledName=99), kernel(50, 60, demangledName=98)]
    nsys = load(samples.nsys(tmp_path / "a", kernel=rows, runtime=[]))
    nvprof = load(samples.nvprof(tmp_path / "b", concurrent_kernel=[{"start": 5, "end": 9, "name": 99}], runtime=[]))
    for trace, count in ((nsys, 2), (nvprof, 1)):
        assert [(n.code, n.count, n.lossy) for n in trace.notices] == [("missing-names", count, True)]


@pytest.mark.parametrize(
    "script",
    [
        "CREATE TABLE empty (x)",
        "PRAGMA secure_delete = ON; CREATE TABLE gone AS SELECT zeroblob(9000); DROP TABLE gone",
        "CREATE TABLE blobs AS SELECT zeroblob(200)",
    ],
)
def test_a_whole_database_may_end_in_zeros(tmp_path, script):
    path = samples.nsys(tmp_path / "db", script=script)
    assert path.read_bytes().endswith(bytes(100))
    assert codes(load(path)) == []
