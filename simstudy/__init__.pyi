from .design.load import Condition as Condition
from .design.load import Design as Design
from .design.load import load_design as load_design
from .errors import DesignError as DesignError
from .errors import StudyError as StudyError
from .replicate.generation import generate as generate
from .store.progress import status as status
from .store.reader import Store as Store
