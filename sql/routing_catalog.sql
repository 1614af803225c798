-- The catalog refuses what could hide or repeat rows.  No MySQL is contacted.
\set SHOW_CONTEXT never
CREATE SERVER shop FOREIGN DATA WRAPPER mysql_shard_fdw;
INSERT INTO mysql_shard.shard_db (server, db_index, host, dbname)
SELECT ' Shop', n, ' 127.0.0.1 ', 'shop_' || n FROM generate_series(0, 3) n;
TABLE mysql_shard.shard_db;
INSERT INTO mysql_shard.shard_db VALUES ('shoe', 4, '127.0.0.1', 3306, 'd');
INSERT INTO mysql_shard.shard_db VALUES ('shop', -1, '127.0.0.1', 3306, 'd');
INSERT INTO mysql_shard.shard_db VALUES ('shop', 4, 'db.example:3307', 3306, 'd');
INSERT INTO mysql_shard.shard_db VALUES ('shop', 4, 'mysql://me:secret@db.example:3307', 3306, 'd');
INSERT INTO mysql_shard.shard_db VALUES ('shop', 4, '127.0.0.1', 3306, 'd', '{a.example b.example}');
INSERT INTO mysql_shard.shard_db VALUES ('shop', 4, '127.0.0.1', 0, 'd');
INSERT INTO mysql_shard.shard_db VALUES ('shop', 4, '127.0.0.1', 3306, ' ');
INSERT INTO mysql_shard.shard_db VALUES ('shop', 4, '127.0.0.1', 3306, 'd', '{NULL}');
INSERT INTO mysql_shard.shard_db VALUES ('shop', 4, '127.0.0.1', 3306, 'd', '{db.example:x}');

-- options
CREATE FOREIGN TABLE t (id bigint) SERVER shop OPTIONS (db_kye 'id');
CREATE FOREIGN TABLE t (id bigint) SERVER shop OPTIONS (password 'secret');
CREATE FOREIGN TABLE t (id bigint) SERVER shop OPTIONS (table_name 't');
CREATE FOREIGN TABLE t (id bigint OPTIONS (column_nam 'x')) SERVER shop;
CREATE FOREIGN TABLE t (id bigint) SERVER shop OPTIONS (zero_dates 'skip');
CREATE FOREIGN TABLE t (id bigint) SERVER shop OPTIONS (broadcast 'maybe');
CREATE FOREIGN TABLE t (id bigint) SERVER shop OPTIONS (db_count '0');
CREATE FOREIGN TABLE t (id bigint) SERVER shop OPTIONS (db_count '2');
CREATE FOREIGN TABLE t (user_id bigint) SERVER shop OPTIONS (table_key 'userid');
CREATE FOREIGN TABLE t (id bigint) SERVER shop OPTIONS (db_key 'id', db_count '2');
CREATE FOREIGN TABLE t (id bigint) SERVER shop OPTIONS (db_key 'id', db_algorithm 'mod');
CREATE FOREIGN TABLE t (id bigint) SERVER shop OPTIONS (table_key 'id', table_algorithm 'xxh46');
CREATE FOREIGN TABLE t (id bigint) SERVER shop OPTIONS (table_key 'id', table_algorithm 'id % 4');
CREATE FOREIGN TABLE t (id bigint) SERVER shop OPTIONS (table_key 'id', table_seed '1');
CREATE FOREIGN TABLE t (id date) SERVER shop OPTIONS (table_key 'id');
CREATE FOREIGN TABLE t (id bigint) SERVER shop OPTIONS (table_key 'id', broadcast 'on');
CREATE FOREIGN TABLE orders (item bigint NOT NULL, period int NOT NULL) SERVER shop
OPTIONS (db_key ' Item ', db_algorithm ' MOD', db_count ' 2 ', table_key '`period`',
    zero_dates ' Error');

-- rules
SELECT * FROM mysql_shard.route('orders');
INSERT INTO mysql_shard.routing_rule
SELECT 'orders', db, n * 100, n * 100 + 99, 'order_' || n
FROM generate_series(0, 1) db, generate_series(0, 1) n;
INSERT INTO mysql_shard.routing_rule VALUES ('orders', 0, 199, 299, 'order_2');
INSERT INTO mysql_shard.routing_rule VALUES ('orders', 0, 120, 130, 'order_2');
INSERT INTO mysql_shard.routing_rule
VALUES ('orders', 0, 200, 300, 'order_2'), ('orders', 0, 300, 400, 'order_3');
INSERT INTO mysql_shard.routing_rule VALUES ('orders', 0, 299, 200, 'order_2');
INSERT INTO mysql_shard.routing_rule VALUES ('orders', 0, 200.5, 299, 'order_2');
INSERT INTO mysql_shard.routing_rule VALUES ('orders', 0, 200, 'NaN', 'order_2');
INSERT INTO mysql_shard.routing_rule VALUES ('orders', 7, 200, 299, 'order_2');
INSERT INTO mysql_shard.routing_rule VALUES ('orders', 2, 200, 299, 'order_2');
INSERT INTO mysql_shard.routing_rule VALUES ('orders', 0, 200, 299, NULL);
INSERT INTO mysql_shard.routing_rule VALUES ('pg_class', 0, 200, 299, 'order_2');
ALTER FOREIGN TABLE orders OPTIONS (SET db_count '1');
ALTER FOREIGN TABLE orders OPTIONS (DROP db_key, DROP db_algorithm, DROP db_count);
ALTER FOREIGN TABLE orders DROP COLUMN period;
\set VERBOSITY sqlstate
DELETE FROM mysql_shard.shard_db WHERE db_index = 1;
\set VERBOSITY default

