-- Conditions that the shards apply, and those that stay in PostgreSQL.
\pset format unaligned
\pset tuples_only on
CALL test.create_orders();

-- Only the needed columns are fetched, and only from the shards that can have the rows.
SELECT test.check($$ SELECT id FROM orders WHERE item = 3 AND period < 50 $$);
SELECT test.check($$ SELECT count(o) FROM orders o WHERE id = 7 $$);

-- Each database gets its own part of a list.
SELECT test.check($$ SELECT id FROM orders WHERE item IN (1, 2, 3, NULL) AND period = 150 $$);
SELECT test.check($$ SELECT id FROM orders WHERE item NOT IN (1, 2) AND period < 5 $$);

-- Text compares as in PostgreSQL, with a looser test beside it for the index.
SELECT test.check($$ SELECT id FROM orders WHERE status = 'paid' $$);
SELECT test.check($$ SELECT id FROM orders WHERE status <> 'paid' AND status < 'payé' $$);
SELECT test.check($$ SELECT id FROM orders WHERE status LIKE 'pa_d%' AND status NOT LIKE '%\%!' $$);
SELECT test.check($$ SELECT id FROM orders WHERE left(status, 3) || 'x' = 'payx' AND length(status) = 4 $$);
SELECT test.check($$ SELECT id FROM orders WHERE status = $x$'; DROP TABLE order_0; -- \$x$ $$);

-- Constants are fitted to what the column can hold.
SELECT test.check($$ SELECT id FROM orders WHERE price > 99.005 OR price = 1.005 OR quantity < 1.5 $$);
SELECT test.check($$ SELECT id FROM orders WHERE NOT (price < 'NaN' AND created < 'infinity') IS TRUE $$);

-- Booleans, rows, CASE and arithmetic.
SELECT test.check($$ SELECT id FROM orders WHERE gift AND quantity IS DISTINCT FROM 3 $$);
SELECT test.check($$ SELECT id FROM orders WHERE (buyer, id) > (51, 100) $$);
SELECT test.check($$ SELECT id FROM orders WHERE CASE WHEN gift THEN 0 ELSE coalesce(quantity, 9) END / 2 = 4 $$);
SELECT test.check($$ SELECT id FROM orders WHERE greatest(quantity, buyer) < 2 $$);

-- What fails in PostgreSQL fails on the shards.
\set VERBOSITY sqlstate
SELECT id FROM orders WHERE 100 / (buyer - 7) > 0;
SELECT id FROM orders WHERE buyer * 100000000 > 0;
SELECT count((id * 10000000)::int) FROM orders;
\set VERBOSITY default

-- Kept local, with the reason.
SELECT test.check($$ SELECT id FROM orders WHERE lower(status) = 'paid' AND item = 1 $$);
SELECT test.check($$ SELECT id FROM orders WHERE price / (id + 1) > 3 $$);

-- Parameters prune and are sent when the scan runs.
SELECT test.check($$ SELECT id FROM orders WHERE item = (SELECT 4) AND period >= (SELECT 190) $$);
SELECT test.check($$ SELECT id FROM orders WHERE item = ANY (ARRAY(SELECT 2 * g FROM generate_series(1, 2) g)) $$);
SELECT test.check($$ SELECT g, (SELECT max(id) FROM orders WHERE item = g AND period < 9) FROM generate_series(1, 3) g $$);
SET plan_cache_mode = force_generic_plan;
PREPARE point(int, int) AS SELECT id FROM orders WHERE item = $1 AND period = $2;
SELECT test.scans('EXECUTE point(3, 1)');
SELECT test.scans('EXECUTE point(4, 152)');
SELECT test.scans('EXECUTE point(NULL, 1)');
EXECUTE point(4, 152);
RESET plan_cache_mode;
