-- Aggregates, GROUP BY and DISTINCT.
\pset format unaligned
\pset tuples_only on
CALL test.create_orders();

EXPLAIN (COSTS OFF) SELECT gift, avg(price) FROM orders GROUP BY gift HAVING count(*) > 1;
SELECT test.check($$ SELECT count(*), count(quantity), sum(quantity), avg(price), min(status), max(id) FROM orders $$);
SELECT test.check($$ SELECT count(*), sum(price), avg(quantity) FROM orders WHERE buyer = -1 $$);
SELECT test.check($$ SELECT count(*), sum(price) FROM orders WHERE period = 1000 $$);
SELECT test.check($$ SELECT status, gift, coalesce(sum(price), 0) / 10 FROM orders GROUP BY 1, 2 $$);
SELECT test.check($$ SELECT 'x', count(*) FROM orders WHERE buyer = -1 GROUP BY 1 $$);
SELECT test.check($$ SELECT DISTINCT status FROM orders $$);

SELECT test.check($$ SELECT count(*) FILTER (WHERE gift), bool_and(gift), bool_or(quantity > 5) FROM orders $$);
SELECT test.check($$ SELECT stddev(quantity), var_pop(price), round(var_samp(weight)::numeric, 9) FROM orders $$);

-- A sum has the scale of the branches that were taken.
SELECT test.check($$ SELECT item, sum(CASE WHEN item = 1 THEN price ELSE 0 END) FROM orders GROUP BY 1 $$);

-- DISTINCT arguments become group keys, unless a value is on one shard only.
SELECT test.check($$ SELECT gift, count(*), count(DISTINCT quantity), avg(DISTINCT quantity) FROM orders GROUP BY 1 $$);
SELECT test.check($$ SELECT count(DISTINCT buyer) FROM orders $$);
SELECT test.check($$ SELECT item, count(DISTINCT period) FROM orders GROUP BY 1 $$);
SELECT test.check($$ SELECT count(DISTINCT 1), count(*) FROM orders WHERE buyer = -1 $$);

SELECT test.check($$ SELECT gift, item, grouping(gift, item), sum(price) FROM orders GROUP BY CUBE (1, 2) $$);
SELECT test.check($$ SELECT item, rank() OVER (ORDER BY sum(price)) FROM orders GROUP BY 1 $$);
SELECT test.check($$ WITH o AS (SELECT * FROM orders) SELECT * FROM (SELECT status::text, sum(quantity) s FROM o GROUP BY 1) q WHERE s IS NOT NULL LIMIT 1000001 $$);

-- A key that cannot be sent is replaced with a finer one.
SELECT test.check($$ SELECT lower(status), count(*) FROM orders GROUP BY 1 $$);
SELECT test.check($$ SELECT floor((price - 0.5) / 12.5) * 12.5, count(*) FROM orders GROUP BY 1 $$);
SELECT test.check($$ SELECT round(price / 40), ceil(id / 150.0), count(*) FROM orders GROUP BY 1, 2 $$);
SELECT test.check($$ SELECT width_bucket(price, 10, 70, 3), count(*) FROM orders GROUP BY 1 $$);

-- So is a filter, or an argument, which is then weighed by the count of its rows.
SELECT test.check($$ SELECT gift, sum(price) FROM orders WHERE status ILIKE '%AI%' GROUP BY 1 $$);
SELECT test.check($$ SELECT sum(price) FILTER (WHERE upper(status) = 'NEW'), max(id) FROM orders $$);
SELECT test.check($$ SELECT avg(30.0 / quantity), count(1.0 / quantity), stddev(sqrt(quantity::numeric)) FROM orders $$);
SELECT test.check($$ SELECT sum(100 / quantity) FROM orders WHERE status ~ 'new' $$);

-- A group that spans shards may win overall though it wins on none.
SELECT test.check($$ SELECT buyer, sum(price) FROM orders GROUP BY 1 HAVING count(*) > 7 ORDER BY 2 DESC LIMIT 3 $$);
SELECT test.check($$ SELECT item, period, sum(price) FROM orders GROUP BY 1, 2 HAVING max(quantity) > 5 ORDER BY 3 DESC LIMIT 3 $$);

-- A database has all rows of an item, and combines its tables' groups.
SELECT test.check($$ SELECT item, avg(quantity) FROM orders WHERE gift GROUP BY 1 HAVING min(price) < 9 ORDER BY count(*) DESC, 1 LIMIT 2 $$);

-- Groups in the order of their keys stream, and can stop early.
EXPLAIN (COSTS OFF) SELECT buyer, count(*) FROM orders GROUP BY 1 ORDER BY 1 DESC LIMIT 3;
SELECT test.check($$ SELECT buyer, count(*) FROM orders GROUP BY 1 ORDER BY 1 DESC LIMIT 3 $$);

-- MySQL would give 0 for a sum that overflows.
CALL test.on_shard('shop', 0, 'UPDATE order_0 SET weight = 1e308 WHERE id IN (0, 10)');
\set VERBOSITY sqlstate
SELECT sum(weight) FROM orders;
SELECT item, sum(weight) FROM orders GROUP BY 1;
SELECT count(coalesce(id / item, 1)) FROM orders;
\set VERBOSITY default

-- What overflows on a row that PostgreSQL skips is not for the shards to compute.
SELECT max(CASE WHEN md5(id::text) < '1' THEN weight + weight END) < 10 AS in_case,
       max(weight + weight) FILTER (WHERE md5(id::text) < '1') < 10 AS in_filter FROM orders;
CALL test.on_shard('shop', 0, 'UPDATE order_0 SET weight = id % 9 / 4 WHERE id IN (0, 10)');

SELECT test.check($$ SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY price) FROM orders $$);
SELECT test.check($$ SELECT sum(weight::real) > 0 FROM orders $$);
SELECT test.check($$ SELECT count(*) FROM orders WHERE random() < 2 $$);

-- Each branch of a UNION ALL groups on its shards, whatever it makes of the columns.
SELECT test.check($$ SELECT side, status, avg(amount), count(DISTINCT who) FROM (
    SELECT 'sold' AS side, status, price AS amount, buyer AS who FROM orders
    UNION ALL SELECT 'given', 'none', -price, 7 FROM orders) both_sides WHERE amount <> 0 GROUP BY 1, 2 $$);
SELECT test.check($$ SELECT side, count(*) FROM (
    SELECT 1 AS side, id, status FROM orders UNION ALL SELECT 2, -id, 'x' || id FROM orders) both_sides
    WHERE id > 0 AND status ~ 'a' GROUP BY 1 $$);
SELECT test.check($$ SELECT sum(length(x)) FROM (SELECT md5(status) AS x FROM orders UNION ALL SELECT status FROM orders) u $$);
SELECT test.check($$ SELECT sum(id) FROM (SELECT id FROM orders UNION ALL SELECT 5) with_a_local_row $$);

-- So does each partition.
CREATE TABLE ledger (LIKE orders) PARTITION BY RANGE (id);
ALTER TABLE ledger ATTACH PARTITION orders FOR VALUES FROM (0) TO (1000);
CREATE VIEW copy.ledger AS TABLE copy.orders;
SELECT test.check($$ SELECT gift, count(*) FROM ledger WHERE item = 3 AND now() > '2000-01-01' GROUP BY 1 $$);
SELECT test.check($$ SELECT count(*) FROM ledger WHERE now() < '2000-01-01' $$);
