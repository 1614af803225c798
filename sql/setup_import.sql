-- IMPORT FOREIGN SCHEMA folds physical tables into logical ones.
\set SHOW_CONTEXT never
SET timezone = 'UTC';
SET datestyle = 'ISO';
SET intervalstyle = 'postgres';
CALL test.create_fleet('shop', 2);
CALL test.on_shards('shop', $$
    CREATE TABLE sale_0 (id bigint PRIMARY KEY COMMENT 'the buyer''s number',
        price decimal(10,2) NOT NULL, sold datetime NOT NULL) COMMENT 'what was sold';
    CREATE TABLE sale_1 LIKE sale_0;
    INSERT INTO sale_0 VALUES (@db_index, 1.25, '2026-01-01');
    INSERT INTO sale_1 VALUES (10 + @db_index, 2.50, '2026-01-02');
    CREATE TABLE log_2026_01 (at date);
    CREATE TABLE customer (id int PRIMARY KEY);
    INSERT INTO customer VALUES (@db_index);
    CREATE TABLE region (id int PRIMARY KEY, name varchar(10), place point, area float);
    INSERT INTO region VALUES (1, 'north', point(1, 2), 1.5), (2, NULL, NULL, NULL);
    CREATE TABLE stale_copy (id int PRIMARY KEY);
    INSERT INTO stale_copy VALUES (1), (10 + @db_index)
$$);
CALL test.on_shard('shop', 0, $$
    CREATE TABLE sale LIKE sale_0;
    CREATE TABLE sale_20260131 LIKE sale_0;
    CREATE TABLE ipv4 (id int);
    CREATE TABLE ipv6 (id int);
    CREATE TABLE `Odd ``name'` (`a "b"` int);
    INSERT INTO `Odd ``name'` VALUES (7)
$$);
CALL test.on_shard('shop', 1, $$
    ALTER TABLE sale_1 MODIFY price decimal(12,4), ADD note text;
    UPDATE sale_1 SET price = 2.5001;
    SET sql_mode = '';
    CREATE TABLE every_type (
        flag tinyint(1), ti tinyint unsigned, si smallint, su smallint unsigned,
        mi mediumint, i int, iu int unsigned, bi bigint, bu bigint unsigned,
        de decimal(65,30), f float unsigned, d double, b1 bit(1), b9 bit(9), y year,
        c char(3), c0 char(0), v varchar(5) CHARACTER SET latin1, t mediumtext,
        e enum('a', 'b'), s set('x', 'y'), bn binary(2), vb varbinary(4), bl blob,
        g point, da date NOT NULL, dt datetime(6), ts timestamp NULL, tm time);
    INSERT INTO every_type VALUES (2, 255, -32768, 65535, -8388608, -1, 4294967295, -1,
        18446744073709551615, 1.5, 0.1, 0.1, 1, 257, 2026, 'ab', '', 'é', '😀', 'b', 'x,y',
        'a', x'00ff', 'z', point(0, 0), '0000-00-00', '2026-01-02 03:04:05.000006',
        FROM_UNIXTIME(86400), '-838:59:59');
    CREATE TABLE document (body json);
    INSERT INTO document VALUES ('{"a": 1}')
$$);

IMPORT FOREIGN SCHEMA shop EXCEPT (ipv6) FROM SERVER shop INTO public
OPTIONS (view_schema 'bi');
SELECT logical_table, ftoptions, string_agg(db_index || '.' || table_name, ' '
    ORDER BY db_index, table_name) AS shards
FROM mysql_shard.routing_rule JOIN pg_foreign_table ON ftrelid = logical_table
GROUP BY 1, 2 ORDER BY logical_table::text COLLATE "C";

CREATE VIEW columns AS
SELECT attrelid::regclass AS relation, attname, format_type(atttypid, atttypmod),
       attnotnull, col_description(attrelid, attnum)
FROM pg_attribute WHERE attnum > 0 ORDER BY attnum;
SELECT * FROM columns WHERE relation = 'sale'::regclass;
SELECT obj_description('sale'::regclass), obj_description('bi.sale'::regclass),
       col_description('bi.sale'::regclass, 1);
SELECT * FROM bi.sale ORDER BY id;
SELECT (SELECT count(*) FROM region) AS regions, (SELECT count(*) FROM customer) AS customers,
       (SELECT "a ""b""" FROM "Odd `name'"), (SELECT body::jsonb -> 'a' AS a FROM document);
SELECT attname, format_type, attnotnull, to_json(whole) ->> attname AS value
FROM columns, every_type whole WHERE relation = 'every_type'::regclass
ORDER BY attname COLLATE "C";

CREATE SCHEMA other;
IMPORT FOREIGN SCHEMA anything LIMIT TO (every_type, log, sale_0) FROM SERVER shop
INTO other OPTIONS (tinyint1_as_boolean ' On', import_not_null 'false');
SELECT relname FROM pg_class WHERE relnamespace = 'other'::regnamespace ORDER BY 1;
SELECT flag FROM other.every_type;
IMPORT FOREIGN SCHEMA shop FROM SERVER shop INTO other OPTIONS (view_shema 'bi');

-- Tables that appear later are read at once.
CALL test.on_shard('shop', 1, $$
    CREATE TABLE log_2026_02 LIKE log_2026_01;
    INSERT INTO log_2026_02 VALUES ('2026-02-03')
$$);
TABLE log;

-- A database that is not there must not pass for an empty one.
UPDATE mysql_shard.shard_db SET dbname = 'shop_9' WHERE db_index = 1;
\set VERBOSITY sqlstate
IMPORT FOREIGN SCHEMA shop LIMIT TO (customer) FROM SERVER shop INTO other;

CREATE ROLE regress_import_reader;
SET ROLE regress_import_reader;
SELECT * FROM mysql_shard._remote_tables('shop', '{}');
RESET ROLE;

-- An ordinary role can import, given USAGE on the server.
UPDATE mysql_shard.shard_db SET dbname = 'shop_1' WHERE db_index = 1;
GRANT USAGE ON FOREIGN SERVER shop TO regress_import_reader;
CREATE SCHEMA own AUTHORIZATION regress_import_reader;
SET ROLE regress_import_reader;
IMPORT FOREIGN SCHEMA shop LIMIT TO (region) FROM SERVER shop INTO own;
SELECT id, name FROM own.region ORDER BY id;
RESET ROLE;
DROP OWNED BY regress_import_reader;
DROP ROLE regress_import_reader;
