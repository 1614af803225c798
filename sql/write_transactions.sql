\set VERBOSITY terse
CALL test.create_accounts();
CREATE VIEW ids AS SELECT array_agg(id ORDER BY id) FROM accounts;
CREATE VIEW decisions AS SELECT count(*) AS decisions FROM mysql_shard.xa_decision;

-- A transaction reads its own writes, which nobody else sees.
BEGIN;
INSERT INTO accounts VALUES (1, 1, NULL, 0), (2, 1, NULL, 0);
TABLE ids;
TABLE stored;
ROLLBACK;
TABLE ids;

-- Savepoints, nested, released and used again.
BEGIN;
INSERT INTO accounts VALUES (1, 1, NULL, 0);
SAVEPOINT a;
SAVEPOINT b;
INSERT INTO accounts VALUES (2, 1, NULL, 0), (3, 1, NULL, 0);
RELEASE b;
SAVEPOINT c;
INSERT INTO accounts VALUES (4, 1, NULL, 0), (5, 1, NULL, 0);
ROLLBACK TO c;
TABLE ids;
INSERT INTO accounts VALUES (6, 1, NULL, 0), (7, 1, NULL, 0);
ROLLBACK TO a;
TABLE ids;
INSERT INTO accounts VALUES (8, 1, NULL, 0), (9, 1, NULL, 0);

-- A statement that fails on one shard is undone on all.
SELECT test.outcome('INSERT INTO accounts VALUES (10, 1, NULL, 0), (11, 11, NULL, 0), '
                    '(1, 1, NULL, 0)');
COMMIT;
TABLE stored;

-- Only several servers, or a local change, call for two phases.
TABLE decisions;
INSERT INTO accounts VALUES (12, 1, NULL, 0), (14, 11, NULL, 0);
TABLE decisions;
CREATE TABLE journal (id int UNIQUE DEFERRABLE INITIALLY DEFERRED);
WITH new AS (INSERT INTO accounts VALUES (16, 1, NULL, 0) RETURNING id)
INSERT INTO journal TABLE new;
TABLE decisions;

-- A local failure at COMMIT undoes the shards' part.
BEGIN;
INSERT INTO accounts VALUES (17, 1, NULL, 0), (18, 1, NULL, 0);
INSERT INTO journal VALUES (16);
COMMIT;
BEGIN;
INSERT INTO accounts VALUES (17, 1, NULL, 0);
PREPARE TRANSACTION 'refused';
TABLE ids;
TABLE mysql_shard.in_doubt;
SELECT mysql_shard.resolve();

-- A statement, or a cursor, does not see what is written after it begins.
BEGIN;
DECLARE before CURSOR FOR TABLE ids;
WITH new AS (INSERT INTO accounts VALUES (19, 1, NULL, 0) RETURNING id)
SELECT id, (SELECT count(*) FROM accounts WHERE accounts.id = new.id) FROM new;
FETCH before;
ROLLBACK;

-- Where MySQL cannot hide such writes, the statement is refused.
WITH old AS (DELETE FROM accounts WHERE id > 20)
INSERT INTO accounts VALUES (21, 1, NULL, 0);
BEGIN;
INSERT INTO accounts VALUES (21, 1, NULL, 0);
SELECT test.outcome($$WITH new AS (INSERT INTO accounts VALUES (23, 1, NULL, 0) RETURNING id)
                      SELECT (SELECT count(*) FROM accounts WHERE id = new.id) FROM new$$);
DECLARE begun CURSOR FOR SELECT id FROM accounts WHERE id IN (9, 21) ORDER BY id;
DECLARE unread CURSOR FOR TABLE ids;
FETCH begun;
DELETE FROM accounts WHERE id = 21;
FETCH begun;
FETCH unread;
ROLLBACK;

-- It is the same under another name for the physical table.
CREATE FOREIGN TABLE alias (id bigint) SERVER bank;
INSERT INTO mysql_shard.routing_rule (logical_table, db_index, table_name)
VALUES ('alias', 1, 'account_0');
BEGIN;
INSERT INTO accounts VALUES (23, 1, NULL, 0);
DECLARE unread CURSOR FOR TABLE alias;
DELETE FROM accounts WHERE id = 23;
FETCH unread;
ROLLBACK;

-- Another user mapping would miss the writes, so it may read only other tables.
CREATE ROLE regress_viewer SUPERUSER;
CREATE USER MAPPING FOR regress_viewer SERVER bank
OPTIONS (user 'app', password 'app-secret');
CREATE VIEW viewed AS TABLE accounts;
ALTER VIEW viewed OWNER TO regress_viewer;
BEGIN;
INSERT INTO accounts SELECT 23, 1, NULL, count(*) FROM viewed RETURNING balance;
SELECT condition, test.outcome('SELECT FROM viewed WHERE ' || condition)
FROM unnest(ARRAY['id = 23', 'id = 8', 'region = 11']) condition;
SELECT test.outcome('DELETE FROM viewed');
ALTER VIEW viewed SET (security_invoker);
SELECT id FROM viewed WHERE id = 23;
ROLLBACK;
DROP OWNED BY regress_viewer;
DROP ROLE regress_viewer;

-- A volatile function sees the statement's earlier rows, and a stable one none.
CREATE FUNCTION top() RETURNS bigint LANGUAGE plpgsql
AS 'BEGIN RETURN (SELECT max(id) FROM accounts); END';
BEGIN;
INSERT INTO accounts SELECT top() + 1, 1, NULL, 0 FROM generate_series(1, 3);
ALTER FOREIGN TABLE accounts ALTER id SET DEFAULT top() + 1;
COPY accounts (region) FROM STDIN;
1
1
\.
TABLE ids;
ALTER FUNCTION top STABLE;
INSERT INTO accounts SELECT top() + n, 1, NULL, 0 FROM generate_series(1, 3) n RETURNING id;
ROLLBACK;

-- READ COMMITTED goes on seeing others' commits; REPEATABLE READ keeps its snapshot.
BEGIN;
INSERT INTO accounts VALUES (20, 1, NULL, 0);
TABLE ids;
CALL test.on_shard('bank', 0, 'INSERT INTO account_0 VALUES (22, 1, NULL, 0)');
TABLE ids;
ROLLBACK;
BEGIN ISOLATION LEVEL REPEATABLE READ;
SAVEPOINT a;
TABLE ids;
INSERT INTO accounts VALUES (2, 1, NULL, 0);
ROLLBACK TO a;
CALL test.on_shard('bank', 0, 'INSERT INTO account_0 VALUES (24, 1, NULL, 0)');
INSERT INTO accounts VALUES (20, 1, NULL, 0);
TABLE ids;
COMMIT;
TABLE ids;

-- One connection to each server is enough.
ALTER SERVER bank OPTIONS (max_connections '1');
INSERT INTO accounts SELECT id + 101, region, owner, balance FROM accounts;
SELECT count(*) FROM stored;

-- Procedures commit as they go.
DO $$
BEGIN
    FOR n IN 0 .. 3 LOOP
        INSERT INTO accounts VALUES (200 + 2 * n, 1, NULL, 0), (201 + 2 * n, 1, NULL, 0);
        IF n % 2 = 0 THEN COMMIT; ELSE ROLLBACK; END IF;
    END LOOP;
END $$;
SELECT array_agg(id ORDER BY id) FROM accounts WHERE id >= 200;
