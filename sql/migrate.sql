\set VERBOSITY terse
SET datestyle = ISO;
CALL test.create_accounts();
CALL test.create_fleet('old', 1);
CALL test.on_shards('old', $$
    CREATE TABLE account (id bigint PRIMARY KEY, region int NOT NULL, owner varchar(10),
        balance decimal(8,2) NOT NULL) $$);
CREATE FOREIGN TABLE legacy (id bigint NOT NULL, region int NOT NULL, owner varchar(10),
    balance numeric(8,2)) SERVER old;
SELECT mysql_shard.add_rules('legacy', 'account');
INSERT INTO legacy SELECT n * n * n, n % 20, 'owner ' || n, n FROM generate_series(1, 100) n;
CREATE VIEW differences AS SELECT * FROM mysql_shard.verify('legacy', 'accounts', chunk_rows => 40);
CREATE VIEW unequal AS
SELECT 'source' AS side, * FROM (TABLE legacy EXCEPT ALL TABLE accounts) s UNION ALL
SELECT 'target', * FROM (TABLE accounts EXCEPT ALL TABLE legacy) t ORDER BY id, side;

-- The first run writes every row, and the second none.
TABLE differences;
CALL mysql_shard.migrate('legacy', 'accounts', chunk_rows => 40);
SELECT kind, logical_table, other_table, state, chunks_done, chunks, rows_done, rows_written
FROM mysql_shard.jobs;
CALL mysql_shard.migrate('legacy', 'accounts', chunk_rows => 40);
TABLE differences;
TABLE unequal;

-- The shards follow what the source has added, changed, moved and deleted.
INSERT INTO legacy VALUES (-1, 1, NULL, 0), (2000000, 1, '', 0);
UPDATE legacy SET owner = upper(owner) WHERE id = 8;
UPDATE legacy SET owner = owner || ' ' WHERE id = 27;
UPDATE legacy SET region = 19 WHERE id = 64;
DELETE FROM legacy WHERE id = 1000000;
TABLE differences;
CALL mysql_shard.migrate('legacy', 'accounts');
TABLE unequal;

-- Only ranges with a changed row are looked at.
UPDATE legacy SET balance = 1000 WHERE id = 8;
CALL mysql_shard.migrate('legacy', 'accounts', changed => 'balance >= 1000');
SELECT rows_done FROM mysql_shard.jobs;

-- What others wrote on the shards is overwritten only if they are known not to be in use.
CALL test.on_shard('bank', 0, $$
    UPDATE account_0 SET balance = 0 WHERE id = 8;
    DELETE FROM account_0 WHERE id = 216;
    INSERT INTO account_0 VALUES (100000, 1, 'stray', 0), (125, 5, 'owner 5', 5) $$);
TABLE differences;
CALL mysql_shard.migrate('legacy', 'accounts');
TABLE unequal;
CALL mysql_shard.migrate('legacy', 'accounts', cut_over => false);
TABLE differences;

-- After cut-over the application's inserts, updates and deletes all stand.
INSERT INTO accounts VALUES (2, 1, 'new', 0), (3, 1, 'new', 0);
UPDATE accounts SET owner = 'new' WHERE id IN (8, 27);
DELETE FROM accounts WHERE id IN (64, 125);
INSERT INTO legacy VALUES (3, 1, 'late', 0), (4, 1, 'late', 0);
UPDATE legacy SET owner = 'late' WHERE id IN (8, 64, 216);
DELETE FROM legacy WHERE id IN (27, 343);
CALL mysql_shard.migrate('legacy', 'accounts', cut_over => true);
CALL mysql_shard.migrate('legacy', 'accounts');
SELECT * FROM accounts WHERE id BETWEEN 2 AND 343 ORDER BY id;

