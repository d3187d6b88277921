"""Planners, which run more of a study until they have their answer."""
