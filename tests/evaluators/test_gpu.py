import itertools
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from network_files import normal, write_steps
from support import TINY_CFG, write, write_onnx
from torch import nn

from dse import InputError
from dse.core.space import Space
from dse.evaluators.energy.technology import find_technology
from dse.evaluators.gpu.device import find_device
from dse.evaluators.gpu.latency import model_latency
from dse.evaluators.gpu.response import Gpu, Partition, Tenant, queued
from dse.evaluators.gpu.splits import Splits
from dse.evaluators.gpu.workload import Layer, Workload, workload_of
from dse.evaluators.networks.reading import read_network
from dse.evaluators.perception.architecture import SIZES

HEAVY = Workload((Layer(512 * 64 * 64, 512 * 64 * 64, 512, 512, 1, (3, 3), 1, (64, 64)),), half=True, weight_bytes=2)
COPY = Workload((Layer(10**8, 10**8),))


def device(name):
    return find_device(name, Path())


def gpu(name):
    return Gpu(device(name), find_technology("7nm", Path()))


def share(name, kind, value):
    return next(share for share in device(name).shares(kind) if share.value == value)


def maximal_layouts(profiles):
    """Every placement of instances to which no further one can be added, as names with their first slices."""
    places = [(p.name, start, set(range(start, start + p.length))) for p in profiles for start in p.starts]

    def extend(first, taken):
        if all(taken & covered for _, _, covered in places):
            yield []
        for index, (name, start, covered) in enumerate(places[first:], first):
            if not taken & covered:
                yield from ([(name, start), *rest] for rest in extend(index + 1, taken | covered))

    return list(extend(0, set()))


def test_mig_has_the_published_layouts():
    for name in ("a100", "h100"):
        profiles = device(name).mig.profiles
        layouts = maximal_layouts([profiles[0], *profiles[2:]])
        assert (len(layouts), len(maximal_layouts(profiles))) == (19, 78)
        assert len({tuple(sorted(name for name, _ in layout)) for layout in layouts}) == 14
    assert len(maximal_layouts(device("a30").mig.profiles)) == 5


@pytest.mark.parametrize(("name", "count"), [("a100", 77), ("a30", 9)])
def test_just_the_published_sets_of_instances_fit(name, count):
    shares = device(name).shares("mig")
    sets = (each for size in range(1, 9) for each in itertools.combinations_with_replacement(shares, size))
    assert sum(map(device(name).fits, sets)) == count


def test_sm_partitions_follow_the_architecture():
    assert [share.sms for share in device("orin").shares("sm")] == [4, 6, 8, 10, 12, 14, 16]

    def fits(*counts):
        return device("h100").fits([share("h100", "sm", count) for count in counts])

    assert fits(8, 16, 24, 84) and fits(132) and fits(8, 64)
    assert not fits(8, 84) and not fits(12, 12, 108) and not fits(64, 72)


@pytest.mark.parametrize(("name", "kind"), [("orin", "sm"), ("a30", "mig"), ("a40", "vgpu")])
def test_each_legal_split_has_exactly_one_design(name, kind):
    splits = Splits(device(name), "abc")
    specs = splits.parameters()
    found = [splits.groups(design) for design in Space(specs) if design.get("kind", kind) == kind]
    spelt = [frozenset((share.value, "".join(names)) for share, names in groups) for groups in found if groups]
    groupings = [["abc"], ["ab", "c"], ["ac", "b"], ["a", "bc"], ["a", "b", "c"]]
    expected = {
        frozenset(zip((share.value for share in shares), grouping, strict=True))
        for grouping in groupings
        for shares in itertools.product(device(name).shares(kind), repeat=len(grouping))
        if device(name).fits(shares)
    }
    assert len(spelt) == len(expected) and set(spelt) == expected


def test_proportional_splits():
    def sms(name, kind, **weights):
        return {"".join(sorted(n)): s.sms for s, n in Splits(device(name), weights).proportional(kind, weights)}

    assert sms("a100", "sm", a=1, b=1, c=1) == {"a": 36, "b": 36, "c": 36}
    assert sms("orin", "sm", a=200, b=100, c=1, d=1) == {"a": 8, "b": 4, "cd": 4}
    assert sms("a30", "mig", a=5, b=2, c=2) == {"a": 28, "b": 14, "c": 14}


