\set VERBOSITY terse
\set QUIET off
CALL test.create_accounts();
INSERT INTO accounts SELECT n, 3 * n, 'n' || n, 10 * n FROM generate_series(1, 6) n;
CREATE TABLE changes (id bigint, amount int);
INSERT INTO changes VALUES (1, 1), (1, 1), (2, 2), (99, 0);
ANALYZE changes;

-- What the shards can do exactly goes to them whole.
EXPLAIN (VERBOSE, COSTS OFF)
UPDATE accounts SET balance = balance * 1.005, owner = 'n3' WHERE id = 3;
UPDATE accounts SET balance = balance * 1.005, owner = owner || '!' WHERE id = 3;
UPDATE accounts SET balance = balance WHERE region < 10;
PREPARE rename (text, int) AS UPDATE accounts SET owner = $1 WHERE id = $2;
SET plan_cache_mode = force_generic_plan;
EXPLAIN (VERBOSE, COSTS OFF) EXECUTE rename ('it''s', 4);
EXECUTE rename ('it''s', 4);
RESET plan_cache_mode;
EXPLAIN (VERBOSE, COSTS OFF) DELETE FROM accounts WHERE owner = 'N6' AND region > 15;
DELETE FROM accounts WHERE owner = 'N6' AND region > 15;
DELETE FROM accounts WHERE owner = 'n6' AND region > 15;
TABLE stored;

-- An error on one shard undoes the others.
SELECT test.outcome('UPDATE accounts SET balance = balance * 20000');
SELECT test.outcome($$UPDATE accounts SET owner = owner || 'seven..'$$);
SELECT test.outcome('UPDATE accounts SET balance = NULL WHERE id = 1');
SELECT test.outcome('UPDATE accounts SET balance = NULL WHERE id = 99');

-- The rest is done by key.
EXPLAIN (COSTS OFF) UPDATE accounts SET balance = balance / id;
UPDATE accounts SET balance = balance / 3 WHERE owner ~ '^n[12]';
EXPLAIN (COSTS OFF) UPDATE accounts SET balance = length(owner), owner = (balance::int)::text;
UPDATE accounts SET balance = length(owner), owner = (balance::int)::text WHERE id = 5
RETURNING *;
UPDATE accounts a SET balance = balance + amount FROM changes c WHERE a.id = c.id;
UPDATE accounts a SET balance = (SELECT max(balance) FROM accounts b WHERE b.id <> a.id)
WHERE id IN (3, 4);
WITH gone AS (DELETE FROM accounts a USING changes c WHERE a.id = c.id RETURNING a.*)
SELECT * FROM gone ORDER BY id;
TABLE stored;

-- A new sharding key moves the row, with the columns that PostgreSQL does not see.
CALL test.on_shards('bank', $$
    ALTER TABLE account_0
        ADD (note varchar(5) CHARSET latin1, ratio float, born date, n int(5));
    ALTER TABLE account_1
        ADD (note varchar(5) CHARSET latin1, ratio float, born date, n int(7));
    SET sql_mode = '';
    UPDATE account_0 SET note = 'é', ratio = 0.5, born = '2020-00-00', n = 1 $$);
EXPLAIN (COSTS OFF) UPDATE accounts SET id = id + 11;
UPDATE accounts SET id = id + 11;
UPDATE accounts SET region = 19 WHERE id = 14 RETURNING *;
TABLE stored;
SELECT test.outcome('UPDATE accounts SET id = 15 WHERE id = 14');
SELECT test.outcome('UPDATE accounts SET region = 20');
CALL test.on_shard('bank', 0, 'ALTER TABLE account_0 DROP born');
UPDATE accounts SET region = 0 WHERE id = 14;
CALL test.on_shard('bank', 0, $$
    ALTER TABLE account_0 ADD born date;
    CREATE TABLE card (account bigint,
        FOREIGN KEY (account) REFERENCES account_1 (id) ON DELETE CASCADE) $$);
