"""Henry and Muthén's Table 1

Data of the paper's size, drawn from the shipped smoking population under model 6. Ours is one call
of `mlca.compare` at 20 starts for the 27 cells and the four-class model 5. The peer fits only the
cells of models 1 and 4. Each of those is charged the shorter of glca's 20 starts and twenty times
one multilevLCA start, whatever maximum they reach, and the one-class cell nothing.
"""

import time
from dataclasses import replace
from functools import partial
from itertools import pairwise

import mlca
import simstudy
from benchmarks.peers import r
from benchmarks.problems import Problem, cluster_classes
from benchmarks.settings import STARTS, Settings
from benchmarks.tables import TOLERANCE, Cases, Comparison, Row, beside, figure
from benchmarks.timing import Timing, in_new_process, peak_megabytes, timed, total
from simstudy.replicate import generate

ENOUGH_RATIO = 10
MULTILEVLCA = replace(r.K_MEANS, iterations=1000)


def cases(settings: Settings) -> Cases:
    return {
        "every cell": partial(every_cell, settings),
        "final model, robust errors": partial(in_new_process, final_model, settings),
    }


def smoking(population: str, settings: Settings) -> tuple[Problem, mlca.Model]:
    """Simulated data, and the model that they come from."""
    design = simstudy.load_design(
        {"seed": settings.seeds(1)[0], "replications": 1, "population": {"from": population}}
    )
    (condition,) = design.conditions
    data = generate(design, condition, 1).data
    options = {"cluster": data.variables.cluster}
    return Problem(mlca.to_frame(data), list(data.variables.items), options), condition.truth.model


def every_cell(settings: Settings) -> Comparison:
    problem, _ = smoking("smoking-factor-item-factor", settings)
    compare = partial(
        mlca.compare, problem.frame, problem.items, seed=settings.seeds(1)[0], threads=1
    )
    compare(classes=2, families="1-7", starts=1, **problem.options)
    begun: list[tuple[str, float]] = []
    compare = partial(compare, progress=lambda cell: begun.append((cell, time.process_time())))
    seconds, fits = timed(partial(compare, families="table1", starts=STARTS, **problem.options))
    spans = pairwise([*begun, ("", time.process_time())])
    longest, slowest = max((end - start, cell) for (cell, start), (_, end) in spans)
    slowest = slowest.partition(": ")[2]
    ours = Timing(seconds, basis=f"{len(fits)} cells, the slowest {figure(longest)} s ({slowest})")
    shared = [fit for fit in fits if fit.model.family in (1, 4) and fit.model.classes > 1]
    return beside(ours, partial(peer_cells, problem, shared, seconds, settings))


def peer_cells(
    problem: Problem, fits: list["mlca.Fit"], our_seconds: float, settings: Settings
) -> Timing:
    patience = settings.count(round(min(max(2 * our_seconds, 15), 60)), 600)
    cells: list[Timing] = []
    for fit in fits:
        if not settings.full and sum(cell.seconds for cell in cells) > ENOUGH_RATIO * our_seconds:
            break
        cells.append(peer_cell(problem, fit.model, patience, settings))
    higher = sum(
        max(cell.maxima, default=fit.loglik) > fit.loglik + TOLERANCE
        for cell, fit in zip(cells, fits, strict=False)
    )
    summed = total(cells, "cells")
    notes = [f"ran {len(cells)} of {len(fits)} cells", summed.basis, f"beat our log L in {higher}"]
    at_least = summed.at_least or len(cells) < len(fits)
    return replace(summed, basis="; ".join(filter(None, notes)), at_least=at_least)


def peer_cell(problem: Problem, model: mlca.Model, patience: int, settings: Settings) -> Timing:
    options = {"classes": model.classes}
    if model.cluster_classes > 1:
        options |= cluster_classes(problem.options["cluster"], model.cluster_classes)
    cell = replace(problem, options=options)
    one = r.run(MULTILEVLCA, cell, settings, limit=settings.limit(1))
    twenty = one.scaled(1, STARTS, "starts")
    glca = r.run(r.glca(STARTS), cell, settings, limit=min(twenty.seconds, patience))
    quicker = min(twenty, glca, key=lambda timing: timing.seconds)
    return replace(quicker, maxima=one.maxima + glca.maxima)


def final_model(settings: Settings) -> Row:
    problem, model = smoking("smoking-covariates", settings)
    names = ("classes", "between", "item_factor", "covariates", "item_factor_covariates")
    fit = partial(problem.fit, settings.seeds(1)[0], **{name: vars(model)[name] for name in names})
    fit(1).estimates(errors="robust")
    fitting, result = timed(fit, STARTS)
    errors, _ = timed(partial(result.estimates, errors="robust"))
    return {
        "Ours (s)": figure(fitting + errors),
        "Notes": f"{result.n_parameters} parameters; the errors took {figure(errors)} s; "
        f"peak memory {figure(peak_megabytes())} MB",
    }
