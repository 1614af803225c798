-- ORDER BY and LIMIT, and scans that are open at once.
\pset format unaligned
\pset tuples_only on
CALL test.create_orders();

EXPLAIN (COSTS OFF) SELECT id FROM orders ORDER BY buyer, id LIMIT 5 OFFSET 10;
SELECT test.check($$ SELECT id FROM orders ORDER BY buyer, id DESC $$);
SELECT test.check($$ SELECT id FROM orders ORDER BY buyer + id DESC, id LIMIT (SELECT 5) OFFSET 10 $$);
SELECT test.check($$ SELECT id FROM orders ORDER BY status, id LIMIT 5 $$);

SELECT test.check($$ SELECT * FROM (SELECT id FROM orders ORDER BY id DESC) newest LIMIT 3 OFFSET 1 $$);
SELECT test.check($$ SELECT * FROM (SELECT id FROM orders ORDER BY id DESC) newest WHERE random() < id - 395 LIMIT 3 $$);

-- NULLs come where PostgreSQL puts them; an indexed key's are asked for apart.
SELECT test.check($$ SELECT id FROM orders ORDER BY quantity DESC, id LIMIT 5 $$);
SELECT test.check($$ SELECT id FROM orders ORDER BY price DESC, id LIMIT 5 $$);
SELECT test.check($$ SELECT id FROM orders WHERE price > 1 ORDER BY price, id LIMIT 5 $$);

-- So are invalid dates, wherever in the index they lie.
CALL test.on_shard('shop', 0, $$
    SET sql_mode = 'ALLOW_INVALID_DATES';
    UPDATE order_0 SET created = ELT(id / 2 + 1, '0000-00-00', '2024-02-31', '2024-04-00', '2031-00-07')
    WHERE id < 8
$$);
UPDATE copy.orders SET created = NULL WHERE id IN (0, 2, 4, 6);
SELECT test.check($$ SELECT id FROM orders ORDER BY created DESC, id LIMIT 6 $$) LIMIT 3;
SELECT test.verdict($$ SELECT id FROM orders ORDER BY created DESC, id LIMIT 6 $$);
SELECT test.verdict($$ SELECT id FROM orders WHERE created IS NULL $$);
SELECT test.check($$ SELECT min(created) FROM orders $$);

-- A bare LIMIT reads about as many rows as it needs; LIMIT 0 reads none.
SELECT test.scans($$ SELECT id FROM orders LIMIT 5 $$);
SELECT test.scans($$ SELECT id FROM orders LIMIT 0 $$);
SELECT test.check($$ SELECT id FROM orders LIMIT ALL OFFSET 400 $$);

SELECT test.check($$ SELECT item FROM orders ORDER BY item FETCH FIRST 2 ROWS WITH TIES $$);
SELECT test.check($$ SELECT id FROM orders WHERE status ~ 'é' ORDER BY id LIMIT 2 $$);
SELECT test.check($$ SELECT id FROM orders ORDER BY lower(status), id LIMIT 2 $$);

-- Two cursors, and a query between their fetches.
BEGIN;
DECLARE up CURSOR FOR SELECT id FROM orders ORDER BY id;
DECLARE down SCROLL CURSOR FOR SELECT id FROM orders ORDER BY id DESC;
FETCH 2 FROM up;
FETCH 2 FROM down;
SELECT count(*) FROM orders;
MOVE 300 IN up;
FETCH up;
FETCH PRIOR FROM down;
COMMIT;

-- Each branch of a UNION ALL sends its own best.
SELECT test.check($$ SELECT id FROM orders UNION ALL SELECT buyer + 390::bigint FROM orders ORDER BY 1 DESC LIMIT 3 OFFSET 1 $$);

-- The order may be by a column that equals the key, but is not among those returned.
SELECT test.check($$ SELECT DISTINCT ON (1) quantity, id FROM orders WHERE item = quantity ORDER BY 1, 2 $$);
