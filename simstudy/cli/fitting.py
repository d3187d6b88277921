"""Commands that analyse one data file."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

import mlca


def _option(help: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, show_default=False)


Text = str | None
Number = int | None


def fit(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The data.")],
    classes: Annotated[int, _option("Number of classes.", "T")],
    items: Annotated[Text, _option("The indicators.", "A,B,C")] = None,
    continuous: Annotated[Text, _option("Continuous indicators.", "D,E")] = None,
    equal_variances: Annotated[
        bool, _option("Equal in all classes.", None, "--equal-variances")
    ] = False,
    cluster: Annotated[Text, _option("The column of cluster labels.", "COL")] = None,
    between: Annotated[Text, _option("How clusters differ.", "normal|factor|classes")] = None,
    cluster_classes: Annotated[Number, _option("Number of cluster classes.", "M")] = None,
    item_factor: Annotated[
        bool, _option("A cluster factor on the items.", None, "--item-factor")
    ] = False,
    covariates: Annotated[Text, _option("Predictors of the class.", "X,W")] = None,
    free_slopes: Annotated[
        bool, _option("Slopes by cluster class.", None, "--free-slopes")
    ] = False,
    cluster_class_covariates: Annotated[
        Text, _option("Predictors of the cluster class.", "W")
    ] = None,
    item_factor_covariates: Annotated[Text, _option("Predictors of the item factor.", "W")] = None,
    categorical: Annotated[Text, _option("Numeric covariates to dummy-code.", "X")] = None,
    group: Annotated[Text, _option("An observed group.", "COL")] = None,
    free_items: Annotated[bool, _option("Items by group.", None, "--free-items")] = False,
    weights: Annotated[Text, _option("Sampling weights.", "COL")] = None,
    frequencies: Annotated[Text, _option("Persons in each row.", "COL")] = None,
    estimator: Annotated[Text, _option("The estimator.", "one-step|two-step|three-step")] = None,
    starts: Annotated[Number, _option("Random starts.", "N")] = None,
    seed: Annotated[Number, _option("Seed of the starts.", "S")] = None,
    threads: Annotated[Number, _option("Threads.", "N")] = None,
    as_json: Annotated[bool, _option("Print one JSON object.", None, "--json")] = False,
) -> None:
    """Fit a latent class model to a data file."""
    options = dict(locals())
    del options["file"], options["as_json"]
    typer.echo(json.dumps(mlca.fit(file, **options).to_dict(), allow_nan=False))
