from .errors import DesignError as DesignError
from .errors import StudyError as StudyError
from .store.progress import status as status
from .store.reader import Store as Store
