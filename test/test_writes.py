"""Writes that meet other sessions, broken connections and restarts."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg
import pytest
from psycopg import errors

from bank import create_bank, eventually, prepared

WHOLE = "UPDATE accounts SET balance = balance + 1 WHERE id = {}"
BY_KEY = WHOLE + " RETURNING 1"


@pytest.fixture
def bank(cluster, pg):
    return create_bank(cluster, pg)


def changes(bank):
    """What MySQL has committed, as {account: gain}."""
    gains = "SELECT id, balance - 100 FROM accounts WHERE balance <> 100"
    return dict(row for shard in bank for row in shard.sql(gains))


def one(pg, sql):
    return pg.execute(sql).fetchone()[0]


def sqlstate_of(pg, sql):
    try:
        pg.execute(sql)
    except psycopg.Error as error:
        return error.sqlstate
    return ""


def test_concurrent_updates_add_up(bank, connect):
    def count(pg):
        for account in [0, 1] * 10:
            pg.execute(WHOLE.format(account))
            pg.execute(BY_KEY.format(account))

    with ThreadPoolExecutor() as pool:
        list(pool.map(count, [connect() for _ in range(3)]))
    assert changes(bank) == {0: 60, 1: 60}


def test_deadlock_across_shards_ends(bank, pg, connect):
    """Neither server sees a cycle, so this is the limit on lock waits at work."""
    pg.execute("ALTER SERVER bank OPTIONS (lock_timeout '1s')")
    sessions = [pg, connect()]
    for account, session in enumerate(sessions):
        session.execute("BEGIN;" + WHOLE.format(account))
    crossing = [WHOLE.format(1) + "; COMMIT", BY_KEY.format(0) + "; COMMIT"]
    with ThreadPoolExecutor() as pool:
        outcomes = list(pool.map(sqlstate_of, sessions, crossing))
    assert "55P03" in outcomes and set(outcomes) <= {"55P03", ""}
    assert changes(bank) == ({0: 1, 1: 1} if "" in outcomes else {})


@pytest.mark.parametrize("first", [0, 1])
def test_cancelled_wait_spares_the_transaction(bank, pg, connect, first):
    connect().execute("BEGIN;" + WHOLE.format(first))
    pg.execute(f"BEGIN; {WHOLE.format(first + 2)}; SAVEPOINT a")
    pg.execute(f"{WHOLE.format(first + 4)}; SET statement_timeout = 100")
    assert sqlstate_of(pg, WHOLE.format(first)) == "57014"
    pg.execute("ROLLBACK TO a; COMMIT")
    assert changes(bank) == {first + 2: 1}


@pytest.mark.parametrize("first", [0, 1])
def test_savepoint_cannot_save_a_deadlock_victim(bank, pg, connect, first):
    """InnoDB undoes the victim's whole branch, so the other must not commit."""
    sessions = [pg, connect()]
    for n, session in enumerate(sessions):
        session.execute(f"BEGIN; {WHOLE.format(first + 2 * n)}")
        session.execute(f"{WHOLE.format(first + 2 * n + 1)}; SAVEPOINT a")
    crossing = [WHOLE.format(first + 2), WHOLE.format(first)]
    with ThreadPoolExecutor() as pool:
        outcomes = list(pool.map(sqlstate_of, sessions, crossing))
    assert sorted(outcomes) == ["", "40P01"]
    ends = [sqlstate_of(session, "ROLLBACK TO a; COMMIT") for session in sessions]
    assert [bool(end) for end in ends] == [bool(outcome) for outcome in outcomes]
    winner = first + 2 * outcomes.index("")
    assert changes(bank) == {winner: 1, winner + 1: 1}


@pytest.mark.parametrize("first", [0, 1])
def test_deadlock_victim_can_retry(bank, pg, connect, first):
    """The server refuses the XA END of a branch that it has rolled back."""

    def finish(session, account):
        outcome = sqlstate_of(session, WHOLE.format(account))
        session.execute("ROLLBACK")
        session.execute(WHOLE.format(account))
        return outcome

    sessions = [pg, connect()]
    for n, session in enumerate(sessions):
        session.execute(f"BEGIN; {WHOLE.format(first + 2 * n)}")
    with ThreadPoolExecutor() as pool:
        assert sorted(pool.map(finish, sessions, [first + 2, first])) == ["", "40P01"]
    assert changes(bank) == {first: 1, first + 2: 1}


