import json
import tracemalloc

import numpy as np
import pytest
from openpyxl import Workbook
from support import write

import dse
from dse.core.traces.reading import read_trace

BENCHMARK_CSV = """2026-01-01T00:00:00+00:00
Load Average: 1.94, 1.48, 1.34
name,iterations,real_time,cpu_time,time_unit,label,error_occurred,error_message
"BM_net",1,45,44,us,,,
"BM_net",1,60,59,us,,,
"BM_net_mean",2,52.5,51.5,us,,,
"BM_net_stddev",2,10.6,10.6,us,,,
"""
HISTOGRAM = """# Histogram
000000 000000\t000000\t000000
000001 000700\t000002\t000702
000002 000003\t000005\t000008
# Min Latencies: 00001 00001
# Histogram Overflows: 00000 00004 00004
# Thread 1: 00117 00118 00394 00425
"""
VERBOSE = (
    "Thread 0 Interval: 1000\n       0:       0:      45\n       1:       0:       7\n       0:       1:      60\n"
)


def read(text, column=None, name="t.txt"):
    trace = read_trace(write(name, text if isinstance(text, str) else json.dumps(text)), column)
    if trace.counts is None:
        return trace.times.tolist(), trace.unit
    return dict(zip(trace.times.tolist(), trace.counts.tolist(), strict=True)), trace.unit


def benchmark_json(**changes):
    run = {"name": "BM_net", "run_type": "iteration", "iterations": 1, "cpu_time": 1, "time_unit": "ms", **changes}
    mean = {**run, "name": "BM_net_mean", "run_type": "aggregate", "real_time": 2.5}
    return {"context": {}, "benchmarks": [{**run, "real_time": 2}, {**run, "real_time": 3}, mean]}


@pytest.mark.parametrize(
    "text",
    [
        "1.5\n2\n3.25\n",
        "\ufeffBoard A, run 3\r\n\r\ntime (us)\r\n 1.5 \r\n\r\n2\r\n3.25",
        "# a comment\n1,5\n2\n3,25\n",
        "run,time\n0,1.5\n1,2\n2,3.25\n",
        "run, time\n0, 1.5\n1, 2\n2, 3.25\n",
        "Run;Zeit\n1;1,5\n2;2\n3;3,25\n",
        "1\t1.5\n2\t2\n3\t3.25\n",
        "task,us\nacas,1.5\nacas,2\nacas,3.25\n",
        "task,us\nacas,1.5\nacas,2\nacas,3.25\nTotal,6.75\n",
        "task,us\nMean,1.5\nMean,2\nMean,3.25\n",
        "run,us\n1,1.5\n2,2\n3,3.25\nAverage,2.25\n",
        "unit,time\necu,1.5\necu,2\necu,3.25\n",
        ",0\n0,1.5\n1,2\n2,3.25\n",
        "Zeit\n1,5\n2,0\n3,25\n",
        "1.5,\n2,\n3.25,\n",
        "1,500\n2\n3,25\n",
        "0 1.5\n1 2\n2 3.25\n",
        "0 1,5\n1 2,0\n2 3,25\n",
        "Board 2\n# run  time (ms)\n  1   1.5\n  2   2\n  3   3.25\n",
        "10:00:01,1.5\n10:00:02,2\n10:00:03,3.25\n",
        "count,time\n1,1.5\n2,2\n3,3.25\n",
    ],
)
def test_traces_as_people_save_them(text):
    assert read(text, name="tr ace é.csv")[0] == [1.5, 2, 3.25]


@pytest.mark.parametrize("separator", " ,")
def test_enough_row_numbers_are_not_a_numbers_first_digits(separator):
    assert read("".join(f"{row}{separator}{500 + row % 3}\n" for row in range(1, 13)))[0] == [501, 502, 500] * 4


