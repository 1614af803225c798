"""What an ordinary role may do, and what stays data or secret."""

from contextlib import suppress

import psycopg
import pytest
from psycopg import sql

from harness.cluster import PASSWORD, USER
from support import add_rule, column, connection_ids, count, fails, one, set_options

MAPPING = "USER MAPPING FOR analyst SERVER shop"


@pytest.fixture
def analyst(pg, connect, small):
    """Connects as a role that may read numbers and keep its own user mapping."""
    pg.execute(
        "DROP ROLE IF EXISTS analyst; CREATE ROLE analyst LOGIN;"
        "GRANT SELECT ON numbers TO analyst;"
        "GRANT USAGE ON FOREIGN SERVER shop TO analyst;"
        f"CREATE {MAPPING} OPTIONS (user '{USER}', password '{PASSWORD}')"
    )
    yield lambda **options: connect(user="analyst", **options)
    pg.execute(f"DROP {MAPPING}; DROP OWNED BY analyst; DROP ROLE analyst")


def test_a_password_is_required(pg, analyst):
    role = analyst()
    set_options(role, MAPPING, user="root", password="")
    with fails("2F003", "password is required"):
        count(role)
    with fails("42501", "superuser-only"):
        set_options(role, MAPPING, password_required="off")
    set_options(pg, MAPPING, password_required="off")
    assert count(role) == 80
    with fails("42501", "superuser-only"):
        set_options(role, MAPPING, user="other")


def test_a_superusers_connection_is_not_lent(pg, analyst):
    set_options(pg, "USER MAPPING FOR PUBLIC SERVER shop", user="root", password="")
    pg.execute(f"BEGIN; DROP {MAPPING}")
    assert count(pg) == 80
    pg.execute("SET ROLE analyst")
    with fails("2F003", "password is required"):
        count(pg)
    pg.execute("ROLLBACK")


def test_files_and_sockets_are_for_superusers(pg, analyst, small):
    role = analyst()
    for option in ["sslcert", "sslkey"]:
        with fails("42501", "superuser-only"):
            set_options(role, MAPPING, **{option: "server.key"})
    path = str(small.server.directory / "socket")
    pg.execute("UPDATE mysql_shard.shard_db SET host = %s", [path])
    with fails("2F003", "Unix socket"):
        count(role)
    set_options(pg, "USER MAPPING FOR PUBLIC SERVER shop", user="socketeer")
    small.sql(
        f"CREATE USER socketeer@localhost IDENTIFIED BY '{PASSWORD}';"
        "GRANT SELECT ON shop_0.* TO socketeer@localhost"
    )
    try:
        assert count(pg) == 80
    finally:
        small.sql("DROP USER socketeer@localhost")


def test_select_is_all_that_mysql_must_grant(pg, analyst, small):
    small.sql(
        f"CREATE USER reader IDENTIFIED BY '{PASSWORD}';"
        "GRANT SELECT ON shop_0.* TO reader"
    )
    try:
        set_options(pg, MAPPING, user="reader")
        role = analyst()
        assert count(role) == 80
        role.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        assert count(role) == 80
        role.execute("COMMIT")
    finally:
        small.sql("DROP USER reader")


def test_credentials_cannot_be_sent_elsewhere(pg, analyst):
    role = analyst()
    for change in ["host = '127.1'", "replicas = '{127.1}'"]:
        with suppress(psycopg.errors.InsufficientPrivilege):
            role.execute(f"UPDATE mysql_shard.shard_db SET {change}")
    assert pg.execute("SELECT host, replicas FROM mysql_shard.shard_db").fetchall() == [
        ("127.0.0.1", [])
    ]
    with fails("42501"):
        role.execute(
            "INSERT INTO mysql_shard.shard_db (server, db_index, host, dbname)"
            " VALUES ('shop', 1, '127.1', 'x')"
        )


def test_a_view_uses_its_owners_mapping(pg, analyst):
    pg.execute("CREATE VIEW v AS SELECT * FROM numbers; GRANT SELECT ON v TO analyst")
    set_options(pg, MAPPING, password="wrong")
    role = analyst()
    assert one(role, "SELECT count(*) FROM v") == 80
    with fails("28P01"):
        count(role)


def test_shards_per_query_are_limited_per_role(pg, analyst):
    pg.execute("ALTER ROLE analyst SET mysql_shard.max_shards = 1")
    role = analyst()
    role.execute("SET mysql_shard.max_shards = 0")  # before the library is loaded
    assert one(role, "SELECT k FROM numbers WHERE id = 9") == 2
    with fails("53400", "would touch 2 shards"):
        count(role)
    with fails("53400"):
        role.execute(
            "SELECT (SELECT k FROM numbers WHERE id = n) FROM generate_series(0, 79) n"
        )
    with fails("42501"):
        role.execute("SET mysql_shard.max_shards = 0")
    assert count(pg) == 80


