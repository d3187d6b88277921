"""From a TOML design to conditions, each with its population and the work to do on it."""
