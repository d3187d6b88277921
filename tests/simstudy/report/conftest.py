import pytest

from tests.simstudy.synthetic import document, large_design, synthesise


@pytest.fixture(scope="session")
def hostile():
    """Labels that HTML, LaTeX, a spreadsheet, a terminal or matplotlib would act on."""
    return ['<script>document.title="x"</script>', r"=1+1 $\bad{ & 5%|_$", "[x](y) \x1b[2J"]


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    vary = {"clusters": [30, 100], "cluster_size": [5, 20]}
    source = document(vary, replications=50, test={"level": "cluster_classes"})
    return synthesise(tmp_path_factory.mktemp("small"), source)


@pytest.fixture(scope="session")
def unfinished(tmp_path_factory, hostile):
    """A study with hostile labels, failures, and half of its replications."""

    def edit(_, tables):
        tables["fits"]["status"][0, -2:] = "unconverged", "failed"

    levels = {label: {"item_strength": 0.7 + k / 10} for k, label in enumerate(hostile)}
    source = document(
        {"kind of <b>items</b>": levels}, replications=20, test={"level": "cluster_classes"}
    )
    source |= {"title": hostile[0], "aims": "<img src=x>"}
    return synthesise(tmp_path_factory.mktemp("unfinished"), source, edit, done=10)


@pytest.fixture(scope="session")
def large(tmp_path_factory):
    return synthesise(tmp_path_factory.mktemp("large"), large_design(4))
