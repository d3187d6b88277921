"""Run this file as a script to rewrite the tables of docs/storage.md from the registry."""

from pathlib import Path

import pytest

from simstudy.execute.settings import Cluster
from simstudy.variables import KEYS, TABLES

DOCS = Path(__file__).parents[3] / "docs"


def table_section(table):
    keys = ", ".join(f"`{key}`" for key in KEYS[table])
    lines = [f"### {table}", "", f"One row per {keys}.", "", "| Column | Type | Meaning |"]
    lines.append("|---|---|---|")
    lines += [f"| `{name}` | `{kind}` | {text} |" for name, (kind, text) in TABLES[table].items()]
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize("table", TABLES)
def test_the_storage_page_follows_the_registry(table):
    page, section = (DOCS / "storage.md").read_text(encoding="utf-8"), table_section(table)
    assert f"{section}\n" in f"{page}\n", f"update the page with: python {__file__}"


def test_every_cluster_setting_is_described():
    page = (DOCS / "clusters.md").read_text(encoding="utf-8")
    assert [name for name in Cluster.model_fields if f"`{name}`" not in page] == []


if __name__ == "__main__":
    path = DOCS / "storage.md"
    prose = path.read_text(encoding="utf-8").partition("\n### ")[0]
    path.write_text("\n".join([prose, *map(table_section, TABLES)]), encoding="utf-8")
