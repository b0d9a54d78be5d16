"""The figure that compares the two methods on held-out Illustris-1 galaxies."""

import numpy as np

from benchmarks.generative import measured
from galscale.analysis import style
from galscale.analysis.evaluation.quantities import LABELS
from galscale.columns import joined
from galscale.pipeline.datasets import time_edges

NAMES = {"true": "Illustris-1", "paper": "The papers' method", "generative": "galscale's default"}
SERIES = {"true": 0, "paper": 1, "generative": 2}
EXAMPLES = 4
RANGES = {"log_ssfr": (-13.1, -9, 19), "fast_power": (-2.6, 0, 21), "age": (3, 13, 21)}


def _examples(axes, name, galaxies, rows):
    """Each on a baseline of its own, scaled to its mean rate."""
    edges = time_edges(galaxies)
    for place, rates in enumerate(galaxies.sfr_history.values[rows]):
        scaled = place + 0.115 * rates / rates.mean()
        colour = style.COLOURS[SERIES[name]]
        axes.stairs(scaled, edges, baseline=place, fill=True, color=colour, alpha=0.7)
    axes.set(xlabel="Cosmic time [Gyr]", yticks=[], xlim=(0, edges[-1]), ylim=(0, EXAMPLES + 0.3))


def draw(runs, scores, path):
    """`runs` are results of `painted_split`. The examples are the first of its random order."""
    sets = [{"true": halos} | painted for halos, _, painted in runs]
    with style.styled():
        figure, panels = style.panels(6, height=2.4, width=3.2)
        for axes, (name, title) in zip(panels, NAMES.items(), strict=False):
            _examples(axes, name, sets[0][name], slice(EXAMPLES))
            auc = f": AUC {np.mean(scores[name]['AUC']):.2f}" if name in scores else ""
            axes.set_title(title + auc)
        panels[0].set_ylabel("Star formation in four haloes")
        pooled = {name: joined([measured(each[name]) for each in sets]) for name in NAMES}
        for axes, (quantity, bins) in zip(panels[3:], RANGES.items(), strict=True):
            for name, galaxies in pooled.items():
                counts, edges = np.histogram(galaxies[quantity], np.linspace(*bins))
                looks = style.line(SERIES[name]) | {"linewidth": 1.7}
                if name == "true":
                    looks = {"fill": True, "color": style.BAND}
                axes.stairs(counts / len(galaxies[quantity]), edges, label=NAMES[name], **looks)
            axes.set_xlabel(LABELS[quantity])
        panels[3].set_ylabel("Share of held-out galaxies")
        panels[3].set_ylim(top=0.34)
        panels[3].legend(loc="upper right")
        figure.savefig(path, dpi=110)
