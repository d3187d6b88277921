"""One table each.

A suite's docstring is its title and method. Its `cases(settings)` maps the name of each row to a
function that measures it.
"""