def test_lost_connection_fails_the_commit(bank, pg):
    ours = "SELECT connection_id FROM mysql_shard.connections WHERE port = %s"
    for shard in bank:
        pg.execute("BEGIN; UPDATE accounts SET balance = 0")
        for (number,) in pg.execute(ours, [shard.server.port]):
            shard.sql(f"KILL {number}")
        assert sqlstate_of(pg, "COMMIT") == "08006"
        eventually(lambda: not prepared(bank))
        assert changes(bank) == {}


def drop(step, answered):
    """For Relay.watch: loses a request, or its reply."""

    def watch(request, is_reply):
        if step in request and is_reply == answered:
            raise OSError

    return watch


def test_unconfirmed_commit_on_one_shard_is_reported(bank, pg, relay):
    relay(bank[0]).watch = drop(b"ONE PHASE", answered=True)
    with pytest.raises(errors.TransactionResolutionUnknown):
        pg.execute(WHOLE.format(0))
    assert changes(bank) == {0: 1}


@contextmanager
def resolver_off(pg):
    pg.execute("ALTER SYSTEM SET mysql_shard.resolver = off")
    try:
        pg.execute("SELECT pg_reload_conf()")
        eventually(lambda: one(pg, "SHOW mysql_shard.resolver") == "off")
        yield
    finally:
        pg.execute("ALTER SYSTEM RESET mysql_shard.resolver")
        pg.execute("SELECT pg_reload_conf()")


def test_branches_in_doubt_are_listed_and_resolved(bank, pg, relay):
    relays = [relay(shard) for shard in bank]
    warnings = []
    pg.add_notice_handler(lambda notice: warnings.append(notice.message_primary))
    with resolver_off(pg):
        relays[0].watch = drop(b"XA COMMIT", answered=False)
        pg.execute("UPDATE accounts SET balance = 101 WHERE id IN (0, 1)")
        assert len(warnings) == 1 and "has not confirmed the commit" in warnings[0]
        relays[0].watch = None
        relays[1].watch = drop(b"XA PREPARE", answered=True)
        assert sqlstate_of(pg, "UPDATE accounts SET balance = 0 WHERE id IN (2, 3)")
        eventually(lambda: len(prepared(bank)) == 2)

        listed = set(pg.execute("SELECT decision, port FROM mysql_shard.in_doubt"))
        assert listed == {("commit", relays[0].port), ("rollback", relays[1].port)}
        eventually(lambda: one(pg, "SELECT mysql_shard.resolve()"))
    assert changes(bank) == {0: 1, 1: 1} and not prepared(bank)
    kept = "SELECT count(*) FROM mysql_shard.xa_decision WHERE keep_until = 'infinity'"
    assert one(pg, kept) == 1


def test_statements_fit_the_packet_limit(bank, connect):
    before = [shard.sql("SELECT @@max_allowed_packet")[0][0] for shard in bank]
    try:
        for shard in bank:
            shard.sql("SET GLOBAL max_allowed_packet = 16384")
        pg = connect()
        pg.execute("INSERT INTO entries SELECT n, n FROM generate_series(1, 20000) n")
    finally:
        for shard, limit in zip(bank, before):
            shard.sql(f"SET GLOBAL max_allowed_packet = {limit}")
    assert one(pg, "SELECT count(*) FROM entries") == 20000


@pytest.mark.parametrize("bad", [(1, 1), (1, None)])
def test_copy_blames_no_later_line(bank, pg, bad):
    with pytest.raises(errors.IntegrityError) as raised:
        with pg.cursor().copy("COPY entries FROM STDIN") as copy:
            for row in [(1, 1), bad, *((n, n) for n in range(2, 100000))]:
                copy.write_row(row)
    assert "COPY entries, line" not in (raised.value.diag.context or "")
    assert one(pg, "SELECT count(*) FROM entries") == 0


