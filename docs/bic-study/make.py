"""Write the tables and figures of the BIC study beside this file: python make.py RESULTS

RESULTS holds a study folder for each bic-study design, named after the design's last word.
"""

import sys
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

import simstudy
from simstudy import analysis, report

RESULTS, HERE = Path(sys.argv[1]), Path(__file__).parent
STUDIES = ("counts", "bootstrap", "ignored", "modelled", "smoking", "family")
STUDIES += ("transitions", "profiles")
CRITERIA = ["aic", "aic3", "bic", "bic_clusters"]
FITTED = {1: "single-level", 3: "random intercepts", 6: "random intercepts and item factor"}
SHARES = [f"{name}{end}" for name in ("under", "correct", "over") for end in ("", "_mcse")]


def save(frame, name, columns):
    factors = [factor for factor in frame.attrs["factors"] if factor in frame]
    frame[[*factors, *columns]].round(4).to_csv(HERE / f"{name}.csv", index=False)


def counts():
    rules = analysis.selection(
        RESULTS / "counts", rules=["best", "sequential"], criteria=[*CRITERIA, "bic/bic_clusters"]
    )
    save(analysis.average(rules), "counts-by-rule", ["rule", "criterion", "level", *SHARES])
    best = analysis.narrow(rules, {"rule": "best", "level": ["classes", "cluster_classes"]})
    save(best, "counts", ["criterion", "level", "replications", *SHARES])
    figure = report.plot_accuracy(best, x="cluster_size", column="clusters")
    figure.savefig(HERE / "counts.png", dpi=110)
    paired = analysis.selection_differences(RESULTS / "counts", rules=["best"], criteria=CRITERIA)
    columns = ["criterion", "level", "replications", "difference", "difference_mcse"]
    save(analysis.average(paired), "counts-against-bic", columns)


def lowest(fits, criterion, models):
    """The place among `models` of the usable fit that the criterion prefers."""
    usable = ~fits.status.isin(["failed", "unconverged", "unidentified"])
    return fits[criterion].where(usable).sel(model=models).argmin("model")


def bootstrap():
    """The tests know the other level's true count, so here the criteria are told it too."""
    folder = RESULTS / "bootstrap"
    fits, rows = simstudy.open(folder), []
    series = {
        "classes": ["classes 2x2", "classes 3x2", "classes 4x2"],
        "cluster_classes": ["single-level 3", "classes 3x2", "classes 3x3"],
    }
    for level, models in series.items():
        for criterion in CRITERIA:
            chosen = lowest(fits, criterion, models)
            row = {"criterion": criterion, "level": level, "replications": chosen.size}
            for place, name in enumerate(("under", "correct", "over")):
                shares = (chosen == place).mean("replication")
                variance = (shares * (1 - shares)).sum() / fits.sizes["replication"]
                row[name], row[f"{name}_mcse"] = shares.mean(), variance**0.5 / shares.size
            rows.append(row | {name: float(row[name]) for name in SHARES})
    tests = analysis.average(analysis.selection(folder, rules=["tests"]))
    table = pd.concat([pd.DataFrame(rows), tests[list(rows[0])]])
    table.round(4).to_csv(HERE / "bootstrap.csv", index=False)
    rates = analysis.average(analysis.rejection(folder))
    save(rates, "bootstrap-rates", ["test", "replications", "left_out", "rate", "rate_mcse"])


def within_families(study, families):
    """The number of classes that BIC chooses when only one family is fitted."""
    settings = {"rules": ["best"], "criteria": ["bic", "bic_clusters"]}
    frames = [
        analysis.selection(RESULTS / study, families=[family], **settings).assign(fitted=family)
        for family in families
    ]
    frame = pd.concat(frames, ignore_index=True)
    frame.attrs["keys"] = ["fitted", "criterion"]
    # A fourth class is often the fit that does not converge, so also let such fits compete.
    lenient = pd.concat(
        analysis.selection(RESULTS / study, families=[family], unusable=["failed"], **settings)
        for family in families
    )
    frame[["over_lenient", "over_lenient_mcse"]] = lenient[["over", "over_mcse"]].to_numpy()
    columns = ["fitted", "criterion", "replications", "affected", *SHARES]
    columns += ["over_lenient", "over_lenient_mcse"]
    if study == "ignored":
        apart = ["clusters", "cluster_size", "item_factor_sd"]
        frame = analysis.average(frame, apart)
    save(frame, study, columns)
    return frame


