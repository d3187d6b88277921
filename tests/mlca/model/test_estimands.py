from dataclasses import replace

import mlca
from tests import naive


def test_labels_that_are_equal_but_read_differently_keep_their_own_names():
    parameters, _ = naive.random_case(0, mlca.Model(1), categories=(2,))
    for labels in (0, 1), (False, True), (0.0, 1.0):
        variables = replace(parameters.variables, categories=(labels,))
        names = mlca.estimands(replace(parameters, variables=variables))
        assert names[1].name == f"item_probability[class 1, y1={labels[1]}]"
        names.clear()
        assert len(mlca.estimands(replace(parameters, variables=variables))) == 3
