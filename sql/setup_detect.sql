-- Routing is proposed from the rows, and prunes only once it is accepted.
\set SHOW_CONTEXT never
CALL test.create_fleet('shop', 2);
CREATE TABLE source AS
SELECT id, id * 7919 % 1009 - 300 AS item, 'user ' || id * 31 % 101 AS name,
       date '2025-11-01' + id * 13 % 92 AS day
FROM generate_series(1, 300) id;

-- Puts each row where two expressions say.
CREATE PROCEDURE place(db_index text, table_name text) LANGUAGE plpgsql AS $$
DECLARE
    db record;
BEGIN
    FOR db IN EXECUTE format($query$
        SELECT db, string_agg(statements, '') AS statements FROM (
            SELECT (%s)::int AS db, format('CREATE TABLE %%s (id int PRIMARY KEY, item bigint, '
                'name varchar(20), day date, photo blob); INSERT INTO %%1$s VALUES %%s;', %s,
                string_agg(format('(%%s, %%s, %%L, %%L, id)', id, item, name,
                    to_char(day, 'YYYY-MM-DD')), ','))
            FROM source GROUP BY 1, %2$s) t (db, statements) GROUP BY db
        $query$, db_index, table_name)
    LOOP
        CALL test.on_shard('shop', db.db, db.statements);
    END LOOP;
END $$;
CALL place($$mysql_shard.hash('xxh64', item) % 2$$, $$'ranged_' || id / 100$$);
CALL place($$(item + 1000) % 2$$, $$'dealt_' || (item + 1000) % 4$$);
CALL place($$mysql_shard.hash('java_hash', name) % 4 >= 2$$,
    $$'blocks_' || mysql_shard.hash('java_hash', name) % 2$$);
CALL place($$mysql_shard.hash('crc32', name) % 2$$, $$'monthly_' || to_char(day, 'YYYY_MM')$$);
CALL place($$mysql_shard.hash('vitess_hash', id) >= 2::numeric ^ 63$$, $$lower('vitess')$$);
CALL place($$id >= 170$$, $$'uneven_' || (id >= 30)::int$$);
CALL place($$id % 2$$, $$'unknown_' || ascii(md5(name)) % 2$$);
IMPORT FOREIGN SCHEMA shop FROM SERVER shop INTO public;

SELECT count(*) AS shards FROM mysql_shard.route('ranged', '5', '5');
SELECT mysql_shard.accept_routing('ranged');
\x
SELECT * FROM mysql_shard.detect_routing('ranged');
\x
SELECT count(*) AS shards FROM mysql_shard.route('ranged', '5', '5');
SELECT name, options
FROM unnest('{dealt, blocks, monthly, vitess, uneven, unknown}'::regclass[]) name,
     mysql_shard.detect_routing(name) WHERE stored;
SELECT db_index, table_name, period_start, period_end FROM mysql_shard.routing_rule
WHERE logical_table = 'uneven'::regclass ORDER BY period_start;

SELECT count(mysql_shard.accept_routing(name)::text)
FROM unnest('{ranged, blocks, monthly, vitess, uneven}'::regclass[]) name;
SELECT count(*) AS shards FROM mysql_shard.route('ranged', '5', '5');
SELECT ftrelid::regclass, ftoptions FROM pg_foreign_table
WHERE ftrelid IN ('blocks'::regclass, 'monthly'::regclass) ORDER BY 1;
SELECT (SELECT count(*) FROM source WHERE name = 'user 5') AS expected,
       (SELECT count(*) FROM blocks WHERE name = 'user 5') AS blocks,
       (SELECT count(*) FROM monthly WHERE name = 'user 5') AS monthly,
       (SELECT count(*) FROM unknown WHERE name = 'user 5') AS unknown;

-- Routing that the user knows replaces what the import wrote.
CREATE FUNCTION side(name text) RETURNS int IMMUTABLE RETURN ascii(md5(name));
ALTER FOREIGN TABLE unknown OPTIONS (db_key 'id', db_algorithm 'mod', db_count '2',
    table_key 'name', table_algorithm 'side', table_count '2');
SELECT mysql_shard.add_rules('unknown', 'unknown_${0..1}');
SELECT mysql_shard.accept_routing('unknown', full => false);
SELECT db_index, table_name FROM mysql_shard.route('unknown', '1', 'user 5');

-- One stray row keeps a proposal from being accepted, and is still found.
CALL test.on_shard('shop', 0, 'INSERT INTO dealt_0 (id, item) VALUES (301, 5001)');
SELECT mysql_shard.accept_routing('dealt');
SELECT id FROM dealt WHERE item = 5001;
