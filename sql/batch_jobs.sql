\set VERBOSITY terse
CALL test.create_accounts();
INSERT INTO accounts
SELECT n * 1000000007::bigint, abs(n) % 20, 'owner ' || n % 7, n
FROM generate_series(-100, 199) n;
CREATE TABLE copy AS TABLE accounts;
CREATE VIEW unequal AS
(TABLE copy EXCEPT ALL TABLE accounts) UNION ALL (TABLE accounts EXCEPT ALL TABLE copy);

-- Each row is changed once, although it still passes the filter afterwards.
CALL mysql_shard.batch_update('accounts', 'balance = balance + 1', 'balance > 0', chunk_rows => 10);
UPDATE copy SET balance = balance + 1 WHERE balance > 0;
SELECT kind, state, chunks_done, chunks, rows_done, rows_written FROM mysql_shard.jobs;

-- Likewise with what MySQL cannot compute, a subquery, and a filter that prunes.
CREATE FUNCTION is_odd(n numeric) RETURNS boolean LANGUAGE plpgsql AS 'BEGIN RETURN n % 2 = 1; END';
CREATE TABLE closed AS SELECT 'owner 3' AS name;
CALL mysql_shard.batch_update('accounts', 'Owner = reverse(initcap(owner)) -- why',
    'is_odd(balance) AND region < 10 -- odd', chunk_rows => 20);
UPDATE copy SET owner = reverse(initcap(owner)) WHERE is_odd(balance) AND region < 10;
CALL mysql_shard.batch_delete('accounts', 'owner IN (TABLE closed) OR id < 0', chunk_rows => 20);
DELETE FROM copy WHERE owner IN (TABLE closed) OR id < 0;
TABLE unequal;

-- A function's changes commit with its chunk, which is tried again if it fails.
CREATE TABLE seen (id bigint PRIMARY KEY, size int);
CREATE SEQUENCE calls;
CREATE FUNCTION charge(batch accounts[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO seen SELECT id, cardinality(batch) FROM unnest(batch);
    UPDATE accounts SET balance = balance - 5 WHERE id = ANY (ARRAY(SELECT id FROM unnest(batch)));
    IF nextval('calls') IN (2, 3, 6) THEN
        RAISE 'not now';
    END IF;
END $$;
CALL mysql_shard.batch_call('accounts', 'charge', chunk_rows => 20);
UPDATE copy SET balance = balance - 5;
SELECT count(*) = (SELECT count(*) FROM copy) AS all_seen, max(size) FROM seen;
TABLE unequal;

-- A failed job goes on where it stopped.
CREATE TABLE divisor AS SELECT 0 AS n;
CREATE FUNCTION share(whole numeric) RETURNS numeric LANGUAGE plpgsql AS $$
BEGIN
    RETURN CASE WHEN whole < 150 THEN whole ELSE whole / (TABLE divisor) END;
END $$;
CALL mysql_shard.batch_update('accounts', 'balance = share(balance) - 200', 'true', chunk_rows => 10);
SELECT state, rows_done > 0 AS begun, last_error FROM mysql_shard.jobs WHERE state <> 'done';
UPDATE divisor SET n = 1;
CALL mysql_shard.run_job(5);
UPDATE copy SET balance = balance - 200;
TABLE unequal;

-- Keys of several columns, in MySQL's own order, that the foreign table lacks.
CALL test.on_shards('bank', $$
    CREATE TABLE tag (kind enum('z', 'a'), name varchar(9), day date, n int,
        PRIMARY KEY (kind, name, day));
    INSERT INTO tag SELECT k, s, d, 0 FROM (SELECT 'z' k UNION SELECT 'a') a,
        (SELECT 'a,''' s UNION SELECT 'B' UNION SELECT 'c') b,
        (SELECT '2026-01-01' d UNION SELECT '2026-01-02') c $$);
CREATE FOREIGN TABLE tags (n int) SERVER bank OPTIONS (broadcast 'true');
SELECT mysql_shard.add_rules('tags', 'tag');
CALL mysql_shard.batch_update('tags', 'n = n + 1', 'true', chunk_rows => 5);
SELECT test.shard_rows('bank', db, 'SELECT n, count(*) FROM tag GROUP BY n')
FROM generate_series(0, 1) db;

-- Many such keys go as a list of rows.
CALL test.on_shard('bank', 1, $$
    CREATE TABLE mixed (kind enum('z', 'a'), name varchar(9) CHARACTER SET latin1,
        at timestamp(3), span time, flags bit(3), code binary(2), weight float, year year,
        big bigint unsigned, price decimal(30,9), n int,
        PRIMARY KEY (kind, name, at, span, flags, code, weight, year, big, price));
    INSERT INTO mixed WITH RECURSIVE s (n) AS (SELECT 1 UNION SELECT n + 1 FROM s WHERE n < 200)
    SELECT 1 + n % 2, ELT(1 + n % 3, 'é', 'B', ''), FROM_UNIXTIME(1e9 + n % 2 / 8),
        SEC_TO_TIME(-n % 2), n % 2, 'a', n % 2 / 3, 2000 * (n % 2),
        18446744073709551615 - n % 5, 100000000000000000000 + n * 0.000000001, 0 FROM s $$);
CREATE FOREIGN TABLE mixed (n int) SERVER bank;
SELECT mysql_shard.add_rules('mixed', 'mixed', db_indexes => '{1}');
CALL mysql_shard.batch_update('mixed', 'n = n + 1', 'true', chunk_rows => 60);
SELECT n, count(*) FROM mixed GROUP BY n;

CALL mysql_shard.batch_update('accounts', 'region = 1', 'true');
CALL mysql_shard.batch_update('accounts', 'owner = NULL WHERE id = 1', 'true');
CALL mysql_shard.batch_delete('accounts', 'false; DELETE FROM copy');
CALL mysql_shard.batch_delete('accounts', 'ballance = 0');
CALL mysql_shard.batch_delete('accounts', NULL);
CALL mysql_shard.batch_delete('accounts', '');
CALL mysql_shard.batch_delete('copy', 'true');
CALL mysql_shard.batch_delete('accounts', 'true', max_rate => 0);
CALL mysql_shard.batch_call('accounts', 'is_odd');
CALL mysql_shard.run_job(99);

-- A job is its owner's, and needs the privileges that its statement would.
CREATE ROLE regress_clerk;
GRANT SELECT ON accounts TO regress_clerk;
SET ROLE regress_clerk;
SELECT count(*) FROM mysql_shard.jobs;
CALL mysql_shard.batch_delete('accounts', 'true');
SELECT id AS theirs FROM mysql_shard.jobs \gset
RESET ROLE;
CALL mysql_shard.run_job(:theirs);
SELECT mysql_shard.drop_job(:theirs);
DROP OWNED BY regress_clerk;
DROP ROLE regress_clerk;
TABLE unequal;
