"""Draws a bar chart of Oarlock's speed-up over the faster peer on each model."""

import pathlib

import matplotlib
from matplotlib.figure import Figure


def draw(leads: dict[str, tuple[float, float, float]], title: str, path: pathlib.Path) -> None:
    """Saves the chart. Bars start at 1 on a log scale, so a loss shows as plainly as a win."""
    figure = Figure(figsize=(7, 1.2 + 0.3 * len(leads)), layout="constrained")
    axes = figure.subplots()
    for name, (low, median, high) in sorted(leads.items(), key=lambda item: item[1][1]):
        colour = "#2a7ab0" if median >= 1 else "#c8442f"
        axes.barh(name, median - 1, left=1, xerr=[[median - low], [high - median]], color=colour)
        axes.annotate(f" {median:.2f}", (max(high, 1), name), va="center")
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log")
    axes.set_xticks([0.5, 1, 1.5, 2, 3, 4, 6], ["0.5", "1", "1.5", "2", "3", "4", "6"])
    axes.minorticks_off()
    lows, _, highs = zip(*leads.values(), strict=True)
    axes.set_xlim(0.9 * min(1, *lows), 1.15 * max(1, *highs))
    axes.set(title=title, xlabel="The faster peer's time over Oarlock's, with quartiles")
    axes.spines[["top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "oarlock"}):
        figure.savefig(path, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