UPDATE accounts SET region = 0 WHERE id = 14;
INSERT INTO accounts VALUES (2, 1, NULL, 0);
UPDATE accounts SET id = id + 101 WHERE id IN (2, 14);
UPDATE accounts SET id = 103 WHERE id = 2;
DELETE FROM accounts WHERE id = 103;
TRUNCATE accounts;
CALL test.on_shard('bank', 0, $$
    CREATE DATABASE bank_cards;
    RENAME TABLE card TO bank_cards.card $$);
UPDATE accounts SET region = 0 WHERE id = 14;
CALL test.on_shard('bank', 0, 'DROP DATABASE bank_cards');

-- So does a trigger's.
CREATE FUNCTION relocate() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE '% %: % to %', TG_WHEN, TG_OP, OLD, NEW;
    NEW.region := 0;
    RETURN CASE TG_OP WHEN 'DELETE' THEN OLD ELSE NEW END;
END $$;
CREATE TRIGGER early BEFORE UPDATE ON accounts FOR EACH ROW EXECUTE FUNCTION relocate();
CREATE TRIGGER late AFTER UPDATE OR DELETE ON accounts
FOR EACH ROW EXECUTE FUNCTION relocate();
UPDATE accounts SET balance = 0 WHERE id = 14;
DELETE FROM accounts WHERE id = 15;
DROP FUNCTION relocate CASCADE;

-- TRUNCATE rolls back.
BEGIN;
TRUNCATE accounts;
SELECT count(*) FROM accounts;
ROLLBACK;
TABLE stored;
TRUNCATE accounts;
TABLE stored;

-- Many rows, all of which move, in a few statements.
INSERT INTO accounts SELECT n, n % 20, NULL, n FROM generate_series(1, 20000) n;
SELECT sum(statements) AS before FROM mysql_shard.database_stats \gset
UPDATE accounts SET id = id + 20001;
SELECT sum(statements) - :before < 2000 AS few FROM mysql_shard.database_stats;
DELETE FROM accounts WHERE id::text ~ '0$';
SELECT count(*), sum(id - balance) / count(*) AS shift FROM accounts;

-- The real key counts: all its parts, and those that the foreign table lacks.
CALL test.on_shard('bank', 0, $$
    CREATE TABLE pair (a int, b varchar(5), v int, PRIMARY KEY (a, b));
    INSERT INTO pair VALUES (5, 'x', 1), (5, 'ü', 2), (5, '', 2), (6, 'x', 3);
    CREATE TABLE heap (a int UNIQUE, v int);
    INSERT INTO heap VALUES (NULL, 1), (NULL, 1), (1, 2) $$);
CREATE FOREIGN TABLE pairs (a int, v int) SERVER bank;
CREATE FOREIGN TABLE heaps (a int, v int) SERVER bank;
INSERT INTO mysql_shard.routing_rule (logical_table, db_index, table_name)
VALUES ('pairs', 0, 'pair'), ('heaps', 0, 'heap');
DELETE FROM pairs WHERE a = 5 AND v::text ~ '1';
UPDATE pairs SET a = 7, v = sqrt(v * 8) WHERE a = 5 RETURNING *;
SELECT test.shard_rows('bank', 0, 'SELECT * FROM pair ORDER BY a, b');
UPDATE heaps SET v = v + 1;
DELETE FROM heaps WHERE v::text ~ '2';

-- Every copy of a broadcast table changes; its rows count once.
CALL test.on_shards('bank', $$
    CREATE TABLE region (id int PRIMARY KEY, name text);
    INSERT INTO region VALUES (1, 'north'), (2, 'south'), (3, 'east') $$);
CREATE FOREIGN TABLE regions (id int, name text) SERVER bank OPTIONS (broadcast 'true');
INSERT INTO mysql_shard.routing_rule (logical_table, db_index, table_name)
VALUES ('regions', 0, 'region'), ('regions', 1, 'region');
UPDATE regions SET id = id + 10 WHERE id > 1;
UPDATE regions SET name = initcap(name);
DELETE FROM regions WHERE name ~ '^S' RETURNING *;
SELECT db, test.shard_rows('bank', db, 'SELECT * FROM region ORDER BY id')
FROM generate_series(0, 1) db;

