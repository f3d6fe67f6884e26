"""The tables that the exact engine is timed on, and an independent check of its answers."""

import ast
import re
import sysconfig
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from platformdirs import user_cache_path

from benchmarks.harness import DATA
from densetide.datasets import blobs

EARTH_KM = 6371.0088
KDD_LEFT_OUT = [
    "protocol_type",
    "service",
    "flag",
    "land",
    "logged_in",
    "is_host_login",
    "is_guest_login",
    "label",
]


class Workload(NamedTuple):
    make: Callable[[], np.ndarray]
    eps: Any
    min_samples: int
    metric: str = "euclidean"


def as_euclidean(X: np.ndarray, eps: Any, metric: str) -> tuple[np.ndarray, float]:
    """What a peer's user would do first. It counts in the peer's time, as the same step does in ours."""
    if metric == "haversine":
        lat, lon = np.radians(X).T
        points = np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
        return points, 2 * np.sin(float(eps.removesuffix("km")) / EARTH_KM / 2)
    if metric == "cosine":
        return X / np.linalg.norm(X, axis=1, keepdims=True), (2 * eps) ** 0.5
    return X, eps


def passes_spot_check(
    X: np.ndarray, eps: Any, min_samples: int, metric: str, labels: np.ndarray, is_core: np.ndarray
) -> bool:
    """By brute force on sampled rows: core status, links between cores, border rows and noise."""
    points, radius = as_euclidean(X, eps, metric)
    order = {"manhattan": 1, "chebyshev": np.inf}.get(metric, 2)
    for row in np.random.default_rng(0).integers(0, len(X), int(np.clip(5e7 // X.size, 10, 100))):
        close = np.flatnonzero(np.abs(points[:, 0] - points[row, 0]) <= radius * 1.001)
        near = close[np.linalg.norm(points[close] - points[row], order, axis=1) <= radius]
        around = set(labels[near[is_core[near]]].tolist())
        if (
            is_core[row] != (len(near) >= min_samples)
            or labels[row] not in (around or {-1})
            or (is_core[row] and len(around) > 1)
        ):
            return False
    return True


def same_clusters(
    labels: np.ndarray, is_core: np.ndarray, other: np.ndarray, other_core: np.ndarray | None = None
) -> bool:
    """The same noise and the same partition of the cores. Border rows may go either way."""
    pairs = np.unique(labels[is_core].astype(np.int64) << 32 | other[is_core].astype(np.int64) & 0xFFFFFFFF)
    one_to_one = len(pairs) == len(np.unique(labels[is_core])) == len(np.unique(other[is_core]))
    return (
        one_to_one
        and np.array_equal(labels < 0, other < 0)
        and (other_core is None or np.array_equal(is_core, other_core))
    )


def read(pattern: str, *columns: str) -> np.ndarray:
    tables = [pd.read_csv(path, usecols=columns, encoding="latin-1") for path in sorted(DATA.glob(pattern))]
    return np.ascontiguousarray(pd.concat(tables)[list(columns)], float)


def kdd() -> tuple[np.ndarray, np.ndarray]:
    table = pd.read_csv(DATA / "kddcup99_10_percent.csv.gz")
    return unit_scaled(table.drop(columns=KDD_LEFT_OUT).to_numpy(float)), pd.factorize(table.label)[0]


def unit_scaled(X: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray((X - X.min(axis=0)) / np.where(np.ptp(X, axis=0) > 0, np.ptp(X, axis=0), 1))


def sentence_embeddings(count: int = 20_000) -> np.ndarray:
    """all-MiniLM-L6-v2 on sentences from the docstrings of Python and NumPy. Made once, then cached."""
    cache = user_cache_path("densetide-benchmarks", ensure_exists=True) / f"sentences-{count}.npy"
    if not cache.exists():
        import onnxruntime
        from huggingface_hub import hf_hub_download
        from tokenizers import Tokenizer

        name = "Xenova/all-MiniLM-L6-v2"
        tokenizer = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
        tokenizer.enable_padding()
        network, vectors = onnxruntime.InferenceSession(hf_hub_download(name, "onnx/model.onnx")), []
        sentences = sorted(_sentences(count), key=len)
        for start in range(0, len(sentences), 64):
            batch = tokenizer.encode_batch(sentences[start : start + 64])
            ids = np.array([each.ids for each in batch])
            mask = np.array([each.attention_mask for each in batch])
            states = network.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})[
                0
            ]
            vectors.append((states * mask[..., None].astype(np.float32)).sum(axis=1))
        np.save(cache, np.random.default_rng(0).permutation(np.concatenate(vectors)))
    return np.load(cache).astype(float)


def _sentences(count: int) -> list[str]:
    found: dict[str, None] = {}
    library = Path(sysconfig.get_path("stdlib"))
    for source in (
        *sorted(library.glob("*.py")),
        *sorted(library.glob("*/*.py")),
        *sorted(Path(np.__file__).parent.rglob("*.py")),
    ):
        if "test" not in source.parent.name and len(found) < count:
            for node in ast.walk(ast.parse(source.read_bytes())):
                text = ast.get_docstring(node) if isinstance(node, ast.FunctionDef | ast.ClassDef) else None
                found |= dict.fromkeys(
                    re.findall(r"[A-Z][\w ,'()-]{20,140}\.", " ".join((text or "").split()))
                )
    return list(found)[:count]


def gaussians(rows: int, columns: int) -> Callable[[], np.ndarray]:
    return lambda: blobs(rows, columns).X


def random_walks() -> np.ndarray:
    random = np.random.default_rng(0)
    walks = random.uniform(0, 4000, (200, 1, 2)) + np.cumsum(
        np.cumsum(random.normal(0, 0.004, (200, 5000, 2)), axis=1), axis=1
    )
    return random.permutation(walks.reshape(-1, 2))


def uneven() -> np.ndarray:
    random = np.random.default_rng(0)
    which = random.integers(0, 100, 10**6)
    return (
        random.uniform(0, 500, (100, 2))[which]
        + random.normal(size=(10**6, 2)) * np.logspace(-1, 1.5, 100)[which, None]
    )


def piles() -> np.ndarray:
    return np.round(blobs(10**6, 2).X / 2)


def sorted_blobs() -> np.ndarray:
    X = blobs(10**6, 2, seed=1).X
    return X[np.argsort(X[:, 0])]


WORKLOADS = {
    "blobs 1M x 2": Workload(gaussians(10**6, 2), 0.19, 10),
    "blobs 1M x 3": Workload(gaussians(10**6, 3), 0.48, 10),
    "blobs 100k x 8": Workload(gaussians(10**5, 8), 1.8, 10),
    "blobs 100k x 34": Workload(gaussians(10**5, 34), 5.9, 10),
    "blobs 20k x 384": Workload(gaussians(20_000, 384), 25.4, 10),
    "earthquakes 318k": Workload(
        lambda: read("quakes/ncss/*", "latitude", "longitude"), "1km", 10, "haversine"
    ),
    "pickups 565k": Workload(lambda: read("points/uber*", "Lat", "Lon"), "0.05km", 20, "haversine"),
    "lidar 523k x 3": Workload(lambda: read("points/lidar*", "x", "y", "z"), 2.0, 8),
    "KDD 494k x 34": Workload(lambda: kdd()[0], 0.2, 10),
    "blobs 100 x 2": Workload(gaussians(100, 2), 1.0, 5),
    "blobs 10k x 2": Workload(gaussians(10**4, 2), 0.19, 10),
    "blobs 10M x 3": Workload(gaussians(10**7, 3), 0.48, 10),
    "blobs 1M x 1": Workload(gaussians(10**6, 1), 0.01, 10),
    "blobs 100k x 16": Workload(gaussians(10**5, 16), 3.4, 10),
    "blobs 10k x 1,024": Workload(gaussians(10**4, 1024), 43.0, 10),
    "blobs 300k x 3, manhattan": Workload(gaussians(300_000, 3), 0.7, 10, "manhattan"),
    "blobs 300k x 3, chebyshev": Workload(gaussians(300_000, 3), 0.4, 10, "chebyshev"),
    "strings 1M x 2": Workload(random_walks, 1.0, 5),
    "uneven density 1M x 2": Workload(uneven, 0.2, 10),
    "piles of duplicates 1M x 2": Workload(piles, 0.5, 10),
    "sorted 1M x 2": Workload(sorted_blobs, 0.19, 10),
    "sentence embeddings 15k x 384": Workload(sentence_embeddings, 0.25, 5, "cosine"),
}
