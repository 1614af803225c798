-- Reading each MySQL type, and noticing when a shard's type changes.
\pset null '(null)'
SET DateStyle = 'ISO';
SET IntervalStyle = 'postgres';
SET TimeZone = 'Asia/Tokyo';
CALL test.create_fleet('shop', 2);
CALL test.on_shard('shop', 0, $$
    SET sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+00:00';
    CREATE TABLE numbers (tiny tinyint(1), big bigint unsigned, filled int(6) zerofill, exact decimal(30,10),
                          single float, wide double, fixed double(10,2), bits bit(10), yr year);
    INSERT INTO numbers VALUES (2, 18446744073709551615, 42, -12345678901234567890.5, 1234567, 1e-300, 0.3, b'1000000001', 2024);
    CREATE TABLE strings (emoji varchar(9) CHARACTER SET utf8mb4, latin char(4) CHARACTER SET latin1,
                          wide text CHARACTER SET utf16, choice enum('z', 'a'), flags set('x', 'y'),
                          doc json, raw varbinary(9), shape point, id binary(16), spelt char(36), huge longblob);
    INSERT INTO strings VALUES ('😀中', 'é€', 'ü', 'a', 'y,x', '{"k": [1, null]}', x'610062', POINT(1, 2),
                                x'000102030405060708090a0b0c0d0e0f', 'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11', REPEAT('x', 9000000));
    CREATE TABLE times (id int, day date, moment datetime(6), instant timestamp(3) NULL, clock time(1));
    INSERT INTO times VALUES (1, '0001-01-01', '9999-12-31 23:59:59.999999', '2024-01-01 00:00:00.5', '-838:59:58.5'),
                             (2, '0000-00-00', '2024-02-31', '0000-00-00', '24:00:00'),
                             (3, '2024-05-00', '2024-00-01', NULL, NULL)
$$);
CREATE PROCEDURE attach(name text, remote text, columns text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE FOREIGN TABLE %I (%s) SERVER shop', name, columns);
    INSERT INTO mysql_shard.routing_rule (logical_table, db_index, table_name) VALUES (name::regclass, 0, remote);
END $$;

CALL attach('numbers', 'numbers', 'tiny boolean, big numeric, filled int, exact numeric, single real, wide float8,
                                   fixed float8, bits bit(10), yr smallint');
TABLE numbers;
CALL attach('recast', 'numbers', 'tiny smallint, exact numeric(22,1), single numeric, bits int, yr text');
TABLE recast;
CALL attach('strings', 'strings', 'emoji text, latin char(4), wide varchar, choice text, flags text, doc jsonb,
                                   raw bytea, shape bytea, id uuid, spelt uuid, huge bytea');
SELECT emoji, latin, wide, choice, flags, doc, raw, length(huge) FROM strings;
SELECT shape, id FROM strings WHERE spelt = 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11';
CALL attach('times', 'times', 'id int, day date, moment timestamp, instant timestamptz, clock interval');
SELECT * FROM times ORDER BY id;
SELECT count(day), count(moment), count(instant), count(*) FILTER (WHERE day IS NULL) FROM times;

ALTER FOREIGN TABLE times OPTIONS (zero_dates 'error');
SELECT day FROM times WHERE id = 1;
SELECT day FROM times;
\set VERBOSITY sqlstate
SELECT count(day) FROM times;
\set VERBOSITY default

-- A value that the declared type cannot hold.
CREATE DOMAIN small AS int CHECK (VALUE < 10);
CALL attach('tight', 'numbers', 'tiny small, filled small, big bigint, exact numeric(5,2)');
SELECT tiny FROM tight;
SELECT filled FROM tight;
SELECT big FROM tight;
SELECT exact FROM tight;
CALL attach('wrong', 'strings', 'raw text, emoji varchar(1), choice int');
SELECT raw FROM wrong;
SELECT emoji FROM wrong;
SELECT choice FROM wrong;

-- Shards that differ from each other, and change under a prepared plan.
CALL test.on_shards('shop', $$
    CREATE TABLE drift (n int NOT NULL, word varchar(9) CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci NOT NULL, KEY (n));
    INSERT INTO drift VALUES (9 + @db_index, 'é'), (100, 'E')
$$);
CREATE FOREIGN TABLE drift (n int, word text) SERVER shop OPTIONS (db_key 'n', db_algorithm 'xxh64', db_count '2');
INSERT INTO mysql_shard.routing_rule (logical_table, db_index, table_name) VALUES ('drift', 0, 'drift'), ('drift', 1, 'drift');
PREPARE last AS SELECT n, word FROM drift WHERE word <> 'E' ORDER BY n DESC LIMIT 1;
EXECUTE last;
CALL test.on_shard('shop', 0, $$
    ALTER TABLE drift MODIFY n smallint unsigned, MODIFY word varchar(9) CHARACTER SET latin1;
    INSERT INTO drift VALUES (NULL, 'ü')
$$);
EXECUTE last;

-- SQL for the old character set would be an error under the new one.
SELECT word FROM drift WHERE word = 'ü';
CALL test.on_shard('shop', 0, $$ ALTER TABLE drift MODIFY word varchar(9) CHARACTER SET utf8mb4 $$);
SELECT word FROM drift WHERE word = 'ü';

-- As text, 9 would sort after 10, so that another plan takes over.
CALL test.on_shard('shop', 1, $$ ALTER TABLE drift MODIFY n varchar(9); INSERT INTO drift VALUES ('9', 'x') $$);
CALL test.on_shard('shop', 0, $$ DELETE FROM drift WHERE n IS NULL $$);
EXECUTE last;
CALL test.on_shard('shop', 1, $$ ALTER TABLE drift MODIFY n int $$);
EXECUTE last;
PREPARE totals AS SELECT word, sum(n), count(DISTINCT n) FROM drift WHERE n < 50 GROUP BY 1 ORDER BY 1;
EXECUTE totals;
CALL test.on_shard('shop', 1, $$ ALTER TABLE drift MODIFY n varchar(9) $$);
EXECUTE totals;

-- So it does for an outer join, and for a deep page.
CALL test.on_shards('shop', $$ CREATE TABLE mark (n int, KEY (n)); INSERT INTO mark VALUES (9), (77) $$);
CREATE FOREIGN TABLE mark (n int) SERVER shop OPTIONS (broadcast 'true');
INSERT INTO mysql_shard.routing_rule (logical_table, db_index, table_name) VALUES ('mark', 0, 'mark'), ('mark', 1, 'mark');
CALL test.on_shard('shop', 1, $$ ALTER TABLE drift MODIFY n int $$);
SELECT n FROM drift ORDER BY n;
PREPARE marked AS SELECT d.n, m.n FROM drift d LEFT JOIN mark m ON m.n = d.n WHERE coalesce(m.n, 0) < 50 ORDER BY 1;
SELECT test.scans('EXECUTE marked');
CALL test.on_shard('shop', 1, $$ ALTER TABLE drift MODIFY n varchar(9) $$);
EXECUTE marked;

CALL test.on_shard('shop', 1, $$ ALTER TABLE drift MODIFY n int $$);
SELECT n FROM drift ORDER BY n;
SET mysql_shard.deep_page_offset = 1;
PREPARE page AS SELECT n FROM drift ORDER BY n LIMIT 2 OFFSET 2;
SELECT test.scans('EXECUTE page');
CALL test.on_shard('shop', 1, $$ ALTER TABLE drift MODIFY n varchar(9) $$);
EXECUTE page;
