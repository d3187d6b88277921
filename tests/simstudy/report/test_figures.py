import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.text import Text
from typer.testing import CliRunner

import simstudy
from simstudy import StudyError, analysis, report
from simstudy.cli import app
from simstudy.report.figures.points import limits
from simstudy.report.truths import true_values
from tests.simstudy.synthetic import document, one, synthesise

SLOPE = "class_slope[0]"
FIT = {"estimators": ["one-step", "two-step"]}
POPULATION = {"covariates": {"x": {}}, "class_slopes": {"x": [0.5, 0.5]}}


@pytest.fixture(scope="module")
def wild(tmp_path_factory):
    """One estimate of one condition has run away."""

    def edit(condition, tables):
        many = condition.factors["clusters"] == 100
        tables["fits"]["accuracy"] = np.array([0.9 if many else 0.7, 0.6])
        if condition.factors == {"clusters": 30, "item_strength": 0.7}:
            tables["estimates"]["estimate"][0, 0] += 500

    vary = {"clusters": [30, 100], "item_strength": [0.7, 0.8]}
    source = document(vary, POPULATION, fit=FIT, replications=10)
    return synthesise(tmp_path_factory.mktemp("wild"), source, edit)


def colours(figure):
    (legend,) = figure.legends
    pairs = zip(legend.get_texts(), legend.legend_handles, strict=True)
    return {text.get_text(): (line.get_color(), line.get_marker()) for text, line in pairs}


@pytest.mark.parametrize("layout", [{}, {"x": "clusters"}])
def test_a_wild_cell_leaves_the_scale_alone_and_is_shown_by_its_value(wild, layout):
    figure = simstudy.figure(wild, "bias", **layout)
    row = one(
        analysis.performance(wild),
        **{"clusters": 30, "item_strength": 0.7, "estimator": "one-step", "parameter": SLOPE},
    )
    (axes,) = [each for each in figure.axes if each.texts]
    assert float(axes.texts[0].get_text()) == pytest.approx(row["bias"], abs=0.05)
    assert np.ptp(axes.get_ylim() if layout else axes.get_xlim()) < 0.5
    assert "beyond the scale" in figure.caption


@given(st.integers(0, 10**6), st.floats(1e-4, 1e4), st.floats(-1e6, 1e6))
@settings(max_examples=25, derandomize=True, deadline=None)
def test_ordinary_points_keep_their_room_whatever_one_point_does(seed, unit, stray):
    values = np.random.default_rng(seed).normal(size=12)
    rows = (
        pd.DataFrame({"value": [*values, stray], "reach": [2] * 12 + [2 + 2 * abs(stray)]}) * unit
    )
    rows = rows.assign(lower=rows.value - rows.reach, upper=rows.value + rows.reach)
    low, high = limits(rows, [0])
    ordinary = rows.lower[:12].min(), rows.upper[:12].max()
    assert low <= ordinary[0] and ordinary[1] <= high
    assert high - low < 7 * np.ptp(ordinary)


def test_points_name_their_parameters_and_panels_their_factors(wild):
    first = report.plot_bias(wild).axes[0]
    assert first.get_title() == "clusters = 30\nitem strength = 0.7"
    assert [tick.get_text() for tick in first.get_yticklabels()] == [
        report.names.parameter_name(f"class_slope[{k}]") for k in (0, 1)
    ]


def test_a_method_keeps_its_look_when_others_are_left_out(wild, small):
    both = colours(report.plot_bias(wild))
    assert both == colours(report.plot_classification(wild)) and len(set(both.values())) == 2
    alone = report.plot_measure(wild, "rmse", where={"estimator": "two-step"})
    assert colours(alone) == {"two-step": both["two-step"]}
    criteria = colours(report.plot_accuracy(small))
    assert colours(report.plot_nested_loop(small, criteria=["bic", "abic"])).items() < (
        criteria.items()
    )
    assert criteria["bootstrap"] in colours(report.plot_power(small)).values()


def test_classification_has_a_figure_and_a_headline(wild):
    line = report.plot_classification(wild, x="clusters").axes[0].lines[0]
    np.testing.assert_allclose(line.get_ydata(), [70, 90])
    said = "ran from 60% for two-step estimation to 80% for one-step estimation"
    assert (
        f"The share of persons put in their true class {said}." in simstudy.summary(wild).findings
    )