-- REPEATABLE READ refuses to overwrite what it has not seen.
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT * FROM pairs WHERE a = 6;
CALL test.on_shard('bank', 0, 'UPDATE pair SET v = 4 WHERE a = 6');
SELECT test.outcome('UPDATE pairs SET v = 0 WHERE a = 6');
SELECT test.outcome('DELETE FROM pairs WHERE a = 6 RETURNING 1');
SELECT test.outcome('SELECT FROM pairs WHERE a = 6 FOR SHARE');
ROLLBACK;
BEGIN ISOLATION LEVEL REPEATABLE READ;
UPDATE pairs SET v = v + 1;
UPDATE pairs SET v = sqrt(v * 5) WHERE a = 6 RETURNING *;
COMMIT;

-- A string that the column's character set lacks matches nothing, as in a query.
CALL test.on_shards('bank', $$
    CREATE TABLE word (id int PRIMARY KEY, west varchar(5) CHARSET latin1, KEY (west),
        plane varchar(5) CHARSET utf8mb3, KEY (plane), east varchar(5) CHARSET gbk);
    INSERT INTO word VALUES (@db_index, 'é', '中', '中') $$);
CREATE FOREIGN TABLE words (id int, west text, plane text, east text)
SERVER bank OPTIONS (db_key 'id', db_algorithm 'mod', db_count '2');
INSERT INTO mysql_shard.routing_rule (logical_table, db_index, table_name)
VALUES ('words', 0, 'word'), ('words', 1, 'word');
DELETE FROM words WHERE west = '中' OR west LIKE '中%' OR plane = '😀' OR east = '€';
UPDATE words SET east = NULL WHERE west IN ('é', '中');
EXPLAIN (VERBOSE, COSTS OFF) DELETE FROM words WHERE id = 0 AND west = 'é';

-- A plan that an ALTER TABLE has overtaken fails once, and changes nothing.
CALL test.on_shards('bank', 'ALTER TABLE word ADD n int DEFAULT 1');
ALTER FOREIGN TABLE words ADD n int;
UPDATE words SET n = n + 1;
CALL test.on_shard('bank', 1, 'ALTER TABLE word MODIFY n varchar(5)');
SELECT test.outcome('UPDATE words SET n = n + 1') FROM generate_series(1, 2);
SELECT n FROM words;

-- Zero dates are NULL to a write, as they are to a read.
CALL test.on_shards('bank', $$
    CREATE TABLE visit (id int PRIMARY KEY, day date, seen datetime, n int);
    SET sql_mode = 'ALLOW_INVALID_DATES';
    INSERT INTO visit VALUES (@db_index, '0000-00-00', '2020-00-10', 0),
        (@db_index + 2, '2020-02-31', '0000-00-00', 0),
        (@db_index + 4, '2020-01-01', '2020-01-01', 0) $$);
CREATE FOREIGN TABLE visits (id int, day date, seen timestamp, n int)
SERVER bank OPTIONS (db_key 'id', db_algorithm 'mod', db_count '2');
INSERT INTO mysql_shard.routing_rule (logical_table, db_index, table_name)
VALUES ('visits', 0, 'visit'), ('visits', 1, 'visit');
SELECT test.outcome(format(statement, id)) FROM generate_series(0, 1) id, unnest(ARRAY[
    $$UPDATE visits SET n = 1 WHERE day < '2021-01-01' AND id %% 2 = %s$$,
    $$UPDATE visits SET n = 2 WHERE seen IS NULL AND id %% 2 = %s$$,
    $$UPDATE visits SET n = day - '2019-01-01' WHERE id %% 2 = %s$$,
    $$DELETE FROM visits WHERE extract(dow FROM seen) = 3 AND id %% 2 = %s$$]) statement
ORDER BY id;

EXPLAIN (VERBOSE, COSTS OFF)
SELECT a FROM pairs ORDER BY a LIMIT 1 FOR UPDATE SKIP LOCKED;
ALTER SERVER bank OPTIONS (ADD updatable 'false');
DELETE FROM pairs;
TRUNCATE pairs;
