"""The one registry of stored variables, behind the Parquet schema, xarray and the docs.

A row may leave a column out; it is then stored as missing.
"""

from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from mlca import vocabulary
from mlca.vocabulary import STATUSES as STATUSES

if TYPE_CHECKING:
    import pyarrow as pa


class Variable(NamedTuple):
    """`dtype` is an Arrow type name, or `list<float64>`."""

    dtype: str
    description: str


_EVERY_ROW = {
    "condition": Variable("string", "Identifier of the population and its sizes"),
    "replication": Variable("int32", "Replication number, from 1"),
    "part": Variable("string", "The piece of the replication that made this row"),
}
_STATUS = {"status": Variable("string", f"One of {', '.join(STATUSES)}")}
_ERRORS = {"errors": Variable("string", "Kind of standard errors; missing if there are none")}
_ENDING = {
    **_STATUS,
    "message": Variable("string", "Why it failed, or has no standard errors"),
    "seconds": Variable("float64", "Processor time"),
}
_VARIANT = {"variant": Variable("string", "Name of the [[fit]] table; empty if it has none")}
_FITTED = {
    "model": Variable("string", "Label of the fitted model, unique in the design"),
    "estimator": Variable("string", "Name of the estimator"),
    **_VARIANT,
}
_FAMILY = {
    "family": Variable("int8", "Number of the model in Henry and Muthén, 1 to 7"),
    "between": Variable("string", "Cluster structure: none, normal, factor or classes"),
    "item_factor": Variable("bool", "Whether the items have a cluster-level factor"),
}
_COUNTS = {
    "classes": Variable("int32", "Number of classes fitted"),
    "cluster_classes": Variable("int32", "Number of cluster classes fitted; 1 if there are none"),
}

_SIZELESS = ("aic", "aic3")
CRITERIA = {name: Variable("float64", vocabulary.CRITERIA[name]) for name in _SIZELESS} | {
    name + suffix: Variable("float64", f"{label[0].upper()}{label[1:]}, counting {units}")
    for suffix, units in (("", "persons"), ("_clusters", "clusters"))
    for name, label in vocabulary.CRITERIA.items()
    if name not in _SIZELESS
}

TABLES: dict[str, dict[str, Variable]] = {
    "fits": {
        **_EVERY_ROW,
        **_FITTED,
        **_FAMILY,
        **_COUNTS,
        "loglik": Variable("float64", "Log-likelihood"),
        "n_parameters": Variable("int32", "Number of free parameters"),
        "n": Variable("int64", "Number of persons"),
        "n_clusters": Variable("int64", "Number of clusters in the data"),
        **CRITERIA,
        "entropy": Variable("float64", "Relative entropy of the classes"),
        "cluster_entropy": Variable("float64", "Relative entropy of the cluster classes"),
        "joint_entropy": Variable("float64", "Relative entropy over both levels, as in Mplus"),
        "classification_entropy": Variable("float64", "The entropy term of ICL-BIC"),
        "smallest_class": Variable("float64", "Share of persons in the smallest class"),
        "smallest_cluster_class": Variable(
            "float64", "Share of clusters in the smallest cluster class"
        ),
        "accuracy": Variable(
            "float64", "Share of persons assigned to their true class, if the counts match"
        ),
        "cluster_accuracy": Variable(
            "float64", "Share of clusters assigned to their true class, if the counts match"
        ),
        "g2": Variable("float64", "Likelihood-ratio statistic G² of absolute fit"),
        "x2": Variable("float64", "Pearson's X² of absolute fit"),
        "df": Variable("float64", "Degrees of freedom of G² and X²"),
        "g2_p_value": Variable("float64", "Chi-square p-value of G²; missing with clusters"),
        "x2_p_value": Variable("float64", "Chi-square p-value of X²; missing with clusters"),
        "starts": Variable("int32", "Number of starts tried"),
        "hits": Variable("int32", "Number of starts that reached the best maximum"),
        "quadrature_points": Variable(
            "int32",
            "Fineness of the quadrature: points in the first dimension of a product rule as fine",
        ),
        "flags": Variable("string", "The fit's warning codes, separated by commas"),
        **_ERRORS,
        **_ENDING,
    },
    "estimates": {
        **_EVERY_ROW,
        **_FITTED,
        "parameter": Variable("string", "Name of the estimand, with classes aligned to the truth"),
        "kind": Variable("string", "Kind of estimand, such as item_probability"),
        "truth": Variable("float64", "Population value; missing if it has no equal in this model"),
        "estimate": Variable("float64", "Estimate"),
        "se": Variable("float64", "Standard error"),
        "lower": Variable("float64", "Lower end of the 95% interval"),
        "upper": Variable("float64", "Upper end of the 95% interval"),
        **_ERRORS,
        **_STATUS,
    },
    "tests": {
        **_EVERY_ROW,
        "test": Variable("string", "Label of the test, unique in the design"),
        "method": Variable(
            "string",
            "bootstrap, warp, vlmr, vlmr-mplus, adjusted-lmr, chi-square, wald or likelihood-ratio",
        ),
        "level": Variable(
            "string",
            "What is tested: the level of the [[test]] table, or covariate, parameter or distal",
        ),
        **_VARIANT,
        **_FAMILY,
        "null_model": Variable("string", "Label of the null model"),
        "alternative_model": Variable("string", "Label of the alternative model"),
        "null_classes": Variable("int32", "Classes of the null model"),
        "null_cluster_classes": Variable("int32", "Cluster classes of the null model"),
        "alternative_classes": Variable("int32", "Classes of the alternative model"),
        "alternative_cluster_classes": Variable("int32", "Cluster classes of the alternative"),
        "null_true": Variable("bool", "Whether the population meets the null at the tested level"),
        "statistic": Variable("float64", "Test statistic"),
        "df": Variable(
            "float64", "Number of restrictions: the difference in the number of parameters"
        ),
        "p_value": Variable("float64", "p-value; missing for warp, whose draws are pooled later"),
        "draws": Variable("int32", "Number of bootstrap draws that gave a statistic"),
        "exceedances": Variable("int32", "Draws whose statistic reached the data's"),
        "failed_draws": Variable("int32", "Draws that gave no statistic"),
        "rough_draws": Variable("int32", "Draws that a short search settled, at inexact values"),
        "at_floor": Variable("bool", "Whether the p-value is the least that the draws allow"),
        "stop_at_alpha": Variable(
            "float64", "If drawing could stop early, the only level at which p decides the test"
        ),
        "statistics": Variable("list<float64>", "The drawn statistics"),
        "flags": Variable("string", "The warning codes of either fit, separated by commas"),
        **_ENDING,
    },
    "outcomes": {
        **_EVERY_ROW,
        "name": Variable("string", "Name of the user's outcome"),
        "value": Variable("float64", "Its value"),
        **_ENDING,
    },
}

# The columns that tell one row of a table from every other.
KEYS: dict[str, tuple[str, ...]] = {
    "fits": ("condition", "replication", "model", "estimator"),
    "estimates": ("condition", "replication", "model", "estimator", "parameter"),
    "tests": ("condition", "replication", "test"),
    "outcomes": ("condition", "replication", "name"),
}


@cache
def arrow_schema(table: str) -> "pa.Schema":
    import pyarrow as pa

    def arrow_type(dtype: str) -> "pa.DataType":
        return pa.list_(pa.float64()) if dtype == "list<float64>" else pa.type_for_alias(dtype)

    return pa.schema(
        pa.field(name, arrow_type(dtype), metadata={"description": description})
        for name, (dtype, description) in TABLES[table].items()
    )
