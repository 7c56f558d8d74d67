import json

import pytest

from tests.readers.samples import KERNEL_SUMMARY, codes, event, kineto, launches, names, write
from traceanalyzer.errors import InputError, NotAProfile
from traceanalyzer.readers import Limits, ReadOptions, load
from traceanalyzer.readers.jsonstream import stream
from traceanalyzer.trace import UNKNOWN, Gpu, Kind, Memory


@pytest.fixture(params=[97, 2**18], ids=["tiny-blocks", "one-block"])
def read(request, tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "BLOCK_BYTES", request.param)
    return lambda data, **limits: load(write(tmp_path / "t.json", data), ReadOptions(limits=Limits(**limits)))


def test_todays_layout(read):
    events = [
        event("user_annotation", "ProfilerStep#3", 900, 500),
        event("gpu_user_annotation", "ProfilerStep#3", 1010, 100, 0, 7),
        event("python_function", "/home/me/train.py(3): main", 901, 400),
        event("cpu_op", "aten::mul", 990, 30),
        event("cuda_driver", "cuLaunchKernel", 1000, 5, correlation=9),
        event("kernel", "_Z5scalePf", 1010.001, 2.5, 1, 7, device=1, stream=7, correlation=9, grid=[4, 2, 1]),
        event("gpu_memcpy", "Memcpy HtoD (Pinned -> Device)", 1020, 3, 1, 8, device=1, stream=8, bytes=64),
        event("gpu_memset", "Memset (Device)", 1030, 1, 1, 7, device=1, stream=7, bytes=4),
        event("cuda_runtime", "cudaStreamSynchronize", 1040, 5, correlation=12),
        event("cuda_sync", "Stream Sync", 1041, 3, 1, 8, stream=8, correlation=12),
        event("overhead", "Activity Buffer Request", 1042, 1, -1, 0),
    ]
    devices = [{"id": n, "name": f"GPU {n}", "computeMajor": 9, "computeMinor": 0, "numSms": 132} for n in (0, 1)]
    distributed = {"rank": 3, "world_size": 8, "nccl_version": "2.21.5"}
    trace = read(kineto(events, deviceProperties=devices, distributedInfo=distributed, cuda_runtime_version=12040))
    ops, calls, capture = trace.ops, trace.calls, trace.capture
    assert names(ops) == ["scale(float*)", "[memcpy HtoD]", "[memset]"]
    assert (ops.start[0], ops.duration[0], ops.blocks[0], ops.launch[0]) == (1_010_001, 2500, 8, 0)
    assert (ops.memory[1], ops.bytes[1], ops.stream[1]) == (Memory.PINNED, 64, 8)
    assert names(calls) == ["cuLaunchKernel", "cudaStreamSynchronize", "[profiler overhead]"]
    assert (calls.stream[1], set(calls.thread), {*calls.process, *ops.process}) == (8, {41}, {40})
    assert list(trace.ranges.names) == ["ProfilerStep#3", "aten::mul"]
    frames = trace.frames
    assert (names(frames), frames.duration[0], frames.thread[0]) == (["/home/me/train.py(3): main"], 400_000, 41)
    assert (capture.gpus, capture.versions) == ({1: Gpu("GPU 1", (9, 0), 132)}, {"CUDA": "12.4", "NCCL": "2.21.5"})
    assert (capture.rank, capture.world_size, capture.framework, capture.resolution_ns) == (3, 8, "pytorch", 1)


def test_the_2021_layout(read):
    now = 1_610_366_728_298_147
    events = [
        event("Operator", "ProfilerStep#1", now, 99, tid="3004819264"),
        event("Runtime", "cudaMemcpyAsync", now + 1, 5, tid="3004819264", correlation=3),
        event("Memcpy", "Memcpy DtoH (Device -> Pageable)", now + 2, 0, 0, "stream 14", correlation=3),
    ]
    trace = read(kineto(events))
    assert (trace.ops.start[0], trace.ops.kind[0], trace.ops.stream[0]) == ((now + 2) * 1000, Kind.DTOH, 14)
    assert (trace.calls.thread[0], trace.capture.resolution_ns) == (trace.ranges.thread[0], 1000)


def test_fractions_of_epoch_microseconds_are_exact(read):
    data = kineto([event("kernel", "k", 111, 1.001, 0)]).replace(b"111", b"1712345678901234.567")
    ops = read(data).ops
    assert (ops.start[0], ops.duration[0]) == (1_712_345_678_901_234_567, 1001)


def test_amd_has_no_compute_capability(read):
    events = [event("kernel", "k", 1, 1, 2, grid=[65536, 1, 1]), event("gpu_memcpy", "CopyHostToDevice", 3, 1, 2)]
    devices = [{"id": 0, "name": "AMD Instinct MI300X", "computeMajor": 9, "computeMinor": 4}]
    trace = read(kineto(events, deviceProperties=devices, roctracer_version=4.1))
    assert trace.capture.gpus == {2: Gpu("AMD Instinct MI300X")}
    assert (trace.ops.blocks[0], trace.ops.kind[1]) == (UNKNOWN, Kind.HTOD)


def test_merged_ranks_keep_their_own_launches(read):
    ops = read(kineto([*launches(3, pid=50, lane=0, at=1003), *launches(3, pid=40, lane=1)])).ops
    assert set(zip(ops.device.tolist(), ops.process.tolist(), strict=True)) == {(0, 50), (1, 40)}


