"""The report in a real browser, which can reach nothing."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from support import DATA, QUICK_SIZING, staged_study, write

import dse

pytestmark = pytest.mark.slow

HOSTILE = ["</script><img src=x>", "=1+1", "größe 大 <b>", "<!--"]


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND"])


@contextmanager
def opened(browser, file):
    page, complaints, address = browser.new_page(), [], Path(file).absolute().as_uri()
    page.set_default_timeout(20_000)
    page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error.stack))
    page.on("request", lambda r: r.url == address or r.url.startswith(("data:", "blob:")) or complaints.append(r.url))
    try:
        page.goto(address)
        page.locator("body[data-ready]").wait_for()
        yield page
    finally:
        page.close()
        assert not complaints


def first_cells(page):
    return [int(text.split()[0]) for text in page.locator("#trials tbody td:first-child").all_inner_texts()]


def test_no_slider_recommends_an_unproven_design(browser):
    def evaluate(design, seed):
        x = design["x"]
        return {"cost": x, "time": dse.Unproven("too short", at_least=1) if x == 0 else 10 - x}

    study = staged_study(evaluate, {"x": [0, 1, 2, 3]}, {"cost": "min"})
    for name, where in (("study", "limits"), ("rule", "pick.limits")):
        result = dse.run(study, name, workers=0, overrides={f"{where}.time.max": 8.5})
        by_number = {trial.number: trial.design["x"] for trial in result.trials}
        with opened(browser, f"{name}/report.html") as page:
            page.locator("#sliders input[data-metric=time]").fill("0")
            assert by_number[int(page.locator("#live").inner_text().split()[-1].rstrip("."))] == 3
            page.locator("#shown").select_option("all")
            assert "unproven" in page.locator("#trials").inner_text()


def users_study(**keys):
    def evaluate(design, seed):
        if design["size"] == 9:
            raise ValueError(f"no room for {design['name']}")
        rng = np.random.default_rng([seed, design["size"], len(design["name"])])
        error = 10 / design["size"] + len(design["name"]) / 20 + rng.normal(0, 0.05)
        evidence = {"trace": rng.random(30), "remark": HOSTILE[0]}
        return {"cost": design["size"], "error": error, "heat <i>": 30 - len(design["name"]), "evidence": evidence}

    parameters, objectives = {"size": {"min": 1, "max": 9}, "name": HOSTILE}, {"cost": "min", "error": "min"}
    limits = {"error": {"max": 9}, "heat <i>": {"max": 40}}
    return staged_study(
        evaluate, parameters, objectives, name=HOSTILE[0], limits=limits, search={"replicates": 3}, **keys
    )


def test_clicking_through_a_users_report(browser):
    result = dse.run(users_study(), "out", workers=0)
    chosen = dse.pick(result)
    with opened(browser, "out/report.html") as page:
        assert page.title() == page.inner_text("h1") == HOSTILE[0] and not page.locator("img, i").count()
        assert page.inner_text("#answer h2") == f"Recommended: trial {chosen.number}"
        assert page.locator("#answer").bounding_box()["height"] < 600
        assert first_cells(page) == [trial.number for trial in result.front]
        page.click("#trials th >> text=error")
        assert first_cells(page) == [t.number for t in sorted(result.front, key=lambda t: t.metrics["error"])]

        for metric in ("cost", "error", "heat <i>"):
            slider = page.locator(f'input[data-metric="{metric}"]')
            for stop in np.linspace(0, int(slider.get_attribute("max")) - 1, 4).astype(int):
                slider.fill(str(stop))
                expected = dse.pick(result, limits={metric: {"max": page.evaluate("view.bounds[0].value")}})
                assert page.inner_text("#live") == f"Recommended: trial {expected.number}."
            page.click("#reset")
        for metric in ("cost", "error"):
            page.locator(f'input[data-metric="{metric}"]').fill("0")
        assert "No design qualifies" in page.inner_text("#moved")
        page.click("#reset")

        page.select_option("#shown", "all")
        page.click("#later")
        assert len(first_cells(page)) == 36 - 25
        page.locator("#scatter").scroll_into_view_if_needed()
        point = page.locator("#scatter .trace:has(.js-line) .point").first.bounding_box()
        page.mouse.move(x := point["x"] + point["width"] / 2, y := point["y"] + point["height"] / 2)
        page.locator("#scatter .hovertext").wait_for()
        page.mouse.click(x, y)
        page.locator("#detail tr:has(td:text-is('size')) td:text-is('2')").wait_for()  # the cheapest that is feasible
        page.locator("#trials tbody tr:not(.outside, .selected)").first.click(modifiers=["Shift"])
        page.locator("#detail th:text-is('change')").wait_for()
        assert page.locator("#detail tr.differs").count() and page.locator("#evidence .figure svg").count()
        assert HOSTILE[0] in page.inner_text("#evidence")
        page.select_option("#across", "heat <i>")
        assert page.text_content("#scatter .xtitle") == "heat <i>"

        titles = set(page.locator("nav a").all_inner_texts())
        assert {"What more budget buys", "Which parameters matter", "Search progress", "Provenance"} <= titles
        causes = page.locator("section:has(> h2:text('Failures by cause')) tbody tr").all_inner_texts()
        assert [cause.split()[:2] for cause in causes] == [["failed", "4"], ["infeasible", "4"]]
        assert page.pdf().startswith(b"%PDF")


def test_a_built_in_report_needs_only_its_folder(browser, tmp_path):
    result = dse.run(
        write("quick.toml", QUICK_SIZING.replace("150", "400")), "out", workers=0, overrides={"search.fresh_seeds": 0}
    )
    first = Path("out/report.html").read_text(encoding="utf-8")
    Path("elsewhere").mkdir()
    shutil.move("out/study.sqlite", "elsewhere")
    shutil.rmtree(tmp_path / "cache")
    Path("quick.toml").unlink()
    assert dse.report("elsewhere").read_text(encoding="utf-8") == first
    with opened(browser, "elsewhere/report.html") as page:
        page.fill("#first", str(result.trials[-1].number))
        page.press("#first", "Enter")
        assert page.inner_text("#evidence h3") == f"Trajectories: trial {result.trials[-1].number}"
        assert page.locator("#evidence .js-line").count() > 40
        assert "dse run" in page.inner_text("section:has(> h2:text('Provenance'))")


@pytest.mark.parametrize(
    ("objectives", "values", "limits", "expected"),
    [
        (1, 30, {}, "It has the best y0 of 30 designs"),
        (6, 30, {}, "It is the knee"),
        (2, 1, {}, "the only design tried"),
        (2, 9, {"y0": {"max": -1}}, "The nearest misses"),
    ],
)
def test_unusual_studies_get_a_sensible_page(browser, objectives, values, limits, expected):
    def evaluate(design, _):
        return {f"y{i}": value for i, value in enumerate(np.random.default_rng(design["x"]).random(6))}

    senses = {f"y{i}": "min" if i % 2 else "max" for i in range(objectives)}
    dse.run(staged_study(evaluate, {"x": list(range(values))}, senses, limits=limits), "out", workers=0)
    with opened(browser, "out/report.html") as page:
        assert expected in page.inner_text("#answer") and page.locator("#scatter .point").count() >= values
        assert page.locator("#parallel").is_visible() == (objectives == 6)
        assert page.evaluate("numbers[choose([])] ?? null") == getattr(dse.pick("out"), "number", None)
        assert not {"NaN", "undefined", "nan"} & set(page.inner_text("body").split())
    assert dse.report("out", format="md").exists()


def test_an_empty_and_an_old_result_open(browser):
    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        dse.run(staged_study(interrupt, {"x": [1, 2]}, {"y": "min"}), "out", workers=0)
    with opened(browser, dse.report("out")) as page:
        assert "interrupted" in page.inner_text("#unfinished")
    with opened(browser, dse.report(DATA / "format_1/first", "old.html")) as page:
        assert first_cells(page)
