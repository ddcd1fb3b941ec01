"""report.html: one file that needs no network."""

from functools import partial
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader

from dse.analysis.comparison import compare_stored
from dse.analysis.decision import choose
from dse.analysis.findings import Findings
from dse.core.section import Section
from dse.reporting.answer import answer
from dse.reporting.comparison import comparison_sections
from dse.reporting.evidence import gather_evidence, plain_evidence
from dse.reporting.figures import front_figures
from dse.reporting.insights import budget_section, effects_section, failures_section, progress_section
from dse.reporting.overview import front_section, trial_counts
from dse.reporting.page_data import page_data
from dse.reporting.provenance import provenance_section
from dse.reporting.sensitivity import sensitivity_section


def render_report(result: Findings) -> str:
    comparison = compare_stored(result)
    rule = result.record.study.pick
    given = answer(result, rule)
    compared = len(comparison.standings) > 1 or comparison.race
    verdicts = comparison_sections(comparison) if compared else []
    optional = [
        budget_section(result, given.trial),
        *verdicts,
        *result.record.sections,
        effects_section(result),
        sensitivity_section([*result.orderings, *result.record.effects]) if result.orderings else None,
        progress_section(result),
        failures_section(result),
        *(imported.section for imported in result.record.study.imported.values()),
        provenance_section(result),
    ]
    data = page_data(result, comparison, rule, given.trial)
    sections = list(filter(None, optional))
    data["figures"] = [figure for section in sections for figure in section.figures]
    data["evidence"] = result.record.evidence or gather_evidence(result, partial(plain_evidence, result))
    plotly = files("plotly").joinpath("package_data/plotly.min.js").read_text(encoding="utf-8")
    return _render(
        "report.html",
        result=result,
        answer=given,
        counts=trial_counts(result),
        sections=sections,
        data=data,
        plotly=plotly,
    )


def render_for_notebook(result: Findings) -> str:
    """For a notebook: the answer and the front, without a script."""
    sections = [answer(result, result.record.study.pick).section, front_section(result, most_rows=20)]
    return _render("summary.html", result=result, sections=sections)


def titled_figures(result: Findings) -> dict[str, Any]:
    from plotly.graph_objects import Figure

    front = Section("Front", figures=front_figures(compare_stored(result), choose(result, result.record.study.pick)))
    sections = [
        front,
        *result.record.sections,
        effects_section(result),
        progress_section(result),
    ]
    figures = {}
    for section in filter(None, sections):
        for number, figure in enumerate(section.figures, 1):
            title = section.title if number == 1 else f"{section.title} {number}"
            figures[title] = Figure(figure).update_layout(template="plotly_white")
    return figures


def _render(template: str, **values: Any) -> str:
    environment = Environment(loader=PackageLoader("dse.reporting"), autoescape=True, trim_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "default": vars}
    return environment.get_template(template).render(**values)
