-- Which shards a condition leaves.  test/test_routing.py checks the rows.
SET timezone = 'Europe/Berlin';
CALL test.create_fleet('shop', 2);
CALL test.on_shards('shop', $$
    CREATE TABLE t_0 (item bigint, period int, name varchar(5), at datetime, day date);
    CREATE TABLE t_1 LIKE t_0;
    CREATE TABLE t_2 LIKE t_0
$$);
CREATE FUNCTION shards(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, VERBOSE, FORMAT JSON) ' || query INTO plan;
    RETURN (SELECT coalesce(string_agg(DISTINCT m[1] || '.' || m[2], ' '), 'none')
            FROM jsonb_path_query(plan, 'strict $.**."Shard Tables"') tables,
                 regexp_matches(tables::text, 'shop_(\d)\W+(t_\d)', 'g') m);
END $$;
CREATE FUNCTION pruning(name text, VARIADIC conditions text[])
RETURNS TABLE (condition text, shards text) LANGUAGE sql AS $$
    SELECT c, shards(format('SELECT * FROM %I WHERE %s', name, c)) FROM unnest(conditions) c
$$;

CREATE FOREIGN TABLE numbers (item bigint, period int) SERVER shop
OPTIONS (db_key 'item', db_algorithm 'java_hash', db_count '2', table_key 'period');
SELECT mysql_shard.add_rules('numbers', 't_${0..2}', 100);
SELECT * FROM pruning('numbers', 'item = 3', '3::smallint = item AND period = 100::bigint',
    'item IN (2, 4, NULL) AND period = ANY (''{5, 250}'')', 'period > 99', '100 > period',
    'period BETWEEN 99 AND 100', 'period > 99.5', 'period < 99.5', 'period = 99.5',
    'period < ''NaN''::numeric AND period >= 200', 'period > 1e40', 'period = 5000000000',
    'item > 2 AND item < 4', 'item > 2', 'item = 1 AND period = 1 OR item = 2 AND period = 200',
    'item = 1 OR period + 0 = 1', 'period <> 5', 'period >= ANY (''{250, 150}'')',
    'period >= ALL (''{}'')', 'period = ANY (''{}'')', 'item IS NULL AND period = 1',
    'item = (SELECT NULL::int)', 'item = (SELECT 3)');

CREATE FOREIGN TABLE times (at timestamp, day date) SERVER shop
OPTIONS (db_key 'day', db_algorithm 'year', db_count '2', table_key 'at', table_algorithm 'month');
INSERT INTO mysql_shard.routing_rule
SELECT 'times', db, 202601 + n, 202601 + n, 't_' || n
FROM generate_series(0, 1) db, generate_series(0, 2) n;
SELECT * FROM pruning('times', $$at < '2026-02-01'$$, $$at <= date '2026-02-01'$$,
    $$at >= timestamptz '2026-02-28 23:00Z'$$, $$at::date = '2026-01-31'$$,
    $$at::date > '2026-02-28'$$, $$at < '2025-12-01'$$, $$at > '2026-03-31'$$,
    $$at > '-infinity' AND day = '2026-05-05'$$, $$day = timestamp '2026-05-05 12:00'$$,
    $$day > timestamp '2026-12-31 12:00' AND day < '2028-01-01'$$);

CREATE FOREIGN TABLE names (name varchar(5)) SERVER shop
OPTIONS (db_key 'name', db_algorithm 'crc32', db_count '2');
CREATE FOREIGN TABLE padded (name char(5)) SERVER shop
OPTIONS (db_key 'name', db_algorithm 'crc32', db_count '2');
SELECT mysql_shard.add_rules('names', 't_0'), mysql_shard.add_rules('padded', 't_0');
SELECT * FROM pruning('names', $$name = 'a'$$, $$name IN ('a', 'b')$$, $$name < 'a'$$,
    $$name::bpchar = 'a'$$, $$lower(name) = 'a'$$);
-- Only a full char(n) has no other spelling.
SELECT * FROM pruning('padded', $$name = 'a'$$, $$name = 'abcde'$$);

-- Each shard is sent only its own part of a list.
CREATE FUNCTION lists(query text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (VERBOSE, FORMAT JSON) ' || query INTO plan;
    RETURN QUERY SELECT DISTINCT m[1] FROM regexp_matches(plan::text, 'IN \(([^)]*)\)', 'g') m
    ORDER BY 1;
END $$;
SELECT lists('SELECT * FROM numbers WHERE item IN (1, 2, 3, 4, 6)');
SELECT lists('SELECT * FROM numbers WHERE period IN (1, 2, 201, 202, 999)');
