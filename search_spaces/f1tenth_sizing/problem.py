"""The entry point of the problem `f1tenth_sizing`."""

from functools import partial

from dse.problem import Metric, Problem
from dse.schema import parse
from dse.search_spaces.f1tenth_sizing.graph import Graph
from dse.search_spaces.f1tenth_sizing.sections import sections
from dse.search_spaces.f1tenth_sizing.sensitivity import orderings, relative_errors
from dse.search_spaces.f1tenth_sizing.settings import Settings, candidate_sizes
from dse.study.definition import Study

METRICS = (
    Metric("memory_kb", "kB", "measured", "the three networks' float32 weights and biases, in units of 1,000 bytes."),
    Metric("avg_deviation_m", "m", "simulated", "distance from the ideal car, averaged over time and starts."),
    Metric("max_deviation_m", "m", "simulated", "each start's largest distance from the ideal car, averaged."),
    Metric("worst_deviation_m", "m", "simulated", "the largest distance from the ideal car in any start."),
    Metric("min_clearance_m", "m", "simulated", "the least gap between the car's body and a wall in any start."),
    Metric("collisions", "starts", "simulated", "the number of starts from which the car touches a wall."),
)


def build(study: Study) -> Problem:
    settings = parse(Settings, study.settings, "settings")
    graph = Graph(settings, candidate_sizes(settings, study.parameters))
    sizes = {component: {"ordered": names} for component, names in graph.sizes.items()}
    return Problem(
        stages=graph.drive,
        parameters={**sizes, **{name: spec for name, spec in study.parameters.items() if name not in sizes}},
        merged=True,
        metrics=METRICS,
        known=graph.known,
        preflight=[graph.ideal],
        sensitivity=partial(orderings, graph),
        errors=partial(relative_errors, graph),
        report=partial(sections, graph),
    )
