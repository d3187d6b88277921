"""Which model to fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import get_args

import numpy as np

from mlca.arrays import Integers
from mlca.data.dataset import Dataset, Label, Variables
from mlca.errors import ModelError, did_you_mean
from mlca.model.dependence import CLUSTER_CLASS, Direct, Pair, check_distinct
from mlca.model.occasions import check_occasions
from mlca.model.restrictions import Equal, Fixed
from mlca.model.transition_rules import EqualTransitions, FixedTransition
from mlca.vocabulary import MAX_CLASSES as MAX_CLASSES
from mlca.vocabulary import Between as Between

# `between` and `item_factor` of each of Henry and Muthén's models.
FAMILIES: dict[int, tuple[Between | None, bool]] = {
    1: (None, False),
    2: ("normal", False),
    3: ("factor", False),
    4: ("classes", False),
    5: ("normal", True),
    6: ("factor", True),
    7: ("classes", True),
}
MAX_DIMENSIONS = 7


@dataclass(frozen=True)
class Model:
    """One of Henry and Muthén's seven models, with its covariates and restrictions.

    `group` names a categorical covariate. It predicts class membership as any other does, and
    with `free_items` each of its levels has its own measurement model. `prior` is the number
    of imaginary persons, spread over the classes, who answer as the whole sample does.
    `direct`, `associated`, `covariances` and `person_factor` let indicators depend on more than
    the class. Direct effects act on the cumulative logits of the `ordinal` items.

    With several `occasions` the classes are statuses, and `covariates` predict the first. The
    `transition_covariates` have one effect on each destination, and the `origin_covariates` one
    for each origin too. Each group, cluster class and person class has its own transitions. Under
    `mover_stayer` the last person class never moves.
    """

    classes: int
    between: Between | None = None
    cluster_classes: int = 1
    item_factor: bool = False
    covariates: tuple[str, ...] = ()
    free_slopes: bool = False
    cluster_class_covariates: tuple[str, ...] = ()
    item_factor_covariates: tuple[str, ...] = ()
    group: str | None = None
    free_items: bool = False
    equal_variances: bool = False
    fixed: tuple[Fixed, ...] = ()
    equal: tuple[Equal, ...] = ()
    prior: float = 0.0
    direct: tuple[Direct, ...] = ()
    ordinal: tuple[str, ...] = ()
    associated: tuple[Pair, ...] = ()
    covariances: bool = False
    person_factor: bool = False
    occasions: int = 1
    stationary: bool = False
    items_by_occasion: bool = False
    transition_covariates: tuple[str, ...] = ()
    origin_covariates: tuple[str, ...] = ()
    person_classes: int = 1
    mover_stayer: bool = False
    fixed_transitions: tuple[FixedTransition, ...] = ()
    equal_transitions: tuple[EqualTransitions, ...] = ()

    def __post_init__(self) -> None:
        if self.mover_stayer and self.person_classes == 1:
            object.__setattr__(self, "person_classes", 2)
        if self.origin_covariates:
            main = (
                name for name in self.transition_covariates if name not in self.origin_covariates
            )
            object.__setattr__(self, "transition_covariates", tuple(main))
        for name in ("classes", "cluster_classes", "person_classes"):
            value = getattr(self, name)
            if not isinstance(value, Integral) or not 1 <= int(value) <= MAX_CLASSES:
                raise ModelError(f"{name} is {value}; give a whole number from 1 to {MAX_CLASSES}.")
            object.__setattr__(self, name, int(value))
        if self.between is not None and self.between not in get_args(Between):
            hint = did_you_mean(self.between, get_args(Between))
            raise ModelError(f"between is {self.between!r}, which is no cluster structure. {hint}")
        discrete = self.between == "classes"
        used = vars(self) | {"cluster_classes": self.cluster_classes > 1}
        for name, allowed, remedy in (
            ("cluster_classes", discrete, "between = classes"),
            ("free_slopes", discrete, "between = classes"),
            ("free_slopes", self.class_covariates, "covariates or a group"),
            ("cluster_class_covariates", discrete, "between = classes"),
            ("item_factor", self.between, "between = normal, factor or classes"),
            ("item_factor_covariates", self.item_factor, "item_factor"),
            ("free_items", self.group, "a group"),
        ):
            if used[name] and not allowed:
                raise ModelError(f"{name} needs {remedy}; add that, or leave {name} out.")
        if self.person_factor and self.between:
            raise ModelError(
                "person_factor cannot be used with between; leave one out. With cluster alone, "
                "the fit gets cluster-robust standard errors."
            )
        if self.direct or self.associated:
            check_distinct(self.direct, self.associated)
        if not discrete and any(each.covariate == CLUSTER_CLASS for each in self.direct):
            raise ModelError(
                f"A direct effect of {CLUSTER_CLASS} needs between = classes; add that, or leave "
                "the effect out."
            )
        if self.group in self.covariates:
            raise ModelError(f"{self.group!r} is both the group and a covariate; keep one use.")
        if not 0 <= self.prior < float("inf"):
            raise ModelError(f"prior is {self.prior}; give 0 for none, or 1 for a weak prior.")
        check_occasions(self)
        if self.dimensions > MAX_DIMENSIONS:
            over_time = f" at {self.occasions} occasions" if self.occasions > 1 else ""
            raise ModelError(
                f"{self.classes} classes{over_time} with between = normal need {self.dimensions} "
                f"dimensions of integration and the limit is {MAX_DIMENSIONS}; "
                "use between = factor."
            )

    @property
    def multilevel(self) -> bool:
        """Whether anything in the model varies between clusters."""
        return self.cluster_classes > 1 or self.item_factor or self.intercept_dimensions > 0

    @property
    def person_units(self) -> bool:
        """Whether each person has nodes, as each cluster has in a multilevel model."""
        return self.person_factor or self.person_classes > 1

    @property
    def unit_classes(self) -> int:
        """How many classes the units of nodes have: the cluster classes, or the person classes."""
        return self.cluster_classes * self.person_classes

    @property
    def moving_classes(self) -> int:
        """The `unit_classes` without the stayers."""
        return self.unit_classes - self.mover_stayer

    @property
    def matrices(self) -> int:
        """How many transition matrices each group and class has."""
        return 1 if self.stationary else self.occasions - 1

    @property
    def move_covariates(self) -> tuple[str, ...]:
        """Everything but the group that predicts transitions: by origin, then as main effects."""
        return self.origin_covariates + self.transition_covariates

    @property
    def has_nodes(self) -> bool:
        """Whether the likelihood sums over anything but the classes."""
        return self.multilevel or self.person_units

    @property
    def has_factor(self) -> bool:
        """Whether a factor shifts the indicators: one for each cluster, or for each person."""
        return self.item_factor or self.person_factor

    @property
    def family(self) -> int:
        """The model's number in Henry and Muthén's Table 1, which is a name for users."""
        structure = (self.between, self.item_factor) if self.multilevel else (None, False)
        return next(number for number, each in FAMILIES.items() if each == structure)

    @property
    def class_covariates(self) -> tuple[str, ...]:
        """Everything that predicts class membership: the group, then the covariates."""
        return self.covariates if self.group is None else (self.group, *self.covariates)

    @property
    def direct_covariates(self) -> tuple[str, ...]:
        """The observed covariates that act on some indicator."""
        names = dict.fromkeys(each.covariate for each in self.direct)
        return tuple(name for name in names if name != CLUSTER_CLASS)

    @property
    def all_covariates(self) -> tuple[str, ...]:
        """The group and the covariates, whatever they predict."""
        upper = self.cluster_class_covariates + self.item_factor_covariates
        names = self.class_covariates + upper + self.direct_covariates + self.move_covariates
        return tuple(dict.fromkeys(names))

    @property
    def intercept_dimensions(self) -> int:
        """How many normal variables the random class intercepts have of their own."""
        if self.between == "normal":
            return self.occasions * (self.classes - 1)
        return int(self.between == "factor" and self.classes > 1)

    @property
    def dimensions(self) -> int:
        """Dimensions of integration. A factor on the indicators, if there is one, is the first."""
        return self.has_factor + self.intercept_dimensions

    @property
    def identified(self) -> bool:
        """False for classes of units that nothing tells apart; a grid skips such models."""
        return self.classes > 1 or self.unit_classes == 1 or self.shifts_items

    @property
    def shifts_items(self) -> bool:
        """Whether the indicators differ between clusters within a class."""
        return self.item_factor or any(each.covariate == CLUSTER_CLASS for each in self.direct)

    @property
    def restricted(self) -> bool:
        return bool(self.fixed or self.equal or self.fixed_transitions or self.equal_transitions)

    def fixed_at(self, occasion: int) -> tuple[Fixed, ...]:
        """The fixed item probabilities of an occasion, which is counted from 0."""
        return tuple(rule for rule in self.fixed if rule.occasion in (None, occasion + 1))

    def renumbered(self, order: Sequence[int] | None) -> "Model":
        """With its rules moved, so that old class `order[i]` is at position i."""
        if order is None or not self.restricted:
            return self
        new = {old + 1: position + 1 for position, old in enumerate(order)}
        return replace(
            self,
            fixed=tuple(replace(rule, latent_class=new[rule.latent_class]) for rule in self.fixed),
            equal=tuple(
                Equal(tuple((item, new[old]) for item, old in tie.members)) for tie in self.equal
            ),
            fixed_transitions=tuple(rule.renumbered(new) for rule in self.fixed_transitions),
            equal_transitions=tuple(rule.renumbered(new) for rule in self.equal_transitions),
        )

    @property
    def anchored(self) -> bool:
        """Whether restrictions hold only in the last cluster class, since others shift items."""
        shifted = {each.indicator for each in self.direct if each.covariate == CLUSTER_CLASS}
        if self.item_factor and (
            any(0 < rule.probability < 1 for rule in self.fixed)
            or any(len({item for item, _ in tie.members}) > 1 for tie in self.equal)
        ):
            return True
        return bool(shifted & self.anchored_items)

    @property
    def anchored_items(self) -> set[str]:
        """The items whose restrictions would no longer hold if their direct effects moved them."""
        items = {rule.item for rule in self.fixed if 0 < rule.probability < 1}
        by_class = {each.indicator for each in self.direct if each.by_class}
        for tie in self.equal:
            named = {item for item, _ in tie.members}
            items |= named if len(named) > 1 else named & by_class
        return items

    def single_level(self) -> "Model":
        """The same model without its cluster level."""
        return replace(
            self,
            between=None,
            cluster_classes=1,
            item_factor=False,
            free_slopes=False,
            cluster_class_covariates=(),
            item_factor_covariates=(),
            direct=tuple(each for each in self.direct if each.covariate != CLUSTER_CLASS),
        )

    def item_groups(self, variables: Variables) -> int:
        """How many measurement models there are: for each group, one for each occasion."""
        if self.group is None or not self.free_items:
            return self.item_occasions
        return len(variables.covariate(self.group).levels or ()) * self.item_occasions

    @property
    def item_occasions(self) -> int:
        """How many measurement models each group has."""
        return self.occasions if self.items_by_occasion else 1

    def item_group_levels(self, variables: Variables) -> dict[str, Sequence[Label]]:
        """The levels of the group and of the occasion, where the measurement models differ."""
        levels: dict[str, Sequence[Label]] = {}
        if self.group is not None and self.free_items:
            levels[self.group] = variables.covariate(self.group).levels or ()
        return levels | {"occasion": variables.occasions} if self.items_by_occasion else levels

    def measurement_groups(self, data: Dataset) -> Integers:
        """The measurement model of each row of `data.long`."""
        groups = data.item_groups(self.group if self.free_items else None)
        if self.occasions == 1:
            return groups
        own = np.arange(self.occasions) % self.item_occasions
        return (groups[:, None] * self.item_occasions + own).ravel()
