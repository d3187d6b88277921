"""Estimators that fit the classes first and relate them to other variables afterwards."""
