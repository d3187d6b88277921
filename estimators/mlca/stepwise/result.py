"""What three-step estimation returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np

from mlca.arrays import Floats, log_softmax
from mlca.data.dataset import Dataset
from mlca.errors import ModelError, did_you_mean
from mlca.inference.chi_square import ChiSquareTest
from mlca.inference.tables import checked_level
from mlca.inference.uncertainty import Errors, Estimates, Uncertainty, estimates, intervals
from mlca.inference.wald import wald
from mlca.model.estimands import Estimand
from mlca.model.parameters import MEASUREMENT, Centre, Parameters, against_last, split_vector
from mlca.model.specification import Model
from mlca.results.fit import Fit, Status
from mlca.results.origin import sample_facts
from mlca.stepwise.third_step import Solution

if TYPE_CHECKING:
    import pandas as pd

# A logit, or its change over one SD of a covariate, beyond this is on its way to infinity.
_SEPARATING = 10.0


@dataclass(frozen=True, eq=False)
class Block:
    """One analysis of the third step: (T, columns) values, with covariances of them flattened.

    The columns of `flat` are directions in which the data say nothing.
    """

    values: Floats
    covariances: Mapping[str, Floats]
    flat: Floats
    status: Status

    @classmethod
    def of(
        cls,
        solution: Solution,
        data: Dataset,
        transform: Floats,
        shift: float = 0.0,
        largest: float = 0.0,
    ) -> "Block":
        """The solution's values @ `transform` + `shift`. `largest` is its largest logit."""
        whole = np.kron(np.eye(len(solution.values)), transform)
        carried = solution.carried @ whole

        def sandwich(parts: Floats) -> Floats:
            return carried.T @ (parts @ parts.T) @ carried

        multipliers = data.counts / np.sqrt(np.maximum(data.persons, 1))
        independent = sandwich(solution.scores * multipliers)
        covariances = {"robust": independent, "observed": independent}
        if solution.observed is not None:
            covariances["observed"] = whole.T @ solution.observed @ whole
        if data.clusters is not None:
            sums = [np.bincount(data.clusters, row * data.counts) for row in solution.scores]
            covariances["robust"] = sandwich(np.array(sums))
        status: Status = "boundary" if solution.flat.size or largest > _SEPARATING else "ok"
        status = status if solution.converged else "unconverged"
        return cls(
            solution.values @ transform + shift, covariances, whole.T @ solution.flat, status
        )

    @classmethod
    def unknown(cls, classes: int, width: int) -> "Block":
        blank = np.full((classes * width, classes * width), np.nan)
        covariances = {"robust": blank, "observed": blank}
        return cls(np.full((classes, width), np.nan), covariances, blank[:, :0], "failed")

    def reordered(self, classes: Sequence[int]) -> "Block":
        order = np.arange(self.values.size).reshape(self.values.shape)[list(classes)].ravel()
        covariances = {name: each[np.ix_(order, order)] for name, each in self.covariances.items()}
        return Block(self.values[list(classes)], covariances, self.flat[order], self.status)


