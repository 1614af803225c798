"""Transactions from the binlogs of real servers, for the fuzzer to start from."""

from collections.abc import Iterator

from harness import Cluster, MySQL

# Columns, and the values of a row.
TABLES = [
    ("a tinyint PRIMARY KEY, b mediumint, c bigint, d bit(9)", "1, -2, 3, 4"),
    ("a decimal(30, 12) PRIMARY KEY, b float, c double, d year", "-1.5, 2, 3, 2024"),
    (
        "a date PRIMARY KEY, b datetime(3), c timestamp(6), d time(1)",
        "'2024-02-29', now(3), now(6), '-838:00:00.5'",
    ),
    ("a char(99) PRIMARY KEY, b varchar(300), c blob", "'a', repeat('b', 280), 'c'"),
    ("a enum('x') PRIMARY KEY, b set('x'), c point", "'x', 'x', point(1, 2)"),
]
CHANGES = """
    INSERT INTO t VALUES ({values}, '{{"k": 1}}');
    XA START 'a'; UPDATE t SET b = NULL; XA END 'a'; XA PREPARE 'a'; XA COMMIT 'a';
    UPDATE t SET j = json_replace(j, '$.k', 2);
    DELETE FROM t;
    /* comment */ TRUNCATE t"""
MARIADB_FORMS = ["GLOBAL log_bin_compress = ON", "GLOBAL log_bin_compress = OFF"]
MYSQL_FORMS = [
    "binlog_transaction_compression = ON",
    "binlog_row_value_options = PARTIAL_JSON",
]
FIRST_EVENTS = [15, 34, 162]  # of a file, and of a transaction


def write(server: MySQL) -> None:
    server.sql("SET GLOBAL binlog_checksum = NONE; CREATE DATABASE shop")
    forms = MARIADB_FORMS if server.is_mariadb else MYSQL_FORMS
    for columns, values in TABLES:
        server.sql(f"CREATE TABLE t ({columns}, j json)", "shop")
        for form in [*forms, "binlog_row_image = MINIMAL"]:
            server.sql(f"SET {form}; {CHANGES.format(values=values)}", "shop")
        server.sql("DROP TABLE t", "shop")


def split(log: bytes) -> Iterator[bytes]:
    start = offset = 4
    while offset < len(log):
        if log[offset + 4] in FIRST_EVENTS and offset > start:
            yield log[start:offset]
            start = offset
        offset += int.from_bytes(log[offset + 9 : offset + 13], "little")
    yield log[start:]


def transactions() -> Iterator[bytes]:
    kinds = ["mariadb", "mysql84"]
    with Cluster.start(kinds, binlog=True, shards_only=True) as cluster:
        for server in cluster.mysql:
            write(server)
            for file in server.data.glob("binlog.0*"):
                yield from split(file.read_bytes())