def test_the_model_meets_its_closed_forms():
    a100 = device("a100")
    peak_ms = 2 * HEAVY.multiply_adds / (312e12 * 0.35) * 1000
    assert model_latency(HEAVY, a100, 64, 1).compute == pytest.approx(peak_ms * 108 / 64)  # 512 blocks in 8 full waves
    assert model_latency(HEAVY, a100, 72, 1).total == model_latency(HEAVY, a100, 64, 1).total
    assert model_latency(COPY, a100, 108, 0.5).memory == pytest.approx(8e8 / (1555e9 * 0.75 * 0.5) * 1000)
    tiny = workload_of(SIZES["c"].chain(1080).graph)
    few, all = (model_latency(tiny, a100, sms, 1) for sms in (14, 108))
    assert few.bound == "launch" and few.total < 1.1 * all.total


def test_what_each_kind_of_split_shares():
    copy, heavy = Tenant("copy", COPY, 0.5, 1), Tenant("heavy", HEAVY, 10, 10)

    def service(kind, value, neighbour):
        own = Partition(share("a100", kind, value), (Tenant("own", COPY, 10, 10),))
        return gpu("a100").respond([own, Partition(own.share, (neighbour,))])["own"].service_ms

    assert service("mig", "3g.20gb", copy) == service("mig", "3g.20gb", heavy)
    assert service("sm", 54, copy) == pytest.approx(2 * service("sm", 54, heavy), rel=0.02)
    guest = gpu("a40").respond([Partition(share("a40", "vgpu", 12), (heavy,))])["heavy"]
    assert guest.service_ms < 2 and guest.slices_ms == 6 and guest.load == pytest.approx(4 * guest.service_ms / 10)
    big = (Tenant("big", Workload(COPY.layers, batch=4), 10, 10),)
    assert [gpu("a100").holds([Partition(share("a100", "mig", n), big)]) for n in ("1g.5gb", "1g.10gb")] == [
        False,
        True,
    ]


@given(st.lists(st.tuples(st.integers(1, 9), st.integers(10, 60), st.integers(0, 9)), min_size=1, max_size=4))
def test_no_simulated_queue_waits_longer_than_the_bound(tenants):
    waits, load = queued([service for service, _, _ in tenants], [period for _, period, _ in tenants])
    free = 0
    for arrival, index in sorted(
        (t, i) for i, (_, period, first) in enumerate(tenants) for t in range(first, 900, period)
    ):
        assert load > 1 or free - arrival <= waits[index]
        free = max(free, arrival) + tenants[index][0]


def test_workloads_count_what_their_networks_do():
    graph = read_network(write("tiny.cfg", TINY_CFG)).graph
    assert workload_of(graph).multiply_adds == graph.multiply_adds
    assert workload_of(SIZES["b"].chain(1080).graph).stored_bytes == 4 * SIZES["b"].parameters(1080)
    module = nn.Sequential(nn.Conv2d(4, 8, 3, 2, groups=2), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(96, 5))
    workload = workload_of(read_network(write_onnx(module, (1, 4, 13, 17))).graph)
    assert [layer.multiply_adds for layer in workload.layers] == [6 * 8 * 8 * 18, 0, 96 * 5]
    with pytest.raises(InputError, match="ConvTranspose"):
        workload_of(read_network(write_onnx(nn.ConvTranspose2d(1, 1, 2), (1, 1, 4, 4))).graph)
    assert np.isclose(COPY.memory_mib, 1.6e9 / 2**20)


def test_a_batch_of_weight_matrices_and_an_unfused_function_are_charged():
    steps = [("MatMul", [None, normal(5, 4, 3)], {}), ("Exp", [None], {})]
    graph = read_network(write_steps([5, 2, 4], steps)).graph
    product, exponential = workload_of(graph).layers
    assert (product.weights, product.multiply_adds, exponential.reads) == (60, graph.multiply_adds, 30)


def test_a_users_device():
    text = "sms = 8\nfp32_tflops = 2\nfp16_tflops = 17\nbandwidth_gb_s = 102\nmemory_mib = 8192\npower_w = 25\n"
    write("nano.toml", f"\ufeff{text}idle_w = 5\nlaunch_us = 10\r\nsm = {{ least = 4, step = 2 }}\n")
    assert [share.sms for share in device("nano.toml").shares("sm")] == [4, 6, 8]
    write("nano.toml", text)
    with pytest.raises(InputError, match=r"nano\.toml: idle_w: this key is required"):
        device("nano.toml")