def ignored():
    frame = analysis.narrow(within_families("ignored", [1, 3]), {"criterion": "bic"})
    figure = Figure(figsize=(8.5, 3), layout="constrained")
    panels = figure.subplots(1, 4, sharey=True)
    sizes = frame.groupby(["cluster_size", "clusters"])
    looks = {1: {"fmt": "o-", "color": "black"}, 3: {"fmt": "s--", "color": "#d55e00"}}
    for axes, ((size, clusters), cell) in zip(panels, sizes, strict=True):
        for family, rows in cell.groupby("fitted"):
            x = rows["item_factor_sd"].astype(float) + 0.015 * (family - 2)
            reach = 196 * rows["over_mcse"]
            label = f"Fitted: {FITTED[family]} (model {family})"
            axes.errorbar(x, 100 * rows["over"], reach, label=label, markersize=5, **looks[family])
        axes.set_title(f"{clusters} clusters of {size}", size=10)
        axes.set(xticks=[0, 0.5, 1], xlabel="SD of the ignored factor", ylim=(-4, 104))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", color="0.9")
    panels[0].set_ylabel("% in which BIC adds a class")
    handles = panels[0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside lower center", ncols=2, frameon=False)
    figure.suptitle(
        "In large samples, an ignored item factor makes BIC choose four classes for three"
    )
    figure.savefig(HERE / "ignored.png", dpi=130)


def family():
    settings = {"rules": ["best"], "criteria": CRITERIA}
    frame = analysis.narrow(analysis.selection(RESULTS / "family", **settings), {"level": "family"})
    columns = ["criterion", "replications", "correct", "correct_mcse"]
    save(analysis.average(frame, ["structure", "cluster_size"]), "family", columns)
    save(analysis.average(frame, ["clusters", "cluster_size"]), "family-by-size", columns)
    figure = report.plot_accuracy(frame, x="cluster_size", column="clusters")
    figure.savefig(HERE / "family.png", dpi=110)
    chosen = analysis.choices(RESULTS / "family", **settings)
    chosen = analysis.narrow(chosen, {"level": "family", "criterion": "bic"})
    columns = ["chosen", "replications", "share", "share_mcse"]
    save(analysis.average(chosen, "structure"), "family-chosen", columns)


def dependence(study):
    """BIC with the dependence within persons among the candidates, and with plain models alone."""
    frame = analysis.selection(RESULTS / study, rules=["best"], criteria=["bic"])
    frame = analysis.narrow(frame, {"level": ["classes", "joint"]})
    save(frame, study, ["level", "replications", "affected", *SHARES])
    fits = simstudy.open(RESULTS / study)
    plain = [model for model in fits.model.values if "+" not in model]
    added = (lowest(fits, "bic", plain) == len(plain) - 1).mean("replication")
    table = added.squeeze("estimator", drop=True).to_dataframe("over")[["over"]]
    table["over_mcse"] = (table["over"] * (1 - table["over"]) / fits.sizes["replication"]) ** 0.5
    table.round(4).to_csv(HERE / f"{study}-ignored.csv")


def statuses():
    columns = ["replications", "ok", "boundary", "unreplicated"]
    columns += ["unidentified", "unconverged", "failed"]
    rows = {}
    for study in STUDIES:
        fits = analysis.convergence(RESULTS / study).drop_duplicates(["condition", "model"])
        rows[study] = fits[columns].sum().rename({"replications": "fits"})
    pd.DataFrame(rows).T.to_csv(HERE / "statuses.csv", index_label="study")


counts()
bootstrap()
ignored()
within_families("modelled", [3, 6])
within_families("smoking", FITTED)
family()
dependence("transitions")
dependence("profiles")
statuses()
