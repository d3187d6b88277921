"""Three-step estimates as `mlca.fit` returns them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from mlca.results.display import Section, Summary, formatted
from mlca.results.extras import Request, Wanted, test_table
from mlca.results.forwarding import Forwarded
from mlca.results.labels import checked_order, counted
from mlca.results.messages import available_errors
from mlca.results.record import estimate_records, plain, table_records
from mlca.results.summary import class_table, estimate_rows, extra_sections, slope_sections
from mlca.stepwise.result import ThreeStep

_TROUBLE = {
    "failed": "The classification errors cannot be undone; use fewer classes, or two-step.",
    "unconverged": "A step stopped short of a maximum; do not report these estimates.",
    "boundary": "A third-step logit is infinite or not identified; its size means nothing.",
}


@dataclass(frozen=True, eq=False, repr=False)
class ThreeStepFit(ThreeStep):
    """Only the first step has a likelihood, so `loglik`, `n_parameters` and `n` are its own.

    Posteriors, predictions, criteria and saving are those of `first_step`.
    """

    @property
    def loglik(self) -> float:
        return self.first_step.loglik

    @property
    def n_parameters(self) -> int:
        return self.first_step.n_parameters

    @property
    def n(self) -> int:
        return self.first_step.n

    @property
    def third_step_n(self) -> int:
        return self.data.n

    def named(
        self, classes: Sequence[str] | None = None, cluster_classes: Sequence[str] | None = None
    ) -> "ThreeStepFit":
        return replace(self, first_step=self.first_step.named(classes, cluster_classes))

    def reordered(self, classes: Any = None, cluster_classes: Any = None) -> ThreeStep:
        order = checked_order("classes", classes, self.first_step.class_names)
        return super().reordered(order, cluster_classes)

    def _errors(self, errors: Wanted) -> Wanted:
        return "none" if available_errors(self.first_step, errors)[0] is None else errors

    def _notes(self) -> list[str]:
        dropped = "; ".join(f"{why}: {count:,}" for why, count in self.data.dropped.items())
        blocks = [self.regression, *self.distal.values()]
        statuses = {block.status for block in blocks if block is not None}
        return [
            f"Used {counted(self.data.n, 'person')}. Dropped {dropped or 'none'}.",
            f"Status: {self.status}. The classification errors are taken as known.",
            *(text for status, text in _TROUBLE.items() if status in statuses),
        ]

    def _mean_tests(self, errors: Wanted) -> pd.DataFrame:
        tested = () if errors == "none" else self.distal
        tests = {name: self.equal_means_test(name, errors) for name in tested}  # type: ignore[arg-type]
        return test_table(tests, "outcome")

    def summary(self, errors: Wanted = None, **options: Any) -> Summary:
        first, sections = self.first_step, list(self.first_step.summary(errors).sections)
        heading = f"Third step: {self.method}, with {self.assignment} assignment"
        sections.append(Section(heading, notes=self._notes()))
        if self.status != "failed":
            errors = self._errors(errors)
            rows = estimate_rows(self.estimate_arrays(errors))
            sections += slope_sections(first, rows)
            if self.distal:
                means = class_table(first, rows["distal_mean"])
                sections.append(Section("Distal means (standard errors)", means))
            if len(tests := self._mean_tests(errors)):
                sections.append(Section("Tests of equal means", formatted(tests)))
            sections += extra_sections(self, Request(errors, **options))
        return Summary(sections)

    def to_dict(self, errors: Wanted = None, **options: Any) -> dict[str, Any]:
        record, usable = self.first_step.to_dict(errors), self._errors(errors)
        third = {
            "n": self.data.n,
            "dropped": dict(self.data.dropped),
            "method": self.method,
            "assignment": self.assignment,
            "covariates": self.model.class_covariates,
            "classification_errors": self.classification_errors,
            "equal_means_tests": table_records(self._mean_tests(usable)),
        }
        tables = Request(errors, **options).tables(self)
        return record | plain(
            {
                "estimator": "three-step",
                "status": self.status,
                "messages": record["messages"] + self._notes(),
                "third_step": third,
                "estimates": estimate_records(self.estimate_arrays(usable)),
                "tables": {name: table_records(table) for name, table in tables.items()},
            }
        )

    def __str__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    odds_ratios = Forwarded()
    covariate_tests = Forwarded()
    wald_test = Forwarded()
    plot_odds_ratios = Forwarded()
