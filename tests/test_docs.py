"""Each page's ``python`` and ``sh`` examples run, in order, and its links lead somewhere.

So do the last release's examples, which users' programs follow.
"""

import gzip
import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from commands import densetide
from reference import assert_is_dbscan

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RELEASED = sorted((ROOT / "tests" / "fixtures" / "released" / "examples").iterdir())


def examples(page, language):
    text = page.read_text("utf-8")
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE))


def scripts():
    """A released page is left out while one of today's begins with all its examples."""
    for language in ("python", "sh"):
        current = [examples(page, language) for page in PAGES]
        for page, script in zip(PAGES, current, strict=True):
            if script:
                yield pytest.param(script, language, id=f"{page.stem}-{language}")
        for page in RELEASED:
            script = examples(page, language)
            if not any(each.startswith(script) for each in current):
                yield pytest.param(script, language, id=f"released-{page.stem}-{language}")


@pytest.mark.parametrize(("text", "language"), list(scripts()))
def test_examples_run(text, language, tmp_path):
    assert not re.search(r"\w://[^/]", text), "an example that names a host must be marked as text"
    (script := tmp_path / "example").write_text(text, "utf-8")
    program = [sys.executable] if language == "python" else ["bash", "-e", "-o", "pipefail"]
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run([*program, script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_nightly_job_of_the_readme_works_on_the_real_export(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("all_month.csv").write_bytes(
        gzip.decompress((data / "quakes" / "usgs_all_month_a.csv.gz").read_bytes())
    )
    for line in re.findall(
        r"^densetide (refresh all_month.csv.*)", PAGES[0].read_text("utf-8"), re.MULTILINE
    ):
        result = densetide(*line.split())
        assert result.code == 0, result.err
    quakes = pd.read_csv("all_month.csv").merge(pd.read_csv("labels.csv"), "outer", "id")
    assert_is_dbscan(quakes.cluster, quakes.is_core, quakes[["latitude", "longitude"]], 5, 10, "haversine")
    assert quakes.cluster.nunique() > 10
    assert f"{len(quakes):,}" in Path("quakes.html").read_text("utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
