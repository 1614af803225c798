-- ANALYZE samples on the shards.
CALL test.create_fleet('sampled', 2);
CALL test.on_shards('sampled', $$
    CREATE TABLE digit (d int);
    INSERT INTO digit VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
    CREATE TABLE item (id int PRIMARY KEY, db int, weight float,
                       label varchar(9) CHARACTER SET latin1, flags bit(3));
    INSERT INTO item
    SELECT n * 2 + @db_index, @db_index, 1.1, IF(n % 2, _utf8mb4 X'C3A9', NULL), b'101'
    FROM (SELECT a.d * 1000 + b.d * 100 + c.d * 10 + e.d AS n
          FROM digit a, digit b, digit c, digit e) numbers
    WHERE @db_index = 0 OR n < 2500;
    CREATE TABLE nothing (id int);
    CREATE TABLE wide AS
    SELECT a.d * 10 + b.d AS n, REPEAT('x', 20000) AS body FROM digit a, digit b;
$$);
CREATE FOREIGN TABLE item (id int, gone int, db int, weight real, label text, flags bit(3))
SERVER sampled OPTIONS (db_key 'id', db_algorithm 'mod', db_count '2');
ALTER FOREIGN TABLE item DROP gone;
CREATE FOREIGN TABLE digit (d int) SERVER sampled OPTIONS (broadcast 'true');
CREATE FOREIGN TABLE nothing (id int) SERVER sampled OPTIONS (broadcast 'true');
CREATE FOREIGN TABLE wide (n int, body text) SERVER sampled OPTIONS (broadcast 'true');
INSERT INTO mysql_shard.routing_rule (logical_table, db_index, table_name)
SELECT name::regclass, db_index, name
FROM unnest('{item,digit,nothing,wide}'::text[]) name, generate_series(0, 1) db_index;

-- 3,000 of 12,500 rows, of which the first shard has four fifths
SET default_statistics_target = 10;
ANALYZE item, digit, nothing;
SELECT relname, reltuples FROM pg_class WHERE relname IN ('item', 'digit', 'nothing') ORDER BY 1;
SELECT attname, n_distinct, null_frac BETWEEN 0.4 AND 0.6 AS half_null, most_common_vals
FROM pg_stats WHERE tablename = 'item' ORDER BY 1;
SELECT most_common_freqs[1] BETWEEN 0.75 AND 0.85 AS in_proportion
FROM pg_stats WHERE tablename = 'item' AND attname = 'db';
SELECT sum(rows) BETWEEN 2800 AND 3600 AS only_the_sample_moved
FROM mysql_shard.database_stats;

-- Wide rows make the sample smaller: here each sampled row is a histogram bound.
CALL test.on_shards('sampled', 'INSERT INTO wide SELECT n + 100, body FROM wide');
SET default_statistics_target = 1000;
SET maintenance_work_mem = '3MB';
ANALYZE wide;
SELECT reltuples, cardinality(histogram_bounds::text::int[]) AS sampled
FROM pg_class JOIN pg_stats ON tablename = relname WHERE relname = 'wide' AND attname = 'n';
