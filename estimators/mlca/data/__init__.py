"""From files and frames to coded arrays."""
