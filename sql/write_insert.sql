\set VERBOSITY terse
\set QUIET off
CALL test.create_accounts();

-- Each row goes to its own table.
INSERT INTO accounts VALUES (1, 1, 'ann', 10), (2, 1, 'bo''b\', 20.005), (3, 11, '😀', -1);
COPY accounts FROM STDIN;
4	12	\N	40
\.
COPY accounts (id, region) FROM STDIN;
5	5
\.
SELECT * FROM stored;

-- RETURNING gives what was stored, with what MySQL filled in.
INSERT INTO accounts (id, region) VALUES (6, 6), (7, 17) RETURNING *;

-- One bad row, and no shard changes.
SELECT what, test.outcome(format('INSERT INTO accounts VALUES (20, 1, NULL, 0), '
                                 '(21, 11, NULL, 0), (%s)', bad))
FROM (VALUES ('null key', 'NULL, 1, NULL, 0'), ('no rule', '22, 20, NULL, 0'),
             ('duplicate', '1, 1, NULL, 0'), ('null', '22, 1, NULL, NULL')) v (what, bad);
\set VERBOSITY sqlstate
COPY accounts FROM STDIN;
20	1	\N	0
21	1	\N	0
4	12	\N	0
\.
\set VERBOSITY terse
SELECT count(*) FROM stored;

-- ON CONFLICT DO NOTHING counts and returns only the new rows.
INSERT INTO accounts VALUES (1, 1, 'again', 0), (8, 1, 'new', 0), (8, 1, 'twice', 0)
ON CONFLICT DO NOTHING;
INSERT INTO accounts VALUES (8, 1, 'again', 0), (9, 1, 'new', 0)
ON CONFLICT DO NOTHING RETURNING *;
SELECT * FROM accounts WHERE id IN (1, 8) ORDER BY id;

-- Many rows take few statements.
CREATE VIEW sent AS SELECT sum(statements) AS statements FROM mysql_shard.database_stats;
SELECT statements AS before FROM sent \gset
INSERT INTO accounts SELECT n, n % 20, 'n' || n, n FROM generate_series(100, 50099) n;
SELECT statements - :before < 50 AS few FROM sent;
SELECT count(*), sum(balance), count(DISTINCT owner) FROM accounts WHERE id >= 100;

-- A statement does not see its own rows, even in a transaction that has written.
BEGIN;
INSERT INTO accounts VALUES (10, 1, NULL, 0), (11, 1, NULL, 0);
INSERT INTO accounts
SELECT n, 1, NULL, (SELECT count(*) FROM accounts WHERE id BETWEEN 10 AND n)
FROM generate_series(12, 14) n RETURNING id, balance;
INSERT INTO accounts SELECT id + 100000, region, owner, balance FROM accounts;
ROLLBACK;

-- Triggers see the rows before them, and constraints hold.
CREATE FUNCTION report() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE '% %: %, % rows', TG_WHEN, TG_LEVEL, NEW,
        (SELECT count(*) FROM accounts WHERE id < 0);
    RETURN NEW;
END $$;
CREATE TRIGGER whole AFTER INSERT ON accounts EXECUTE FUNCTION report();
INSERT INTO accounts VALUES (-1, 1, NULL, 0);
COPY accounts FROM STDIN;
-2	1	\N	0
\.
DROP TRIGGER whole ON accounts;
CREATE TRIGGER early BEFORE INSERT ON accounts FOR EACH ROW EXECUTE FUNCTION report();
CREATE TRIGGER late AFTER INSERT ON accounts FOR EACH ROW EXECUTE FUNCTION report();
INSERT INTO accounts (id, region) VALUES (-3, 1), (-4, 1);
DROP TRIGGER early ON accounts;
DROP TRIGGER late ON accounts;
ALTER FOREIGN TABLE accounts ADD CHECK (owner <> 'nobody'), ALTER owner SET NOT NULL;
INSERT INTO accounts VALUES (30, 1, 'nobody', 0);
INSERT INTO accounts VALUES (30, 1, NULL, 0);
ALTER FOREIGN TABLE accounts ALTER owner DROP NOT NULL;

-- As a partition.
CREATE TABLE everything (LIKE accounts) PARTITION BY RANGE (region);
ALTER TABLE everything ATTACH PARTITION accounts FOR VALUES FROM (0) TO (20);
CREATE TABLE others PARTITION OF everything DEFAULT;
INSERT INTO everything VALUES (31, 1, 'remote', 0), (32, 99, 'local', 0);
SELECT tableoid::regclass, * FROM everything WHERE id IN (31, 32) ORDER BY id;
ALTER TABLE everything DETACH PARTITION accounts;

-- Read-only servers and tables.
ALTER SERVER bank OPTIONS (ADD updatable 'false');
INSERT INTO accounts VALUES (33, 1, NULL, 0);
ALTER FOREIGN TABLE accounts OPTIONS (ADD updatable 'true');
INSERT INTO accounts VALUES (33, 1, NULL, 0);
ALTER SERVER bank OPTIONS (DROP updatable);

-- A change on MySQL is noticed by the next write.
CALL test.on_shard('bank', 0, 'ALTER TABLE account_0 MODIFY balance decimal(8,1)');
INSERT INTO accounts VALUES (34, 1, NULL, 0.25);
CALL test.on_shard('bank', 0, 'ALTER TABLE account_0 ENGINE MyISAM');
INSERT INTO accounts VALUES (34, 1, NULL, 0);
SELECT count(*) FROM accounts WHERE id = 34;

-- A broadcast table, and values that MySQL makes up.
CALL test.on_shards('bank', $$
    CREATE TABLE region (id int AUTO_INCREMENT PRIMARY KEY, name varchar(10) UNIQUE,
        twice int AS (length(name) * 2)) $$);
CREATE FOREIGN TABLE regions (id int NOT NULL, name text, twice int)
SERVER bank OPTIONS (broadcast 'true');
INSERT INTO mysql_shard.routing_rule (logical_table, db_index, table_name)
VALUES ('regions', 0, 'region'), ('regions', 1, 'region');
INSERT INTO regions VALUES (0, 'north'), (1, 'south');
INSERT INTO regions VALUES (2, 'east') RETURNING *;
SELECT db, test.shard_rows('bank', db, 'SELECT * FROM region ORDER BY id')
FROM generate_series(0, 1) db;
INSERT INTO regions (name) VALUES ('west');
INSERT INTO regions VALUES (3, 'west', 8);
INSERT INTO regions VALUES (3, 'NORTH') ON CONFLICT DO NOTHING;

CREATE FOREIGN TABLE one_region (id int NOT NULL, name text, twice int) SERVER bank;
INSERT INTO mysql_shard.routing_rule (logical_table, db_index, table_name)
VALUES ('one_region', 1, 'region');
INSERT INTO one_region (name) VALUES ('west'), ('middle') RETURNING *;

-- DO NOTHING passes over duplicates and nothing else.
CALL test.on_shards('bank', $$
    CREATE TABLE child (id int PRIMARY KEY, parent int, small tinyint,
        FOREIGN KEY (parent) REFERENCES region (id)) $$);
CREATE FOREIGN TABLE children (id int, parent int, small int)
SERVER bank OPTIONS (db_key 'id', db_algorithm 'mod', db_count '2');
INSERT INTO mysql_shard.routing_rule (logical_table, db_index, table_name)
VALUES ('children', 0, 'child'), ('children', 1, 'child');
SELECT test.outcome(format('INSERT INTO children VALUES (%s, %s) ON CONFLICT DO NOTHING',
                           id, rest))
FROM generate_series(0, 1) id, unnest(ARRAY['99, 1', '1, 999', '1, 1', '1, 1']) rest
ORDER BY id;
INSERT INTO children SELECT n / 3, 1, 1 FROM generate_series(0, 8999) n
ON CONFLICT DO NOTHING;
