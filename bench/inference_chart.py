"""Draws the results of `inference.py --json RESULTS`. Usage: inference_chart.py RESULTS CHART.svg"""

import json
import sys
from pathlib import Path
from statistics import median

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, NullLocator, StrMethodFormatter

# Colours that stay apart for colour-blind readers, each with a shape of its own.
MARKS = {
    "PyTorch": ("#999999", "o"),
    "TorchScript": ("#E69F00", "s"),
    "torch.compile": ("#CC79A7", "^"),
    "ORT": ("#0072B2", "D"),
    "OpenVINO": ("#009E73", "v"),
}


def main(results_file: str, chart_file: str) -> None:
    results = json.loads(Path(results_file).read_text())
    models = list(dict.fromkeys(result["model"] for result in results))
    figure = Figure(figsize=(8, 1.2 * len(models) + 1), layout="constrained")
    panels = figure.subplots(len(models), sharex=True, squeeze=False)[:, 0]
    for model, panel in zip(models, panels, strict=True):
        rows = [result for result in results if result["model"] == model]
        names = [row["row"].replace("x", " x ") if row["row"] != "real" else "real text" for row in rows]
        for peer in rows[0]["ratios"]:
            colour, shape = MARKS[peer]
            ratios = [median(row["ratios"][peer]) for row in rows]
            panel.scatter(ratios, names, color=colour, marker=shape, s=24, label=peer, zorder=3)
        panel.axvline(1, color="black", linewidth=1)
        panel.set(xscale="log", ylim=(len(rows) - 0.4, -0.6), ylabel=model)
        panel.grid(color="#e6e6e6")
        panel.spines[["top", "right", "left"]].set_visible(False)
        panel.tick_params(length=0)
    axis = panels[-1].xaxis
    axis.set_major_locator(FixedLocator([0.8, 1, 1.25, 1.5, 2, 3, 4, 6, 8]))
    axis.set_major_formatter(StrMethodFormatter("{x:g}x"))
    axis.set_minor_locator(NullLocator())
    axis.set_label_text("The peer's time over lockstep's, in f32. Right of the line, lockstep is faster.")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "lockstep"}):
        figure.savefig(chart_file, metadata={"Date": None})


if __name__ == "__main__":
    main(*sys.argv[1:])
