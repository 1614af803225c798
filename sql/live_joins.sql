-- Tables that are found by their names join on the shards, also once more have appeared.
\pset format unaligned
\pset tuples_only on
CALL test.create_fleet('shop', 2);
CALL test.on_shards('shop', $$
    CREATE TABLE sale_0 (id int PRIMARY KEY, item int NOT NULL);
    CREATE TABLE sale_1 LIKE sale_0;
    CREATE TABLE refund_0 LIKE sale_0;
    CREATE TABLE review_0 LIKE sale_0;
    CREATE TABLE label (item int PRIMARY KEY);
    INSERT INTO sale_0 VALUES (@db_index, @db_index), (4 + @db_index, @db_index);
    INSERT INTO sale_1 VALUES (10 + @db_index, @db_index);
    INSERT INTO refund_0 VALUES (@db_index, @db_index);
    INSERT INTO review_0 VALUES (10 + @db_index, @db_index);
    INSERT INTO label VALUES (1)
$$);
CREATE FOREIGN TABLE sales (id int NOT NULL, item int NOT NULL)
SERVER shop OPTIONS (db_key 'item', db_algorithm 'mod', db_count '2', table_key 'id');
CREATE FOREIGN TABLE refunds (id int NOT NULL, item int NOT NULL)
SERVER shop OPTIONS (db_key 'item', db_algorithm 'mod', db_count '2', table_key 'id');
CREATE FOREIGN TABLE reviews (id int NOT NULL, item int NOT NULL)
SERVER shop OPTIONS (db_key 'item', db_algorithm 'mod', db_count '2', table_key 'id');
CREATE FOREIGN TABLE labels (item int) SERVER shop OPTIONS (broadcast 'true');
SELECT mysql_shard.add_rules('sales', 'sale_${n}', period_width => 10),
       mysql_shard.add_rules('refunds', 'refund_${n}', period_width => 10),
       mysql_shard.add_rules('reviews', 'review_${n}', period_width => 20),
       mysql_shard.add_rules('labels', 'label');

CREATE SCHEMA copy;
CREATE TABLE copy.sales AS TABLE sales;
CREATE TABLE copy.refunds AS TABLE refunds;
CREATE TABLE copy.reviews AS TABLE reviews;
CREATE TABLE copy.labels AS TABLE labels;
CREATE TABLE queries (query) AS VALUES
    ('SELECT count(*), count(r.id) FROM sales s LEFT JOIN refunds r USING (item, id)'),
    ('SELECT count(*), count(s.id) FROM reviews r LEFT JOIN sales s USING (item, id)'),
    ('SELECT count(*) FROM sales JOIN labels USING (item)'),
    ('SELECT count(*) FROM sales JOIN refunds USING (id)');

-- Table by table; by database, as the periods differ; with each copy; and not at all.
SELECT test.check(query) FROM queries;

PREPARE unrefunded AS SELECT id FROM sales s
WHERE NOT EXISTS (SELECT FROM refunds r WHERE (r.item, r.id) = (s.item, s.id)) ORDER BY 1;
EXECUTE unrefunded;

-- Some of the new tables have no counterpart yet.
CALL test.on_shards('shop', $$
    CREATE TABLE sale_2 LIKE sale_0;
    CREATE TABLE sale_3 LIKE sale_0;
    CREATE TABLE refund_2 LIKE sale_0;
    CREATE TABLE refund_4 LIKE sale_0;
    CREATE TABLE review_1 LIKE sale_0;
    INSERT INTO sale_2 VALUES (20 + @db_index, @db_index);
    INSERT INTO sale_3 VALUES (30 + @db_index, @db_index);
    INSERT INTO refund_2 SELECT * FROM sale_2;
    INSERT INTO review_1 SELECT * FROM sale_2 UNION ALL SELECT * FROM sale_3
$$);
INSERT INTO copy.sales VALUES (20, 0), (21, 1), (30, 0), (31, 1);
INSERT INTO copy.refunds VALUES (20, 0), (21, 1);
INSERT INTO copy.reviews VALUES (20, 0), (21, 1), (30, 0), (31, 1);
EXECUTE unrefunded;
\connect
SELECT test.verdict(query) FROM queries;
SELECT test.check('SELECT count(*) FROM sales a JOIN sales b USING (item) WHERE a.id >= 30 AND b.id < 10');
