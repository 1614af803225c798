-- A filter that stays in PostgreSQL still keeps most rows on the shards.
\pset format unaligned
\pset tuples_only on
CALL test.create_fleet('shop', 1);
CALL test.on_shards('shop', $$
    CREATE TABLE people (id int PRIMARY KEY, name varchar(40) COLLATE utf8mb4_general_ci,
                         exact varchar(40) COLLATE utf8mb4_bin, doc longtext, KEY (name))
    CHARACTER SET utf8mb4;
    INSERT INTO people (id, name, doc) VALUES
        (1, 'Anna', '{"color": "red"}'), (2, 'ANNA', '{"color": "r\\u0065d"}'),
        (3, 'Ánna', '{"color": "Red", "size": 1e2}'), (4, 'Mark', '{"size": 100}'),
        (5, 'MARK', '{"size": {"h":1}}'), (6, 'İris', '{"color": "blue"}'), (7, 'iris', '[]'),
        (8, '50%_off', '{"size": 7}'), (9, '订单 Anna', '"red"'), (10, 'ſam', 'null'),
        (11, 'Sam', NULL), (12, NULL, '{}'), (13, 'Ⱥnna', '{"color": "订单"}');
    UPDATE people SET exact = name
$$);
CREATE COLLATION cased (locale = 'C.UTF-8');
CREATE FOREIGN TABLE people (id int, name text COLLATE cased, exact text COLLATE cased, doc jsonb)
SERVER shop;
INSERT INTO mysql_shard.routing_rule (logical_table, db_index, table_name) VALUES ('people', 0, 'people');
CREATE SCHEMA copy;
CREATE TABLE copy.people AS TABLE people;

-- Letter case.  An index can serve a prefix under a collation that ignores case.
SELECT test.check($$ SELECT id FROM people WHERE name ILIKE 'an%' $$);
SELECT test.check($$ SELECT id FROM people WHERE lower(exact) LIKE '%订单 a_na' $$);
SELECT test.check($$ SELECT id FROM people WHERE lower(exact) IN ('50%_off', NULL, 'anna') $$);
SELECT test.check($$ SELECT id FROM people WHERE exact LIKE ANY (ARRAY['A%', '%\%%']) $$);

-- The Kelvin sign, a dotted I and a long s change into ASCII.
SELECT test.check($$ SELECT id FROM people WHERE lower(name) = 'mark' $$);
SELECT test.check($$ SELECT id FROM people WHERE exact ILIKE 'IRIS' $$);
SELECT test.check($$ SELECT id FROM people WHERE upper(exact) = 'SAM' $$);
SELECT test.check($$ SELECT id FROM people WHERE exact ILIKE 'ⱥnna' $$);

-- Text in JSON may be escaped, and a number may have an exponent.
SELECT test.check($$ SELECT id FROM people WHERE doc ->> 'color' IN ('red', '订单') $$);
SELECT test.check($$ SELECT id FROM people WHERE doc #>> '{size}' = '100' $$);
SELECT test.check($$ SELECT id FROM people WHERE doc ->> 'size' = '{"h": 1}' $$);

-- Regular expressions of text, dots, repeats and alternatives; others pass every row.
SELECT test.check($$ SELECT id FROM people WHERE name ~ '^An+a$' $$);
SELECT test.check($$ SELECT id FROM people WHERE exact ~* '^(?:m.rk|sam|\d0%_off)$' $$);
SELECT test.check($$ SELECT id FROM people WHERE exact SIMILAR TO '%订单%' $$);
SELECT test.check($$ SELECT id FROM people WHERE exact ~ 'x{0}[MS]a' $$);

-- Each arm of an OR needs a part that the shards can test, and that cannot fail.
SELECT test.check($$ SELECT id FROM people WHERE (id < 3 AND md5(name) < 'c') OR id = 7 $$);
SELECT test.check($$ SELECT id FROM people WHERE md5(name) < 'c' OR id = 7 $$);
SELECT test.check($$ SELECT id FROM people WHERE (name !~ 'Anna' AND 6 / (id - 1) = 3) OR id = 7 $$);
SELECT test.check($$ SELECT id FROM people WHERE name NOT ILIKE 'an%' $$);

-- Patterns as parameters, and beyond the limits.
SELECT test.check($$ SELECT count(*) FROM people WHERE exact ILIKE (SELECT '%NN%') $$);
SELECT test.check($$ SELECT id FROM people WHERE exact ILIKE (SELECT NULL) $$);
SELECT test.check($$ SELECT id FROM people WHERE lower(exact) = ANY (ARRAY(SELECT 'anna' || repeat('x', g) FROM generate_series(0, 99) g)) $$);
SELECT test.verdict($$ SELECT id FROM people WHERE exact ILIKE repeat('%', 300) || 'm' $$);
SELECT test.verdict($$ SELECT id FROM people WHERE exact ILIKE repeat('a%', 100000) $$);
