import numpy as np
import pytest

from tests.handmade import GEMM, RELU, US, Driven, Hand, reported
from tests.programs import AUTOGRAD, Torch, training
from traceanalyzer.measure.features.syncs import measure_syncs
from traceanalyzer.measure.program.regions.labels import Label, of_frame
from traceanalyzer.wording import regions as words

STEP = ("ProfilerStep", "train.py(10): step")


def gpu_us(regions):
    return {region.path: region.gpu_ns / US for region in regions}


def test_gradients_go_to_the_backward_pass_and_to_their_forward_module(tmp_path):
    regions = training().analyze(tmp_path).regions
    times = gpu_us(regions)
    assert times[STEP] == 2200
    assert times[*STEP, "Attention", "aten::linear", "aten::mm"] == 400
    assert times[*STEP, "backward"] == 1400
    assert times[*STEP, "backward", "Attention", "MmBackward0", "aten::mm"] == 800
    assert times[*STEP, "backward", "Mlp"] == 600
    assert {(region.calls, region.launches) for region in regions if region.name == "backward"} == {(1, 2)}


def test_idle_time_goes_to_the_line_that_the_host_was_in(tmp_path):
    result = training().analyze(tmp_path)
    (log,) = (region for region in result.regions if region.name == "train.py(30): log")
    assert (log.kind, log.gpu_ns, log.idle_ns) == ("line", 0, 3002 * US)
    assert reported(result)["host-stall"].where[0].name == "train.py(30): log"
    assert words.parts(result.regions, " a step", str, 110) == (
        "per step: Attention 400 µs busy, Mlp 400 µs busy, backward 1.40 ms busy, train.py(30): log 3.00 ms idle"
    )
    assert words.parts(result.regions, " a step", str) == (
        "per step: Attention 400 µs busy, backward 1.40 ms busy, train.py(30): log 3.00 ms idle"
    )
    assert words.parts(result.regions, "", str, 60) == "backward 1.40 ms busy, train.py(30): log 3.00 ms idle"


def test_blocking_calls_are_placed_in_the_users_function_and_not_the_librarys(tmp_path):
    torch = Torch()
    for _ in torch.steps():
        with torch.frame("train.py(5): forward"):
            for _ in range(40):
                torch.kernel(4)
        for _ in range(20):
            with torch.frame("train.py(9): score"), torch.frame("numpy/lib/f.py(7): mean"), torch.op("aten::item"):
                torch.kernel(30, RELU)
                torch.sync()
                torch.now += 30
    where = reported(torch.analyze(tmp_path))["host-sync"].where
    assert [(place.kind, place.name, place.share) for place in where] == [
        ("line", "train.py(9): score", 1),
        ("operator", "aten::item", 1),
    ]


def test_a_blocking_call_counts_by_the_idle_time_that_it_causes(tmp_path):
    torch = Torch()
    for _ in torch.steps():
        for function, calls, pause in (("often", 8, 0), ("costly", 2, 900)):
            for _ in range(calls):
                with torch.frame(f"train.py(1): {function}"):
                    torch.kernel(300)
                    torch.sync()
                torch.now += pause
    scope = torch.analyze(tmp_path).scope
    syncs = measure_syncs(scope)
    assert [place.name for place in scope.places.of_waits(syncs.start, syncs.end, syncs.call)] == [
        "train.py(1): costly"
    ]


def test_work_that_is_spread_over_small_ranges_is_placed_in_the_one_around_them(tmp_path):
    torch = Torch()
    for _ in torch.steps():
        with torch.range("encoder"):
            for name in "abcdefgh":
                with torch.range(name):
                    torch.kernel(100, RELU)
        with torch.range("head"):
            torch.kernel(900)
        torch.sync()
    scope = torch.analyze(tmp_path).scope
    (place,) = scope.places.of_ops(scope.kernels(lambda kernel: kernel.category == "elementwise"))
    assert (place.kind, place.name, place.share) == ("range", "encoder", 1)


