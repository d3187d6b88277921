"""Studies whose rows are made up, so that the right summaries are known and nothing is fitted."""

import numpy as np
import pyarrow as pa

import mlca
import simstudy
from simstudy.design.plan import FitPart
from simstudy.execute.request import make_request
from simstudy.replicate import failed_rows
from simstudy.store.batch import Work
from simstudy.store.ledger import Ledger
from simstudy.store.writer import Results
from simstudy.variables import arrow_schema

POPULATION = {"classes": 3, "items": 6, "between": "classes", "cluster_classes": 2}
SIZES = {"clusters": 30, "cluster_size": 10}
GRID = {"classes": [1, 2, 3, 4], "cluster_classes": [1, 2, 3]}


def document(vary=None, population=None, **tables):
    settings = POPULATION | SIZES | (population or {})
    kept = {k: v for k, v in settings.items() if k not in (vary or {}) and v is not None}
    return {"population": kept, "vary": vary or {}, "fit": GRID} | tables


def synthesise(folder, source, edit=None, done=None, parameters=4):
    """Store plausible rows for the first `done` replications.

    `edit(condition, columns)` may change `columns[table][name]`, a (replication, row) array; a
    false `stored` there leaves a row out.
    """
    request = make_request(source, None, None, allow_code=True)
    request.register(folder)
    design, ledger, random = request.design, Ledger(folder), np.random.default_rng(1)
    count = design.replications if done is None else done
    for condition in design.conditions if count else ():
        columns = _columns(design, condition, count, parameters, random)
        if edit:
            edit(condition, columns)
        tables = {name: _arrow(name, each) for name, each in columns.items()}
        work = Work(condition.id, range(1, count + 1), frozenset(condition.parts))
        ledger.commit(condition.id, [Results(work, tables, 1.0, []).draft()])
    return folder


def _columns(design, condition, count, parameters, random):
    headings = failed_rows(design, condition, 1, None, "")
    true, sizes = condition.true_model, condition.population.sizes
    recovered = [
        part
        for part in condition.parts.values()
        if isinstance(part, FitPart)
        and (part.candidate.model.classes, part.candidate.model.cluster_classes)
        == (true.classes, true.cluster_classes)
    ]
    headings["estimates"] = [
        {"condition": condition.id, "part": part.key, "model": part.label, "variant": part.variant}
        | {"estimator": part.estimator, "kind": kind, "parameter": f"{kind}[{k}]", "truth": 0.5}
        for part in recovered
        for k in range(parameters)
        for kind in ["item_probability" if k > 1 else "class_slope"]
    ]
    tables = {}
    for table, rows in headings.items():
        if rows:
            shape = count, len(rows)
            names = rows[0].keys() - {"message"}
            tables[table] = {
                n: np.tile(np.array([r[n] for r in rows], object), (count, 1)) for n in names
            }
            tables[table]["replication"] = np.broadcast_to(np.arange(1, count + 1)[:, None], shape)
            tables[table] |= {
                "status": np.full(shape, "ok", object),
                "stored": np.ones(shape, bool),
            }

    fits = tables["fits"]
    size, classes, uppers = (
        fits[n].astype(int) for n in ("n_parameters", "classes", "cluster_classes")
    )
    misfit = 0.15 * np.maximum(true.classes - classes, 0) + 0.05 * (uppers < true.cluster_classes)
    fits["loglik"] = -(sizes.n * (7 + misfit) - size - 5 * random.normal(size=size.shape)) / 2
    fits |= mlca.criteria(fits["loglik"], size, sizes.n, sizes.clusters, 0.0)
    fits |= {"n": sizes.n, "starts": 20, "seconds": 0.01, "entropy": random.random(size.shape)}
    if estimates := tables.get("estimates"):
        se = 1 / np.sqrt(sizes.n)
        value = random.normal(0.5 + 1 / sizes.n, se, estimates["stored"].shape)
        estimates |= {
            "estimate": value,
            "se": se,
            "lower": value - 1.96 * se,
            "upper": value + 1.96 * se,
        }
    if tests := tables.get("tests"):
        power = np.where(tests["null_true"].astype(bool), 1, 1 + sizes.n / 30)
        tests["p_value"] = np.ceil(100 * random.random(power.shape) ** power + 1e-9) / 100
    if outcomes := tables.get("outcomes"):
        outcomes["value"] = random.normal(size=outcomes["stored"].shape)
    return tables


def _arrow(table, columns):
    stored, arrays = columns["stored"], []
    for field in arrow_schema(table):
        if field.name in columns:
            values = np.broadcast_to(columns[field.name], stored.shape)[stored]
            arrays.append(pa.array(values, field.type, from_pandas=True))
        else:
            arrays.append(pa.nulls(stored.sum(), field.type))
    return pa.Table.from_arrays(arrays, schema=arrow_schema(table))


def one(frame, **where):
    """The only row with these values."""
    (row,) = simstudy.analysis.narrow(frame, where).to_dict("records")
    return row


def large_design(replications):
    """500 conditions of ten models and two tests."""
    vary = {
        "clusters": [20, 30, 50, 100, 200],
        "cluster_size": [3, 5, 10, 20, 40],
        "item_strength": [0.7, 0.75, 0.8, 0.85, 0.9],
        "cluster_separation": [0.25, 0.5, 1.0, 2.0],
    }
    return document(vary, replications=replications, test={"level": "cluster_classes"})
