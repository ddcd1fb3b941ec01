import csv
import io
import json
import re

import pytest
from support import staged_study

import dse

HOSTILE = ["</script><b>", "=1+1", "[red]größe 大", "\x1b[2J"]


@pytest.fixture
def result():
    def evaluate(design, seed):
        return {"cost": len(design["name"]), "gain": len(design["name"]) + seed % 5}

    objectives = {"cost": "min", "gain": "max"}
    study = staged_study(evaluate, {"name": HOSTILE}, objectives, name=HOSTILE[0], search={"replicates": 3})
    return dse.run(study, "out", workers=0)


def test_json_holds_the_documented_fields(result):
    data = json.loads(dse.export("out"))
    assert [trial["number"] for trial in data["trials"]] == [0, 1, 2, 3]
    assert {trial["design"]["name"] for trial in data["trials"]} == set(HOSTILE)
    assert all(trial["state"] == "ok" and trial["half_widths"]["gain"] > 0 for trial in data["trials"])
    assert data["front"] == [trial.number for trial in result.front]


def test_text_stays_text(result):
    names = {row["name"] for row in csv.DictReader(io.StringIO(dse.export(result, "csv")))}
    assert names == {*HOSTILE, "'=1+1"} - {"=1+1"}
    page = (result.folder / "report.html").read_text(encoding="utf-8")
    assert HOSTILE[0] not in page and "&lt;/script&gt;&lt;b&gt;" in page
    assert "\x1b" not in dse.show(result) and HOSTILE[2] in dse.show(result)


def test_the_report_loads_nothing(result):
    page = (result.folder / "report.html").read_text(encoding="utf-8")
    markup = re.sub(r"(<script[^>]*>).*?</script>", r"\1", page, flags=re.DOTALL)
    assert not re.search(r'(src|href)="(?!#|data:)', markup)
    assert "default-src 'none'" in markup
