"""Which model each rule chooses in each replication."""