def test_the_true_values_of_many_populations_are_given_by_the_factors_that_set_them(tmp_path):
    vary = {
        "item_strength": [0.6, 0.7, 0.8],
        "class_slopes.x": [0.1, 0.2, 0.3],
        "clusters": [9, 12],
    }
    synthesise(tmp_path, document(vary, {"covariates": {"x": {}}}, fit={}), done=0)
    tables = {each.title: each.rows for each in true_values(analysis.Study(tmp_path))}
    assert tables["True values by class slopes of x"][0][1:] == ["0.100", "0.200", "0.300"]
    items = {tuple(row[1:]) for row in tables["True values by item strength"]}
    assert items == {("0.600", "0.700", "0.800"), ("0.400", "0.300", "0.200")}
    assert ["Share of cluster class 1", "0.500"] in tables["True values in every condition"]


def test_the_command_writes_a_float_that_latex_compiles(wild, tmp_path):
    words = ["figure", wild, "rmse", "--to", tmp_path / "rmse.tex", "--width", "5in"]
    result = CliRunner().invoke(app, [*map(str, words), "--caption", r"β ≥ 5% & \input{x}"])
    assert result.exit_code == 0, result.output
    assert b"/MediaBox [ 0 0 360 " in (tmp_path / "rmse.pdf").read_bytes()
    if shutil.which("pdflatex") is None:
        pytest.skip("pdflatex is not on PATH")
    body = r"\begin{document}\input{rmse}\ref{fig:rmse}\end{document}"
    (tmp_path / "main.tex").write_text(r"\documentclass{article}\usepackage{graphicx}" + body)
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "main"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0 and "Overfull" not in done.stdout, done.stdout
    assert r"\newlabel{fig:rmse}" in (tmp_path / "main.aux").read_text()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("covrage", {}, "Did you mean 'coverage'"),
        ("convergence", {"x": "clusters"}, "x has no effect"),
        ("rmse", {"by": ["clusters"]}, "use x and column"),
    ],
)
def test_what_cannot_be_drawn_is_refused(wild, name, options, message):
    with pytest.raises(StudyError, match=message):
        simstudy.figure(wild, name, **options)


def test_the_summary_fits_a_screen_and_the_rest_is_a_flag_away(small):
    brief, full = (simstudy.summary(small, full=full).text(100) for full in (False, True))
    assert len(brief.splitlines()) <= 40 < len(full.splitlines())
    assert brief.index("found the true number of classes") < brief.index("Selection: % correct")
    assert "RMSE" in full and "RMSE" not in brief


def test_the_users_words_replace_ours_in_ticks_titles_and_legends(wild):
    words = {"clusters": "schools", "two-step": "Bakk and Kuha", SLOPE: "Effect of $x$ or $y"}
    figure = simstudy.figure(wild, "bias", labels=words)
    figure.draw_without_rendering()
    assert figure.axes[0].get_title().startswith("schools = 30")
    assert figure.axes[0].get_yticklabels()[0].get_text() == r"Effect of \$x\$ or \$y"
    assert list(colours(figure)) == ["one-step", "Bakk and Kuha"]
    with pytest.raises(StudyError, match="'pupils', which is not in this figure"):
        figure.relabel({"pupils": "children"})


def test_a_model_that_follows_the_population_is_one_series(tmp_path):
    synthesise(tmp_path, document({"classes": [2, 3]}, fit={}, replications=3))
    (line,) = simstudy.figure(tmp_path, "entropy").axes[0].lines
    np.testing.assert_allclose(line.get_ydata(), analysis.classification(tmp_path)["entropy"])


def test_a_nested_loop_shows_the_measure_that_is_named(small):
    chart = simstudy.figure(small, "nested_loop", measure="rmse")
    assert "RMSE" in " ".join(text.get_text() for text in chart.findobj(Text))
    with pytest.raises(simstudy.StudyError, match="measure has no effect"):
        simstudy.figure(small, "rmse", measure="bias")


def test_a_factor_of_very_many_levels_is_averaged_over_unless_it_is_named(tmp_path):
    design = document({"clusters": list(range(30, 43))}, fit={}, replications=3)
    frame = analysis.performance(synthesise(tmp_path, design, parameters=1))
    frame = frame[frame["kind"] == frame["kind"].iat[0]]
    figure = report.plot_bias(frame)
    assert len(figure.axes) == 1 and "averaged over clusters" in figure.caption
    assert len(report.plot_bias(frame, by=["clusters"]).axes) == 13
