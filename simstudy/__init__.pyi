from .errors import DesignError as DesignError
from .errors import StudyError as StudyError
