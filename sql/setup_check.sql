-- Rules are compared with the rows, and kept in step with MySQL.
\set SHOW_CONTEXT never
SET datestyle = 'ISO';
CALL test.create_fleet('shop', 2);
CALL test.on_shards('shop', $$
    CREATE TABLE t_0 (id bigint PRIMARY KEY, item bigint);
    CREATE TABLE t_1 LIKE t_0;
    INSERT INTO t_0 VALUES (1, @db_index), (2, @db_index + 2), (3, NULL);
    INSERT INTO t_1 VALUES (100, @db_index)
$$);
CREATE FOREIGN TABLE t (id bigint, item bigint) SERVER shop
OPTIONS (db_key 'item', db_algorithm 'mod', db_count '2', table_key 'id');

-- Set-up refuses what its sample contradicts.
SELECT mysql_shard.add_rules('t', 't_${0..1}', 1000);
SELECT mysql_shard.add_rules('t', 't_${0..1}', 100);
SELECT * FROM mysql_shard.check('t');
SELECT db_index, table_name, rows, data_bytes > 0 AS has_size, skew
FROM mysql_shard.shard_sizes('t', exact => true);
SELECT logical_table, dbname, table_name, rows IS NOT NULL AS estimated FROM mysql_shard.shards
ORDER BY dbname, table_name;

BEGIN;
SELECT mysql_shard.add_rules('t', 't_3', 100, db_indexes => '{0}');
CALL test.on_shard('shop', 1, $$
    INSERT INTO t_0 VALUES (50, 4), (150, NULL);
    ALTER TABLE t_1 MODIFY item int NOT NULL;
    CREATE TABLE t_2 LIKE t_0
$$);
CALL test.on_shard('shop', 0, 'ALTER TABLE t_1 DROP item');
SELECT problem, db_index, table_name, rows,
       CASE WHEN problem NOT LIKE 'missing%' THEN detail END AS detail
FROM mysql_shard.check('t', full => true);
ROLLBACK;
CALL test.on_shard('shop', 0, 'ALTER TABLE t_1 ADD item bigint');
ANALYZE t;
BEGIN;
ALTER USER MAPPING FOR PUBLIC SERVER shop OPTIONS (SET password 'wrong');
SELECT problem, db_index, table_name FROM mysql_shard.check('t');
ROLLBACK;
CALL test.on_shard('shop', 1, 'DELETE FROM t_0 WHERE id >= 50');
ANALYZE t;

-- The next range's table is read as soon as it exists, by prepared plans too.
SELECT mysql_shard.add_rules('t', 't_${n}', 100);
PREPARE above(bigint) AS SELECT id FROM t WHERE id >= $1 ORDER BY id;
SET plan_cache_mode = force_generic_plan;
EXECUTE above(200);
CALL test.on_shard('shop', 0, 'CREATE TABLE t_7 LIKE t_0; INSERT INTO t_7 VALUES (750, 2)');
BEGIN READ ONLY;
EXECUTE above(200);
SELECT item, count(*) FROM t WHERE item = 2 GROUP BY item;
COMMIT;
CALL test.on_shard('shop', 0, 'DROP TABLE t_7');
EXECUTE above(200);

-- A table that the pattern covers but the rules contradict is an error.
UPDATE mysql_shard.routing_rule SET period_end = 'Infinity'
WHERE table_name = 't_1' AND db_index = 0;
CALL test.on_shard('shop', 0, 'CREATE TABLE t_7 LIKE t_0');
SELECT count(*) FROM t WHERE id = 750;
SELECT problem FROM mysql_shard.check('t');
ALTER FOREIGN TABLE t OPTIONS (DROP period_width);
SELECT count(*) FROM t;

-- Monthly tables
CALL test.on_shard('shop', 0, $$
    CREATE TABLE log_202512 (at datetime);
    INSERT INTO log_202512 VALUES ('2025-12-31 23:59:59')
$$);
CREATE FOREIGN TABLE log (at timestamp) SERVER shop
OPTIONS (table_key 'at', table_algorithm 'month');
SELECT mysql_shard.add_rules('log', 'log_${yyyyMM}');
CALL test.on_shard('shop', 1, $$
    CREATE TABLE log_202602 (at datetime);
    INSERT INTO log_202602 VALUES ('2026-02-01');
    CREATE TABLE log_202602_old LIKE log_202602;
    INSERT INTO log_202602_old VALUES ('2026-02-01')
$$);
SELECT * FROM log WHERE at > '2025-12-31' ORDER BY at;
SELECT * FROM mysql_shard.check('log');
INSERT INTO mysql_shard.shard_db VALUES ('shop', 2, '127.0.0.1', test.port(0), 'shop_2');
SELECT problem, db_index FROM mysql_shard.check('log');
DELETE FROM mysql_shard.shard_db WHERE db_index = 2;
CALL test.on_shard('shop', 0, 'DROP TABLE log_202512');
\set VERBOSITY sqlstate
TABLE log;
\set VERBOSITY default
SELECT mysql_shard.sync_rules('log');
TABLE log;

-- Rules that the application keeps
CALL test.on_shard('shop', 1, $$
    CREATE TABLE routing_rule (db_index int, period_start bigint, period_end bigint,
        table_name varchar(64));
    INSERT INTO routing_rule VALUES (0, 0, 100, 't_0'), (0, 100, 200, 't_1'), (1, 0, 100, 't_0')
$$);
CREATE FOREIGN TABLE kept (id bigint, item bigint) SERVER shop
OPTIONS (db_key 'item', db_algorithm 'mod', db_count '2', table_key 'id');
SELECT mysql_shard.load_rules('kept', 'routing_rule', 1);
SELECT mysql_shard.load_rules('kept', 'routing_rule', 1, end_inclusive => false);
SELECT count(*) FROM kept WHERE id = 100;
CALL test.on_shard('shop', 1, $$INSERT INTO routing_rule VALUES (1, 100, NULL, 't_1')$$);
SELECT count(*) FROM kept WHERE id = 100;
SELECT mysql_shard.sync_rules('kept');
CALL test.on_shard('shop', 1, 'DELETE FROM routing_rule');
SELECT count(*) FROM kept;

-- Only readers may look, and only owners edit.
CREATE ROLE regress_check_reader;
GRANT SELECT ON log TO regress_check_reader;
SET ROLE regress_check_reader;
SELECT logical_table, table_name FROM mysql_shard.shards;
SELECT * FROM mysql_shard.check('log');
SELECT * FROM mysql_shard.check('t');
SELECT mysql_shard.sync_rules('log');
RESET ROLE;
DROP OWNED BY regress_check_reader;
DROP ROLE regress_check_reader;