def test_brackets_and_escapes_in_names_do_not_split_events(read):
    awkward = ['}, {"ph": "X"}]', 'a\\"}', "ends in \\", "", "é[["]
    trace = read(kineto(event("kernel", name, 10 + n, 1, 0) for n, name in enumerate(awkward)))
    assert names(trace.ops) == [name or "[unnamed kernel]" for name in awkward]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_other_encodings(read, encoding):
    assert len(read(kineto().decode().encode(encoding)).ops) == 2


def test_a_bare_list_and_facts_after_the_events(read):
    assert len(read(json.dumps(list(launches(2))).encode()).ops) == 2
    assert read(kineto()[:-1] + b', "distributedInfo": {"rank": 2}, "traceName": "C:\\Users\\x"}').capture.rank == 2


@pytest.mark.parametrize("flaw", [b'"GB/s": inf', b'"group": ', b'"file": "C:\\users\n\xff"'])
def test_kinetos_known_slips_lose_nothing(read, flaw):
    trace = read(kineto().replace(b'"stream": 7', flaw + b', "stream": 7'))
    assert (len(trace.ops), codes(trace)) == (2, [])


def test_an_unreadable_kernel_is_counted(read):
    trace = read(kineto().replace(b'"scale"', b'"sc"al"e"', 1))
    assert len(trace.ops) == 1
    assert (trace.notices[0].code, trace.notices[0].count, trace.notices[0].lossy) == ("unreadable-events", 1, True)


def test_a_truncated_file_is_lossy_or_refused(read):
    data = kineto(launches(10))
    trace = read(data[: len(data) // 2])
    assert (len(trace.ops), trace.notices[0].code, trace.notices[0].lossy) == (4, "truncated", True)
    with pytest.raises(InputError, match="truncated"):
        read(data[:100])


def test_concatenated_traces_are_refused(read):
    with pytest.raises(InputError, match="events after the end"):
        read(kineto() + kineto())


@pytest.mark.parametrize("data", [b'{"name": "app"}', b'{"traceEvents": [{"ph": "X", "cat": "v8"}]}', b"[]"])
def test_other_json_is_no_profile(read, data):
    with pytest.raises(NotAProfile):
        read(data)


def test_the_old_autograd_profiler_is_named(read):
    with pytest.raises(InputError, match="old autograd profiler"):
        read(json.dumps([{"name": "add", "ph": "X", "ts": 1, "dur": 1, "pid": "CPU functions"}]).encode())


def test_a_log_that_starts_with_json_is_still_text(read):
    assert read(b'{"loss": 0.5}\n' + KERNEL_SUMMARY).ops.count.sum() == 2


@pytest.mark.parametrize(
    ("extra", "limit"),
    [("[" * 70 + "]" * 70, "json_depth"), (json.dumps("n" * 200), "name_length")],
)
def test_limits(read, extra, limit):
    with pytest.raises(InputError, match=limit):
        read(kineto().replace(b'"scale"', extra.encode()), name_length=100)


def test_an_event_without_end_is_not_held_for_ever(read):
    with pytest.raises(InputError, match="line_length"):
        read(b'{"traceEvents": [{"name": "' + b"n" * 20_000, line_length=100)


@pytest.mark.parametrize("spell", [float, str])
def test_whole_numbers_that_a_script_rewrote(read, spell):
    numbers = {"device": spell(1), "stream": spell(8), "correlation": spell(9), "grid": [spell(n) for n in (4, 2, 1)]}
    events = [
        event("cuda_runtime", "cudaLaunchKernel", 1000, 5, spell(40), spell(41), correlation=spell(9)),
        event("KERNEL ", "scale", 1010, 2, spell(1), spell(8), **numbers),
    ]
    device = {"id": spell(1), "name": "G", "computeMajor": spell(9), "computeMinor": spell(0), "numSms": spell(132)}
    trace = read(kineto(events, deviceProperties=[device]))
    ops = trace.ops
    assert (ops.device[0], ops.stream[0], ops.blocks[0], ops.launch[0], trace.calls.thread[0]) == (1, 8, 8, 0, 41)
    assert trace.capture.gpus == {1: Gpu("G", (9, 0), 132)}


@pytest.mark.parametrize(
    ("direction", "source", "target", "kind", "memory"),
    [
        ("HtoD", "pageable", "device", Kind.HTOD, Memory.PAGEABLE),
        ("HtoA", "pinned", "array", Kind.HTOD, Memory.PINNED),
        ("DtoH", "device", "pinned", Kind.DTOH, Memory.PINNED),
        ("HtoD", "managed", "device", Kind.HTOD, Memory.UNKNOWN),
        ("DtoD", "device", "device", Kind.DTOD, Memory.UNKNOWN),
        ("PtoP", "device", "device", Kind.PEER, Memory.UNKNOWN),
        (9, "pageable", "pinned", Kind.OTHER_COPY, Memory.UNKNOWN),  # host to host, which PyTorch leaves as a number
    ],
)
def test_the_cupti_monitor_describes_copies_in_their_arguments(tmp_path, direction, source, target, kind, memory):
    arguments = {"copy kind": direction, "src kind": source, "dst kind": target, "bytes": 64}
    ops = load(write(tmp_path / "t", kineto([event("gpu_memcpy", "Memcpy", 5, 2, 0, **arguments)]))).ops
    assert (ops.kind[0], ops.memory[0], ops.bytes[0]) == (kind, memory, 64)
