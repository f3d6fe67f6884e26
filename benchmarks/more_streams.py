"""LeaDen-Stream beside MOA and faisst-denstream, which take far longer to tune than the other peers."""

from benchmarks.harness import Section, isolated
from benchmarks.stream_data import MAIN, load
from benchmarks.stream_peers import OTHERS, trial, tune
from benchmarks.streams import LIMIT, side_by_side


def tuned_trial(peer: str, name: str, rows: int, quick: bool) -> dict | None:
    stream = load(name, rows)
    setting = tune(peer, stream, LIMIT if peer != "densetide" else 600, quick)
    return setting and trial(peer, stream, setting, 10 * LIMIT)


def run(quick: bool) -> list[Section]:
    rows, names = (2000, MAIN[:1]) if quick else (20_000, MAIN)
    peers = ("densetide", *OTHERS)
    found = {(peer, name): isolated(tuned_trial, peer, name, rows, quick) for name in names for peer in peers}
    results = {pair: result for pair, result in found.items() if isinstance(result, dict)}  # a peer may crash
    method = (
        "As for the stream clusterers above. MOA is timed inside the JVM, after warming up; "
        "CluStream and ClusTree are told the number of classes."
    )
    return [Section("More stream clusterers", method, side_by_side(results, names, peers))]
