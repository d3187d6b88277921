"""The errors that a study's bad input raises."""

from mlca import MlcaError


class StudyError(MlcaError):
    """A study cannot be run or read as asked."""


class DesignError(StudyError):
    """A design breaks a rule."""
