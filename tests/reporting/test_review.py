import json
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import optuna
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from openpyxl import load_workbook
from PIL import Image
from support import cli, staged_study, write

import dse
from dse.analysis.importance import importances
from dse.reporting.markdown import escaped

HOSTILE = ["</script>", "=1+1", "größe 大 $x^{$", "a|b *c* [d](e)", "#N/A", "\x1b"]
STUDY = """
evaluator = "model.py:evaluate"
[parameters]
x = [1, 2, 3, 4, 8]
[objectives]
cost = "min"
gain = "max"
[metrics]
cost = { unit = "kB" }
"""
MODEL = """
import os, random
def evaluate(design, seed, bonus=0):
    x = design["x"]
    if x == int(os.environ.get("STOP_AT", 0)):
        raise KeyboardInterrupt
    noise = random.Random(seed * x).gauss(0, 0.01) + float(os.environ.get("DRIFT", 0))
    return {"cost": x, "gain": 10 - 8 / x + noise + (bonus if x == 3 else bonus * 1e-3 * (seed % 3 - 1)), "heat": x % 2}
"""


def run(out="out", more="", **options):
    write("model.py", MODEL)
    return dse.run(write("study.toml", STUDY + more), out, workers=0, **options)


def test_the_knee_weights_and_limits():
    result = run()  # scaled, the designs lie at (0, 1), (0.14, 0.43), (0.29, 0.24), (0.43, 0.14) and (1, 0)

    def x(**rule):
        return getattr(dse.pick(result, **rule), "design", {}).get("x")

    assert (x(), x(weights={"gain": 1}), x(weights={"cost": 3, "gain": 1})) == (3, 8, 2)
    assert (x(limits={"cost": {"max": 2}}), x(limits={"heat": {"max": 0}})) == (2, 4)  # 2, 4 and 8 set that scale
    assert x(limits={"gain": {"min": 10}}) is None
    with pytest.raises(dse.InputError, match="did you mean 'gain'"):
        x(weights={"gian": 1})
    result = run(more="[pick]\nweights = { gain = 1 }\nlimits = { cost = { max = 4 } }")  # resumes: the trials stay
    assert (x(), x(knee=True), x(limits={"cost": {"min": 2, "max": 9}})) == (4, 2, 4)


def test_pick_gates_a_pipeline():
    run()
    done = cli("pick", "out", "--limit", "cost <= 2.5", "--limit", "cost<=9", "--format", "json")
    answer = json.loads(done.stdout)
    assert done.returncode == 0 and answer["trial"]["design"] == {"x": 2} and answer["margins"][0]["left"] == 0.5
    assert [cli("pick", "out", "--limit", limit).returncode for limit in ("gain>=10", "gain=3", "gain<=a")] == [3, 2, 2]


def test_a_crashed_design_is_never_recommended_and_the_heuristic_is_compared_at_its_cost():
    stage = dse.Stage(lambda d, _: {"error": 9 / d["a"] + 1 / d["b"], "crashes": d["a"] == 4})
    metrics = [dse.Metric("size"), dse.Metric("error", "m"), dse.Metric("crashes", fatal=True)]
    problem = dse.Problem(
        stage, {"a": [1, 2, 3, 4], "b": [1, 2, 3]}, metrics=metrics, known=lambda d: {"size": d["a"] + d["b"]}
    )
    study = dse.Study(problem=problem, objectives={"size": "min", "error": "min"}, heuristic={"order": ["b", "a"]})
    result = dse.run(study, "out", workers=0)
    assert result.front[-1].design["a"] == 3 and dse.pick(result, weights={"error": 1}).design == {"a": 3, "b": 3}
    # Within a size of 4 the ladder has (2, 2), with an error of 5, against 4 for (3, 1).
    assert re.search(
        r"Ladder[a-z, ]*: worse by 1 m",
        " ".join(cli("pick", "out", "--limit", "size<=4", "--weight", "error=1").stdout.split()),
    )


def test_failures_are_owned_up_to_and_a_retry_loses_none():
    study = staged_study(lambda d, _: {"y": 1 / (d["x"] % 2)}, {"x": list(range(8))}, {"y": "min"})
    dse.run(study, "out", workers=0)
    assert "4 design(s) failed to give a result" in " ".join(cli("pick", "out").stdout.split())
    assert len(dse.run(study, "out", workers=0, budget=2, retry_failed=True).trials) == 8


def test_diff_tells_a_change_from_noise():
    run("old", overrides={"search.replicates": 5})
    run("new", overrides={"search.replicates": 5, "settings.bonus": 1.0, "parameters.x": [1, 2, 3, 4, 6]})
    difference = dse.diff("old", "new")
    assert any(change.startswith("settings.bonus was unset") for change in difference.setup)
    assert difference.entered == [{"x": 6}] and difference.left == [({"x": 4}, "dominated"), ({"x": 8}, "not tried")]
    assert [(c.design["x"], c.metric) for c in difference.changes if c.beyond_noise] == [(3, "gain")]
    assert len(difference.changes) == 4 and "3 of those stayed within the noise" in " ".join(str(difference).split())
    assert json.loads(cli("diff", "old", "old", "--format", "json").stdout)["changes"] == []


