from .overview import Summary as Summary
from .results import Results as Results
from .tables.table import Table as Table
