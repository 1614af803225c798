-- Joins on the shards, joins that send keys, and grouping below a join.
\pset format unaligned
\pset tuples_only on
CALL test.create_orders();

CALL test.on_shards('shop', $$
    CREATE TABLE payment_0 (id bigint PRIMARY KEY, item bigint NOT NULL, period int NOT NULL, amount decimal(10,2));
    CREATE TABLE payment_1 LIKE payment_0;
    CREATE TABLE review_0 (id bigint PRIMARY KEY, item bigint NOT NULL, stars int);
    CREATE TABLE review_1 LIKE review_0;
    CREATE TABLE item (item bigint PRIMARY KEY, shelf int)
$$);
CREATE TABLE copy.payments AS SELECT id, item, period, price AS amount FROM copy.orders WHERE id % 3 = 0;
CREATE TABLE copy.reviews AS SELECT n::bigint AS id, (n % 7)::bigint AS item, n % 5 AS stars FROM generate_series(0, 19) n;
CREATE TABLE copy.items AS SELECT n::bigint AS item, n % 3 AS shelf FROM generate_series(0, 8) n;

-- payments is placed as orders is; reviews shares only its databases; items is in each.
CREATE FOREIGN TABLE payments (id bigint, item bigint, period int, amount numeric(10,2))
SERVER shop OPTIONS (db_key 'item', db_algorithm 'mod', db_count '2', table_key 'period');
CREATE FOREIGN TABLE reviews (id bigint, item bigint, stars int)
SERVER shop OPTIONS (db_key 'item', db_algorithm 'mod', db_count '2', table_key 'id');
CREATE FOREIGN TABLE items (item bigint, shelf int) SERVER shop OPTIONS (broadcast 'true');
INSERT INTO mysql_shard.routing_rule (logical_table, db_index, period_start, period_end, table_name)
SELECT name::regclass, db, part * width, (part + 1) * width - 1, prefix || part
FROM (VALUES ('payments', 'payment_', 100), ('reviews', 'review_', 10)) t (name, prefix, width),
     generate_series(0, 1) db, generate_series(0, 1) part;
INSERT INTO mysql_shard.routing_rule (logical_table, db_index, table_name)
VALUES ('items', 0, 'item'), ('items', 1, 'item');
CALL test.distribute('payments', 'item::text', 'period::text');
CALL test.distribute('reviews', 'item::text', 'id::text');
CALL test.distribute('items');
CREATE TABLE vip AS SELECT n AS buyer, n % 2 AS tier FROM generate_series(1, 4) n UNION ALL VALUES (1, 7), (NULL, 0);
CREATE TABLE shelves AS SELECT n::bigint AS item, 'shelf ' || n % 2 AS name FROM generate_series(0, 2999) n;
ANALYZE payments, reviews, items, vip, shelves;

SELECT test.check($$ SELECT o.item, sum(p.amount) FROM orders o JOIN payments p USING (id, item, period) GROUP BY 1 $$);
SELECT test.check($$ SELECT id, p.amount FROM orders o LEFT JOIN payments p USING (id, item, period) ORDER BY id DESC LIMIT 3 $$);
SELECT test.check($$ SELECT id, p.amount FROM orders o JOIN payments p USING (id, item, period) WHERE item = 4 AND period = 12 $$);
SELECT test.check($$ SELECT id FROM orders o WHERE (id, item, period) IN (SELECT id, item, period FROM payments) ORDER BY id LIMIT 3 $$);
SELECT test.check($$ SELECT count(*) FROM orders o WHERE NOT EXISTS (SELECT FROM payments p WHERE (p.item, p.period) = (o.item, o.period)) $$);
SELECT test.check($$ SELECT i.shelf, count(p.id) FROM orders o JOIN items i USING (item) LEFT JOIN payments p ON (p.id, p.item, p.period) = (o.id, o.item, o.period) GROUP BY 1 $$);

