"""Random streams that depend on the seed, the population, the replication and a purpose only."""

from hashlib import sha256

import numpy as np


def stream(seed: int, condition: str, replication: int, purpose: str) -> np.random.SeedSequence:
    name = sha256(f"{seed}/{condition}/{replication}/{purpose}".encode()).digest()
    return np.random.SeedSequence(int.from_bytes(name[:16], "big"))
