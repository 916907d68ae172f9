"""The README's chart: fastelm's speed-up over the fastest peer of each kind."""

from pathlib import Path

from matplotlib.figure import Figure

KINDS = {
    "plain NumPy": ("NumPy",),
    "ELM library": ("hpelm", "scikit-elm", "PyRCN"),
    "hand-tuned NumPy, PyTorch or onnxruntime": ("tuned NumPy", "tuned PyTorch", "onnxruntime"),
}
_COLOURS = "#b4b4b4", "#e69f00", "#0072b2"
_BAR = 0.28


def draw(seconds: dict[str, dict[str, float]], title: str, path: Path) -> None:
    """`seconds[workload][contender]` as a group of bars for each workload."""
    figure = Figure(figsize=(7.5, 1.4 + 0.42 * len(seconds)), layout="constrained")
    axes = figure.subplots()
    for k, (kind, names) in enumerate(KINDS.items()):
        speed_ups = {
            row + (k - 1) * _BAR: min(found) / times["fastelm"]
            for row, times in enumerate(seconds.values())
            if (found := [times[name] for name in names if name in times])
        }
        if speed_ups:
            bars = axes.barh(
                list(speed_ups), speed_ups.values(), _BAR, color=_COLOURS[k], label=kind
            )
            axes.bar_label(bars, fmt="{:.1f}×", fontsize=7, padding=2)
    axes.axvline(1, color="black", linewidth=0.6)
    axes.set_yticks(range(len(seconds)), [name.replace("/", ", ") for name in seconds], fontsize=9)
    axes.set(
        title=title,
        xlabel="speed-up over the fastest of each kind",
        ylim=(len(seconds) - 0.4, -0.6),
    )
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize=8)
    figure.savefig(path)
