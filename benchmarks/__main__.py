"""Run benchmarks, and rewrite their parts of docs/benchmarks.md."""

import argparse
import importlib
import os
import platform
import re
from collections import defaultdict
from importlib import metadata
from pathlib import Path

from benchmarks.harness import ROOT, Section

PARTS = (
    "fit",
    "updates",
    "rivals",
    "interfaces",
    "commands",
    "history",
    "streams",
    "more_streams",
    "choices",
    "parameters",
    "warehouses",
    "partitioned",
    "papers",
)
PACKAGES = (
    "numpy",
    "numba",
    "pyarrow",
    "scikit-learn",
    "dbscan",
    "incdbscan",
    "incdbscan-rs",
    "river",
    "capymoa",
    "faisst-denstream",
    "pysame",
)
PAGE = ROOT / "docs" / "benchmarks.md"

INTRODUCTION = """# Benchmarks

`./run bench` regenerates this page; `./run bench fit updates` regenerates those parts, and `--quick`
only checks that they run. The public data sets are read from the folder in `DENSETIDE_DATA`, and are
credited in [data.md](data.md).

A ratio compares two timings of one run, on the same input, warm, with the same cores. "(missed)" marks
one that falls short of the project's target. Timings on this kind of shared machine vary by a fifth or more.
Each part was measured on:
"""


def machine() -> str:
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    installed = {found.name.lower().replace("_", "-"): found.version for found in metadata.distributions()}
    versions = ", ".join(f"{name} {installed[name]}" for name in PACKAGES if name in installed)
    hardware = f"{os.cpu_count()} cores of {name[1] if name else platform.processor()}, {platform.system()}"
    return f"{hardware}. Python {platform.python_version()}, {versions}."


def render(section: Section, save_figure: bool) -> str:
    titles = list(dict.fromkeys(title for row in section.rows for title in row))
    lines = [
        titles,
        ["---"] * len(titles),
        *([str(row.get(title, "")) for title in titles] for row in section.rows),
    ]
    text = f"## {section.title}\n\n{section.method}\n\n" + "".join(
        f"| {' | '.join(line)} |\n" for line in lines
    )
    if section.figure is not None and save_figure:
        image = Path("images") / f"{re.sub('[^a-z0-9]+', '-', section.title.lower()).strip('-')}.png"
        (PAGE.parent / image).parent.mkdir(exist_ok=True)
        section.figure.savefig(PAGE.parent / image, dpi=100, bbox_inches="tight")
        text += f"\n![{section.title}]({image})\n"
    return text


def rewrite(part: str, text: str) -> None:
    """Each part's marker keeps the machine that measured it, as the others may have run elsewhere."""
    pieces = re.split(r"<!-- (\w+): (.*) -->\n", PAGE.read_text() if PAGE.exists() else "")
    found = {pieces[at]: pieces[at + 1 : at + 3] for at in range(1, len(pieces), 3)} | {
        part: [machine(), text]
    }
    parts, measured = {name: found[name] for name in PARTS if name in found}, defaultdict(list)
    for name, (where, _) in parts.items():
        measured[where].append(name)
    machines = "".join(
        f"- {', '.join(f'`{name}`' for name in names)}: {where}\n" for where, names in measured.items()
    )
    body = "\n".join(f"<!-- {name}: {where} -->\n{text.rstrip()}\n" for name, (where, text) in parts.items())
    PAGE.write_text(f"{INTRODUCTION}\n{machines}\n{body}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument(
        "--quick", action="store_true", help="small inputs; print the tables and leave the page alone"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"unknown parts: {', '.join(unknown)}")
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # they would hold back the peers' BLAS
        os.environ.pop(name, None)
    for part in arguments.parts or PARTS:
        sections = importlib.import_module(f"benchmarks.{part}").run(arguments.quick)
        text = "\n".join(render(section, not arguments.quick) for section in sections)
        print(text, flush=True)
        if not arguments.quick:
            rewrite(part, text)


if __name__ == "__main__":
    main()
