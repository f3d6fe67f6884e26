const charts = Object.values(JSON.parse(document.getElementById("charts").textContent));
Promise.all(charts.map((chart) => Bokeh.embed.embed_item(chart))).then(() => {
  document.body.dataset.drawn = "yes";
});

// Show a box, at the aspect that the map has now.
function zoomTo([low, high]) {
  const map = Bokeh.documents.map((doc) => doc.get_model_by_name("map")).find(Boolean);
  const ranges = [map.x_range, map.y_range];
  const spans = ranges.map((range) => range.end - range.start);
  const needed = spans.map((span, axis) => (1.2 * (high[axis] - low[axis])) / span);
  ranges.forEach((range, axis) => {
    const factor = (map.match_aspect ? Math.max(...needed) : needed[axis]) || 0.1;
    const middle = (low[axis] + high[axis]) / 2;
    const half = (factor * spans[axis]) / 2;
    range.have_updated_interactively = true; // or it would snap back to the first view
    range.setv({ start: middle - half, end: middle + half });
  });
  document.getElementById("map").scrollIntoView({ block: "nearest" });
}

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  const value = (row) => Number(row.cells[heading.cellIndex].dataset.value);
  body.append(...[...body.rows].sort((a, b) => sign * (value(a) - value(b))));
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
}

document.addEventListener("click", ({ target }) => {
  const heading = target.closest("th");
  const place = target.closest("[data-box]");
  if (heading) sortBy(heading);
  if (place) zoomTo(JSON.parse(place.dataset.box));
});