def test_the_users_range_is_named_and_not_the_librarys_inside_it():
    hand = Hand().range("exchange", 0, 9).range("ncclGroupEnd", 1, 8).range("compute", 10, 19)
    scope = hand.kernel(RELU, 30, 100, (2, 5)).kernel(GEMM, 100, 400, (11, 15)).scope()
    assert [place.name for place in scope.places.of_ops(np.array([True, False]))] == ["exchange"]


def test_idle_time_outside_the_judged_steps_has_a_place_too(tmp_path):
    torch = Torch()
    for step in torch.steps(8):
        torch.kernel(100)
        with torch.frame("model.py(7): build"):
            torch.now += 0 if step else 500_000
        torch.kernel(100, RELU)
        torch.sync()
    scope = torch.analyze(tmp_path).scope
    assert not scope.steady[0]
    assert scope.places.of_idle(int(scope.ops.end[0]), int(scope.ops.start[1]))[0].name == "model.py(7): build"


def test_the_line_ends_at_a_function_that_launches_the_work_itself(tmp_path):
    torch = Torch()
    for _ in torch.steps():
        with torch.frame("run.py(1): replay"):
            with torch.frame("run.py(9): prepare"):
                torch.now += 100
            torch.kernel(900)
            torch.sync()
    assert words.parts(torch.analyze(tmp_path).regions, "", str) == "run.py(1): replay 900 µs"


def test_the_line_shows_idle_time_outside_all_ranges_and_never_a_steps_range_alone():
    hand = Hand().range("forward", 0, 9).range("backward", 10, 19).kernel(GEMM, 20, 120, (1, 5))
    hand.kernel(GEMM, 120, 320, (11, 15)).kernel(RELU, 2000, 2001, (1995, 2000))
    line = words.parts(hand.scope().regions, "", str)
    assert line == "forward 100 µs busy, backward 200 µs busy, elsewhere 1.68 ms idle"
    assert words.parts(Hand().range("step", 0, 9).kernel(GEMM, 20, 120, (1, 5)).scope().regions, "", str) is None


@pytest.mark.parametrize(("name", "expected"), [("backward pass", "backward pass"), ("compute", "backward")])
def test_the_autograd_thread_is_known_without_operators(name, expected):
    job = Driven(framework="pytorch")
    for _ in range(5):
        job.forward()
        began = job.now
        for kernel in ["loss_backward", *[GEMM] * 7]:
            job.launch(kernel, 100, thread=1)
        job.range(name, began, job.now)
        job.sync()
    assert [(region.name, region.gpu_ns) for region in job.scope().regions if "backward" in region.name] == [
        (expected, 800 * US)
    ]


def test_the_unnumbered_nodes_of_an_old_release_lie_within_their_step(tmp_path):
    torch = Torch()
    for _ in torch.steps():
        with torch.op("aten::mm"):
            torch.kernel(100)
        for node in ("MeanBackward1", "AddmmBackward", "CudnnConvolutionBackward"):
            with torch.on(AUTOGRAD), torch.op(node):
                torch.kernel(100, RELU)
        torch.sync()
    assert gpu_us(torch.analyze(tmp_path).regions)["ProfilerStep", "backward"] == 300


def test_another_threads_ranges_claim_nothing_of_the_main_threads():
    hand = Hand().range("train", 0, 50).range("logger", 0, 400, thread=2).range("load", 0, 400, thread=1)
    hand.kernel(GEMM, 10, 200, (1, 5)).kernel(RELU, 200, 300, (60, 65))
    hand.upload(20, 50, (10, 15), thread=1, stream=8)
    assert gpu_us(hand.scope().regions) == {("train",): 190, ("load",): 30, ("(no region)",): 100}


