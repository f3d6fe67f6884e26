"""Seeded generators of evolving data, for trials and benchmarks. All of it is made up."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np


class Labelled(NamedTuple):
    X: np.ndarray
    labels: np.ndarray  # -1 is noise


def _with_noise(
    X: np.ndarray, labels: np.ndarray, share: float, side: float, random: np.random.Generator
) -> Labelled:
    noise = random.random(len(X)) < share
    X[noise], labels[noise] = random.uniform(0, side, (np.count_nonzero(noise), X.shape[1])), -1
    return Labelled(X, labels)


def blobs(rows: int, columns: int, noise: float = 0.02, seed: int = 0) -> Labelled:
    """Unit Gaussians of about 5,000 rows each, scattered in a cube that grows with their number."""
    random, count = np.random.default_rng(seed), max(4, rows // 5000)
    side = 12 * count ** (1 / columns)
    centres, labels = random.uniform(0, side, (count, columns)), random.integers(0, count, rows)
    return _with_noise(centres[labels] + random.normal(size=(rows, columns)), labels, noise, side, random)


def drifting_shapes(rows: int, noise: float = 0.05, drift: float = 1e-5, seed: int = 0) -> Labelled:
    """Two moons, a ring and a wavy curve in a 12 x 12 square. They circle together, ``drift`` a row."""
    random = np.random.default_rng(seed)
    labels, along = random.integers(0, 4, rows), random.random(rows)
    half, whole = np.exp(1j * np.pi * along), np.exp(2j * np.pi * along)
    shapes = [
        3.2 + 7.8j + 1.5 * half,
        4.7 + 8.5j - 1.5 * half,
        8.8 + 7.5j + 1.3 * whole,
        2 + 3j + 8 * along + 0.8j * np.sin(12 * along),
    ]
    places = np.choose(labels, shapes) + np.exp(1j * (drift * np.arange(rows) + random.uniform(0, 7)))
    X = np.column_stack([places.real, places.imag]) + random.normal(0, 0.07, (rows, 2))
    return _with_noise(X, labels, noise, 12, random)


def drifting_gaussians(
    rows: int, columns: int = 10, clusters: int = 5, noise: float = 0.05, drift: float = 1e-4, seed: int = 0
) -> Labelled:
    """Unit Gaussians in a cube of side 30, each moving ``drift`` a row and bouncing off the walls."""
    random = np.random.default_rng(seed)
    starts, headings = random.uniform(0, 30, (clusters, columns)), random.normal(size=(clusters, columns))
    headings *= drift / np.linalg.norm(headings, axis=1, keepdims=True)
    labels = random.integers(0, clusters, rows)
    centres = 30 - np.abs((starts[labels] + headings[labels] * np.arange(rows)[:, None]) % 60 - 30)
    return _with_noise(centres + random.normal(size=(rows, columns)), labels, noise, 30, random)


class Night(NamedTuple):
    """One night's changes to a catalogue."""

    ids: np.ndarray  # new events, then relocated ones
    places: np.ndarray  # latitude and longitude
    withdrawn: np.ndarray


def earthquake_nights(nights: int = 6, first: int = 40_000, seed: int = 0) -> Iterator[Night]:
    """An earthquake-like catalogue: a first load, then nightly swarms, relocations and withdrawals.

    Events lie along fault segments. Some nights a rupture bridges two segments, and some nights
    such a sequence is withdrawn as an artefact.
    """
    random = np.random.default_rng(seed)
    knots = 35 - 118.5j + np.cumsum(0.22 * np.exp(1j * random.normal(-0.85, 0.35, 25)))

    def along(start: np.ndarray, stop: np.ndarray, count: int, width: float) -> np.ndarray:
        return (
            start
            + (stop - start) * random.random(count)
            + width * (random.normal(size=count) + 1j * random.normal(size=count))
        )

    def background(count: int) -> np.ndarray:
        segment = 2 * random.integers(0, 12, count)
        events, stray = along(knots[segment], knots[segment + 1], count, 0.012), random.random(count) < 0.08
        return np.where(stray, along(knots[segment], knots[segment + 1], count, 0.45), events)

    events, rupture = background(first), np.empty(0, np.int64)
    yield Night(np.arange(first), np.column_stack([events.real, events.imag]), rupture)
    alive = np.arange(first)
    for night in range(nights - 1):
        gap, swarm = 2 * random.integers(0, 11) + 1, random.choice(knots) + 0.5 * np.exp(7j * random.random())
        new = np.concatenate(
            [
                along(knots[gap], knots[gap + 1], 400, 0.006),
                along(swarm, swarm, 60, 0.008),
                background(first // 100),
            ]
        )
        withdrawn = np.union1d(rupture if night % 2 else rupture[:0], random.choice(alive, 10, replace=False))
        alive = np.setdiff1d(alive, withdrawn)
        relocated = random.choice(alive, first // 400, replace=False)
        new_ids = len(events) + np.arange(len(new))
        events[relocated] = along(events[relocated], events[relocated], len(relocated), 0.004)
        events, alive, ids = np.append(events, new), np.append(alive, new_ids), np.append(new_ids, relocated)
        yield Night(ids, np.column_stack([events[ids].real, events[ids].imag]), withdrawn)
        rupture = new_ids[:400]
