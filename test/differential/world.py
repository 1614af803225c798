"""Random tables, loaded once into the shards and once into a local copy."""

import random
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from harness import Cluster, MySQL
from harness.postgres import Connection

from .datatypes import MARIADB_NAMES, quote
from .schema import Column, Row, Table, make_tables

DATABASE = "differential"
FLEET = "differential"

# Server-wide settings, none of which may change a result.
HOSTILE = {
    "sql_mode": [
        "ANSI,NO_BACKSLASH_ESCAPES,HIGH_NOT_PRECEDENCE",
        "PAD_CHAR_TO_FULL_LENGTH,NO_UNSIGNED_SUBTRACTION",
        "TRADITIONAL,ONLY_FULL_GROUP_BY",
    ],
    "time_zone": ["+08:00", "-03:30"],
    "sql_select_limit": [1],
    "sql_auto_is_null": [1],
    "sql_safe_updates": [1],
    "max_join_size": [2],
    "max_sort_length": [64],
    "max_error_count": [0],
    "group_concat_max_len": [4],
    "div_precision_increment": [0, 12],
    "default_week_format": [2, 7],
    "lc_time_names": ["de_DE"],
    "autocommit": [0],
    "sort_buffer_size": [32768],
    "tmp_table_size": [1024],
}
MARIADB_MODES = ["ORACLE", "EMPTY_STRING_IS_NULL"]

Place = tuple[int, str]  # db_index and physical table


