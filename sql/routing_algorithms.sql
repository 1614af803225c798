-- What each algorithm makes of a key.
\set SHOW_CONTEXT never
\pset tuples_only
SELECT algorithm, key, mysql_shard.hash(algorithm, key)
FROM unnest('{xxh32, xxh64, xxh3, crc32, java_hash, ketama, vitess_xxhash}'::text[]) algorithm,
     unnest(ARRAY['shard', 'Grüße 🦀']) key;
SELECT mysql_shard.hash('xxh32', 'shard', 7), mysql_shard.hash('xxh64', 'shard', 7),
       mysql_shard.hash('xxh3', 'shard', 7), mysql_shard.hash('vitess_hash', -4711);
-- Integers are hashed as decimal text, except by Java, which goes by their class.
SELECT mysql_shard.hash('xxh64', -4711) = mysql_shard.hash('xxh64', '-4711'),
       mysql_shard.hash('java_hash', -4711), mysql_shard.hash('java_hash', -4711::bigint),
       mysql_shard.hash('java_hash', 12345678901234567890),
       mysql_shard.hash('java_hashcode', -4711);
SELECT mysql_shard.hash('month', 'shard');
SELECT mysql_shard.hash('xxh32', 'shard', 4294967296);

CREATE SERVER shop FOREIGN DATA WRAPPER mysql_shard_fdw;
INSERT INTO mysql_shard.shard_db VALUES ('shop', 0, '127.0.0.1', 3306, 'shop_0');

-- The periods that each key may have, given tables that are named after theirs.
CREATE FUNCTION periods(type text, options text, tables text, VARIADIC keys text[])
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    found text;
BEGIN
    EXECUTE format('CREATE FOREIGN TABLE t (k %s) SERVER shop OPTIONS (table_key ''k'', %s)',
        type, options);
    PERFORM mysql_shard.add_rules('t', tables, 1, sample_rows => 0);
    SELECT string_agg(key || ': ' || ARRAY(SELECT table_name FROM mysql_shard.route('t', key))::text,
        '  ') INTO found FROM unnest(keys) key;
    DROP FOREIGN TABLE t;
    RETURN found;
END $$;
SELECT periods('bigint', $$table_algorithm 'mod', table_count '3'$$, '${0..2}',
    '-1', '-9223372036854775808');
SELECT periods('text', $$table_algorithm 'mod', table_count '3'$$, '${0..2}',
    '100000000000000000000001', 'abc');
SELECT periods('numeric(4,1)', $$table_algorithm 'range'$$, '${0..2}', '1.9', '-0.1');
SELECT periods('bigint', $$table_algorithm 'jump', table_count '50'$$, '${0..49}', '4711', '-4711');
SELECT periods('bigint', $$table_algorithm 'Java Hash', table_count '50', table_java_type 'String'$$,
    '${0..49}', '4711');
SELECT periods('bigint', $$table_algorithm 'xxh64', table_count '50', table_seed '7'$$,
    '${0..49}', '4711');
SELECT periods('date', $$table_algorithm 'year'$$, '${1999..2000}', '1999-12-31', 'Jan 1, 2000');
SELECT periods('timestamp', $$table_algorithm 'day'$$, '${19991231..20000101}',
    '1999-12-31 23:59:59.999999');
SELECT periods('date', $$table_algorithm 'month', table_count '100'$$, '${1..12}', '2026-03-09');
-- Unless its zone is given, an instant near midnight may be in either month.
SELECT periods('timestamptz', $$table_algorithm 'month'$$, '${202601..202602}',
    '2026-01-31 20:00Z', '2026-01-30 20:00Z');
SELECT periods('timestamptz', $$table_algorithm 'month', key_time_zone 'asia/shanghai'$$,
    '${202601..202602}', '2026-01-31 15:59Z', '2026-01-31 16:00Z');
SELECT periods('timestamptz', $$table_algorithm 'month', key_time_zone '+08:00'$$, '', '');

-- A user's function runs as the table's owner, with a search_path of its own.
CREATE ROLE regress_algorithm_owner;
CREATE ROLE regress_algorithm_reader;
CREATE SCHEMA app AUTHORIZATION regress_algorithm_owner;
GRANT USAGE ON FOREIGN SERVER shop TO regress_algorithm_owner;
SET ROLE regress_algorithm_owner;
SET search_path = app;
CREATE FUNCTION bucket(key bigint) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE 'as % with %', current_user, current_setting('search_path');
    RETURN nullif(key, 0) / 10;
END $$;
CREATE FUNCTION changing(key bigint) RETURNS bigint STABLE RETURN key;
CREATE FOREIGN TABLE t (k int) SERVER shop OPTIONS (table_key 'k', table_algorithm 'changing');
CREATE FOREIGN TABLE t (k int) SERVER shop OPTIONS (table_key 'k', table_algorithm ' Bucket');
SELECT mysql_shard.add_rules('t', 't_${0..1}', sample_rows => 0);
GRANT SELECT ON t TO regress_algorithm_reader;
GRANT USAGE ON SCHEMA app TO regress_algorithm_reader;
RESET search_path;
SET ROLE regress_algorithm_reader;
SELECT table_name, current_user FROM mysql_shard.route('app.t', '15');
RESET ROLE;
SELECT table_name FROM mysql_shard.route('app.t', '0');
CREATE OR REPLACE FUNCTION app.bucket(key bigint) RETURNS int IMMUTABLE RETURN 0;
SELECT table_name FROM mysql_shard.route('app.t', '15');
DROP FUNCTION app.bucket;
\set VERBOSITY terse
SELECT table_name FROM mysql_shard.route('app.t', '15');
DROP OWNED BY regress_algorithm_owner, regress_algorithm_reader;
DROP ROLE regress_algorithm_owner, regress_algorithm_reader;