def test_connection_options_do_not_lift_the_limit(pg, connect, analyst):
    pg.execute("ALTER ROLE analyst SET mysql_shard.max_shards = 1")
    with fails("42501", "mysql_shard.max_shards"):
        count(analyst(options="-c mysql_shard.max_shards=0"))
    assert count(connect(options="-c mysql_shard.max_shards=2")) == 80


def test_passwords_are_not_shown(cluster, pg, connect, small):
    shown = str(column(pg, "EXPLAIN (ANALYZE, VERBOSE) SELECT * FROM numbers"))
    shown += str(pg.execute("TABLE mysql_shard.connections").fetchall())
    set_options(pg, "USER MAPPING FOR PUBLIC SERVER shop", password=PASSWORD + "!")
    logged = cluster.postgres.log.stat().st_size
    with fails("28P01") as caught:
        count(connect())
    shown += str(caught.value) + cluster.postgres.log.read_bytes()[logged:].decode()
    assert "Access denied" in shown and PASSWORD not in shown


@pytest.mark.parametrize("mode", ["ANSI,NO_BACKSLASH_ESCAPES", "TRADITIONAL"])
def test_names_and_values_stay_data(pg, shard, mode):
    name = "a`b'c\"d\\e; -- 表%"
    quoted = "`" + name.replace("`", "``") + "`"
    values = ["'", "\\", "\\'; DROP TABLE t; -- ", "縗' OR 1=1 #", '"', "`", "", "/*"]
    shard.sql(
        f"CREATE TABLE {quoted} ({quoted} varchar(40) CHARACTER SET gbk);"
        f"INSERT INTO {quoted} VALUES "
        + ",".join(f"(_utf8mb4 x'{value.encode().hex()}')" for value in values)
    )
    create = "CREATE FOREIGN TABLE t (v text OPTIONS (column_name {})) SERVER shop"
    pg.execute(sql.SQL(create).format(sql.Literal(name)))
    add_rule(pg, "t", 0, name)
    shard.server.sql(f"SET GLOBAL sql_mode = '{mode}', GLOBAL sql_select_limit = 1")
    try:
        assert sorted(column(pg, "TABLE t")) == sorted(values)
        for value in values:
            found = pg.execute("SELECT v FROM t WHERE v = %s", [value]).fetchall()
            assert found == [(value,)]
    finally:
        shard.sql("SET GLOBAL sql_mode = DEFAULT, GLOBAL sql_select_limit = DEFAULT")


ARGUMENTS = {
    "regclass": "numbers",
    "name": "shop",
    "text": "t0",
    "text[]": "{t}",
    "boolean": "true",
    "integer": "1",
    "bigint": "1",
    "numeric": "1",
}


def test_no_function_reaches_mysql_without_privileges(pg, analyst):
    pg.execute(
        "REVOKE SELECT ON numbers FROM analyst;"
        "REVOKE USAGE ON FOREIGN SERVER shop FROM analyst"
    )
    functions = pg.execute(
        "SELECT oid::regproc::text, proargtypes::regtype[]::text[],"
        " CASE prokind WHEN 'p' THEN 'CALL' ELSE 'SELECT * FROM' END FROM pg_proc"
        " WHERE pronamespace = 'mysql_shard'::regnamespace"
        " AND proargtypes[0] IN ('regclass'::regtype, 'name'::regtype)"
    ).fetchall()
    assert len(functions) > 10
    role = analyst()
    for name, types, verb in functions:
        literals = [f"'{ARGUMENTS[t]}'" if t in ARGUMENTS else "NULL" for t in types]
        arguments = ", ".join(f"{x}::{t}" for x, t in zip(literals, types))
        try:
            role.execute(f"{verb} {name}({arguments})")
        except psycopg.Error as error:
            assert error.sqlstate not in [None, "42883", "XX000"], (name, error)
        assert connection_ids(role) == set(), name


def test_no_function_depends_on_the_callers_search_path(pg):
    assert not column(
        pg,
        "SELECT p.oid::regprocedure::text FROM pg_proc p"
        " JOIN pg_language l ON l.oid = prolang"
        " WHERE pronamespace = 'mysql_shard'::regnamespace"
        " AND lanname IN ('sql', 'plpgsql') AND prosqlbody IS NULL"
        " AND prokind <> 'p'"  # with a setting of its own, it could not commit
        # These keep the path that their job has set; sql/migrate.sql makes it hostile.
        " AND proname NOT IN ('_cuts', '_fill_range', '_repair_range', '_write_rows')"
        " AND 'search_path=pg_catalog, pg_temp' <> ALL (coalesce(proconfig, '{}'))",
    )