@pytest.mark.parametrize(
    ("text", "times", "unit"),
    [
        ("45 us\n60us\n", [45, 60], "us"),
        ("1.5 ms\n900 \u00b5s\n0.002 s\n", [1500, 900, 2000], "us"),
        ("1,5 ms\n2 ms\n", [1.5, 2], "ms"),
        ("0 45 ns\n1 2 us\n2 47 ns\n", [45, 2000, 47], "ns"),
        ("Time [ms]\n2\n500 us\n", [2, 0.5], "ms"),
        ("time,unit\n2,ms\n500,us\n", [2000, 500], "us"),
        ("812 cycles\n830 cycles\n", [812, 830], "cycles"),
        ("frames_per_s\n30\n31\n", [30, 31], None),
    ],
)
def test_units(text, times, unit):
    assert read(text) == (times, unit)


def test_hyperfine(caplog):
    results = [{"command": "./a", "mean": 9, "times": [0.5, 0.25]}, {"command": "./b", "times": [1], "exit_codes": [2]}]
    assert read({"results": results[:1]}) == read({"results": results}, "./a") == ([0.5, 0.25], "s")
    assert not caplog.text
    assert read({"results": results}, "./b") == ([1], "s") and "1 of the runs failed" in caplog.text


def test_google_benchmark_without_its_aggregates():
    assert read(BENCHMARK_CSV) == read(BENCHMARK_CSV, "real_time") == ([45, 60], "us")
    assert read(BENCHMARK_CSV, "cpu_time") == read(BENCHMARK_CSV, "BM_net:cpu_time") == ([44, 59], "us")
    assert read(BENCHMARK_CSV + '"BM_running_mean",1,7,6,ns,,,\n', "BM_running_mean") == ([7], "ns")
    assert read(benchmark_json()) == ([2, 3], "ms")


def test_cyclictest():
    assert read(VERBOSE, "thread 0") == read(VERBOSE, "0") == ([45, 60], "us")
    assert read(HISTOGRAM, "thread 0") == ({0: 0, 1: 700, 2: 3}, "us")
    document = {"resolution_in_ns": 1, "thread": {"0": {"histogram": {"100": 1, "33": 4}, "cycles": 5}}}
    assert read(document) == ({33: 4, 100: 1}, "ns")


@pytest.mark.parametrize(
    "text",
    ["latency_us,count\n0,0\n1,9\n2,4\n", "Frequency;Time (us)\n4;2\n9;1\n0;0\n", "us  samples\n0 0\n1 9\n2 4\n"],
)
def test_a_table_of_counts_is_a_histogram(text):
    assert read(text) == ({0: 0, 1: 9, 2: 4}, "us")


def test_a_column_of_averages_is_not_taken_silently(caplog):
    assert read("mean_ms\n4\n5\n")[0] == [4, 5] and "averages" in caplog.text


@pytest.mark.parametrize(
    ("text", "offered"),
    [
        ("5\t70\n9\t80\n", {"column 1": [5, 9], "column 2": [70, 80]}),
        ("5.5 70\n9.5 80\n", {"column 1": [5.5, 9.5], "column 2": [70, 80]}),
        ("t,t\n5,70\n9,80\n", {"column 1": [5, 9], "column 2": [70, 80]}),
        (",cold,warm\n0,9,4\n1,8,3\n2,7,5\n", {"cold": [9, 8, 7], "warm": [4, 3, 5]}),
        ("time,count\n5,7\n9,7\n6,7\n", {"time": [5, 9, 6]}),
        ("0\t0\n1\t90\n2\t1\n", {"column 2": [0, 90, 1]}),
        (VERBOSE, {"thread 0": [45, 60], "thread 1": [7]}),
        (BENCHMARK_CSV + '"BM_b",1,7,6,us,,,\n', {"BM_net": [45, 60], "BM_b": [7]}),
        ({"results": [{"command": "a", "times": [t]} for t in (1, 2)]}, {"column 1": [1], "column 2": [2]}),
    ],
)
def test_every_column_that_a_message_offers_can_be_chosen(text, offered):
    with pytest.raises(dse.InputError, match=f"--column from {', '.join(offered)}$"):
        read(text)
    assert {name: read(text, name)[0] for name in offered} == offered


