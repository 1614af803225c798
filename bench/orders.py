"""The main workload: narrow orders and payments, integer keys, ranges of periods."""

import random
from collections.abc import Callable
from datetime import datetime, timedelta

from .workload import SERVERS, Dataset, Query, Table, Value, literal

ITEMS = 2000
USERS = 200_000
PERIODS_PER_PART = 10_000
START = datetime(2025, 1, 1)
YEAR = timedelta(days=365)
JITTER = timedelta(hours=1)

ORDERS = Table(
    "orders",
    {
        "order_id": "bigint NOT NULL",
        "grab_item_id": "bigint NOT NULL",
        "grab_period_id": "bigint NOT NULL",
        "user_id": "bigint NOT NULL",
        "quantity": "int NOT NULL",
        "price": "decimal(10,2) NOT NULL",
        "status": "varchar(16) NOT NULL",
        "channel": "varchar(16) NOT NULL",
        "created_at": "datetime NOT NULL",
        "note": "varchar(100)",
    },
    "order_id",
    ("grab_item_id, grab_period_id", "user_id", "created_at", "price"),
)

PAYMENTS = Table(
    "payments",
    {
        "order_id": "bigint NOT NULL",
        "grab_item_id": "bigint NOT NULL",
        "grab_period_id": "bigint NOT NULL",
        "method": "varchar(16) NOT NULL",
        "amount": "decimal(12,2) NOT NULL",
        "paid_at": "datetime NOT NULL",
    },
    "order_id",
)


