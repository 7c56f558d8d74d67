import pytest

import traceanalyzer
from tests.handmade import GEMM, RELU, check, reported
from tests.host_evidence import STALL, Watched
from traceanalyzer.trace import Kind
from traceanalyzer.trace.host_tables import Origin

POLL = ("os_calls", "poll")


def analyzed(job):
    return traceanalyzer.analyze(job.trace())


def advice(job, rule="input-stall"):
    first = reported(analyzed(job))[rule].advice[0]
    return f"{first.text} {first.code}"


def test_workers_that_fill_the_cpus_need_more_cpus():
    job = Watched(machine_cpus=64).loop(POLL).workers(4, cpus=2)
    host = analyzed(job).to_dict()["host"]
    assert (host["cpus"], host["workers"]) == (2, 4)
    assert "2 of the machine's 64 CPUs" in advice(job) and "num_workers" not in advice(job)


def test_busy_workers_with_cpus_to_spare_need_more_workers():
    job = Watched(machine_cpus=64).loop(POLL).workers(2, cpus=64)
    assert analyzed(job).to_dict()["host"]["cpus"] is None  # it ran on two, and nothing shows that it had no more
    assert "# An IterableDataset gets no extra workers, because" in advice(job)
    assert advice(job).endswith("num_workers=16 if indexed else 2)")  # the copies are pinned already


def test_more_workers_stay_within_the_allotted_cpus():
    advised = advice(Watched(allotted_cpus=6).loop(POLL).workers(2, cpus=6))
    assert "num_workers=6 if" in advised and "only 6 CPUs, so request more" in advised


@pytest.mark.parametrize("call", ["poll", "sem_wait"])
def test_a_wait_for_a_batch_while_workers_run_is_a_wait_for_them(call):
    hot = analyzed(Watched().loop(("os_calls", call)).workers(2, cpus=64)).to_dict()["host"]["hot"]
    assert hot[0]["name"] == f"waiting for a loader's worker ({call})"


def test_a_read_beside_busy_workers_is_not_blamed_on_storage():
    assert "local SSD" not in advice(Watched().loop(("os_calls", "read")).workers(2, cpus=64))


def test_idle_workers_may_lack_cpus_as_well_as_data():
    assert "ask for more CPUs" in advice(Watched().loop(POLL).workers(4, cpus=64, busy=0.1))


def test_a_loader_that_has_workers_is_not_told_to_get_some():
    loader = ("ranges", "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__")
    advised = advice(Watched().loop(loader, ("frames", "queues.py(9): get")))
    assert "collate_fn" in advised and "pin_memory" not in advised


def test_python_samples_show_a_loader_without_workers():
    stack = "dataloader.py(7): __next__;dataloader.py(9): _next_data;fetch.py(5): fetch;data.py(2): crop"
    assert "has no workers" in advice(Watched().loop(("stacks", stack, {"origin": Origin.PYTHON_SAMPLE})))


@pytest.mark.parametrize(
    "job", [Watched().loop(POLL).workers(4, cpus=64, busy=0.1), Watched().loop(("os_calls", "read"))]
)
def test_waiting_for_files_needs_faster_storage(job):
    assert "local SSD" in advice(job)


def test_a_loader_without_workers_gets_some():
    job = Watched().loop(("ranges", "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"))
    assert analyzed(job).to_dict()["host"]["workers"] == 0
    assert "has no workers" in advice(job)


def test_the_rhythm_of_stalls_suggests_the_workers():
    job = Watched().loop(steps=34, every=8, stall=5000)
    assert "likely has at least 8 workers" in advice(job) and "num_workers=16" in advice(job)


def test_with_timing_alone_the_cause_is_likely_and_the_number_of_workers_unknown():
    result = analyzed(Watched().loop())
    finding = reported(result)["input-stall"]
    assert "likely waiting for the next batch" in result.verdict.text and "likely" in finding.summary
    assert "num_workers=N" in finding.advice[0].code and "traceanalyze record" in finding.summary
    assert result.to_dict()["host"] == {"cpus": None, "workers": None, "hot": []}


