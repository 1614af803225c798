"""Throw-away PostgreSQL and MySQL servers for tests, the demo and the benchmark."""

from .cluster import PASSWORD, USER, Cluster
from .mysql import MySQL
from .postgres import Postgres
from .relay import Relay
from .server import HOST, HarnessError, free_port

__all__ = [
    "HOST",
    "PASSWORD",
    "USER",
    "Cluster",
    "HarnessError",
    "MySQL",
    "Postgres",
    "Relay",
    "free_port",
]
