"""Compares random queries on sharded tables with the same on a local copy."""
