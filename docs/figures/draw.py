"""Draws the figures of docs/measures.md into this folder: `python docs/figures/draw.py`."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris

from bsimon.core.assessment import assess
from bsimon.core.fairness import balance
from bsimon.core.markov import fit_markov
from bsimon.core.scaler import fit_scaler
from bsimon.core.table import score_table

COLOURS = np.array(["#0072b2", "#e69f00", "#009e73"])


def prepared(values):
    scaler = fit_scaler(values, standardise=False)
    return scaler.standardise(values), scaler


def indices(values, labels):
    points, scaler = prepared(values)
    return score_table(points, points, labels, scaler)


def caption(values, labels):
    points, scaler = prepared(values)
    found = assess(points, labels.astype(np.int64), scaler)
    chance = "< 0.01" if found.ecp.p_value < 0.01 else f"{found.ecp.p_value:.2f}"
    return (
        f"bsi {found.table.bsi:.2f}, bsi_radius {found.table.bsi_radius:.2f}\n"
        f"dbi {found.table.dbi:.2f}, ecp {chance}"
    )


def panels(count):
    return plt.subplots(1, count, figsize=(8, 2.9), layout="constrained")[1]


def tight_and_wide():
    labels = np.repeat([0, 1], [38_000, 2_000])
    values = np.random.default_rng(0).normal(size=(len(labels), 64)) * (1 + 2 * labels[:, None])
    values[:, 0] += 12 * labels
    left, right = panels(2)
    left.scatter(*values[::20, :2].T, c=COLOURS[labels[::20]], s=5, linewidths=0)
    left.set(title="95 % tight, 5 % three times as wide", xlabel="feature 1", ylabel="feature 2")
    widths = [1, 2, 4, 8, 16, 32, 64]
    scores = [indices(values[:, :width].copy(), labels) for width in widths]
    for name, colour in (("bsi", "black"), ("bsi_radius", "#d55e00")):
        right.plot(widths, [getattr(own, name) for own in scores], "o-", color=colour, label=name)
    right.set_xscale("log", base=2)
    right.set_xticks(widths, map(str, widths))
    right.set(title="The indices, by number of features", xlabel="features", ylim=(0, 1.05))
    right.legend(frameon=False)


def iris():
    values, species = load_iris(return_X_y=True)
    clusters = KMeans(3, n_init=20, random_state=0).fit_predict(values)
    by_size = np.argsort(np.argsort([values[clusters == k, 2].mean() for k in range(3)]))
    shuffled = np.random.default_rng(0).permutation(species)
    labellings = {"Species": species, "k-means": by_size[clusters], "Random labels": shuffled}
    for axes, (name, labels) in zip(panels(3), labellings.items(), strict=True):
        axes.scatter(*values[:, 2:].T, c=COLOURS[labels], s=12, linewidths=0)
        axes.set(title=f"{name}\n{caption(values, labels)}", xlabel="petal length", ylabel="petal width")


def fairness():
    people, betas = np.array([0.95, 0.049, 0.001]), np.linspace(-1, 1, 201)
    results = [balance(people, ((1 + beta) * people + (1 - beta) * people[::-1]) / 2) for beta in betas]
    left, right = panels(2)
    left.plot(betas, [own.bsi for own in results], color="black")
    left.set(title="bsi", xlabel="β: -1 is reversed, 1 proportional", xticks=betas[::50], ylim=(0, 1.05))
    for group, colour in enumerate(COLOURS):
        slopes = [own.gradient[group] for own in results]
        right.plot(betas, slopes, color=colour, label=f"{100 * people[group]:g} % of the people")
    right.set(title="Gradient by each group's amount", xlabel="β", xticks=betas[::50], ylim=(-0.6, 2.5))
    right.legend(frameon=False)


def double_well():
    """Overdamped diffusion in the potential 3 (x² - 1)²."""
    step, path = 0.005, [1.0]
    for kick in np.random.default_rng(0).normal(size=400_000) * np.sqrt(2 * step):
        path.append(path[-1] - step * 12 * path[-1] * (path[-1] ** 2 - 1) + kick)
    x = np.array(path[::10])
    cuts = {"At the barrier": [0.0], "Through a well": [1.0], "The barrier as a state": [-0.5, 0.5]}
    for axes, (name, cut) in zip(panels(3), cuts.items(), strict=True):
        labels = np.digitize(x, cut)
        scores = indices(x[:, None], labels)
        timescale = fit_markov(labels, np.zeros(len(x), bool), 3, lag=10).timescales[0]
        bins = np.linspace(-1.7, 1.7, 69)
        axes.hist([x[labels == k] for k in range(3)], bins, color=COLOURS, stacked=True)
        figures = f"bsi {scores.bsi:.2f}, bsi_radius {scores.bsi_radius:.2f}\ndbi {scores.dbi:.2f}"
        axes.set(title=f"{name}\n{figures}, timescale {timescale:.0f}", xlabel="x", yticks=[])


if __name__ == "__main__":
    plt.rcParams.update(
        {"font.size": 9, "axes.titlesize": 9, "axes.spines.top": False, "axes.spines.right": False}
    )
    for draw in (tight_and_wide, iris, fairness, double_well):
        draw()
        path = Path(__file__).with_name(f"{draw.__name__.replace('_', '-')}.png")
        plt.savefig(path, dpi=110)
        # A palette makes the file a third of the size.
        Image.open(path).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE).save(path, optimize=True)
