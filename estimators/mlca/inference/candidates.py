"""What a model could free, and each person's score for it.

Every candidate multiplies two *features*: the answers to two items, the residuals of two continuous
indicators, or an indicator's residual and a covariate. Given the class and the state, its score is
the product's expectation after seeing the answers, less that before.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from mlca.arrays import Floats
from mlca.data.dataset import Dataset
from mlca.errors import ModelError
from mlca.inference.conditional import Conditional, answered, spans
from mlca.inference.person_scores import Batch
from mlca.model.dependence import CLUSTER_CLASS, Direct, Pair
from mlca.model.parameters import Parameters
from mlca.model.parts.associations import Associations

# No sample fills the table of a larger candidate.
MOST_TERMS = 200


class Features(NamedTuple):
    """One variable's features: their places among all, and their `labels`.

    `squares` are the places of their products with each other. `unit` is about what one telling
    answer adds to those products, or 0 for a numeric indicator, which has no rare categories.
    """

    name: str
    labels: tuple[str, ...]
    places: range
    squares: range
    unit: Floats


class Candidate(NamedTuple):
    """`option` frees it. Its terms are each of the `left` features times each of the `right`."""

    option: str
    left: Features
    right: Features

    @property
    def size(self) -> int:
        return len(self.left.places) * len(self.right.places)

    @property
    def name(self) -> str:
        return self._joined(self.left.name, self.right.name)

    @property
    def labels(self) -> list[str]:
        return [self._joined(*each) for each in product(self.left.labels, self.right.labels)]

    def unit(self, layers: int) -> Floats:
        return np.kron(np.eye(layers), np.kron(self.left.unit, self.right.unit))

    def _joined(self, left: str, right: str) -> str:
        return f"{left}{'~' if self.option == 'direct' else ':'}{right}"


class Candidates:
    """`every` one that the model lacks and can have, smallest first; their terms lie end to end.

    With `by_class`, each has its terms once for each class.
    """

    def __init__(self, parameters: Parameters, data: Dataset, by_class: bool) -> None:
        model, variables = parameters.model, parameters.variables
        self.parameters, self.layers = parameters, model.classes if by_class else 1
        self.features: list[Features] = []
        answers = {}
        for name, categories in zip(variables.items, variables.categories, strict=True):
            labels = [f"{name}={each}" for each in categories[1:]]
            labels = labels if len(labels) > 1 else [name]
            answers[name] = self._add(name, labels, _unit(len(categories)))
        # A factor takes the categories as ordered, and then direct effects must do so too.
        self.ordinal = [
            item
            for item, name in enumerate(variables.items)
            if len(answers[name].labels) > 1 and (name in model.ordinal or model.has_factor)
        ]
        links = answers.copy()
        for name in (variables.items[item] for item in self.ordinal):
            links[name] = self._add(name, [name], np.ones((1, 1)))
        for name, _ in variables.numeric:
            links[name] = self._add(name, [name], np.zeros((1, 1)))
        self.covariates, causes = model.all_covariates, []
        for name in self.covariates:
            spread = np.cov(data.design([name]).T, aweights=data.counts, ddof=0)
            causes.append(self._add(name, variables.columns([name]), 4 * np.atleast_2d(spread)))
        if (count := model.cluster_classes) > 1:
            labels = [f"{CLUSTER_CLASS}={m}" for m in range(1, count)]
            causes.append(self._add(CLUSTER_CLASS, labels, _unit(count)))
        # Restrictions hold where the covariates are 0; otherwise their origin makes no difference.
        self.origin = (
            data.counts @ data.design(self.covariates) / data.total * (not model.restricted)
        )
        found = [*self._pairs(answers, links), *self._effects(links, causes)]
        self.every = sorted(
            (each for each in found if 0 < each.size * self.layers <= MOST_TERMS),
            key=lambda each: each.size,
        )
        self.n_features = self.features[-1].places.stop
        terms = [
            (layer * self.n_features + left) * self.n_features + right
            for each in self.every
            for layer, left, right in product(
                range(self.layers), each.left.places, each.right.places
            )
        ]
        self.terms = np.array(terms, np.intp)
        squares = [pair for each in self.features for pair in product(each.places, repeat=2)]
        self.squares = np.array(squares, np.intp).reshape(-1, 2).T

    def _add(self, name: str, labels: Sequence[str], unit: Floats) -> Features:
        square = self.features[-1].squares.stop if self.features else 0
        first = self.features[-1].places.stop if self.features else 0
        places, squares = range(first, first + len(unit)), range(square, square + unit.size)
        self.features.append(Features(name, tuple(labels), places, squares, unit))
        return self.features[-1]

    def _pairs(
        self, answers: dict[str, Features], links: dict[str, Features]
    ) -> Iterator[Candidate]:
        model, variables = self.parameters.model, self.parameters.variables
        present = {frozenset([each.first, each.second]) for each in model.associated}
        for first, second in combinations(answers, 2):
            if frozenset([first, second]) not in present and self._allowed(Pair(first, second)):
                yield Candidate("associated", answers[first], answers[second])
        if not model.covariances:
            for first, second in combinations(variables.named("continuous"), 2):
                yield Candidate("covariances", links[first], links[second])

    def _effects(self, links: dict[str, Features], causes: list[Features]) -> Iterator[Candidate]:
        model = self.parameters.model
        present = {str(each) for each in model.direct}
        for link, cause in product(links.values(), causes):
            absorbed = model.free_items and cause.name == model.group
            if not absorbed and str(Direct(link.name, cause.name)) not in present:
                yield Candidate("direct", link, cause)

    def _allowed(self, pair: Pair) -> bool:
        """Restrictions and the size of a set of items can rule a pair out."""
        model = self.parameters.model
        if not model.restricted and not model.associated:
            return True
        wider = replace(model, associated=(*model.associated, pair))
        try:
            return bool(Associations(wider, self.parameters.variables).sets)
        except ModelError:
            return False


def _unit(categories: int) -> Floats:
    """For all categories but one, such that it makes no difference which is left out."""
    return 2 * (np.eye(categories - 1) - 1 / categories)


class Values:
    """A batch's (rows, states, classes, features), as expected `before` and `after` its answers."""

    def __init__(self, candidates: Candidates, batch: Batch) -> None:
        data, model = batch.rows.data, candidates.parameters.model
        self.candidates, self.batch = candidates, batch
        self.given = given = Conditional(candidates.parameters, data, batch.states)
        places = spans(data)
        self.later = np.ones(sum(data.variables.category_counts), bool)
        self.later[[span.start for span in places]] = False
        self.margins, completed = given.probabilities(), given.probabilities(given_answers=True)
        # An association's table has its rows and columns centred.
        sizes = np.array(data.variables.category_counts, np.intp)
        centre = 1 / np.repeat(sizes, sizes - 1)
        before, after = ([each[..., self.later] - centre] for each in (self.margins, completed))
        self.ordinal_variances = []
        for item in candidates.ordinal:
            own, margins = given.unpaired[..., places[item]], self.margins[..., places[item]]
            # The derivative of log P(answer) by a shift of the cumulative logits.
            slopes = (2 * own.cumsum(axis=-1) - own - 1)[given.context]
            slopes -= (margins * slopes).sum(axis=-1, keepdims=True)
            after.append((completed[..., places[item]] * slopes).sum(axis=-1, keepdims=True))
            known = data.responses[:, item, None, None] >= 0
            self.ordinal_variances.append((margins * slopes**2).sum(axis=-1) * known)
        after.append(given.numeric_residuals())
        before.append(np.zeros((*given.shape, len(candidates.ordinal) + after[-1].shape[-1])))
        design = data.design(candidates.covariates) - candidates.origin
        dummies = np.eye(model.cluster_classes)[batch.states.cluster_classes, :-1]
        causes = [
            np.broadcast_to(each, (*given.shape, each.shape[-1]))
            for each in (design[:, None, None], dummies[:, None])
        ]
        self.first_cause = sum(each.shape[-1] for each in after)
        self.before, self.after = (np.concatenate([*x, *causes], -1) for x in (before, after))

    def _layered(self, values: Floats) -> Floats:
        """(rows, layers, all else that is summed over, k)"""
        by_class = values.swapaxes(1, 2)
        return by_class.reshape(len(values), self.candidates.layers, -1, values.shape[-1])

    def scores(self) -> Floats:
        """(rows, terms) for one person of each row."""
        weights = self._layered(self.batch.posterior[..., None])
        both = np.concatenate([self._layered(self.after), self._layered(self.before)], axis=2)
        products = (both * np.concatenate([weights, -weights], axis=2)).swapaxes(2, 3) @ both
        feature = np.cumsum(self.later) - 1
        sets = zip(
            self.given.covariances(given_answers=True), self.given.covariances(), strict=True
        )
        for (entries, after), (_, before) in sets:
            kept = self.later[entries]
            own = feature[entries[kept]]
            change = (after - before)[..., kept & kept[:, None]]
            change = (weights * self._layered(change)).sum(axis=2)
            products[..., own[:, None], own] += change.reshape(*change.shape[:2], len(own), -1)
        return products.reshape(len(products), -1).take(self.candidates.terms, axis=1)

    def known_class_information(self) -> Floats:
        """(2, layers, squares, squares) the sums of products of the features' squared residuals.

        The first has the answers that were given. The second has what the model expects of them.
        """
        first, second = self.candidates.squares
        residuals = self.after.copy()
        residuals[..., : self.first_cause] -= self.before[..., : self.first_cause]
        seen = residuals[..., first] * residuals[..., second]
        expected, known = seen.copy(), answered(self.batch.rows.data)[:, None, None, self.later]
        count = np.searchsorted(first, known.shape[-1])
        one, other = first[:count], second[:count]
        chances = self.margins[..., self.later]
        covariances = chances[..., one] * ((one == other) - chances[..., other])
        expected[..., :count] = covariances * known[..., one]
        for place, variances in enumerate(self.ordinal_variances, int(count)):
            expected[..., place] = variances
        roots = np.sqrt(self.batch.posterior * self.batch.rows.counts[:, None, None])[..., None]
        layers = [
            self._layered(each * roots)
            .swapaxes(0, 1)
            .reshape(self.candidates.layers, -1, len(first))
            for each in (seen, expected)
        ]
        return np.array([each.swapaxes(1, 2) @ each for each in layers])


def own_information(candidate: Candidate, sums: Floats) -> Floats:
    """(2, terms, terms) a candidate's part of `known_class_information`."""
    left, right = candidate.left, candidate.right
    rows, columns, layers = len(left.places), len(right.places), sums.shape[1]
    own = sums[..., left.squares, :][..., right.squares].reshape(2, layers, rows, rows, columns, -1)
    size = layers * candidate.size
    return np.einsum("klabcd,lm->klacmbd", own, np.eye(layers)).reshape(2, size, size)