def test_two_phases_need_the_right_to_recover(bank, pg):
    """Beyond that, the four privileges on rows are enough."""
    everywhere = "UPDATE accounts SET balance = 101 WHERE id < 2"
    mysql = [shard for shard in bank if not shard.server.is_mariadb]
    try:
        for shard in bank:
            shard.sql(
                "CREATE USER teller IDENTIFIED BY 'secret';"
                "GRANT SELECT, INSERT, UPDATE, DELETE ON * TO teller"
            )
        pg.execute(
            "CREATE USER MAPPING FOR CURRENT_USER SERVER bank"
            " OPTIONS (user 'teller', password 'secret')"
        )
        pg.execute(BY_KEY.format(3))
        assert not mysql or sqlstate_of(pg, everywhere) == "42501"
        assert changes(bank) == {3: 1} and not prepared(bank)
        for shard in mysql:
            shard.sql("GRANT XA_RECOVER_ADMIN ON *.* TO teller")
        pg.execute(everywhere)
        assert changes(bank) == {0: 1, 1: 1, 3: 1}
    finally:
        for shard in bank:
            shard.sql("DROP USER IF EXISTS teller")


def test_text_is_not_respelled_by_native_types(bank, pg):
    if not bank[0].server.is_mariadb:
        pytest.skip("UUID and INET6 are MariaDB's")
    bank[0].sql("CREATE TABLE peers (id uuid, address inet6)")
    pg.execute(
        "CREATE FOREIGN TABLE peers (id text, address text) SERVER bank;"
        "INSERT INTO mysql_shard.routing_rule (logical_table, db_index, table_name)"
        " VALUES ('peers', 0, 'peers')"
    )
    row = ("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "::ffff:192.0.2.1")
    pg.execute("INSERT INTO peers VALUES (%s, %s)", row)
    for other in [f"'{row[0].upper()}', NULL", "NULL, '0::1'"]:
        assert sqlstate_of(pg, f"INSERT INTO peers VALUES ({other})") == "22P02"
    assert pg.execute("TABLE peers").fetchall() == [row]


def test_virtual_columns_stay_in_postgres(bank, pg):
    if pg.info.server_version < 180000:
        pytest.skip("they came with PostgreSQL 18")
    pg.execute("ALTER TABLE accounts ADD cents int GENERATED ALWAYS AS (balance * 100)")
    moved = "UPDATE accounts SET id = 11, balance = cents WHERE id = 0"
    returned = pg.execute(f"{moved} RETURNING old.cents, new.cents").fetchall()
    assert returned == [(10000, 1000000)]
    assert one(pg, "DELETE FROM accounts WHERE id = 1 RETURNING cents") == 10000
    assert one(pg, "SELECT a::text FROM accounts a WHERE id = 2") == "(2,100,10000)"
    pg.execute("ANALYZE accounts")
    assert not pg.execute("SELECT FROM mysql_shard.check('accounts')").rowcount
    assert changes(bank) == {11: 9900}


def make_ids(pg):
    """More than one millisecond has room for."""
    sql = "SELECT array_agg(mysql_shard.next_id()) FROM generate_series(1, 20000)"
    ids = one(pg, sql)
    assert ids == sorted(ids)
    return ids


def test_ids_are_unique_across_backends(connect):
    with ThreadPoolExecutor() as pool:
        made = list(pool.map(make_ids, [connect() for _ in range(4)]))
    assert len(set().union(*made)) == sum(map(len, made))


def test_ids_grow_while_the_clock_is_behind(cluster, pg, connect):
    """A mark an hour ahead is what a clock leaves that then steps back."""
    [(mark,)] = pg.execute(
        "SELECT setval('mysql_shard.id_mark',"
        " (extract(epoch FROM now() + '1 hour' - '2024-01-01Z') * 1000)::bigint << 12)"
    )
    ids = make_ids(pg) + make_ids(connect())

    # Not even a transaction that never commits has its ids given out again.
    pg.execute("BEGIN")
    ids += make_ids(pg)
    cluster.postgres.kill()
    cluster.postgres.start()
    ids += make_ids(connect())
    assert ids == sorted(set(ids)) and ids[0] >> 22 >= mark >> 12