@pytest.mark.parametrize(
    ("during", "said", "advised"),
    [
        (("os_calls", "fsync"), "writing files", "Write less often"),
        (("stacks", "gc_collect_main"), "collecting garbage", "gc.freeze()"),
        (("ranges", "Optimizer.step#Adam.step"), "running the optimizer", "fused already"),
    ],
)
def test_other_work_is_named_and_gets_its_own_advice(during, said, advised):
    job = Watched().loop(during, stall=2000)
    result = analyzed(job)
    assert [finding.rule for finding in result.findings] == ["host-stall"]
    assert f"while the host is {said}" in result.verdict.text and said in result.findings[0].summary
    assert advised in advice(job, "host-stall")


def test_an_optimizer_between_a_download_and_an_upload_runs_on_the_cpu():
    job = Watched()
    for _ in range(8):
        job.train()
        job.copy(Kind.DTOH, *job._slot(100, 0, 7), size=2**22)
        job.sync()
        job.range("Optimizer.step#CPUAdam.step", job.now, job.now + STALL)
        job.now += STALL
    assert "Keep the optimizer on the GPU" in advice(job, "host-stall")


def test_a_backtrace_names_the_caller_of_a_sync():
    job = Watched()
    for _ in range(8):
        job.forward(length=20)
        start = job.now
        job.sync()
        job.add("stacks", "_local_scalar_dense_cuda", start, job.now - 2, origin=Origin.CUDA_CALL)
        job.now += 150
    assert reported(analyzed(job))["host-sync"].evidence["Called from"] == "_local_scalar_dense_cuda"


def launching(kernel_us, call_us, **capture):
    """Each kernel starts 8 µs into its launch call, and the next call follows 30 µs after the kernel."""
    job = Watched(**capture)
    for index, name in enumerate([GEMM, RELU, "softmax", "argmax"] * 12):
        at = 1000 + index * (kernel_us + 40)
        job.kernel(name, at + 8, at + 8 + kernel_us, (at, at + call_us))
    return analyzed(job)


SET = {"CUDA_LAUNCH_BLOCKING": "1"}


def test_launches_that_outlast_their_kernels_block():
    result = launching(40, 50)
    assert [finding.rule for finding in result.findings] == ["launch-blocking"]
    assert result.findings[0].saving.high == pytest.approx(0.5, abs=0.05)  # 40 µs of each 80 overlap
    assert check(result, "short-kernels").status == "skipped"


@pytest.mark.parametrize("variables", [None, SET], ids=["unknown", "overridden by the script"])
def test_slow_launches_that_return_before_their_kernels_end_do_not(variables):
    result = launching(40, 45, variables=variables)
    assert check(result, "launch-blocking").status == "passed"
    assert "short-kernels" in reported(result)


@pytest.mark.parametrize(
    ("variables", "status"), [(SET, "fired"), ({"CUDA_LAUNCH_BLOCKING": "0"}, "passed"), (None, "skipped")]
)
def test_where_kernels_are_too_short_to_tell_the_variable_decides(variables, status):
    assert check(launching(3, 12, variables=variables), "launch-blocking").status == status


def test_a_real_jobs_pause_after_its_syncs_is_named(corpus):
    finding = reported(traceanalyzer.analyze(corpus / "nsys/cupy-power-iteration-t4-io.sqlite"))["host-stall"]
    assert "writing files" in finding.summary
    assert [place.name for place in finding.where] == ["IO #"]


def test_a_real_job_that_is_short_of_cpus(corpus):
    host = traceanalyzer.analyze(corpus / "nsys/mnist-cnn-2-workers.sqlite").to_dict()["host"]
    assert (host["cpus"], host["workers"], host["hot"][0]["name"]) == (2, 2, "waiting for a loader's worker (poll)")