-- Also where the source has given the same rows another sharding key.
UPDATE accounts SET owner = 'new' WHERE id IN (512, 729);
DELETE FROM accounts WHERE id = 1000;
UPDATE legacy SET region = CASE id WHEN 512 THEN 0 ELSE 19 END WHERE id IN (512, 729, 1000, 1331);
CALL mysql_shard.migrate('legacy', 'accounts');
CALL mysql_shard.migrate('legacy', 'accounts');
SELECT * FROM accounts WHERE id BETWEEN 512 AND 1331 ORDER BY id;
CALL mysql_shard.migrate('legacy', 'accounts', cut_over => false);

-- A local source, with a text key and other types than the target's; days that differ.
CREATE TABLE visits ("Page" text, at timestamptz, share numeric, agent jsonb);
INSERT INTO visits
SELECT page || n, timestamptz '2026-03-01 12:00' + n * interval '1 day', n / 3.0,
       jsonb_build_object('n', n)
FROM generate_series(1, 5) n, unnest('{a, A, é, "'' "}'::text[]) page;
CREATE FOREIGN TABLE hits (at timestamptz, "Page" varchar(9), agent jsonb, share numeric(4,2))
SERVER bank OPTIONS (db_key 'Page', db_algorithm 'crc32', db_count '2');
INSERT INTO mysql_shard.routing_rule (logical_table, db_index, table_name)
VALUES ('hits', 0, 'hit'), ('hits', 1, 'hit');
SELECT count(*) FROM mysql_shard.create_shards('hits');
CALL mysql_shard.migrate('visits', 'hits');
CALL mysql_shard.migrate('visits', 'hits', key => ' PAGE ', chunk_rows => 7);
UPDATE visits SET share = 9 WHERE "Page" IN ('a2', 'A2', 'é4');
SELECT * FROM mysql_shard.verify('visits', 'hits', by_day => 'AT', key => 'page');
CALL test.on_shards('bank', 'ALTER TABLE hit ADD PRIMARY KEY (Page)');
CALL mysql_shard.migrate('visits', 'hits');
SELECT * FROM mysql_shard.verify('visits', 'hits');

-- A row that does not fit stops the job, which goes on once that is mended.
INSERT INTO visits VALUES ('much too long');
CALL mysql_shard.migrate('visits', 'hits', key => 'page');
SELECT state, last_error FROM mysql_shard.jobs WHERE logical_table = 'hits'::regclass;
UPDATE visits SET "Page" = 'short' WHERE at IS NULL;
CALL mysql_shard.migrate('visits', 'hits', key => 'page');

-- Unique values pass to earlier rows: within a range, between two, and to a new one.
CALL test.on_shard('bank', 1, 'CREATE TABLE member (id int PRIMARY KEY, name char(3) UNIQUE)');
CREATE FOREIGN TABLE members (id int, name text) SERVER bank;
SELECT mysql_shard.add_rules('members', 'member', db_indexes => '{1}');
CREATE TABLE people AS SELECT id, id::text AS name FROM generate_series(1, 9) id;
CALL mysql_shard.migrate('people', 'members', chunk_rows => 5);
UPDATE people SET name = CASE id WHEN 1 THEN '2' WHEN 2 THEN '8' ELSE name || '!' END WHERE id <> 4;
INSERT INTO people VALUES (0, '9');
CALL mysql_shard.migrate('people', 'members', cut_over => true);
SELECT * FROM mysql_shard.verify('people', 'members');

-- One that the application has taken holds up no other row, and is not forgotten.
INSERT INTO members VALUES (50, 'a'), (51, 'b');
UPDATE people SET name = 'a' WHERE id = 1;
INSERT INTO people VALUES (10, 'b'), (11, 'c');
\set VERBOSITY sqlstate
CALL mysql_shard.migrate('people', 'members');
\set VERBOSITY terse
(TABLE people EXCEPT TABLE members) ORDER BY id;
UPDATE members SET name = name || '2' WHERE id >= 50;
CALL mysql_shard.migrate('people', 'members', changed => 'false');
TABLE people EXCEPT TABLE members;
INSERT INTO people VALUES (11, 'd');
CALL mysql_shard.migrate('people', 'members');
DROP TABLE people;

