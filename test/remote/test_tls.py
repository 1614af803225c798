"""sslmode means what it does in libpq."""

import socket

import pytest

from harness.cluster import PASSWORD
from support import (
    PATIENCE,
    column,
    count,
    fails,
    in_background,
    locked,
    running,
    set_options,
    wait_until,
)

MAPPING = "USER MAPPING FOR PUBLIC SERVER shop"


def is_encrypted(pg):
    assert count(pg) == 80
    return all(column(pg, "SELECT tls_cipher IS NOT NULL FROM mysql_shard.connections"))


def test_tls_is_used_when_offered(pg, spare):
    assert is_encrypted(pg)
    set_options(pg, sslmode="require")
    assert is_encrypted(pg)
    set_options(pg, sslmode="DISABLE")
    assert not is_encrypted(pg)


def test_verification(cluster, pg, spare):
    set_options(pg, sslmode="verify-full")
    with fails("HV00J", "sslrootcert"):
        count(pg)
    set_options(pg, sslrootcert=spare.certificate)
    assert is_encrypted(pg)

    # The same server, under a name that its certificate lacks.
    assert socket.gethostbyname("127.1") == "127.0.0.1"
    pg.execute("UPDATE mysql_shard.shard_db SET host = '127.1'")
    with fails("08001", "TLS failed"):
        count(pg)
    set_options(pg, sslmode="verify-ca")
    assert is_encrypted(pg)

    cluster.tls_settings()  # makes another authority
    for mode in ["verify-ca", "require"]:
        set_options(pg, sslmode=mode, sslrootcert=cluster.certificate)
        with fails("08001", "TLS failed"):
            count(pg)


def test_client_certificates(pg, spare):
    server, files = spare.mysql[0], spare.tls_settings()
    server.sql(
        f"CREATE USER holder IDENTIFIED BY '{PASSWORD}' REQUIRE X509;"
        "GRANT SELECT ON shop_0.* TO holder"
    )
    try:
        set_options(pg, MAPPING, user="holder")
        with fails("28P01"):
            count(pg)
        set_options(pg, MAPPING, sslcert=files["ssl-cert"], sslkey=files["ssl-key"])
        assert is_encrypted(pg)
    finally:
        server.sql("DROP USER holder")


@pytest.mark.parametrize("mode", ["require", "verify-ca", "verify-full"])
def test_nothing_is_sent_without_required_tls(pg, small, relay, spare_servers, mode):
    if not is_encrypted(pg):
        line = relay(small)
        line.fragment = 20
        set_options(pg, sslmode=mode)
        if mode != "require":
            set_options(pg, sslrootcert=spare_servers.certificate)
        with fails("08001", "TLS failed"):
            count(pg)
        assert line.connections > 0 and line.bytes_up == 0
    else:
        pytest.skip("this cluster has TLS")


def test_cancel_during_the_handshake(pg, spare, relay):
    set_options(pg, connect_timeout=0)
    line = relay(spare.shards[0], delay=0.3)
    with in_background(lambda: count(pg)) as query:
        wait_until(lambda: line.connections and line.round_trips == 0)
        wait_until(lambda: line.round_trips or line.bytes_down)
        line.delay = 10 * PATIENCE  # the greeting is through; nothing else will be
        wait_until(lambda: line.bytes_up > 100)
        pg.cancel()
        assert query.exception(PATIENCE).sqlstate == "57014"


def test_cancel_under_tls(pg, spare):
    assert is_encrypted(pg)
    pg.execute("SET statement_timeout = 200")
    with locked(spare.shards[0]):
        with fails("57014"):
            count(pg)
        wait_until(lambda: not running(spare.mysql[0]))
