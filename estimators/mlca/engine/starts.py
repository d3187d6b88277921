"""Random starting points, in the optimiser's coordinates."""

import numpy as np

from mlca.arrays import Floats
from mlca.engine.problem import Problem


def random_starts(problem: Problem, count: int, generator: np.random.Generator) -> Floats:
    chart, model = problem.chart, problem.model
    starts = np.zeros((count, chart.size))

    def fill(name: str, centre: float, spread: float) -> None:
        driving = chart.driving(name)
        if driving.size:
            starts[:, driving] = centre + spread * generator.standard_normal((count, driving.size))

    shares = generator.standard_exponential((count, chart.roots)) + 0.01
    starts[:, : chart.roots] = np.sqrt(shares)
    # Cluster classes start alike. Clusters are told apart so sharply that a cluster class with
    # unlucky shares would lose every member before the classes had taken shape.
    fill("shares", 1.0, 0.15)
    fill("cluster_shares", 1.0, 0.0)
    starts[:, : chart.roots] /= np.sqrt(chart.totals(starts[:, : chart.roots] ** 2))
    fill("log_variances", -0.5, 0.0)
    if chart.driving("means").size:
        starts[:, chart.sources("means")] = _random_means(problem, count, generator)
    fill("intercept_root", 0.0, 0.4)
    fill("intercept_scale", 0.0, 0.8)
    fill("loadings", 0.0, 0.3)
    fill("factor_sd", 0.8, 0.0)
    fill("factor_means", 0.0, 0.5)
    if model.between == "normal" and model.intercept_dimensions:
        diagonal = np.diagonal(chart.sources("intercept_root")[1:, int(model.item_factor) :])
        starts[:, diagonal] = 0.5
    return starts


def _random_means(problem: Problem, count: int, generator: np.random.Generator) -> Floats:
    """(count, groups, indicators, T): each class is centred on one person, the same in all groups."""
    values = problem.layout().measurements
    chosen = values[generator.integers(len(values), size=(count, problem.model.classes))]
    jitter = 0.1 * generator.standard_normal(chosen.shape)
    return np.swapaxes(np.nan_to_num(chosen) + jitter, 1, 2)[:, None]