-- Rows that no index tells apart make at most 64 ranges.
CALL test.on_shards('old', $$
    CREATE TABLE token (id char(32) PRIMARY KEY, one int NOT NULL, n int NOT NULL, m int NOT NULL,
        KEY (one), KEY (n)) $$);
CREATE FOREIGN TABLE old_tokens (id text, one int, n int, m int) SERVER old;
SELECT mysql_shard.add_rules('old_tokens', 'token');
INSERT INTO old_tokens SELECT md5(n::text), 1, n, n FROM generate_series(1, 200) n;
ALTER FOREIGN TABLE old_tokens ALTER id TYPE uuid;
CREATE FOREIGN TABLE tokens (id uuid, one int, n int, m int) SERVER bank;
INSERT INTO mysql_shard.routing_rule (logical_table, db_index, table_name)
VALUES ('tokens', 0, 'token');
SELECT count(*) FROM mysql_shard.create_shards('tokens', '{id}');
SELECT key, count(*) AS cuts FROM unnest(ARRAY['id', 'm', 'n', 'n, id', 'one, id']) key,
    mysql_shard._cuts(mysql_shard._pair('old_tokens', 'tokens', key), NULL, 1)
GROUP BY key ORDER BY key;

-- Views and triggers have the caller's search_path.
CREATE TABLE audit AS SELECT 0 AS rows;
CREATE FUNCTION audited() RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN count(*) FROM audit; END';
CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql
AS 'BEGIN UPDATE audit SET rows = rows + 1; RETURN NULL; END';
CREATE TRIGGER audit AFTER INSERT OR UPDATE ON tokens FOR EACH ROW EXECUTE FUNCTION audit();
CREATE VIEW some_tokens AS SELECT * FROM old_tokens WHERE n <= 2 * audited();
CALL mysql_shard.migrate('some_tokens', 'tokens');
UPDATE old_tokens SET m = 0 WHERE n = 1;
CALL mysql_shard.migrate('some_tokens', 'tokens');
SELECT * FROM mysql_shard.verify('some_tokens', 'tokens');
TABLE audit;

-- But nothing on it can stand in for PostgreSQL's own functions.
CREATE SCHEMA hostile;
CREATE FUNCTION hostile.cardinality(anyarray) RETURNS int LANGUAGE plpgsql AS 'BEGIN RAISE ''called''; END';
CREATE FUNCTION hostile.unnest(anyarray) RETURNS SETOF anyelement LANGUAGE plpgsql AS 'BEGIN RAISE ''called''; END';
SET search_path = hostile, pg_catalog, public;
UPDATE old_tokens SET m = 1 WHERE n = 1;
SELECT different FROM mysql_shard.verify('some_tokens', 'tokens');
CALL mysql_shard.migrate('some_tokens', 'tokens');
RESET search_path;

CREATE VIEW untyped AS SELECT id::text FROM old_tokens;
CALL mysql_shard.migrate('untyped', 'tokens');
CREATE VIEW numbered AS SELECT n AS "Page" FROM old_tokens;
CALL mysql_shard.migrate('numbered', 'hits');
SELECT * FROM mysql_shard.verify('old_tokens', 'tokens', by_day => 'n');
CALL mysql_shard.migrate('visits', 'accounts');
CALL mysql_shard.migrate('accounts', 'accounts');
CALL mysql_shard.migrate('hits', 'visits');
CALL mysql_shard.migrate('legacy', 'accounts', chunk_rows => 0);
CALL mysql_shard.migrate('legacy', 'accounts', changed => 'true) OR (true');
BEGIN;
CALL mysql_shard.migrate('legacy', 'accounts');
ROLLBACK;
DROP TABLE visits;
SELECT other_table FROM mysql_shard.jobs ORDER BY id;
