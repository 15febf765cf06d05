"""The P-P test: under a correct posterior, the rank of the true value is uniform."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats


def p_values(ranks: pd.DataFrame) -> tuple[dict[str, float], float]:
    """Kolmogorov-Smirnov for each column, and all of them combined by Fisher's method, as bilby does."""
    each = {name: float(stats.kstest(ranks[name], "uniform").pvalue) for name in ranks}
    return each, float(stats.combine_pvalues(list(each.values())).pvalue)


def pp_figure(ranks: pd.DataFrame) -> Figure:
    """The P-P plot of ranks, a column for each parameter. A calibrated posterior follows the diagonal."""
    each, combined = p_values(ranks)
    figure = Figure(figsize=(8, 5.2), layout="constrained")
    axes, level, count = figure.add_subplot(), np.linspace(0, 1, 501), len(ranks)
    for share in 0.68, 0.95, 0.997:
        axes.fill_between(
            level, *np.divide(stats.binom.interval(share, count, level), count), color="k", alpha=0.08, lw=0
        )
    for index, name in enumerate(ranks):
        found = np.mean(ranks[name].to_numpy() <= level[:, None], axis=1)
        axes.plot(level, found, "-" if index < 10 else "k-", lw=1.2, label=f"{name} ({each[name]:.2g})")
    axes.set(
        xlim=(0, 1), ylim=(0, 1), aspect=1, xlabel="credible level", ylabel="share of injections below it"
    )
    axes.set_title(f"{count:,} injections, combined p = {combined:.2g}")
    figure.legend(loc="outside right center", frameon=False, title="parameter (p)")
    return figure
