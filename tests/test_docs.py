"""Each page's ``python`` and ``sh`` examples run, in order, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page, language):
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE))


@pytest.mark.parametrize(
    ("page", "language"),
    [
        pytest.param(page, kind, id=f"{page.stem}-{kind}")
        for page in PAGES
        for kind in ("python", "sh")
        if examples(page, kind)
    ],
)
def test_examples_run(page, language, tmp_path):
    assert not re.search(r"\w://[^/]", examples(page, language)), (
        "an example that names a host must be marked as text"
    )
    (script := tmp_path / "example").write_text(examples(page, language))
    program = [sys.executable] if language == "python" else ["bash", "-e", "-o", "pipefail"]
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run([*program, script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
