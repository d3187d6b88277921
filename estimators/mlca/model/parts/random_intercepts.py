"""Normal random intercepts of the classes: unrestricted, or with one factor behind them."""

from collections.abc import Iterable, Iterator
from itertools import combinations, product
from typing import Any

import numpy as np

from mlca.arrays import Floats, Integers
from mlca.errors import ModelError
from mlca.model.parts.base import Part, Starts
from mlca.model.parts.declarations import Array, Arrays, Block, Kind, Labels, axis
from mlca.model.parts.regression import against_last
from mlca.model.parts.units import Scaling
from mlca.model.parts.wiring import Wiring
from mlca.model.values.checks import ROUNDING, loadings, numbers, symmetric_root, variance
from mlca.model.values.tables import Values
from mlca.text import shown

_ROOT, _LATER, _SCALE = "intercept_root", "transition_root", "intercept_scale"


class RandomIntercepts(Part):
    """The intercepts are `intercept_root @ z` for a standard normal z, against the last class.

    If there is an item factor, z[0] is its residual. The natural root is against the first class:
    triangular or, for a common factor, one column times `intercept_scale`.

    With occasions, `transition_root` gives the intercepts of each later status, which are alike for
    every origin. The natural root then has the rows of all occasions, one after another.
    """

    arrays = (
        Array(_ROOT, ("class", "dimension"), "effect", against="class"),
        Array(_LATER, ("step", "class", "dimension"), "effect", against="class"),
    )
    kinds = (
        Kind("intercept_variance", "positive", "effect"),
        Kind("intercept_covariance", "real", "effect"),
        Kind("intercept_loading", "real", "effect"),
    )
    keys = ("intercept_covariance", "intercept_variance", "intercept_loadings")
    synonyms = (
        ("intercept_covariance", "intercept_variance"),
        ("intercept_covariance", "intercept_loadings"),
    )
    needs = "between = normal or factor, and 2 classes"

    @property
    def present(self) -> bool:
        return self.model.intercept_dimensions > 0

    def sizes(self) -> dict[str, int]:
        steps = self.model.occasions - 1 if self.present else 0
        return {"dimension": self.model.dimensions, "step": steps}

    def _intercepts(self, first: int = 0) -> Iterator[Labels]:
        occasions: Iterable[Labels] = [()]
        if labels := self.variables.occasions:
            occasions = axis("occasion", (f"occasion={label}" for label in labels))
        yield from [when + which for when, which in product(occasions, self.classes(-1))][first:]

    def _pairs(self) -> Iterator[Labels]:
        for first, second in combinations(self._intercepts(), 2):
            yield first + second

    def estimands(self, arrays: Arrays) -> Iterator[Block]:
        covariance = intercept_covariance(arrays)
        variances = np.diagonal(covariance, axis1=-2, axis2=-1)
        yield Block("intercept_variance", variances, [self._intercepts()])
        first, second = np.triu_indices(variances.shape[-1], 1)
        yield Block("intercept_covariance", covariance[..., first, second], [self._pairs()])
        if self.model.between == "factor":
            with np.errstate(divide="ignore", invalid="ignore"):
                ratios = covariance[..., 0, 1:] / covariance[..., 0, :1]
            yield Block("intercept_loading", ratios, [self._intercepts(first=1)])

    def fill(self, arrays: Arrays, given: Values) -> None:
        common, root = self.model.between == "factor", free_root(arrays)
        covariance = self._given_covariance(given)
        scale = float(np.abs(covariance).max())
        problem = (
            f"intercept_covariance is {shown(covariance)}; no variables have such covariances, "
            "so make them smaller against the variances."
        )
        own = symmetric_root(covariance, problem, scale)
        if common and np.linalg.eigvalsh(covariance)[:-1].sum() > 1e-6 * scale:
            raise ModelError(
                f"intercept_covariance is {shown(covariance)}; one factor cannot give that, "
                "so use intercept_variance and intercept_loadings, or between = normal."
            )
        if (key := "factor_covariances") in given:
            remedy = f"{len(root)} numbers, one for each class but the last"
            joint = numbers(key, given[key], (), (len(root),), remedy=remedy)
            if joint.ndim == 0 and common and covariance[0, 0] > 0:
                joint = joint * covariance[0] / covariance[0, 0]
            problem = f"{key} is {shown(given[key])}; the variances allow no such covariances."
            factor_sd = float(np.sqrt(variance(given, "factor_variance")))
            if joint.any() and not factor_sd:
                raise ModelError(problem)
            root[:, 0] = joint / (factor_sd or 1)
            own = symmetric_root(covariance - np.outer(root[:, 0], root[:, 0]), problem, scale)
        if common:
            column = own[:, np.argmax(np.diagonal(own))]
            length = np.linalg.norm(column) or 1
            own = (column * np.copysign(np.linalg.norm(own) / length, column[0]))[:, None]
        root[:, int(self.model.item_factor) :] = own
        for name, values in root_arrays(root, self.model.classes).items():
            arrays[name][:] = values

    def _given_covariance(self, given: Values) -> Floats:
        size = self.model.occasions * (self.model.classes - 1)
        if (key := "intercept_covariance") in given:
            remedy = f"{size} rows of {size} numbers, one for each class but the last"
            remedy += ", occasion by occasion" if self.model.occasions > 1 else ""
            covariance = numbers(key, given[key], (size, size), remedy=remedy)
            if np.abs(covariance - covariance.T).max() > ROUNDING * np.abs(covariance).max():
                raise ModelError(f"{key} is {shown(covariance)}; make it symmetric.")
            return covariance
        if self.model.between == "factor":
            column = loadings(given, "intercept_loadings", size)
            return variance(given, "intercept_variance") * np.outer(column, column)
        if (key := "intercept_loadings") in given:
            raise ModelError(f"{key} needs between = factor; add that, or leave {key} out.")
        return variance(given, "intercept_variance") * np.eye(size)

    def values(self, arrays: Arrays) -> dict[str, Any]:
        return {"intercept_covariance": intercept_covariance(arrays).tolist()}

    def natural_shapes(self) -> dict[str, tuple[int, ...]]:
        dimensions = self.model.dimensions if self.present else 0
        return {
            _ROOT: (self.model.occasions * self.model.classes, dimensions),
            _SCALE: (dimensions,),
        }

    @property
    def moving_rows(self) -> Integers:
        """The rows of the natural root but those of the first class, which are 0."""
        return np.flatnonzero(
            np.arange(self.model.occasions * self.model.classes) % self.model.classes
        )

    def triangulate(self, root: Floats) -> None:
        """Turn the intercepts' own dimensions of a natural root, so that it is triangular."""
        own = ..., self.moving_rows, slice(int(self.model.item_factor), None)
        root[own] = np.linalg.qr(root[own].swapaxes(-1, -2)).R.swapaxes(-1, -2)

    def wire(self, wiring: Wiring) -> None:
        model, root = self.model, wiring.place[_ROOT]
        wiring.constant[root[:: model.classes]] = 0.0
        root = root[self.moving_rows]
        if model.between == "normal":
            reached = np.tri(len(root), model.dimensions, int(model.item_factor), bool)
            wiring.constant[root[~reached]] = 0.0
            wiring.free(root[reached])
            return
        wiring.tied(root)
        if model.item_factor:
            # The column and its scale are known only as a product.
            wiring.free(wiring.place[_SCALE])
            wiring.redundant += 1

    def to_natural(self, arrays: Arrays, natural: Arrays, scaling: Scaling) -> None:
        root = roots_by_occasion(arrays)
        root = (root - root[:, :1]).reshape(natural[_ROOT].shape)
        if self.model.between == "normal":
            self.triangulate(root)
        elif self.model.item_factor:
            natural[_SCALE][:] = scale = np.linalg.svd(root)[2][0]
            root = (root @ scale)[:, None]
        natural[_ROOT][:] = root

    def from_natural(self, natural: Arrays, arrays: Arrays, scaling: Scaling) -> None:
        root = natural[_ROOT] * natural[_SCALE][..., None, :]
        root = against_last(root.reshape(*root.shape[:-2], -1, *arrays[_ROOT].shape[-2:]))
        arrays[_ROOT][:], arrays[_LATER][:] = root[..., 0, :, :], root[..., 1:, :, :]

    def start(self, starts: Starts) -> None:
        starts.scatter(_ROOT, 0.0, 0.4)
        starts.scatter(_SCALE, 0.0, 0.8)
        if self.model.between == "normal":
            own = np.arange(self.model.intercept_dimensions)
            starts.put(_ROOT, 0.5, where=(self.moving_rows, own + self.model.item_factor))


def intercept_covariance(arrays: Arrays) -> Floats:
    """(..., T − 1, T − 1) against the last class, with so many rows for each occasion."""
    root = free_root(arrays)
    return root @ np.swapaxes(root, -1, -2)


def roots_by_occasion(arrays: Arrays) -> Floats:
    """(..., occasions, T, D)"""
    return np.concatenate([arrays[_ROOT][..., None, :, :], arrays[_LATER]], axis=-3)


def free_root(arrays: Arrays) -> Floats:
    """(..., occasions × (T − 1), D) the rows of all classes but the last."""
    root = roots_by_occasion(arrays)[..., :-1, :]
    *leading, occasions, classes, dimensions = root.shape
    return root.reshape(*leading, occasions * classes, dimensions)


def root_arrays(free: Floats, classes: int) -> dict[str, Floats]:
    """The arrays of which this is the `free_root`."""
    roots = np.zeros((len(free) // (classes - 1), classes, free.shape[1]))
    roots[:, :-1] = free.reshape(len(roots), classes - 1, -1)
    return {_ROOT: roots[0], _LATER: roots[1:]}
