"""Simulated data of any shape, drawn without the code that is being timed."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Shape:
    """Columns are y1, ... (items), c1, ... (continuous), x1, ..., cluster, group and weight.

    A `separation` below 1 draws the classes' answers towards their mean. Clusters differ by
    normal intercepts, unless they have `cluster_classes`.
    """

    rows: int = 2000
    items: int = 10
    categories: int = 2
    classes: int = 3
    continuous: int = 0
    covariates: int = 0
    missing: float = 0.0
    cluster_size: int | None = None
    cluster_classes: int = 1
    separation: float = 1.0

    def names(self, prefix: str) -> list[str]:
        count = {"y": self.items, "c": self.continuous, "x": self.covariates}[prefix]
        return [f"{prefix}{number + 1}" for number in range(count)]

    @property
    def roles(self) -> dict[str, Any]:
        """The options of `mlca.fit` for the true model, other than the items."""
        names = {"continuous": self.names("c"), "covariates": self.names("x")}
        return {"classes": self.classes} | names

    def draw(self, seed: int) -> pd.DataFrame:
        # The population has its own stream, so that it stays the same when the rows grow.
        population, persons = np.random.default_rng(seed).spawn(2)
        covariates = persons.standard_normal((self.rows, self.covariates))
        slopes = population.standard_normal((self.covariates, self.classes))
        logits = covariates @ slopes * 0.5 / np.sqrt(max(self.covariates, 1))
        columns = dict(zip(self.names("x"), covariates.T.round(4), strict=True))
        if self.cluster_size:
            clusters = columns["cluster"] = np.arange(self.rows) // self.cluster_size
            logits += self._intercepts(clusters[-1] + 1, persons)[clusters]
        classes = (logits + persons.gumbel(size=logits.shape)).argmax(axis=1)
        for name in self.names("y"):
            table = population.dirichlet(np.full(self.categories, 0.7), self.classes)
            table += (1 - self.separation) * (table.mean(axis=0) - table)
            below = np.cumsum(0.9 * table + 0.1 / self.categories, axis=1)[classes, :-1]
            answers = 1 + (persons.random((self.rows, 1)) > below).sum(axis=1, dtype=np.int8)
            gaps = persons.random(self.rows) < self.missing
            columns[name] = np.where(gaps, np.nan, answers) if self.missing else answers
        for name in self.names("c"):
            columns[name] = persons.normal(population.normal(0, 1, self.classes)[classes]).round(4)
        columns["group"] = persons.integers(3, size=self.rows, dtype=np.int8)
        columns["weight"] = persons.uniform(0.3, 3, self.rows).round(3)
        return pd.DataFrame(columns)

    def _intercepts(self, clusters: int, generator: np.random.Generator) -> np.ndarray:
        if self.cluster_classes == 1:
            return generator.normal(0, 0.7, (clusters, self.classes))
        favoured = generator.integers(self.cluster_classes, size=clusters)
        return 1.5 * np.eye(self.cluster_classes, self.classes)[favoured]


@dataclass(frozen=True)
class Profiles:
    """Indicators y1, ... and a covariate x, which has an `effect` on the first two.

    Two classes lie about `distance` SDs apart, in all indicators together. A class's `correlation`
    is that of its indicators' average pair, and the classes' matrices differ unless `shared`.
    """

    rows: int
    indicators: int
    classes: int
    distance: float = 3.0
    correlation: float = 0.0
    shared: bool = False
    counts: bool = False
    binary: bool = False
    effect: float = 0.0

    @property
    def names(self) -> list[str]:
        return [f"y{number + 1}" for number in range(self.indicators)]

    def draw(self, seed: int) -> pd.DataFrame:
        population, persons = np.random.default_rng(seed).spawn(2)
        shape = (self.classes, self.indicators)
        directions = np.linalg.qr(population.standard_normal(shape[::-1])).Q.T
        shares = population.dirichlet(np.full(self.classes, 8.0))
        classes = persons.choice(self.classes, self.rows, p=shares)
        means = (directions * self.distance / np.sqrt(2))[classes]
        x = persons.standard_normal(self.rows).round(4)
        shift = np.outer(x, self.effect * (np.arange(self.indicators) < 2))
        if self.binary:
            values = 1 + (persons.logistic(size=means.shape) < 2 * means + shift)
        elif self.counts:
            values = persons.poisson((2 + means / 2) ** 2 * np.exp(shift))
        else:
            spread = population.uniform(0.8, 1.25, (2, *shape))[:, classes * (not self.shared)]
            common = np.sqrt(self.correlation) * persons.standard_normal((self.rows, 1))
            own = np.sqrt(1 - self.correlation) * persons.standard_normal(means.shape)
            values = (means + shift + spread[0] * common + spread[1] * own).round(4)
        return pd.DataFrame(values, columns=self.names).assign(x=x)
