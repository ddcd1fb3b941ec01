"""The docs' examples run. A block that starts with `# NAME` is that file; other Python blocks are executed."""

import re
from pathlib import Path

import pytest
from support import cli, write, write_onnx, write_ring
from torch import nn

import dse

DOCS = Path(__file__).parents[1] / "docs"


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    ["architecture.md", "cpu-tiling.md", "own-problem.md", "own-stack.md", "own-vehicle.md", "plants.md", "python.md"],
)
def test_the_examples_on_a_page(page):
    write_ring()
    write_onnx(nn.Linear(1080, 1), (1, 1080), "my_width.onnx")
    studies, scripts = [], []
    for language, text in re.findall(r"```(\w+)\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL):
        if named := re.match(r"# (\S+\.(?:toml|py|csv))\n", text):
            file = write(named[1], text)
            studies += [file] if language == "toml" else []
        elif language == "python":
            scripts.append(text)
    assert studies or scripts
    for study in studies:
        brief = {"settings.training.steps": 20, "settings.duration_s": 0.5, "search.replicates": 1}
        result = dse.run(study, budget=3, workers=0, overrides=brief if "f1tenth" in study.read_text() else {})
        assert len(result.trials) == 3 and all(trial.state != "failed" for trial in result.trials)
    for script in scripts:
        exec(script, {"__name__": "__main__"})


@pytest.mark.slow
def test_the_tutorials_commands():
    commands = re.findall(r"^ +dse (.*)", (DOCS / "tutorial.md").read_text(encoding="utf-8"), re.MULTILINE)
    for command in commands:
        words = command.split()
        done = cli(*words, *["--workers", 0] * (words[0] in ("run", "compare", "verify")))
        assert done.returncode == 0, done.stderr
    assert len(commands) == 9


def test_links_lead_somewhere():
    for page in [DOCS.parent / "README.md", *DOCS.glob("*.md")]:
        for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / name if name else page
            titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE) if anchor else []
            assert target.exists() and (not anchor or anchor in [t.lower().replace(" ", "-") for t in titles]), (
                page,
                name,
            )
