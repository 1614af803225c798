\set VERBOSITY terse
CALL test.create_fleet('shop', 2);
CALL test.on_shard('shop', 1, 'DROP DATABASE shop_1');
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE FOREIGN TABLE things (
    id bigint DEFAULT mysql_shard.next_id(), "Code" text, b bool, i2 smallint, i4 int,
    n numeric(65,30), r real, f float8, c char(3), v varchar(5), t text, y bytea, d date,
    s timestamp, s0 timestamp(0), z timestamptz, h time, span interval, u uuid, j json,
    jb jsonb, x bit(10), m mood, a int[], address inet)
SERVER shop OPTIONS (db_key 'id', db_algorithm 'mod', db_count '2');
INSERT INTO mysql_shard.routing_rule (logical_table, db_index, table_name)
VALUES ('things', 0, 'thing'), ('things', 1, 'thing');

-- Databases and tables are made from the foreign table, once.
SELECT * FROM mysql_shard.create_shards('things', primary_key => '{missing}');
SELECT * FROM mysql_shard.create_shards('things', primary_key => '{" ID", Code}');
SELECT * FROM mysql_shard.create_shards('things');
SELECT test.shard_rows('shop', 1, $$
    SELECT index_name, column_name FROM information_schema.statistics
    WHERE table_schema = 'shop_1' ORDER BY seq_in_index $$);

-- Every type comes back as it went in, however the session prints it.
CREATE TABLE copy (LIKE things);
INSERT INTO copy
SELECT id, 'k', true, -32768, 2147483647, -1e34 / 3, 0.1, 0.1 + 1e-17::float8, 'é',
    'a  ', E'😀\\''\n ', '\x00ff', '0001-01-01', '9999-12-31 23:59:59.999999',
    '2020-02-29 12:00:00.5', '1901-01-01 00:00+05', '24:00', '1 year -2 days 00:00:01',
    'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '{"b": 1,  "a": 1e2}', '{"a": [1.5, null]}',
    B'1000000001', 'glad', '{1,NULL}', '::1/64'
FROM generate_series(0, 1) id;
INSERT INTO copy (id, "Code") VALUES (2, ''), (3, ' ');
SET datestyle = 'SQL, DMY';
SET intervalstyle = sql_standard;
SET extra_float_digits = -5;
INSERT INTO things TABLE copy;
RESET ALL;
SELECT id, things::text = copy::text AS same FROM things JOIN copy USING (id) ORDER BY id;
UPDATE things SET id = id + 5;
UPDATE copy SET id = id + 5;
SELECT id, things::text = copy::text AS same FROM things JOIN copy USING (id) ORDER BY id;

-- Ids are unique, grow with time, carry the node and spread over the shards.
SET mysql_shard.node_id = 5;
SELECT count(DISTINCT id), bool_and(id > previous) AS growing, min(id >> 12 & 1023) AS node,
    bool_and(mysql_shard.id_time(id) - now() BETWEEN '-1 s' AND '1 min') AS timely
FROM (SELECT id, lag(id) OVER () AS previous
      FROM (SELECT mysql_shard.next_id() AS id FROM generate_series(1, 100000)) made) ids;
CREATE ROLE regress_writer;
GRANT INSERT ON things TO regress_writer;
SET ROLE regress_writer;
INSERT INTO things ("Code") SELECT 'new' FROM generate_series(1, 6), pg_sleep(0.002);
SELECT * FROM mysql_shard.create_shards('things');
RESET ROLE;
DROP OWNED BY regress_writer;
DROP ROLE regress_writer;
SELECT id % 2 AS db_index, count(*) FROM things WHERE "Code" = 'new' GROUP BY 1 ORDER BY 1;

-- A template is copied with its indexes and constraints, but not its counter.
CALL test.on_shard('shop', 0, $$
    CREATE TABLE `odd``name` (id bigint AUTO_INCREMENT PRIMARY KEY, day date, n int,
        KEY (n), CONSTRAINT `posi``tive` CHECK (n > 0)) AUTO_INCREMENT 500 COLLATE utf8mb4_bin $$);
CREATE FOREIGN TABLE events (id bigint, day date, n int)
SERVER shop OPTIONS (table_key 'day', table_algorithm 'year');
INSERT INTO mysql_shard.routing_rule
    (logical_table, db_index, period_start, period_end, table_name)
SELECT 'events', year % 2, year, year, 'event_' || year FROM generate_series(2025, 2027) year;
SELECT * FROM mysql_shard.create_shards('events', template => 'shop_1.odd`name');
BEGIN;
DELETE FROM things;
SELECT * FROM mysql_shard.create_shards('events', template => 'odd`name');
INSERT INTO events (day, n) VALUES ('2025-01-01', 1), ('2026-01-01', 1) RETURNING id;
SELECT test.outcome($$INSERT INTO events (day, n) VALUES ('2027-01-01', 0)$$);
ROLLBACK;
SELECT (SELECT count(*) FROM things) AS things, (SELECT count(*) FROM events) AS events;

-- Only as a collation does the other kind of server's name for it change.
CALL test.on_shard('shop', 0, $$
    CREATE TABLE words (id int, utf8mb4_nopad_bin int, utf8mb4_0900_bin int,
        note varchar(60) DEFAULT 'it''s \\ utf8mb4_nopad_bin, utf8mb4_0900_bin') $$);
CREATE FOREIGN TABLE notes (id int, utf8mb4_nopad_bin int, utf8mb4_0900_bin int, note text)
SERVER shop OPTIONS (db_key 'id', db_algorithm 'mod', db_count '2');
INSERT INTO mysql_shard.routing_rule
    (logical_table, db_index, period_start, period_end, table_name)
SELECT 'notes', n, 0, 0, 'notes' FROM generate_series(0, 1) n;
SELECT * FROM mysql_shard.create_shards('notes', template => 'words');
CALL test.on_shard('shop', 1, 'INSERT INTO notes (id) VALUES (1)');
SELECT * FROM notes;

ALTER FOREIGN TABLE events ADD price numeric;
SELECT * FROM mysql_shard.create_shards('events');
