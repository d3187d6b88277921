"""A stored table as labelled xarray data, with one dimension for each varied factor."""

import json
from collections.abc import Sequence
from math import prod
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import xarray as xr

from mlca.disk import Output, writing
from simstudy.analysis.arguments import Where, listed, require
from simstudy.analysis.frames import coordinate, factor_names
from simstudy.analysis.grid import coded, is_text, numbers
from simstudy.analysis.study import Source, Study, cells_of
from simstudy.errors import StudyError
from simstudy.variables import KEYS, TABLES

MAX_VALUES = 500_000_000
_FAMILY = ("variant", "family", "between", "item_factor")
# Columns that follow from one label become coordinates along its dimension.
_COORDINATES: dict[str, dict[str, tuple[str, ...]]] = {
    "fits": {"model": (*_FAMILY, "classes", "cluster_classes")},
    "estimates": {"model": ("variant",), "parameter": ("kind",)},
    "tests": {
        "test": (
            *("method", "level", *_FAMILY, "null_model", "alternative_model", "null_classes"),
            *("null_cluster_classes", "alternative_classes", "alternative_cluster_classes"),
        )
    },
    "outcomes": {},
}


def open(
    folder: Source,
    table: str = "fits",
    *,
    variables: Sequence[str] | None = None,
    where: Where | None = None,
) -> xr.Dataset:
    """A stored table, with a dimension for each varied factor.

    Parameters
    ----------
    folder : str, path or Study
        A study's folder, finished or running.
    table : {"fits", "estimates", "tests", "outcomes"}, default "fits"
    variables : sequence of str, optional
        The columns to read; by default all.
    where : mapping, optional
        The levels of factors to keep, such as `{"clusters": [30, 50]}`.

    Returns
    -------
    xarray.Dataset
        Numbers are floats, and NaN where nothing is stored; text is then empty. `stored` marks the
        rows that exist.

    Examples
    --------
    >>> simstudy.open("results", variables=["bic"])["bic"].dims
    ('clusters', 'cluster_separation', 'replication', 'model', 'estimator')
    """
    require("table", table, TABLES)
    study, registry = Study(folder, where), TABLES[table]
    keys, along = KEYS[table][2:], _COORDINATES[table]
    fixed = [name for names in along.values() for name in names]
    offered = [
        name for name in registry if name not in (*KEYS[table], "part", *fixed, "statistics")
    ]
    for name in listed(variables or []):
        require("variables", name, offered)
    wanted = listed(variables) if variables else offered
    labels: dict[str, dict[str, dict[str, Any]]] = {key: {} for key in keys}
    pieces, count, total = [], 0, 0
    for condition, rows in study.rows(table, [*keys, *fixed, *wanted]):
        if (total := total + len(rows)) * len(wanted) > MAX_VALUES:
            raise _too_large(table)
        index = [rows["replication"].to_numpy() - 1]
        index += [_codes(rows, key, along.get(key, ()), labels[key]) for key in keys]
        pieces.append((condition, index, {name: _compact(rows[name]) for name in wanted}))
        count = max(count, int(index[0].max()) + 1)

    factors = factor_names(study.factors, [*KEYS[table], "stored"])
    axes: dict[str, Any] = {factors[name]: levels for name, levels in study.factors.items()}
    axes |= {"replication": np.arange(1, count + 1)} | {key: list(labels[key]) for key in keys}
    shape = tuple(map(len, axes.values()))
    if prod(shape) * len(wanted) > MAX_VALUES:
        raise _too_large(table)

    def corners(condition: Any) -> list[tuple[int, ...]]:
        cells = cells_of(condition, study.factors)
        return [tuple(study.factors[f].index(cell[f]) for f in factors) for cell in cells]

    places = [
        (corners(condition), np.ravel_multi_index(index, shape[len(factors) :]), columns)
        for condition, index, columns in pieces
    ]

    def spread(name: str, fill: Any, dtype: type) -> np.ndarray:
        array: np.ndarray = np.full(shape, fill, dtype)
        for cells, flat, columns in places:
            values = columns.pop(name, True)
            values = values[1][values[0]] if isinstance(values, tuple) else values
            for cell in cells if values is not None else ():
                array[cell].reshape(-1)[flat] = values
        return array

    def named(name: str) -> str:
        return f"fitted_{name}" if name in factors.values() else name

    def about(name: str) -> dict[str, str]:
        return {"long_name": registry[name].description} if name in registry else {}

    dimensions = tuple(axes)
    data = {"stored": (dimensions, spread("stored", False, bool), {"long_name": "The row exists"})}
    for name in wanted:
        text = registry[name].dtype == "string"
        array = spread(name, "", object) if text else spread(name, np.nan, float)
        data[named(name)] = (dimensions, array, about(name))
    ids = np.full(shape[: len(factors)], "", object)
    for condition in study.conditions:
        for cell in corners(condition):
            ids[cell] = condition.id
    coordinates: dict[str, Any] = {
        name: (name, coordinate(levels), {} if name in factors.values() else about(name))
        for name, levels in axes.items()
    }
    coordinates["condition"] = (tuple(factors.values()), ids, about("condition"))
    for key, names in along.items():
        for name in names:
            values = coordinate([known[name] for known in labels[key].values()])
            coordinates[named(name)] = (key, values, about(name))
    dataset = xr.Dataset(data, coordinates, _attributes(study, table))
    return _in_design_order(dataset, study, keys[0])