@dataclass(frozen=True, eq=False, repr=False)
class ThreeStep:
    """Item parameters from `first_step`; covariate effects and distal means from the third.

    `classification_errors[t, s]` is the chance that a member of class t is assigned to s. The
    standard errors of the third step take it as known.
    """

    first_step: Fit
    data: Dataset
    model: Model
    method: str
    assignment: str
    classification_errors: Floats
    regression: Block | None
    distal: Mapping[str, Block]

    def __repr__(self) -> str:
        return (
            f"ThreeStep({self.method}, {self.assignment}, classes={self.model.classes}, "
            f"n={self.n}, status={self.status})"
        )

    @property
    def n(self) -> int:
        """The persons of the third step."""
        return self.data.n

    @cached_property
    def centre(self) -> Centre:
        return sample_facts(self.data).centre

    @property
    def class_names(self) -> Sequence[str] | None:
        return getattr(self.first_step, "class_names", None)

    @property
    def status(self) -> Status:
        """The worst of all steps. It is "failed" if the classification errors cannot be undone."""
        steps = [self.first_step, self.regression, *self.distal.values()]
        order = ("ok", "boundary", "unreplicated", "unconverged", "failed")
        return max((step.status for step in steps if step is not None), key=order.index)

    @cached_property
    def parameters(self) -> Parameters:
        first = replace(self.first_step.parameters, variables=self.data.variables)
        if self.regression is None:
            return first
        values = against_last(self.regression.values)[None]
        logits, slopes = log_softmax(values[..., 0]), values[..., 1:]
        return replace(first, model=self.model, class_logits=logits, class_slopes=slopes)

    def uncertainty(self, errors: Errors | None = None) -> Uncertainty:
        """Of `parameters`. The first and the third step count as independent."""
        first = self.first_step.uncertainty(errors)
        if self.regression is None:
            return first
        block, shapes = self.regression, self.parameters.shapes
        own, size = len(first.jacobian), block.values.size
        jacobian = np.zeros((own + size, len(self.parameters.vector())))
        inherited = split_vector(first.jacobian, self.first_step.parameters.shapes)
        parts = split_vector(jacobian, shapes)
        for name in MEASUREMENT:
            parts[name][:own] = inherited[name]
        found = np.nan_to_num(block.covariances[first.method])
        # Steps of one standard error suit the delta method whatever a covariate's unit is.
        unit = np.sqrt(np.where(np.diag(found) > 0, np.diag(found), 1.0))
        steps = against_last(np.diag(unit).reshape(size, *block.values.shape))
        parts["class_logits"][own:, 0], parts["class_slopes"][own:, 0] = (
            steps[..., 0],
            steps[..., 1:],
        )
        covariance = _side_by_side(first.covariance, found / np.outer(unit, unit))
        flat = _side_by_side(first.flat, np.linalg.qr(block.flat / unit[:, None])[0])
        return Uncertainty(first.method, jacobian, covariance, flat, np.nan)

    def estimate_arrays(
        self, errors: Errors | Literal["none"] | None = None, level: float = 0.95
    ) -> Estimates:
        found = None
        if errors != "none" and self.first_step.status != "failed":
            found = self.uncertainty(errors)
        with np.errstate(invalid="ignore"):
            parts = [estimates(self.parameters, found, checked_level(level), self.centre)]
        # A share's uncertainty is mostly the first step's, which these errors leave out.
        shares = np.array([name.kind == "class_share" for name in parts[0].estimands])
        for column in (parts[0].se, parts[0].lower, parts[0].upper):
            column[shares] = np.nan
        parts += [self._distal_estimates(name, found, level) for name in self.distal]
        names, *columns = zip(*parts, strict=True)
        return Estimates([name for part in names for name in part], *map(np.concatenate, columns))

    def estimates(
        self, errors: Errors | Literal["none"] | None = None, level: float = 0.95
    ) -> "pd.DataFrame":
        """Every parameter and distal mean, with its standard error and interval."""
        return Fit.estimates(self, errors, level)  # type: ignore[arg-type]

    def equal_means_test(self, name: str, errors: Errors | None = None) -> ChiSquareTest:
        """The Wald test that a distal outcome has the same mean, or shares, in every class."""
        if name not in self.distal:
            hint = did_you_mean(name, self.distal) if self.distal else "Name it in distal."
            raise ModelError(f"{name!r} is no distal outcome of these estimates. {hint}")
        block = self.distal[name]
        classes, width = block.values.shape
        if block.status == "failed":
            return ChiSquareTest("wald", np.nan, (classes - 1) * width)
        contrasts = np.kron(np.diff(np.eye(classes), axis=0), np.eye(width))
        covariance = block.covariances[self.first_step.uncertainty(errors).method]
        return wald(contrasts @ block.values.ravel(), contrasts @ covariance @ contrasts.T)

    def reordered(
        self, classes: Sequence[int] | None = None, cluster_classes: Sequence[int] | None = None
    ) -> "ThreeStep":
        """The same estimates, with old class `classes[i]` at position i (counted from 0)."""
        first = self.first_step.reordered(classes, cluster_classes)
        order = list(range(self.model.classes) if classes is None else classes)
        return replace(
            self,
            first_step=first,
            model=replace(self.model, fixed=first.model.fixed, equal=first.model.equal),
            classification_errors=self.classification_errors[np.ix_(order, order)],
            regression=None if self.regression is None else self.regression.reordered(order),
            distal={name: block.reordered(order) for name, block in self.distal.items()},
        )

    def _distal_estimates(self, name: str, found: Uncertainty | None, level: float) -> Estimates:
        block, columns = self.distal[name], self.data.variables.columns([name])
        names = [
            Estimand("distal_mean", (f"class {number + 1}", column))
            for number in range(self.model.classes)
            for column in columns
        ]
        values, se = block.values.ravel(), np.full(len(names), np.nan)
        if found is not None:
            variances = np.diag(block.covariances[found.method])
            se = np.sqrt(np.where(variances > 0, variances, np.nan))
        # BCH weights can be negative, and a share then falls outside 0 to 1.
        share = np.isin(self.data.design([name]), (0, 1)).all() & (values > 0) & (values < 1)
        scales = np.where(share, "probability", "real").tolist()
        return Estimates(names, values, se, *intervals(values, se, scales, level))


def _side_by_side(first: Floats, second: Floats) -> Floats:
    """The block-diagonal matrix of the two."""
    joined = np.zeros(np.add(first.shape, second.shape))
    joined[: len(first), : first.shape[1]], joined[len(first) :, first.shape[1] :] = first, second
    return joined
