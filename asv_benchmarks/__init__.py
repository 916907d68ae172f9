"""Benchmarks: `workloads` lists the races, `bench.py` prints them and asv tracks them."""
