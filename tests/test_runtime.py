"""Compiling, the cache of kernels and the count of cores, each in a fresh process."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import densetide

ONE_KERNEL = """
import numpy as np
from densetide.core.metrics import Space
print(Space("cosine").project(np.array([[3.0, 4.0]])))
"""
DAMAGE = {
    "emptied": lambda content: b"",
    "cut": lambda content: content[: len(content) // 2],
    "overwritten": lambda content: (
        content[: len(content) // 4] + b"\xcc" * 64 + content[len(content) // 4 + 64 :]
    ),
}


def python(program, **environment):
    """What a program printed, and whether it had to compile."""
    environment = os.environ | {name: str(value) for name, value in environment.items()}
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip(), "is compiling" in done.stderr


@pytest.mark.parametrize(
    ("suffix", "damage"), [("nbi", "emptied"), ("nbi", "cut"), ("nbc", "emptied"), ("nbc", "overwritten")]
)
def test_a_damaged_cache_file_is_compiled_again_once(suffix, damage, tmp_path):
    python(ONE_KERNEL, NUMBA_CACHE_DIR=tmp_path)
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert python(ONE_KERNEL, NUMBA_CACHE_DIR=tmp_path) == ("[[0.6 0.8]]", True)
    assert python(ONE_KERNEL, NUMBA_CACHE_DIR=tmp_path) == ("[[0.6 0.8]]", False)


def test_disabling_the_jit_affects_only_the_users_functions(tmp_path):
    program = """
import numba, densetide
labels = densetide.IncrementalDBSCAN(1, 2).fit_predict([[0], [1], [5]])
print(labels, type(numba.njit(lambda: 0)).__name__)
"""
    assert python(program, NUMBA_DISABLE_JIT=1, NUMBA_CACHE_DIR=tmp_path) == ("[ 0  0 -1] function", True)


def test_an_edit_to_a_helper_in_any_package_is_compiled(tmp_path):
    package = tmp_path / "densetide" / "new" / "nested"
    shutil.copytree(Path(densetide.__file__).parent, tmp_path / "densetide")
    package.mkdir(parents=True)
    (package / "outer.py").write_text(
        "from densetide.runtime.jit import kernel\nfrom .inner import inner\n@kernel\ndef outer(): return inner()"
    )
    for value in ("1", "22"):
        (package / "inner.py").write_text(
            f"from densetide.runtime.jit import helper\n@helper\ndef inner(): return {value}"
        )
        program = "from densetide.new.nested.outer import outer; print(outer())"
        assert python(program, PYTHONPATH=tmp_path, NUMBA_CACHE_DIR=tmp_path / "cache")[0] == value


def test_all_cores_means_those_of_the_containers_quota():
    program = """
import builtins, io, os
QUOTA, exists, real_open = "/sys/fs/cgroup/cpu.max", os.path.exists, open
os.cpu_count, os.sched_getaffinity = lambda: 64, lambda _: range(64)
os.path.exists = lambda path: path == QUOTA or exists(path)
builtins.open = lambda path, *rest, **named: (
    io.StringIO("250000 100000") if path == QUOTA else real_open(path, *rest, **named)
)
from densetide.runtime.threads import count_threads
print(*map(count_threads, (-1, -2, -9, 8)))
"""
    assert python(program)[0] == "3 2 1 8"


def test_a_small_batch_does_not_wait_for_the_cores_to_be_counted():
    program = """
import sys, numpy as np
from densetide.core.metrics import Space
from densetide.exact.engine import ExactEngine
from densetide.exact.settings import Settings
from densetide.runtime.threads import ALL_CORES
engine = ExactEngine(Settings(1, 3, Space("euclidean")), ALL_CORES)
for rows in (100, 100_000):
    engine.update(np.random.default_rng(0).random((rows, 2)) * 300)
    print("joblib" in sys.modules)
"""
    assert python(program)[0].split() == ["False", "True"]