def test_a_gap_with_work_queued_belongs_to_that_work():
    hand = Hand().range("first", 0, 9).range("second", 10, 19).range("later", 20, 900)
    hand.kernel(GEMM, 30, 100, (1, 5)).kernel(RELU, 300, 400, (11, 15))
    assert {region.name: region.idle_ns for region in hand.scope().regions} == {"first": 0, "second": 200 * US}


@pytest.mark.parametrize("seed", range(30))
def test_children_never_outgrow_their_parent_and_the_roots_hold_all_time(seed):
    random, job = np.random.default_rng(seed), Driven(framework="pytorch")
    for _ in range(random.integers(1, 6)):
        for name in [GEMM, RELU, "relu_backward"] * 4:
            job.now += int(random.choice([0, 0, 90, 400]))
            job.launch(name, int(random.integers(1, 300)), stream=random.choice([7, 7, 8]), thread=random.integers(3))
    job.kernel(RELU, 1100, 1150)  # its launch is unknown
    job.range("main", 0, 2000, thread=job.calls[0]["thread"])
    for _ in range(40):
        start, name = random.integers(900, job.now), random.choice(["a", "b", "aten::mm", "MmBackward0"])
        job.range(str(name), start, start + random.integers(0, 3000), thread=random.integers(4))
    scope = job.scope()
    regions = scope.regions
    assert len({region.path for region in regions}) == len(regions) > 1
    for key in ("gpu_ns", "idle_ns", "launches"):
        for index, parent in enumerate(regions):
            children = [getattr(child, key) for child in regions if child.parent == index]
            assert 0 <= sum(children) <= getattr(parent, key) + 1e-9
    roots = [region for region in regions if region.parent is None]
    idle_ns = sum(ns for bucket, ns in scope.per_step.items() if bucket.startswith("idle"))
    gpu_ns = scope.total(scope.ops.duration, scope.steady)
    assert sum(root.gpu_ns for root in roots) == pytest.approx(gpu_ns, abs=len(roots))
    assert sum(root.idle_ns for root in roots) == pytest.approx(idle_ns, abs=len(roots))


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("/data/bob/net.py(3): f", Label("line", "net.py(3): f")),
        ("C:\\Users\\bob\\net.py(3): <module>", Label("line", "net.py(3): <module>")),
        ("../bob/net.py(3): f", Label("line", "net.py(3): f")),
        ("/opt/bob/lib/python3.11/site-packages/kornia/a.py(3): f", Label("line", "kornia/a.py(3): f", True)),
        ("/tmp/torchinductor_bob/c7/c7x.py(3): call", Label("line", "c7x.py(3): call", True)),
        ("datasets/bob/load.py(3): f", Label("line", "datasets/…/load.py(3): f", True)),
        ("nn.Module: Block_12", Label("module", "Block")),
        ("nn.Module: Conv2d_0", Label("module", "Conv2d", True)),
        ("torch/nn/modules/module.py(1743): _call_impl", None),
        ("<built-in method mm of type object at 0x7f>", None),
    ],
)
def test_a_frame_is_shown_without_the_users_folders(name, label):
    assert of_frame(name) == label


def test_the_hint_names_only_what_the_capture_lacks(tmp_path):
    torch = Torch()
    with torch.op("aten::mm"):
        torch.kernel(100)
    assert "with_stack=True and record_shapes=True" in words.capture_hint(torch.analyze(tmp_path).scope)
    assert words.capture_hint(training().analyze(tmp_path).scope) is None
    assert "put NVTX ranges" in words.capture_hint(Hand().kernel(GEMM, 10, 20, (1, 5)).scope())
    assert "traceanalyze record" in words.capture_hint(Hand().kernel(GEMM, 10, 20).scope())


def test_recorded_shapes_are_not_asked_for_again_where_a_graph_launches_the_work(tmp_path):
    torch = Torch()
    with torch.op("aten::view", [8, 8]):
        pass
    torch.kernel(100)
    assert "record_shapes" not in words.capture_hint(torch.analyze(tmp_path).scope)
