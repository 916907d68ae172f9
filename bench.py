"""Train on real data, then race fastelm against NumPy and any peers that are installed."""

import argparse
import fnmatch
import json
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_digits, load_iris
from sklearn.model_selection import train_test_split

import fastelm
from asv_benchmarks import chart, races
from asv_benchmarks.timing import side_by_side
from asv_benchmarks.workloads import QUICK, WORKLOADS
from fastelm import reference
from fastelm.kernels.host import CPU_NAME
from fastelm.kernels.threads import thread_count


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def show_real_data(name: str, X: np.ndarray, labels: np.ndarray, L: int) -> None:
    X, X_test, labels, truth = train_test_split(X, labels, test_size=0.2, random_state=0)
    default = fastelm.fit_classifier(X, labels, random_state=0)
    options = {"n_hidden": L, "alpha": 0.1, "random_state": 0}
    fixed = fastelm.fit_classifier(X, labels, **options)
    layer, Y = fixed.model.layer, np.eye(labels.max() + 1)[labels]
    scaled = (X - layer.shift) / layer.scale
    calls = {
        "defaults": lambda: fastelm.fit_classifier(X, labels, random_state=0),
        "fastelm": lambda: fastelm.fit(X, Y, **options),
        "NumPy": lambda: reference.fit(scaled, Y, layer.weights, layer.bias, 0.1),
    }
    times = side_by_side(calls, rounds=2)
    print(
        f"{name}: accuracy {np.mean(default.predict(X_test) == truth):.1%} with the defaults, in "
        f"{duration(times['defaults'])}; {np.mean(fixed.predict(X_test) == truth):.1%} with "
        f"{L} neurons, in {duration(times['fastelm'])}, "
        f"speed-up {times['NumPy'] / times['fastelm']:.1f}× over NumPy"
    )


def run(name: str, race: races.Race, peers: list[str], rounds: int) -> dict[str, Any]:
    """Warm each contender, check its answer, then time them in turns."""
    print(f"\n{name}")
    answers = {}
    for contender, call in race.calls.items():
        if contender == "fastelm" or any(fnmatch.fnmatch(contender, peer) for peer in peers):
            try:
                answers[contender] = np.asarray(race.answer(call()), float)
            except Exception as error:
                if contender == "fastelm":
                    raise
                print(f"  {contender:<16} left out: {type(error).__name__}: {str(error)[:60]}")
    times = side_by_side({contender: race.calls[contender] for contender in answers}, rounds)
    ours, results = answers["fastelm"], {}
    for contender, seconds in times.items():
        gap = float(np.sqrt(np.mean((answers[contender] - ours) ** 2)) / (ours.std() or 1))
        results[contender] = {"seconds": seconds, "answer_gap": gap}
        note = f"speed-up {seconds / times['fastelm']:5.2f}×, answers differ by {gap:.0e}"
        print(
            f"  {contender:<16}{duration(seconds):>9}  {note * (contender != 'fastelm')}",
            flush=True,
        )
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help="names or patterns, such as 'fit/*/float64'")
    parser.add_argument("--list", action="store_true", help="name the workloads and stop")
    parser.add_argument("--peers", nargs="+", default=["NumPy"], help="contenders; '*' for all")
    parser.add_argument("--size", nargs="+", default=[], metavar="NxdxL", help="fit these shapes")
    parser.add_argument("--rounds", type=int, default=2, help="turns for each contender")
    parser.add_argument("--json", type=Path, help="write the results to this file")
    parser.add_argument("--chart", type=Path, help="draw the speed-ups to this SVG or PNG file")
    options = parser.parse_args()
    if options.list:
        print(*WORKLOADS, sep="\n")
        return
    names = [name for pattern in options.workloads for name in fnmatch.filter(WORKLOADS, pattern)]
    if options.workloads and not names:
        parser.error("no workload matches; see --list")
    warnings.simplefilter("ignore")  # the peers'
    started = time.perf_counter()
    print(title := f"fastelm {fastelm.__version__} on {CPU_NAME}, {thread_count(None)} threads")
    if not names and not options.size:
        show_real_data("Iris", *load_iris(return_X_y=True), L=50)
        show_real_data("digits", *load_digits(return_X_y=True), L=500)
        names = QUICK
    chosen = {name: WORKLOADS[name] for name in names}
    chosen |= {f"fit/{size}/float64": lambda size=size: races.fit(size) for size in options.size}
    results = {
        name: run(name, race(), options.peers, options.rounds) for name, race in chosen.items()
    }
    print(f"\nFinished in {time.perf_counter() - started:.0f} s")
    if options.json:
        options.json.write_text(json.dumps({"cpu": CPU_NAME, "results": results}, indent=1))
    if options.chart:
        seconds = {name: {k: v["seconds"] for k, v in of.items()} for name, of in results.items()}
        chart.draw(seconds, title, options.chart)


if __name__ == "__main__":
    main()
