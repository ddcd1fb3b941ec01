"""report.html: one file that needs no network."""

from dataclasses import replace
from importlib.resources import files

from jinja2 import Environment, PackageLoader

from dse.analysis.comparison import SEARCH, compare_stored
from dse.reporting.comparison import comparison_sections
from dse.reporting.figures import front_figure
from dse.reporting.overview import front_section, study_section, trials_section
from dse.reporting.section import Section
from dse.reporting.sensitivity import sensitivity_section
from dse.result import Result


def render_report(result: Result) -> str:
    comparison = compare_stored(result)
    primary = comparison.primary
    heuristics = {name: standing.trials for name, standing in comparison.standings.items() if name != SEARCH}
    across: list[str | None] = [name for name in result.objectives if name != primary]
    figures = [front_figure(result, x, primary, heuristics) for x in across or [None]]
    sections = [replace(front_section(result), figures=[figure for figure in figures if figure["data"]])]
    if heuristics or comparison.race:
        sections += comparison_sections(comparison)
    if result.orderings:
        sections.append(sensitivity_section(result.orderings))
    sections += map(Section.from_json, result.notes.get("sections", []))
    sections += [trials_section(result), study_section(result.notes["study"])]
    environment = Environment(loader=PackageLoader("dse.reporting"), autoescape=True, trim_blocks=True)
    plotly = files("plotly").joinpath("package_data/plotly.min.js").read_text(encoding="utf-8")
    return environment.get_template("report.html").render(result=result, sections=sections, plotly=plotly)