class Orders(Dataset):
    name = "orders"
    tables: tuple[Table, ...] = (ORDERS, PAYMENTS)
    db_key = "grab_item_id"
    table_key = "grab_period_id"
    algorithms = {"db_algorithm": "mod"}
    sample_columns = "grab_item_id AS item, grab_period_id AS period, user_id AS user"

    def select_rows(self, table: Table, server: int, part: int) -> str:
        rand = self.randoms(server, part)
        if table is PAYMENTS:
            return f"""
                SELECT order_id, grab_item_id, grab_period_id,
                    ELT(1 + FLOOR({rand("method")} * 4),
                        'card', 'wallet', 'transfer', 'voucher'),
                    price * quantity,
                    created_at + INTERVAL FLOOR({rand("paid")} * 900) SECOND
                FROM orders_{part} WHERE order_id DIV {SERVERS} MOD 2 = 0
                ORDER BY order_id"""

        # Ids, periods and times rise together, as in a live system.
        position = f"(n + {part * self.rows_per_table})"
        seconds_per_row = YEAR.total_seconds() / (self.rows_per_table * self.parts)
        return f"""
            SELECT {position} * {SERVERS} + {server},
                FLOOR(POW({rand("item")}, 2) * {ITEMS // SERVERS}) * {SERVERS}
                    + {server},
                {position} * {PERIODS_PER_PART} DIV {self.rows_per_table},
                FLOOR({rand("user")} * {self.users}),
                1 + FLOOR({rand("quantity")} * 10),
                (100 + FLOOR({rand("price")} * 999900)) / 100,
                ELT(1 + FLOOR({rand("status")} * 5),
                    'new', 'paid', 'shipped', 'done', 'refunded'),
                ELT(1 + FLOOR({rand("channel")} * 4),
                    'web', 'ios', 'android', 'store'),
                {literal(START)} + INTERVAL FLOOR({position} * {seconds_per_row:e}
                    + {rand("time")} * {JITTER.seconds}) SECOND,
                CONCAT('leave at the door, ref ',
                    MD5({position} * {SERVERS} + {server}))
            FROM numbers ORDER BY n"""

    @property
    def users(self) -> int:
        """Small data keeps ten orders a user, so that lookups find something."""
        return min(USERS, max(500, self.rows // 10))

    def row_id(self, server: int, part: int, n: int) -> str:
        return str((n + part * self.rows_per_table) * SERVERS + server)

    def periods(self, part: int) -> tuple[int, int]:
        return part * PERIODS_PER_PART, (part + 1) * PERIODS_PER_PART - 1

    def lower_bound(self, part: int) -> str:
        return str(part * PERIODS_PER_PART)

    def keys(self, server: int) -> list[Value]:
        return list(range(server, ITEMS, SERVERS))

    def spider_partitions(self, link: Callable[[int, int], str]) -> str:
        partitions = ", ".join(
            f"PARTITION p{part} VALUES LESS THAN ({self.lower_bound(part + 1)}) "
            f"({', '.join(link(server, part) for server in range(SERVERS))})"
            for part in range(self.parts)
        )
        return (
            f"RANGE (grab_period_id) SUBPARTITION BY HASH (grab_item_id) ({partitions})"
        )

    def vip_users(self) -> list[int]:
        return sorted(random.Random(self.seed).sample(range(self.users), 500))

    def local_tables(self) -> dict[str, str]:
        items = ", ".join(f"({i}, 'category {i // 7 % 20:02}')" for i in range(ITEMS))
        vips = ", ".join(f"({user}, {user % 5})" for user in self.vip_users())
        return {
            "items": f"""
                CREATE TABLE items (item_id bigint PRIMARY KEY, category varchar(20));
                INSERT INTO items VALUES {items}""",
            "vip": f"""
                CREATE TABLE vip (user_id bigint PRIMARY KEY, tier int);
                INSERT INTO vip VALUES {vips}""",
        }

    def deep_page(self) -> Query:
        """Nobody writes this by hand, so the check uses what the generator knows.

        The page lies in a narrow window of time; rows before it are only counted.
        """
        offset = self.total_rows // 2
        margin = 2 * JITTER + timedelta(seconds=int(YEAR.total_seconds() * 25 / offset))
        first, last = (literal(START + YEAR / 2 + m) for m in (-margin, margin))
        return Query(
            "page",
            f"20 rows at OFFSET {offset:,}",
            "SELECT * FROM orders ORDER BY created_at, order_id "
            f"OFFSET {offset} ROWS FETCH FIRST 20 ROWS ONLY",
            per_table=f"""SELECT 0, o.* FROM {{orders}} o
                WHERE created_at BETWEEN {first} AND {last}
                UNION ALL SELECT count(*){", NULL" * len(ORDERS.columns)}
                FROM {{orders}} WHERE created_at < {first}""",
            partial_columns="skipped bigint, "
            + ORDERS.postgres_columns().replace(" NOT NULL", ""),
            finish=f"""SELECT {", ".join(ORDERS.columns)} FROM partial
                ORDER BY created_at, order_id
                OFFSET {offset} - (SELECT sum(skipped) FROM partial) LIMIT 20""",
            target=0.1,
            direct=False,
        )

    def queries(self) -> list[Query]:
        top = "ORDER BY price DESC, order_id DESC LIMIT 10"
        quarter = f"created_at >= {literal(datetime(2025, 10, 1))}"
        same_order = """p.order_id = o.order_id AND p.grab_item_id = o.grab_item_id
            AND p.grab_period_id = o.grab_period_id"""
        vips = ",".join(map(str, self.vip_users()))
        return [
            POINT,
            Query(
                "user",
                "One user's orders",
                "SELECT * FROM orders WHERE user_id = {user}",
                per_table="SELECT * FROM {orders} WHERE user_id = {user}",
                target=2,
            ),
            Query(
                "top",
                "Top 10 by price",
                f"SELECT * FROM orders {top}",
                per_table=f"SELECT * FROM {{orders}} {top}",
                partial_columns=ORDERS.postgres_columns(),
                finish=f"SELECT * FROM partial {top}",
                target=2,
            ),
            Query(
                "totals",
                "count, sum, avg of everything",
                "SELECT count(*), sum(quantity), avg(price) FROM orders",
                per_table="SELECT count(*), sum(quantity), sum(price) FROM {orders}",
                partial_columns="n bigint, quantity bigint, price numeric",
                finish="SELECT sum(n), sum(quantity), sum(price) / sum(n) FROM partial",
                target=1.2,
            ),
            Query(
                "groups",
                "avg by two text columns",
                """SELECT status, channel, avg(price) FROM orders
                GROUP BY status, channel ORDER BY status, channel""",
                per_table="""SELECT status, channel, sum(price), count(*) FROM {orders}
                GROUP BY status, channel ORDER BY NULL""",
                partial_columns="status text, channel text, price numeric, n bigint",
                finish="""SELECT status, channel, sum(price) / sum(n) FROM partial
                GROUP BY 1, 2 ORDER BY 1, 2""",
                target=1.2,
            ),
            Query(
                "days",
                "sum by day, last quarter",
                f"""SELECT CAST(created_at AS date), sum(price) FROM orders
                WHERE {quarter} GROUP BY 1 ORDER BY 1""",
                per_table=f"""SELECT DATE(created_at), sum(price) FROM {{orders}}
                WHERE {quarter} GROUP BY 1 ORDER BY NULL""",
                partial_columns="day date, price numeric",
                finish="SELECT day, sum(price) FROM partial GROUP BY 1 ORDER BY 1",
                target=1.2,
            ),
            Query(
                "items",
                "Top 10 items by count",
                """SELECT grab_item_id, count(*) FROM orders
                GROUP BY grab_item_id ORDER BY 2 DESC, 1 LIMIT 10""",
                per_table="SELECT grab_item_id, count(*) AS n FROM {orders} GROUP BY 1",
                per_server="""SELECT grab_item_id, sum(n) FROM ({union}) u
                GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10""",
                partial_columns="item bigint, n bigint",
                finish="SELECT * FROM partial ORDER BY 2 DESC, 1 LIMIT 10",
                target=1.2,
            ),
            Query(
                "distinct",
                "count(DISTINCT user_id)",
                "SELECT count(DISTINCT user_id) FROM orders",
                per_table="SELECT DISTINCT user_id FROM {orders}",
                partial_columns="user_id bigint",
                finish="SELECT count(*) FROM (SELECT DISTINCT user_id FROM partial) u",
                target=1.6,
            ),
            self.deep_page(),
            EXPORT,
            Query(
                "join",
                "Join to payments, grouped",
                f"""SELECT p.method, count(*), sum(p.amount), sum(o.quantity)
                FROM orders o JOIN payments p ON {same_order} GROUP BY 1 ORDER BY 1""",
                per_table=f"""SELECT p.method, count(*), sum(p.amount), sum(o.quantity)
                FROM {{orders}} o JOIN {{payments}} p ON {same_order}
                GROUP BY 1 ORDER BY NULL""",
                partial_columns="method text, n bigint, amount numeric, quantity int",
                finish="""SELECT method, sum(n), sum(amount), sum(quantity) FROM partial
                GROUP BY 1 ORDER BY 1""",
                target=1.2,
            ),
            Query(
                "vip",
                "Join to 500 local users, grouped",
                """SELECT v.tier, count(*), sum(o.price)
                FROM orders o JOIN vip v ON v.user_id = o.user_id
                GROUP BY 1 ORDER BY 1""",
                per_table=f"""SELECT user_id, count(*), sum(price) FROM {{orders}}
                WHERE user_id IN ({vips}) GROUP BY 1""",
                partial_columns="user_id bigint, n bigint, price numeric",
                finish="""SELECT tier, sum(n), sum(price)
                FROM partial JOIN vip USING (user_id) GROUP BY 1 ORDER BY 1""",
                target=2,
            ),
            Query(
                "category",
                "sum by local item category",
                """SELECT i.category, sum(o.price)
                FROM orders o JOIN items i ON i.item_id = o.grab_item_id
                GROUP BY 1 ORDER BY 1""",
                # The index on the item saves a sort, at the price of a lookup a row.
                per_table="""SELECT grab_item_id, sum(price) FROM {orders} USE INDEX ()
                GROUP BY 1 ORDER BY NULL""",
                partial_columns="item_id bigint, price numeric",
                finish="""SELECT category, sum(price)
                FROM partial JOIN items USING (item_id) GROUP BY 1 ORDER BY 1""",
                target=1.3,
            ),
        ]


POINT = Query(
    "point",
    "One item and period",
    "SELECT * FROM orders WHERE grab_item_id = {item} AND grab_period_id = {period}",
    per_table="""SELECT * FROM {orders}
    WHERE grab_item_id = {item} AND grab_period_id = {period}""",
    reads="sample's table",
    target=2.5,
)

EXPORT = Query(
    "export",
    "Export every row",
    "SELECT * FROM orders",
    per_table="SELECT * FROM {orders}",
    target=1.8,
    export=True,
)


class ThinOrders(Orders):
    """Orders alone, for layouts of thousands of tiny tables."""

    name = "thin"
    tables = (ORDERS,)

    def queries(self) -> list[Query]:
        return [
            POINT,
            Query(
                "period",
                "One period, every server",
                "SELECT * FROM orders WHERE grab_period_id = {period}",
                per_table="SELECT * FROM {orders} WHERE grab_period_id = {period}",
                reads="sample's part",
            ),
            Query(
                "range",
                "sum over a range of periods",
                """SELECT count(*), sum(price) FROM orders WHERE grab_period_id
                BETWEEN {period} - 100 AND {period}""",
                per_table="""SELECT count(*), sum(price) FROM {orders}
                WHERE grab_period_id BETWEEN {period} - 100 AND {period}""",
                partial_columns="n bigint, price numeric",
                finish="SELECT sum(n), sum(price) FROM partial",
            ),
        ]
