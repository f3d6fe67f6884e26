"""Benchmarks: ``python -m benchmarks`` rewrites docs/benchmarks.md."""
