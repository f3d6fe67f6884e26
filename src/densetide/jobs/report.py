"""Draw the model that a state file holds."""

from densetide.jobs.outputs import check_paths, write_report
from densetide.jobs.states import open_model


def report(state: str, out: str) -> None:
    if not out:
        raise ValueError("give --out a file name, such as clusters.html")
    check_paths(state, [], [], out)
    write_report(open_model(state), out)
