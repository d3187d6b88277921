"""A sample as a table, with its true classes counted from 1."""

from typing import TYPE_CHECKING

import mlca
from simstudy.design.population import TRUE_CLASS, TRUE_CLUSTER_CLASS, Population

if TYPE_CHECKING:
    import pandas as pd


def sample_frame(sample: mlca.Sample, population: Population) -> "pd.DataFrame":
    truths = {}
    if sample.classes[0] >= 0:
        truths[TRUE_CLASS] = sample.classes + 1
    discrete = population.model is not None and population.model.between == "classes"
    if discrete and sample.cluster_classes[0] >= 0:
        truths[TRUE_CLUSTER_CLASS] = sample.cluster_classes[sample.data.clusters] + 1
    return mlca.to_frame(sample.data).assign(**truths)
