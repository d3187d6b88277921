"""The parts that combine into a likelihood: measurement, membership and cluster variation."""
