"""Reading into PostgreSQL databases that are not in UTF-8."""

import psycopg
import pytest


@pytest.fixture(params=["LATIN1", "WIN1252"])
def words(request, cluster):
    """A connection to such a database, with a table of accented words."""
    with cluster.tidy_shards(), cluster.postgres.connect("postgres") as admin:
        admin.execute(
            f"CREATE DATABASE narrow ENCODING '{request.param}' TEMPLATE template0"
        )
        with cluster.postgres.connect("narrow", client_encoding="UTF8") as pg:
            pg.execute("CREATE EXTENSION mysql_shard_fdw")
            [shard] = cluster.create_fleet(pg, "shop", 1)
            shard.sql("CREATE TABLE wörter (id int, wört varchar(9) CHARSET utf8mb4)")
            shard.sql("INSERT wörter VALUES (1, 'é'), (2, 'É'), (3, 'e'), (4, '中')")
            pg.execute(
                "CREATE FOREIGN TABLE words (id int, wört text) SERVER shop;"
                "INSERT INTO mysql_shard.routing_rule"
                " (logical_table, db_index, table_name) VALUES ('words', 0, 'wörter')"
            )
            yield pg
        admin.execute("DROP DATABASE narrow WITH (FORCE)")


def test_text_is_converted_both_ways(words):
    def rows(query):
        return words.execute(query).fetchall()

    assert rows("SELECT id, wört FROM words WHERE wört = 'é'") == [(1, "é")]
    assert rows("SELECT id FROM words WHERE wört LIKE 'É%'") == [(2,)]
    assert rows("SELECT wört FROM words WHERE id < 4 ORDER BY 1") == [
        ("e",),
        ("É",),
        ("é",),
    ]


def test_a_character_that_the_database_lacks_is_an_error(words):
    with pytest.raises(psycopg.errors.UntranslatableCharacter, match="shop_0.wörter"):
        words.execute("SELECT wört FROM words")
