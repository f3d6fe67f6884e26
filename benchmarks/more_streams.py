"""LeaDen-Stream beside MOA and faisst-denstream, which take far longer to tune than the other peers."""

from benchmarks.harness import Section
from benchmarks.stream_data import MAIN
from benchmarks.stream_peers import OTHERS
from benchmarks.streams import SLOW_LIMIT, contest, side_by_side


def run(quick: bool) -> list[Section]:
    (rows, names), peers = (2000, MAIN[:1]) if quick else (10_000, MAIN), ("densetide", *OTHERS)
    results = contest([(peer, name) for name in reversed(names) for peer in peers], rows, quick)
    method = (
        "As for the stream clusterers above, on the first half of each stream, so that these peers finish their "
        f"tuning, and with {SLOW_LIMIT} s for each setting. They are timed once. "
        "MOA is timed inside the JVM, after warming up; CluStream and ClusTree are told the number of classes."
    )
    return [Section("More stream clusterers", method, side_by_side(results, names, peers))]
