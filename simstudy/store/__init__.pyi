from .progress import Progress as Progress
from .reader import Store as Store
