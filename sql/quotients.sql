-- A numeric divided by a constant has PostgreSQL's digits, whose number varies by row.
\pset format unaligned
\pset tuples_only on
CALL test.create_fleet('shop', 1);
CALL test.on_shards('shop', 'CREATE TABLE amounts (id int, cents bigint, price decimal(10,2), rate decimal(20,6))');
CREATE FOREIGN TABLE amounts (id int, cents bigint, price numeric(10,2), rate numeric(20,6)) SERVER shop;
INSERT INTO mysql_shard.routing_rule (logical_table, db_index, table_name) VALUES ('amounts', 0, 'amounts');

-- Values on both sides of each change of scale.
CREATE SCHEMA copy;
CREATE TABLE copy.amounts AS
SELECT row_number() OVER (ORDER BY x)::int AS id,
       CASE WHEN abs(x) < 9e18 THEN x::bigint END AS cents,
       CASE WHEN abs(x) < 9e7 THEN x::numeric(10,2) END AS price,
       CASE WHEN abs(x) < 9e13 THEN x::numeric(20,6) END AS rate
FROM (SELECT DISTINCT trim_scale(sign * (digit * 10000::numeric ^ weight - step)) AS x
      FROM unnest('{1, -1}'::int[]) sign, unnest('{1, 2, 4, 101, 3601, 7001}'::int[]) digit,
           generate_series(-2, 4) weight, unnest('{0, 0.000001, 0.01, 1, 5}'::numeric[]) step) s;
CALL test.distribute('amounts');

SELECT test.check($$ SELECT sum(price / 100) FROM amounts $$);
SELECT test.check($$ SELECT count(*) FROM amounts WHERE price / 3 > 1000 $$);

-- Each row is a group, so that no sum can hide a wrong digit.
SELECT dividend, divisor, test.verdict(query),
       EXISTS (SELECT FROM test.scans(query) line WHERE line ~ 'SQL: SELECT id, SUM') AS pushed
FROM unnest('{cents, price, rate, (price / 100)}'::text[]) dividend,
     unnest('{100.0, 0.01, 1024.0, 3.0, -0.7, 3600.0, 9999.0, 10000.000, 0.00003}'::text[]) divisor,
     format('SELECT id, sum(%s / %s) FROM amounts GROUP BY 1', dividend, divisor) query;

-- A remainder of zero has no sign.
SELECT test.check($$ SELECT count(*) FROM amounts WHERE price % 2 = 0 $$);

-- What the divisor is must be known beforehand.
SELECT test.check($$ SELECT count(*) FROM amounts WHERE price / id > 1 $$);
SELECT sum(price / 0) FROM amounts;
