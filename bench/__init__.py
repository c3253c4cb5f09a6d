"""Benchmarks against peers. See README.md in this folder."""