-- With only the database in common, an inner join pairs the tables; others take all at once.
SELECT test.check($$ SELECT avg(r.stars) FROM orders o JOIN reviews r USING (item) WHERE o.buyer = 3 $$);
SELECT test.check($$ SELECT count(*), count(r.id) FROM orders o LEFT JOIN reviews r USING (item) $$);

-- Each copy of a broadcast table sees only some of the orders.
SELECT line FROM test.check($$ SELECT item FROM items i WHERE NOT EXISTS (SELECT FROM orders o WHERE o.item = i.item AND buyer = 3) $$) line ORDER BY line;
SELECT test.verdict($$ SELECT o.id, p.id FROM orders o FULL JOIN payments p ON o.id = p.id + 1 $$);
SELECT test.verdict($$ SELECT a.id, b.id FROM orders a JOIN orders b ON a.id = b.buyer AND a.status = b.status $$);

-- Keys go to the shards, and each only to its own.
SELECT test.check($$ SELECT id, tier FROM orders JOIN vip USING (buyer) $$);
SELECT test.check($$ SELECT id FROM orders WHERE item IN (SELECT buyer * 2 FROM vip) $$);
SELECT test.check($$ SELECT tier, id FROM vip LEFT JOIN orders USING (buyer) $$);
SELECT test.check($$ SELECT id FROM orders JOIN vip USING (buyer) WHERE tier = 99 $$);
SELECT test.check($$ SELECT o.id FROM orders o JOIN reviews r ON o.buyer = r.id WHERE r.stars = 4 $$);
SELECT test.check($$ SELECT tier, id FROM vip v, LATERAL (SELECT id FROM orders WHERE item = v.buyer ORDER BY id LIMIT 1) o WHERE buyer = 2 $$);

-- Not where unmatched rows count, nor when the keys turn out many.
SELECT test.check($$ SELECT id FROM orders o WHERE NOT EXISTS (SELECT FROM vip WHERE buyer = o.buyer) $$);
SELECT test.check($$ SELECT id, name FROM orders JOIN shelves USING (item) $$);

-- The shards group by the join's columns; a repeated local key repeats their sums.
SELECT test.check($$ SELECT name, gift, avg(price), count(*) FROM orders JOIN shelves USING (item) GROUP BY 1, 2 $$);
SELECT test.check($$ SELECT tier, sum(price), max(tier) FROM orders LEFT JOIN vip USING (buyer) GROUP BY 1 $$);
SELECT test.check($$ SELECT sum(price * tier) FROM orders JOIN vip USING (buyer) $$);

-- EXISTS tells apart what only MySQL's collation takes for equal.
CALL test.on_shard('shop', 0, $$
    CREATE TABLE word (w varchar(9) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_ci);
    CREATE TABLE known LIKE word;
    INSERT INTO word VALUES ('a '), ('A'), ('a');
    INSERT INTO known VALUES ('a')
$$);
CREATE FOREIGN TABLE word (w text) SERVER shop;
CREATE FOREIGN TABLE known (w text) SERVER shop;
INSERT INTO mysql_shard.routing_rule (logical_table, db_index, table_name) VALUES ('word', 0, 'word'), ('known', 0, 'known');
SELECT count(*), count(DISTINCT 1) FROM word;
SELECT quote_literal(w) FROM word WHERE EXISTS (SELECT FROM known WHERE known.w = word.w);

-- MariaDB would copy this filter into the UNION, and look the offset up wrongly there.
SET TimeZone = 'America/New_York';
SELECT EXISTS (SELECT FROM test.scans(query) line WHERE line ~ 'UNION ALL') AS united, test.verdict(query)
FROM (VALUES ($$ SELECT id FROM reviews r WHERE EXISTS (SELECT FROM orders o WHERE o.item = r.item
                 AND extract(hour FROM created::timestamptz AT TIME ZONE 'UTC') = 5) $$)) t (query);
