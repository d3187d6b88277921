"""How many persons there are, and how they are divided over clusters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlca.arrays import Integers
from simstudy.design.distributions import normal_quantiles
from simstudy.design.schema import MAX_PERSONS, PopulationTable
from simstudy.errors import DesignError


@dataclass(frozen=True)
class Sizes:
    """Sizes are the same in every replication: `listed` in turn, or spread by `cv`."""

    n: int
    clusters: int | None = None
    listed: tuple[int, ...] = ()
    cv: float = 0.0

    @classmethod
    def of(cls, table: PopulationTable) -> "Sizes":
        n, clusters, size = table.n, table.clusters, table.cluster_size
        if isinstance(size, list):
            if not size or table.cluster_size_cv:
                raise DesignError("cluster_size as a list needs sizes, and no cluster_size_cv.")
            clusters = clusters or len(size)
            rounds, rest = divmod(clusters, len(size))
            total = rounds * sum(size) + sum(size[:rest])
            listed = tuple(size[:clusters])
            sizes = cls(total, clusters, listed if len(set(listed)) > 1 else ())
        elif n and not clusters and not size:
            if table.cluster_size_cv:
                raise DesignError("cluster_size_cv needs clusters; add them, or leave it out.")
            sizes = cls(n)
        elif clusters and size:
            sizes = cls(round(clusters * size), clusters, cv=table.cluster_size_cv)
        elif n:
            sizes = cls(n, clusters or round(n / (size or 1)), cv=table.cluster_size_cv)
        else:
            key = "cluster_size" if clusters else "clusters" if size else "n"
            raise DesignError(f"{key} is absent; give clusters and cluster_size, or n.")
        if n and n != sizes.n:
            raise DesignError(f"n is {n}, but the clusters hold {sizes.n} persons; leave n out.")
        if sizes.n > MAX_PERSONS:
            raise DesignError(
                f"cluster_size gives {sizes.n:,} persons and the limit is {MAX_PERSONS:,}; "
                "use fewer or smaller clusters."
            )
        if sizes.clusters is not None and not 2 <= sizes.clusters <= sizes.n:
            raise DesignError(
                f"clusters is {sizes.clusters} for {sizes.n} persons; there must be at least "
                "2, each with a person."
            )
        return sizes

    @cached_property
    def cluster_sizes(self) -> Integers | None:
        if self.clusters is None:
            return None
        if self.listed:
            return np.resize(self.listed, self.clusters)
        if not self.cv:
            return self.n // self.clusters + (np.arange(self.clusters) < self.n % self.clusters)
        weights = np.exp(np.sqrt(np.log1p(self.cv**2)) * normal_quantiles(self.clusters))
        # Each cluster has one person; the rest follow the log-normal quantiles.
        beyond = np.maximum(weights * (self.n / weights.sum()) - 1, 1e-9)
        edges = np.cumsum(beyond) * ((self.n - self.clusters) / beyond.sum())
        return 1 + np.diff(np.round(edges).astype(np.intp), prepend=0)

    @cached_property
    def cluster_codes(self) -> Integers | None:
        """Each person's cluster."""
        if self.cluster_sizes is None:
            return None
        return np.repeat(np.arange(len(self.cluster_sizes)), self.cluster_sizes)
