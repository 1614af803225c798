-- Without ANALYZE, estimates come from MySQL's own statistics.
CALL test.create_fleet('sized', 2);
CALL test.on_shards('sized', $$
    CREATE TABLE digit (d int);
    INSERT INTO digit VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
    CREATE TABLE sale_0 (id int PRIMARY KEY, shop int, day int, Buyer int, note int,
                         KEY (shop, day), KEY (Buyer));
    CREATE TABLE sale_1 LIKE sale_0;
    INSERT INTO sale_0
    SELECT n * 2 + @db_index, n % 50 * 2 + @db_index, n % 100, n % 499, n
    FROM (SELECT a.d * 1000 + b.d * 100 + c.d * 10 + e.d AS n
          FROM digit a, digit b, digit c, digit e) numbers;
    INSERT INTO sale_1 SELECT id + 20000, shop, day + 100, Buyer, note FROM sale_0 WHERE note < 2000;
    ANALYZE TABLE sale_0, sale_1;

    CREATE TABLE loaded (id int PRIMARY KEY) STATS_PERSISTENT = 1 STATS_AUTO_RECALC = 0;
    SELECT table_rows FROM information_schema.tables WHERE table_schema = DATABASE();
    INSERT INTO loaded SELECT id FROM sale_0;
    CREATE VIEW viewed AS SELECT d FROM digit;
$$);
CREATE FOREIGN TABLE sale (id int, shop int, day int, customer int OPTIONS (column_name 'buyer'), note int)
SERVER sized OPTIONS (db_key 'shop', db_algorithm 'mod', db_count '2', table_key 'day');
INSERT INTO mysql_shard.routing_rule (logical_table, db_index, period_start, period_end, table_name)
SELECT 'sale', db, part * 100, part * 100 + 99, 'sale_' || part
FROM generate_series(0, 1) db, generate_series(0, 1) part;
CREATE FOREIGN TABLE digit (d int) SERVER sized OPTIONS (broadcast 'true');
CREATE FOREIGN TABLE loaded (id int) SERVER sized OPTIONS (broadcast 'true');
CREATE FOREIGN TABLE viewed (d int) SERVER sized OPTIONS (broadcast 'true');
INSERT INTO mysql_shard.routing_rule (logical_table, db_index, table_name)
SELECT name::regclass, db_index, name
FROM unnest('{digit,loaded,viewed}'::text[]) name, generate_series(0, 1) db_index;

CREATE FUNCTION estimate(query text, figure text DEFAULT 'Plan Rows') RETURNS float8
LANGUAGE plpgsql AS $$
DECLARE
    plan json;
BEGIN
    EXECUTE 'EXPLAIN (FORMAT json) ' || query INTO plan;
    RETURN plan -> 0 -> 'Plan' ->> figure;
END $$;
CREATE VIEW asked AS
SELECT db_index, statements FROM mysql_shard.database_stats WHERE statements > 0 ORDER BY 1;

-- Only shards that survive pruning are asked, and only once.
SELECT * FROM sale LIMIT 0;
SELECT * FROM sale WHERE false;
TABLE asked;
SELECT estimate('SELECT * FROM sale WHERE shop = 3 AND day = 5') < 100 AS few;
TABLE asked;
SELECT estimate('SELECT * FROM sale WHERE shop = 5 AND day = 7') < 100 AS few;
TABLE asked;

-- Each estimate is within a factor of three.
SELECT query, actual, estimate(query) BETWEEN actual / 3.0 AND actual * 3 AS close
FROM (VALUES ('SELECT * FROM sale', 24000),
             ('SELECT * FROM sale WHERE id = 7', 1),
             ('SELECT * FROM sale WHERE shop = 7', 240),
             ('SELECT * FROM sale WHERE customer = 7', 52),
             ('SELECT * FROM sale WHERE customer IN (7, 8, 9, 10)', 206),
             ('SELECT * FROM sale WHERE customer BETWEEN 7 AND 9', 156),
             ('SELECT * FROM sale WHERE day BETWEEN 20 AND 69', 10000),
             ('SELECT * FROM sale WHERE day >= 100', 4000),
             ('SELECT DISTINCT customer FROM sale', 499),
             ('SELECT * FROM sale a JOIN sale b ON a.id = b.note', 24000),
             ('SELECT * FROM digit', 10),
             ('SELECT * FROM loaded', 10000)) queries (query, actual);

-- A view has no statistics.
SELECT estimate('SELECT * FROM viewed');

-- An index makes a filter cheaper, and an order under a limit.
SELECT estimate('SELECT count(*) FROM sale WHERE customer = 7', 'Total Cost') + 20 <
       estimate('SELECT count(*) FROM sale WHERE note = 7', 'Total Cost') AS filter,
       estimate('SELECT * FROM sale ORDER BY customer LIMIT 5', 'Total Cost') + 20 <
       estimate('SELECT * FROM sale ORDER BY note LIMIT 5', 'Total Cost') AS "order";

-- Parameters prune as constants do, so a generic plan costs no more.
PREPARE point AS SELECT * FROM sale WHERE shop = $1 AND day = $2;
SELECT count(estimate(format('EXECUTE point (%s, 1)', n))) FROM generate_series(1, 8) n;
SELECT custom_plans, generic_plans FROM pg_prepared_statements;

-- ANALYZE has the last word.
ANALYZE sale;
SELECT estimate('SELECT * FROM sale') AS "all", estimate('SELECT * FROM sale WHERE shop = 7') AS shop,
       estimate('SELECT * FROM sale WHERE day < 100') AS days;