-- One statement may move ranges over each other.
UPDATE mysql_shard.routing_rule
SET period_start = period_start + 100, period_end = period_end + 100;
SELECT * FROM mysql_shard.route('orders', '7', '250');

-- New periods spread over four databases; key 3 of 4 is also 1 of 2.
INSERT INTO mysql_shard.routing_rule VALUES ('orders', 3, 299, 399, 'order_2', 4);
INSERT INTO mysql_shard.routing_rule
SELECT 'orders', db, 300, 'Infinity', 'order_2', 4 FROM generate_series(0, 3) db;
SELECT db_index, table_name FROM mysql_shard.route('orders', ' 7 ');
SELECT db_index, table_name FROM mysql_shard.route('orders', '-1', '2000000000');
SELECT db_index, table_name FROM mysql_shard.route('orders', NULL, '100');
SELECT db_index, table_name FROM mysql_shard.route('orders', '7', '99');
SELECT db_index, table_name FROM mysql_shard.route('orders', 'seven');

-- A table that several rules name, even under two numbers, is one shard.
INSERT INTO mysql_shard.shard_db VALUES ('shop', 4, '127.0.0.1', 3306, 'shop_0');
CREATE FOREIGN TABLE ring (id int) SERVER shop OPTIONS (table_key 'id');
INSERT INTO mysql_shard.routing_rule
VALUES ('ring', 0, 0, 9, 't'), ('ring', 1, 10, 19, 't'), ('ring', 0, 20, 29, 't'),
       ('ring', 4, 30, 39, 't');
SELECT db_index, dbname FROM mysql_shard.route('ring');
SELECT db_index, dbname FROM mysql_shard.route('ring', '1', '2');

-- Without keys, several tables are copies or are all read.
CREATE FOREIGN TABLE region (id int) SERVER shop;
INSERT INTO mysql_shard.routing_rule (logical_table, db_index, table_name)
VALUES ('region', 0, 'region'), ('region', 1, 'region');
ALTER FOREIGN TABLE region OPTIONS (broadcast 'true');
INSERT INTO mysql_shard.routing_rule (logical_table, db_index, table_name)
VALUES ('region', 0, 'region'), ('region', 1, 'region');
INSERT INTO mysql_shard.routing_rule (logical_table, db_index, table_name)
VALUES ('region', 1, 'region_2');
ALTER FOREIGN TABLE ring OPTIONS (verified 'false');
SELECT db_index, dbname FROM mysql_shard.route('ring', '5');

-- A rollback takes an edit out of the cache again.
BEGIN;
DELETE FROM mysql_shard.routing_rule WHERE table_name = 'order_2';
SELECT count(*) FROM mysql_shard.route('orders');
ROLLBACK;
SELECT count(*) FROM mysql_shard.route('orders');

-- renames
ALTER FOREIGN TABLE orders RENAME TO purchases;
ALTER TABLE purchases RENAME item TO "Item No";
ALTER SERVER shop RENAME TO store;
SELECT ftoptions FROM pg_foreign_table WHERE ftrelid = 'purchases'::regclass;
SELECT db_index, table_name FROM mysql_shard.route('purchases', '7', '250');
SELECT server, count(*) FROM mysql_shard.routing_rule GROUP BY 1;

-- Owners edit; readers only read.
CREATE ROLE regress_routing_owner;
CREATE ROLE regress_routing_reader;
GRANT SELECT ON purchases TO regress_routing_reader;
ALTER FOREIGN TABLE ring OWNER TO regress_routing_owner;
SET ROLE regress_routing_reader;
SELECT count(*) FROM mysql_shard.route('purchases');
SELECT count(*) FROM mysql_shard.route('ring');
UPDATE mysql_shard.routing_rule SET table_name = 'other' WHERE table_name = 'order_0';
DELETE FROM mysql_shard.routing_rule WHERE table_name = 'order_0';
UPDATE mysql_shard.shard_db SET port = 1;
TRUNCATE mysql_shard.routing_rule;
SET ROLE regress_routing_owner;
INSERT INTO mysql_shard.routing_rule VALUES ('ring', 2, 40, 49, 't');
UPDATE mysql_shard.routing_rule SET logical_table = 'purchases'
WHERE logical_table = 'ring'::regclass;
INSERT INTO mysql_shard.shard_db VALUES ('store', 5, '127.0.0.1', 3306, 'shop_5');
RESET ROLE;
ALTER SERVER store OWNER TO regress_routing_owner;
SET ROLE regress_routing_owner;
UPDATE mysql_shard.shard_db SET dbname = 'moved' WHERE db_index = 2;
SELECT db_index, dbname FROM mysql_shard.route('ring');

-- drops
DROP FOREIGN TABLE ring;
SELECT logical_table, count(*) FROM mysql_shard.routing_rule GROUP BY 1 ORDER BY 1;
DROP SERVER store CASCADE;
RESET ROLE;
SELECT (SELECT count(*) FROM mysql_shard.routing_rule) AS rules,
       (SELECT count(*) FROM mysql_shard.shard_db) AS databases;
DROP ROLE regress_routing_owner, regress_routing_reader;
