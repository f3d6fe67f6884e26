"""The page, as a browser shows it."""

import pickle
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from commands import densetide
from playwright.sync_api import sync_playwright

from densetide import IncrementalDBSCAN, LeaDenStream, load
from densetide.core.events import Event, Events
from densetide.datasets import blobs
from densetide.model.checkpoints import Checkpoint, extended
from densetide.report.subjects import subject_of

NASTY = "</script><b>"
DRAWN = "window.Bokeh && Bokeh.documents.length && Bokeh.documents.every(each => each.is_idle)"
FIND_ON_SCREEN = """([x, y]) => {
    const view = [...Bokeh.index.all_views()].find(each => each.model.name === "map");
    view.el.scrollIntoView();
    const corner = view.el.getBoundingClientRect();
    return [corner.left + view.frame.x_scale.compute(x), corner.top + view.frame.y_scale.compute(y)];
}"""


@pytest.fixture
def visit(missing):
    """Open a file. Afterwards, no script may have failed and nothing may have been requested."""
    program, faults = shutil.which("chromium") or shutil.which("chromium-browser"), []
    if not program:
        missing("Chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        page = browser.new_page(viewport={"width": 1300, "height": 1000})
        page.set_default_timeout(120_000)
        page.on("pageerror", faults.append)
        page.route(
            lambda url: not url.startswith("file:"),
            lambda route: (faults.append(route.request.url), route.abort()),
        )

        def open_page(path):
            page.goto(path.as_uri())
            return page

        yield open_page
        browser.close()
    assert faults == []


@pytest.mark.parametrize("other", ["$$y^2$$", "@{x} {{7*7}}"])
def test_the_page_draws_hovers_and_keeps_text_as_text(visit, tmp_path, other):
    rows = pd.DataFrame({NASTY: [0, 0, 0.5, 9, 9, 5], other: [0, 1, 0.5, 9, 8, 5]})
    model = IncrementalDBSCAN(1, 2).fit(rows, ids=["a", "b", "c", "d", "e", NASTY + "id"])
    model.plot().save(tmp_path / "page.html")
    page = visit(tmp_path / "page.html")
    page.wait_for_function(DRAWN)
    assert page.locator("canvas").count() > 0

    page.mouse.move(*page.evaluate(FIND_ON_SCREEN, [5, 5]), steps=3)
    page.get_by_text(NASTY + "id", exact=True).wait_for()
    assert page.get_by_text(other).count() >= 2  # the title and the tooltip
    assert page.locator("b").get_by_text("id", exact=True).count() == 0

    first_cluster = page.locator("tbody tr td:first-child").first
    assert "#0" in first_cluster.inner_text()
    page.locator("thead th").nth(1).click()
    assert "#1" in first_cluster.inner_text()


def test_the_demo_ends_with_a_page_for_each_engine_and_a_state_keeps_its_views(visit, tmp_path):
    assert densetide("demo", "--out", tmp_path).code == 0
    assert densetide("report", tmp_path / "quakes.state", "--out", tmp_path / "again.html").code == 0
    for name, charts in (("refresh", 3), ("again", 3), ("stream", 2)):
        page = visit(tmp_path / f"{name}.html")
        page.wait_for_function(f"{DRAWN} && Bokeh.documents.length == {charts}")


def test_a_notebook_shows_the_page_in_a_frame(visit, tmp_path):
    (tmp_path / "cell.html").write_text(IncrementalDBSCAN(1, 2).fit([[0, 0], [0, 1]]).plot()._repr_html_())
    visit(tmp_path / "cell.html").frame_locator("iframe").locator("canvas").first.wait_for(state="attached")


@pytest.mark.parametrize("estimator", [IncrementalDBSCAN, LeaDenStream])
def test_odd_models_are_drawn(visit, tmp_path, estimator):
    random = np.random.default_rng(0)
    models = {
        "no rows": estimator(1, 2).partial_fit([]),
        "one row": estimator(1, 2).fit([[1, 1]]),
        "all noise": estimator(1e-9, 5).fit(random.random((50, 2))),
        "one column": estimator(0.1, 3).fit(random.normal(size=(200, 1))),
        "date line": estimator("50km", 3, metric="haversine").fit([[10, 179.9], [10, -179.9]] * 4),
        "many columns": estimator(3, 3).fit(blobs(300, 6).X),
    }
    for name, model in models.items():
        model.plot().save(tmp_path / "page.html")
        page = visit(tmp_path / "page.html")
        if name != "no rows":
            page.wait_for_function(DRAWN)
        assert ("projected" in page.inner_text("body").lower()) == (name == "many columns")


def test_a_large_model_is_sampled_and_its_page_stays_small():
    X = blobs(400_000, 2).X
    page = IncrementalDBSCAN(0.19, 10).fit(X, ids=[f"{row:0200}" for row in range(len(X))]).plot().html
    assert len(page.encode()) < 15e6
    assert "sample" in re.sub(r"<script.*?</script>", "", page, flags=re.DOTALL)


def test_the_kept_views_hold_the_labels_from_before_the_batch(tmp_path):
    for lines in ("a,0 b,1 c,3 d,4", "e,2 f,9"):
        (tmp_path / "in.csv").write_text("id,x\n" + lines.replace(" ", "\n"))
        densetide(
            "refresh",
            tmp_path / "in.csv",
            "--state",
            tmp_path / "state",
            "--id",
            "id",
            "--columns",
            "x",
            "--eps",
            1,
            "--min-samples",
            2,
        )
    model = load(tmp_path / "state")
    views = subject_of(model._engine, None, model._saved).refresh
    old = zip(views.old.coordinates.ravel(), views.old.labels, strict=True)
    assert sorted(old) == [(0, 0), (1, 0), (3, 1), (4, 1)]
    assert views.batch.coordinates[views.intersects].tolist() == [[2]]


@pytest.mark.parametrize("command", [["refresh", "--min-samples", 2], ["stream", "--min-weight", 2]])
def test_a_loaded_model_shows_its_timeline_and_scale_until_it_is_fitted_anew(tmp_path, command):
    for night in range(3):
        (tmp_path / "in.csv").write_text("x\n" + "".join(f"{night * 9 + row / 9}\n" for row in range(5)))
        options = ["--state", tmp_path / "state", "--columns", "x", "--eps", 1, "--scale", "minmax"]
        assert densetide(*command, tmp_path / "in.csv", *options).code == 0
    model = pickle.loads(pickle.dumps(load(tmp_path / "state")))

    def shown():
        page = model.plot().html
        return "Run at" in page, "minmax" in page

    assert shown() == (True, True)
    model.partial_fit([[1.0]])
    assert shown() == (True, True)
    model.fit([[1.0]])
    assert not shown()[0]


def test_a_long_history_is_bounded_and_loses_no_count():
    history = []
    for at in range(1000):
        born = Events([Event("born", at, (), 5)])
        history = extended(history, Checkpoint.now(at, np.array([0]), np.array([5]), born))
    assert len(history) <= 400
    assert sum(checkpoint.counts["born"] for checkpoint in history) == 1000
