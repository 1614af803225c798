"""A workload of another shape: wide rows, a hashed text key and monthly tables."""

import zlib
from collections.abc import Callable
from datetime import datetime

from .workload import SERVERS, Dataset, Query, Table, Value, literal

MONTHS = 12
TENANTS = [f"tenant-{number:04}" for number in range(400)]
LABELS = [f"label_{number}" for number in range(10)]
COUNTERS = [f"counter_{number}" for number in range(10)]

EVENTS = Table(
    "events",
    {
        "event_id": "varchar(32) NOT NULL",
        "tenant": "varchar(32) NOT NULL",
        "happened_at": "datetime NOT NULL",
        "visitor": "varchar(32) NOT NULL",
        "kind": "varchar(16) NOT NULL",
        "country": "varchar(32)",
        "url": "varchar(200) NOT NULL",
        "duration_ms": "int",
        "revenue": "decimal(12,4)",
        **{name: "varchar(40)" for name in LABELS},
        **{name: "int NOT NULL" for name in COUNTERS},
        "payload": "varchar(1000)",
    },
    "event_id",
    ("tenant, happened_at", "visitor", "happened_at"),
)


def month_start(part: int) -> datetime:
    return datetime(2025 + part // 12, 1 + part % 12, 1)


class Events(Dataset):
    name = "events"
    tables = (EVENTS,)
    db_key = "tenant"
    table_key = "happened_at"
    algorithms = {"db_algorithm": "crc32", "table_algorithm": "month"}
    sample_columns = """tenant, visitor, CAST(DATE(happened_at) AS datetime) AS day,
        CAST(DATE(happened_at) + INTERVAL 1 DAY AS datetime) AS next_day"""

    def select_rows(self, table: Table, server: int, part: int) -> str:
        rand = self.randoms(server, part)
        tenants = self.keys(server)
        seconds = int((month_start(part + 1) - month_start(part)).total_seconds())
        labels = (f"CONCAT('{n} value ', FLOOR({rand(n)} * 1000))" for n in LABELS)
        counters = (f"FLOOR({rand(name)} * 100000)" for name in COUNTERS)
        return f"""
            SELECT CONCAT('ev-{part:02}-', LPAD(n, 12, '0'), '-{server}'),
                ELT(1 + FLOOR(POW({rand("tenant")}, 2) * {len(tenants)}),
                    {", ".join(map(literal, tenants))}),
                {literal(month_start(part))}
                    + INTERVAL n * {seconds} DIV {self.rows_per_table} SECOND,
                MD5(FLOOR({rand("visitor")} * {max(1, self.rows // 10)})),
                ELT(1 + FLOOR(POW({rand("kind")}, 2) * 5),
                    'view', 'click', 'search', 'cart', 'purchase'),
                ELT(FLOOR({rand("country")} * 7),
                    'Brasil', 'Deutschland', 'España', 'India', 'Türkiye', '日本'),
                CONCAT('https://shop.example/catalogue/',
                    FLOOR(POW({rand("url")}, 3) * 5000)),
                FLOOR({rand("duration")} * 30000),
                IF({rand("paid")} < 0.1, FLOOR({rand("revenue")} * 1e6) / 100, NULL),
                {", ".join(labels)}, {", ".join(counters)},
                REPEAT(MD5(n), 5 + FLOOR({rand("payload")} * 15))
            FROM numbers ORDER BY n"""

    def row_id(self, server: int, part: int, n: int) -> str:
        return f"'ev-{part:02}-{n:012}-{server}'"

    def periods(self, part: int) -> tuple[int, int]:
        month = int(f"{month_start(part):%Y%m}")
        return month, month

    def lower_bound(self, part: int) -> str:
        return f"'{month_start(part)}'"

    def keys(self, server: int) -> list[Value]:
        return [t for t in TENANTS if zlib.crc32(t.encode()) % SERVERS == server]

    def spider_partitions(self, link: Callable[[int, int], str]) -> str:
        # MariaDB cannot partition by CRC32(), so the tenants are listed. December
        # comes first because 12 mod 12 is 0.
        partitions = ", ".join(
            f"PARTITION p{server}"
            f" VALUES IN ({', '.join(map(literal, self.keys(server)))})"
            f" ({', '.join(link(server, (m - 1) % MONTHS) for m in range(MONTHS))})"
            for server in range(SERVERS)
        )
        return (
            "LIST COLUMNS (tenant) SUBPARTITION BY HASH (MONTH(happened_at)) "
            f"({partitions})"
        )

    def queries(self) -> list[Query]:
        day = "tenant = {tenant} AND happened_at >= {day} AND happened_at < {next_day}"
        latest = "ORDER BY happened_at DESC, event_id DESC LIMIT 50"
        return [
            Query(
                "tenant_day",
                "One tenant's day",
                f"SELECT * FROM events WHERE {day}",
                per_table=f"SELECT * FROM {{events}} WHERE {day}",
                reads="sample's table",
            ),
            Query(
                "visitor",
                "One visitor's events",
                "SELECT * FROM events WHERE visitor = {visitor}",
                per_table="SELECT * FROM {events} WHERE visitor = {visitor}",
            ),
            Query(
                "latest",
                "A tenant's latest 50",
                f"SELECT * FROM events WHERE tenant = {{tenant}} {latest}",
                per_table="SELECT * FROM {events} WHERE tenant = {tenant} " + latest,
                per_server=f"{{union}} {latest}",
                reads="sample's server",
                partial_columns=EVENTS.postgres_columns(),
                finish=f"SELECT * FROM partial {latest}",
            ),
            Query(
                "countries",
                "Totals by country and kind",
                """SELECT coalesce(country, '-'), kind, count(*), sum(revenue),
                max(duration_ms) FROM events GROUP BY 1, 2 ORDER BY 3 DESC, 4, 5""",
                per_table="""SELECT country, kind, count(*), sum(revenue),
                max(duration_ms) FROM {events} GROUP BY 1, 2 ORDER BY NULL""",
                partial_columns="country text, kind text, n int, total numeric, ms int",
                finish="""SELECT coalesce(country, '-'), kind, sum(n), sum(total),
                max(ms) FROM partial GROUP BY 1, 2 ORDER BY 3 DESC, 4, 5""",
            ),
            Query(
                "pages",
                "Top 10 pages",
                """SELECT url, count(*) FROM events WHERE kind = 'view'
                GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10""",
                per_table="""SELECT url, count(*) AS n FROM {events} WHERE kind = 'view'
                GROUP BY 1 ORDER BY NULL""",
                partial_columns="url text, n bigint",
                finish="""SELECT url, sum(n) FROM partial
                GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10""",
            ),
            Query(
                "tenants",
                "Top 10 tenants by revenue",
                """SELECT tenant, sum(revenue) FROM events WHERE revenue IS NOT NULL
                GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10""",
                per_table="""SELECT tenant, sum(revenue) AS total FROM {events}
                WHERE revenue IS NOT NULL GROUP BY 1 ORDER BY NULL""",
                per_server="""SELECT tenant, sum(total) FROM ({union}) u
                GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10""",
                partial_columns="tenant text, total numeric",
                finish="SELECT * FROM partial ORDER BY 2 DESC, 1 LIMIT 10",
            ),
            Query(
                "search",
                "Count by text search",
                "SELECT count(*) FROM events WHERE payload LIKE '%abc%'",
                per_table="SELECT count(*) FROM {events} WHERE payload LIKE '%abc%'",
                partial_columns="n bigint",
                finish="SELECT sum(n) FROM partial",
            ),
            Query(
                "export",
                "Export every row",
                "SELECT * FROM events",
                per_table="SELECT * FROM {events}",
                export=True,
            ),
        ]
