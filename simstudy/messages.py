"""Notices for the person who runs a study. They go to standard error."""

import logging

logger = logging.getLogger("simstudy")


def warn(message: str) -> None:
    """Without any set-up of logging, Python prints a warning as it is."""
    logger.warning(message)