def test_verify_uses_no_cache_and_can_fail(monkeypatch):
    before = (run(overrides={"search.replicates": 2}).folder / "study.sqlite").read_bytes()
    assert dse.verify("out", sample=5, workers=0).passed and Path("out/study.sqlite").read_bytes() == before
    monkeypatch.setenv("DRIFT", "1e-6")
    done = cli("verify", "out", "--workers", 0)
    assert done.returncode == 1 and "NOT verified" in done.stdout and done.stdout.count("differs") == 3
    run("timed", overrides={"metrics.gain.basis": "measured"})
    for drift, passed in (("0.1", True), ("5", False)):
        monkeypatch.setenv("DRIFT", drift)
        assert dse.verify("timed", workers=0).passed == passed


@pytest.mark.slow
def test_everything_works_on_an_interrupted_study_and_says_so(monkeypatch):
    monkeypatch.setenv("STOP_AT", "3")
    with pytest.raises(KeyboardInterrupt):
        run()
    commands = [
        ["pick"],
        ["diff", "out"],
        ["verify", "--workers", 0],
        ["report", "--format", "md"],
        ["export", "--format", "xlsx"],
    ]
    for command, *options in commands:
        done = cli(command, "out", *options)
        assert done.returncode == 0 and "interrupted" in done.stdout + done.stderr
    assert (
        "interrupted" in Path("out/report.md").read_text()
        and dse.load("out").dataframe().attrs["status"] == "interrupted"
    )


@pytest.fixture
def hostile():
    def evaluate(design, _):
        place = HOSTILE.index(design["=name"])
        return {"cost": place, HOSTILE[2]: 1 / (5 - place)}

    metrics, objectives = {"cost": {"unit": "µJ"}}, {"cost": "min", HOSTILE[2]: "max"}
    study = staged_study(
        evaluate, {"=name": HOSTILE}, objectives, name=HOSTILE[0], metrics=metrics, limits={"cost": {"max": 3}}
    )
    return dse.run(study, "out", workers=0)


def test_xlsx_has_units_and_no_formula(hostile):
    book = load_workbook(dse.export(hostile, "xlsx"))
    assert not [cell for sheet in book for row in sheet for cell in row if cell.data_type in "fe"]
    header, *rows = book["Trials"].values
    assert header[3:5] == ("=name", "cost (µJ)") and {row[3] for row in rows} == {*HOSTILE[:-1], "\ufffd"}
    assert [row[4] for row in list(book["Front"].values)[1:]] == [0, 1, 2, 3]


def test_optuna_opens_the_storage_and_its_other_studies_are_safe(hostile):
    dse.export(hostile, "optuna", "a ?.db")
    address = f"sqlite:///{dse.export(hostile, 'optuna', dse.export(hostile, 'optuna', 'o.db'))}"
    study = optuna.load_study(study_name=None, storage=address)
    assert [t.params for t in study.trials] == [t.design for t in hostile.trials]
    assert {t.number for t in study.best_trials} == {t.number for t in hostile.front}
    assert sorted(t.state.name for t in study.trials)[-2:] == ["FAIL", "PRUNED"]
    optuna.create_study(storage=address)
    for other in ("o.db", "out/study.sqlite"):
        with pytest.raises(dse.InputError, match="choose another"):
            dse.export(hostile, "optuna", other)


def test_markdown_has_figures_and_keeps_text(hostile):
    page = (
        MarkdownIt().enable("table").render(dse.report(hostile, "my notes.md", format="md").read_text(encoding="utf-8"))
    )
    assert "<td>a|b *c* [d](e)</td>" in page and "<h1>&lt;/script&gt;</h1>" in page and "my%20notes_front_1.png" in page
    assert Image.open("my notes_front_1.png").width > 1000
    assert HOSTILE[2] in ElementTree.parse("my notes_front_1.svg").getroot().itertext()


@given(st.text("a1_ *#-+=.)[]()!<>&`\\|~大", min_size=1))
def test_escaped_text_is_never_markup(text):
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(escaped(text))
    assert [token.type for token in tokens] == (["paragraph_open", "inline", "paragraph_close"] if text.strip() else [])
    assert all([(c.type, c.content) for c in t.children] == [("text", " ".join(text.split()))] for t in tokens[1:2])


def test_python_has_a_frame_figures_and_a_display(hostile):
    frame = hostile.dataframe()
    assert frame[frame.on_front].cost.sum() == 6 and frame.attrs["metrics"]["cost"]["unit"] == "µJ"
    assert hostile.figures()["Front"].layout.xaxis.title.text == "cost (µJ)"
    assert "Recommended: trial" in hostile._repr_html_() and "</script>" not in hostile._repr_html_()


def test_effects_find_what_matters():
    rng = np.random.default_rng(0)
    designs = [{"strong": rng.random(), "kind": "abc"[i % 3], "idle": int(rng.integers(8))} for i in range(600)]
    trials = [dse.Trial(0, d, "ok", {"y": 3 * d["strong"] + (d["kind"] == "b")}) for d in designs]
    effects = importances(trials, ["strong", "kind", "idle"], ["y"])
    assert [effects[name][0] for name in effects] == pytest.approx([0.77, 0.23, 0], abs=0.06)  # variances 3/4 and 2/9
