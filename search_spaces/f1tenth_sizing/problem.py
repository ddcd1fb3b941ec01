"""The entry point of the problem `f1tenth_sizing`."""

from functools import partial

from dse.problem import Metric, Problem
from dse.search_spaces.f1tenth_sizing.graph import Graph
from dse.search_spaces.f1tenth_sizing.sections import sections
from dse.search_spaces.f1tenth_sizing.sensitivity import orderings, relative_errors
from dse.study.definition import Study

METRICS = (
    Metric("memory_kb", "kB", "measured", "the three networks' weights and biases, in units of 1,000 bytes."),
    Metric("avg_deviation_m", "m", "simulated", "distance from the ideal car, averaged over time and starts."),
    Metric("max_deviation_m", "m", "simulated", "each start's largest distance from the ideal car, averaged."),
    Metric("worst_deviation_m", "m", "simulated", "the largest distance from the ideal car in any start."),
    Metric("min_clearance_m", "m", "simulated", "the least gap between the car's body and a wall in any start."),
    Metric("collisions", "starts", "simulated", "the number of starts from which the car touches a wall."),
)


_WORST_SCENARIO = Metric("worst_scenario_deviation_m", "m", "simulated", "avg_deviation_m in the worst scenario.")


def build(study: Study) -> Problem:
    graph = Graph(study)
    sizes = {component: {"ordered": names} for component, names in graph.sizes.items()}
    return Problem(
        stages=graph.drive,
        parameters={**sizes, **{name: spec for name, spec in study.parameters.items() if name not in sizes}},
        merged=True,
        metrics=[*METRICS, *[_WORST_SCENARIO] * (len(graph.scenarios) > 1)],
        known=graph.candidates.known,
        preflight=[*graph.ideals, *(graph.obtain(component, file, 0) for component, file in graph.files)],
        sensitivity=partial(orderings, graph),
        errors=partial(relative_errors, graph),
        report=partial(sections, graph),
        files=graph.onnx_files,
        identity={
            "a track": [track.args for track in graph.tracks],
            "an ONNX file": [file.model for _, file in graph.files],
        },
    )