def _too_large(table: str) -> StudyError:
    return StudyError(
        f"{table} has more than {MAX_VALUES:,} values, the limit for one data set; "
        "choose some with variables or where."
    )


def _codes(
    rows: pa.Table, key: str, columns: Sequence[str], known: dict[str, dict[str, Any]]
) -> np.ndarray:
    """Each row's place along `key`. New labels join `known`, with their coordinates."""
    codes, labels = coded(rows[key])
    for code, label in enumerate(labels):
        if label not in known:
            example = int(np.argmax(codes == code))
            known[label] = {name: rows[name][example].as_py() for name in columns}
    places = {label: place for place, label in enumerate(known)}
    return np.array([places[label] for label in labels], np.int32)[codes]


def _compact(column: pa.ChunkedArray) -> Any:
    """Numbers, text as codes and labels so that equal texts share one object, or None."""
    if column.null_count == len(column):
        return None
    if is_text(column):
        codes, labels = coded(column)
        return codes.copy(), np.array(labels, object)
    return numbers(column).copy()


def _in_design_order(dataset: xr.Dataset, study: Study, key: str) -> xr.Dataset:
    planned = dict.fromkeys(getattr(part, "label", None) for part in study.parts(object))
    ranks = {label: rank for rank, label in enumerate(planned)}
    order = np.argsort([ranks.get(label, 0) for label in dataset[key].values], kind="stable")
    # In place and one variable at a time, since `isel` would double the memory.
    for variable in dataset.data_vars.values():
        variable.values[...] = variable.values.take(order, variable.get_axis_num(key))
    along = {
        name: each[order].variable for name, each in dataset.coords.items() if each.dims == (key,)
    }
    return dataset.assign_coords(along)


def _attributes(study: Study, table: str) -> dict[str, Any]:
    manifest = study.store.manifest
    return {
        "title": study.design.title,
        "table": table,
        "seed": str(manifest.seed),  # It may not fit a netCDF integer.
        "format_version": manifest.format_version,
        "engine_version": manifest.engine_version,
        "design": json.dumps(manifest.document),
    }


def netcdf(
    folder: Source,
    to: str | PathLike[str],
    table: str = "fits",
    *,
    variables: Sequence[str] | None = None,
    where: Where | None = None,
    overwrite: bool = False,
) -> Path:
    """Write what `open` gives to a netCDF file.

    Parameters
    ----------
    folder : str, path or Study
        A study's folder, finished or running.
    to : str or path
        The file to write.
    table : {"fits", "estimates", "tests", "outcomes"}, default "fits"
    variables : sequence of str, optional
        The columns to read; by default all.
    where : mapping, optional
        The levels of factors to keep, such as `{"clusters": [30, 50]}`.
    overwrite : bool, default False
        Also replaces a file that simstudy did not write.

    Returns
    -------
    Path
        The file.

    Examples
    --------
    >>> simstudy.netcdf("results", "bic.nc", variables=["bic"]).name
    'bic.nc'
    """
    dataset = open(folder, table, variables=variables, where=where)
    with writing(to, Output("netCDF file"), overwrite=overwrite) as draft:
        draft.write_bytes(netcdf_bytes(dataset))
    return Path(to)


def netcdf_bytes(dataset: xr.Dataset) -> memoryview:
    """Built in memory, because HDF5 crashes the process when a disk is full."""
    # A slash in a name would start a netCDF group.
    names = {name: str(name).replace("/", "_") for name in dataset.variables if "/" in str(name)}
    dataset = dataset.rename(names).drop_encoding()
    numeric = [
        name for name, each in dataset.data_vars.items() if each.dtype != object and each.size
    ]
    encoding = {name: {"zlib": True, "complevel": 1} for name in numeric if dataset[name].ndim}
    return dataset.to_netcdf(engine="h5netcdf", encoding=encoding)