class World:
    """Foreign tables in the schema sharded, and their copies in the schema copy."""

    def __init__(self, cluster: Cluster, seed: int, stack: ExitStack) -> None:
        self.cluster = cluster
        self.seed = seed
        self._random = source = random.Random(seed)
        databases = source.choice([2, 3, 4, 4, 6])
        self.tables = {table.name: table for table in make_tables(source, databases)}
        self.mysql_types: dict[tuple[Place, str], str] = {}
        self.places: dict[tuple[str, str], list[Place]] = {}  # by table and id
        self.hostile: dict[int, dict[str, object]] = {}  # by port

        stack.enter_context(cluster.tidy_shards())
        cluster.postgres.create_database(DATABASE)
        stack.callback(cluster.postgres.drop_database, DATABASE)
        self._sessions: dict[str, Connection] = {}
        stack.callback(self._close_sessions)
        self.postgres.execute(
            "CREATE SCHEMA sharded; CREATE SCHEMA copy; CREATE DOMAIN amount AS int"
        )
        # Some builds of PostgreSQL have no ICU.
        icu = "SELECT FROM pg_collation WHERE collname = 'und-x-icu'"
        model = "und-x-icu" if self.postgres.execute(icu).rowcount else "C"
        self.postgres.execute(f'CREATE COLLATION linguistic FROM "{model}"')
        self.shards = cluster.create_fleet(self.postgres, FLEET, databases)
        # A lock that the extension fails to give up ends the run, rather than hangs it.
        session = {
            "sql_mode": "ALLOW_INVALID_DATES",
            "init_command": "SET lock_wait_timeout = 60",
        }
        self._cursors = [
            stack.enter_context(shard.connect(**session)).cursor()
            for shard in self.shards
        ]
        shards_differ = source.random() < 0.5
        for table in self.tables.values():
            self._create(table, shards_differ)
            self.fill(table, table.rows)
        self.postgres.execute("ANALYZE copy.t, copy.u, copy.b, dim")
        if source.random() < 0.4:
            self.postgres.execute("ANALYZE sharded.t, sharded.u, sharded.b")
        if source.random() < 0.5:
            for server in cluster.mysql:
                stack.enter_context(self._hostile_settings(server))

    @property
    def postgres(self) -> Connection:
        return self.session("")

    def session(self, options: str) -> Connection:
        """The one connection with these options."""
        if options not in self._sessions:
            self._sessions[options] = self.cluster.postgres.connect(
                DATABASE, options=f"-c jit=off {options}"
            )
        return self._sessions[options]

    def recover(self) -> None:
        """Carry on after a backend has crashed and taken the others along."""
        self._close_sessions()
        self.cluster.postgres.kill()
        self.cluster.postgres.start()

    def _close_sessions(self) -> None:
        while self._sessions:
            self._sessions.popitem()[1].close()

    def fill(self, table: Table, rows: list[Row]) -> None:
        """Make these the table's rows, on both sides."""
        local = f"copy.{table.name}" if table.layout else table.name
        self.postgres.execute(f"DELETE FROM {local}")
        if rows:
            tuples = (", ".join(quote(x.text) for x in row.values()) for row in rows)
            self.postgres.execute(f"INSERT INTO {local} VALUES ({'), ('.join(tuples)})")
        placed = defaultdict(list)
        for row in rows:
            for place in self.places.get((table.name, row["id"].mysql), []):
                placed[place].append(", ".join(x.mysql for x in row.values()))
        for db_index, name in physical_tables(table):
            self._cursors[db_index].execute(f"DELETE FROM {name}")
            if values := "), (".join(placed[db_index, name]):
                self._cursors[db_index].execute(f"INSERT INTO {name} VALUES ({values})")

    @contextmanager
    def altered(self, name: str, seed: int) -> Iterator[None]:
        """For a while, give a column of one of t's tables another of its types."""
        source = random.Random(seed)
        table = self.tables["t"]
        place = source.choice(physical_tables(table))
        [column] = [column for column in table.columns if column.name == name]
        before = self.mysql_types[place, name]
        modify = f"ALTER TABLE {place[1]} MODIFY `{name}` "
        self._declare(place, column, source.choice(column.type.mysql))
        try:
            self._cursors[place[0]].execute(modify + self.mysql_types[place, name])
            yield
        finally:
            self._cursors[place[0]].execute(modify + before)
            self.mysql_types[place, name] = before

    def _create(self, table: Table, shards_differ: bool) -> None:
        name, layout = table.name, table.layout
        columns = ", ".join(column.declaration for column in table.columns)
        if not layout:
            self.postgres.execute(f"CREATE TABLE {name} ({columns})")
            return
        options = ", ".join(f"{key} '{value}'" for key, value in layout.options.items())
        self.postgres.execute(
            f"CREATE TABLE copy.{name} ({columns});"
            f"CREATE FOREIGN TABLE sharded.{name} ({columns}) SERVER {FLEET}"
            + (f" OPTIONS ({options})" if options else "")
        )
        for schema in ["copy", "sharded"]:
            self.postgres.execute(
                f"CREATE VIEW {schema}.{name}_view AS SELECT * FROM {schema}.{name}"
            )
        rules = ", ".join(
            f"('sharded.{name}', {rule.db_index}, '{name}_{rule.suffix}',"
            f" {rule.period_start}, {rule.period_end}, {rule.db_count or 'NULL'})"
            for rule in layout.rules
        )
        self.postgres.execute(
            "INSERT INTO mysql_shard.routing_rule (logical_table, db_index, table_name,"
            f" period_start, period_end, db_count) VALUES {rules}"
        )
        usual = {x.name: self._random.choice(x.type.mysql) for x in table.columns}
        for place in physical_tables(table):
            for column in table.columns:
                own = self._random.choice(column.type.mysql)
                self._declare(
                    place, column, own if shards_differ else usual[column.name]
                )
            self._create_physical(place, table.columns)
        for row in table.rows:
            self.places[name, row["id"].mysql] = self._place(table, row)

    def _declare(self, place: Place, column: Column, mysql_type: str) -> None:
        if self.shards[place[0]].server.is_mariadb:
            for theirs, ours in MARIADB_NAMES.items():
                mysql_type = mysql_type.replace(theirs, ours)
        nullability = " NOT NULL" if column.not_null else " NULL"
        self.mysql_types[place, column.name] = mysql_type + nullability

    def _create_physical(self, place: Place, columns: list[Column]) -> None:
        parts = [f"`{x.name}` {self.mysql_types[place, x.name]}" for x in columns]
        parts += ["PRIMARY KEY (id)"]
        parts += [f"KEY (`{x.name}`)" for x in columns if x.indexed and x.name != "id"]
        self._cursors[place[0]].execute(f"CREATE TABLE {place[1]} ({', '.join(parts)})")

    def _place(self, table: Table, row: Row) -> list[Place]:
        assert table.layout
        if not table.layout.keys:
            return physical_tables(table)
        # A NULL key says nothing about where its row is, but the other key still does.
        anywhere = str(self._random.randrange(100))
        texts = [row[key].text for key in table.layout.keys]
        keys = [anywhere if text is None else text for text in texts]
        arguments = ", ".join(map(quote, [f"sharded.{table.name}", *keys]))
        route = f"SELECT db_index, table_name FROM mysql_shard.route({arguments})"
        [(db_index, name)] = self.postgres.execute(route).fetchall()
        return [(db_index, name)]

    @contextmanager
    def _hostile_settings(self, server: MySQL) -> Iterator[None]:
        choices: dict[str, Any] = dict(HOSTILE)
        if server.is_mariadb:
            choices["sql_mode"] = choices["sql_mode"] + MARIADB_MODES
        names = self._random.sample(sorted(choices), 6)
        settings = {x: self._random.choice(choices[x]) for x in ["sql_mode", *names]}
        self.hostile[server.port] = settings
        assign = "SET " + ", ".join(f"GLOBAL {name} = %s" for name in settings)
        with server.connect() as connection, connection.cursor() as cursor:
            cursor.execute("SELECT " + ", ".join(f"@@global.{x}" for x in settings))
            before = cursor.fetchone()
            try:
                cursor.execute(assign, list(settings.values()))
                yield
            finally:
                cursor.execute(assign, before)


def physical_tables(table: Table) -> list[Place]:
    rules = table.layout.rules if table.layout else []
    return sorted({(rule.db_index, f"{table.name}_{rule.suffix}") for rule in rules})