def test_a_workbook_and_a_chosen_column():
    book = Workbook()
    for row in (["Timing", 2026], [], ["cold", "warm"], [9, 4], [7.5, 3]):
        book.active.append(row)
    book.save("t.xlsx")
    assert dse.wcet("t.xlsx", column="Warm").observed_max == 4


@pytest.mark.parametrize(
    ("text", "column", "message"),
    [
        ("", None, "no numbers"),
        ("1.5\nfast\n2\n", None, "line 2.*'fast'"),
        ("1.5x\n2\n3\n", None, "line 1.*'1.5x'"),
        ("1.5\nnan\n2\n", None, "line 2.*no value"),
        ("run,us\n0,n/a\n1,7.5\n2,3\n", None, "line 2.*no value"),
        ("run,us\n0,\n1,\n2,\n", None, "counts its rows"),
        ("1.5\n-2\n", None, "sample 2"),
        ("1065,3196\n1070,2900\n", None, "one number or two"),
        ("1 106\n2 110\n3 1200\n", None, "line 1.*one number or several"),
        ("0,741\n1,1054\n2,980\n", None, "one number or two"),
        ("run;us\n1;1.500\n2;2\n3;4\n", None, "line 2.*1.5 or 1500"),
        ("cold,warm\n1,2\n", "hot", "'hot' is missing.*cold, warm"),
        ("45 us\n60\n", None, "line 2.*unit"),
        ("45 us\n60 cycles\n", None, "cannot be converted"),
        ("time,unit\n2,ms\n3,kg\n", None, "line 3.*'kg'"),
        ("us,count\n1,9\n2,4\n", "count", "counts runs.*from us"),
        ("us,count\n1,0.7\n2,0.3\n", None, "whole numbers"),
        ("us,latency_count\n0,0\n1,9\n2,4\n", None, "histogram"),
        ("us,count\n1,0\n2,0\n", None, "empty"),
        ("range,count\n10-20,50\n20-30,70\n", None, "line 2.*'10-20'"),
        ("range,count\nshort,50\nlong,70\n", None, "histogram"),
        ("command,mean,stddev,median,user,system,min,max\na,2,1,2,1,1,1,3\n", "max", "--export-json"),
        (BENCHMARK_CSV.replace('net",1,', 'net",100,'), None, "mean of 100 iterations"),
        (BENCHMARK_CSV.replace('"BM_net"', "#"), None, "only aggregates"),
        (BENCHMARK_CSV + '"BM_b",,,,,,true,"no device"\n', "BM_b", "did not run: no device"),
        ("Benchmark   Time   CPU   Iterations\nBM_net   94 us   92 us   1000\n", None, "--benchmark_out"),
        (json.dumps(benchmark_json(iterations=8)), None, "mean of 8 iterations"),
        (HISTOGRAM, None, "from thread 0, thread 1$"),
        (HISTOGRAM, "thread 1", "4 latencies overflowed"),
        (HISTOGRAM.partition("# Min")[0], None, "cut short"),
        (VERBOSE + "       0:       2", "0", "line 5"),
        ("T: 0 (20373) P: 0 I:500 C:    600 Min:     50 Act:   89 Avg:   96 Max:    3078\n", None, "with -v"),
        ('{"results": [', None, "not valid JSON"),
        ('{"results": [{"times": [1]}]}', None, "lacks the key 'command'"),
        ('{"results": [{"command": "a", "times": ["x"]}]}', None, "wrong kind"),
        ('{"times": 3}', None, "nor the JSON of"),
    ],
)
def test_bad_traces_are_named(text, column, message):
    with pytest.raises(dse.InputError, match=message):
        dse.wcet(write("t.txt", text), column=column)


def test_memory_is_a_small_multiple_of_the_samples():
    times = np.random.default_rng(0).integers(1000, 2000, 30_000)
    file = write("t.csv", "run,us\n" + "".join(f"{run},{time}\n" for run, time in enumerate(times)))
    tracemalloc.start()
    try:
        trace = read_trace(file)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert np.array_equal(trace.times, times) and peak < 4 * times.nbytes
