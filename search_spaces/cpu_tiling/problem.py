"""The entry point of the problem `cpu_tiling`."""

from dataclasses import replace

from dse.core.problem import Problem
from dse.core.schema import parse
from dse.evaluators.networks.summary import describe
from dse.search_spaces.cpu_tiling.counted import counted_problem
from dse.search_spaces.cpu_tiling.measured import measured_problem
from dse.search_spaces.cpu_tiling.settings import Settings
from dse.search_spaces.cpu_tiling.subject import open_subject
from dse.study.definition import Study


def build(study: Study) -> Problem:
    settings = parse(Settings, study.settings, "settings")
    subject = open_subject(settings, study.folder)
    for_target = counted_problem if settings.microcontroller else measured_problem
    problem = for_target(study, settings, subject)
    if not subject.reading:
        return problem
    return replace(problem, imported={str(settings.network): describe(subject.reading)})
