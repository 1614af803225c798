\set VERBOSITY terse
CALL test.create_fleet('site', 5);
CREATE SCHEMA copy;
CREATE TABLE copy.users AS
SELECT n * n::bigint AS id, 'user ' || n AS name, n % 10 AS score FROM generate_series(1, 2000) n;
CREATE FOREIGN TABLE users (id bigint NOT NULL, name text, score int)
SERVER site OPTIONS (table_key 'id', table_algorithm 'xxh64');
CALL test.on_shard('site', 0, $$
    CREATE TABLE user (id bigint PRIMARY KEY, name varchar(20), score int,
        unseen varchar(9) CHARACTER SET latin1, twice int AS (2 * score)) $$);
SELECT mysql_shard.add_ring('users', 'user', db_indexes => '{0,1,2,3}', sample_rows => 0);
SELECT count(*) FROM mysql_shard.create_shards('users', template => 'user');
INSERT INTO users TABLE copy.users;
SELECT count(*) FROM generate_series(0, 3) db,
    test.shard_rows('site', db, $$ UPDATE user SET unseen = 'é' $$);
CREATE VIEW sizes AS SELECT db_index, rows FROM mysql_shard.shard_sizes('users', exact => true);
CREATE VIEW verdict AS SELECT test.verdict('TABLE users'),
    ARRAY(SELECT problem FROM mysql_shard.check('users', sample_rows => 10000)
          WHERE problem <> 'table without rule') AS problems;
TABLE sizes;

-- A fifth node takes about a fifth of the rows, and no other row moves.
SELECT mysql_shard.create_draft('users');
SELECT mysql_shard.add_node('users_draft', 4);
SELECT * FROM mysql_shard.reshard_dry_run('users', 'users_draft');

-- Without dual writes the table takes none.  Queries are pushed down as ever.
CALL mysql_shard.reshard('users', 'users_draft', until => 'copy', chunk_rows => 300);
SELECT kind, state, rows_written FROM mysql_shard.jobs;
SELECT test.check('SELECT count(*) FROM users');
SELECT test.outcome(statement) FROM unnest(ARRAY[
    'INSERT INTO users VALUES (2)', 'UPDATE users SET score = 0', 'DELETE FROM users WHERE id = 1',
    'TRUNCATE users', 'ALTER TABLE users RENAME TO people', 'DROP FOREIGN TABLE users_draft',
    'ALTER TABLE users OPTIONS (ADD table_seed ''1'')', 'DELETE FROM mysql_shard.routing_rule',
    'SELECT mysql_shard.add_node(''users_draft'', 4, ''more'')', 'TABLE users_draft']) statement;

-- After the switch the old shards still hold the originals, which no query sees.
CALL mysql_shard.reshard('users', 'users_draft', until => 'switch');
SELECT sum(rows) FROM sizes;
TABLE verdict;
SELECT test.check('SELECT count(*), min(id) FROM users');
SELECT test.check('SELECT name FROM users ORDER BY score, id LIMIT 5 OFFSET 1500');
SELECT test.verdict(query) FROM unnest(ARRAY[
    'SELECT a.name FROM users a JOIN users b USING (id) WHERE b.score = 1',
    'SELECT FROM users LIMIT 2100', 'SELECT DISTINCT score FROM users',
    'SELECT * FROM (SELECT id FROM users ORDER BY id) u LIMIT 500',
    'SELECT score, sum(id) FROM (TABLE users UNION ALL TABLE users) u GROUP BY 1',
    'SELECT id FROM (TABLE users UNION ALL TABLE users) u ORDER BY id LIMIT 900',
    'SELECT count(*) FROM users JOIN generate_series(1, 3) score USING (score)',
    'SELECT name FROM users WHERE id IN (SELECT n * n FROM generate_series(1, 50) n)']) query;
SELECT * FROM mysql_shard.verify('copy.users', 'users');
ANALYZE users;
SELECT reltuples, n_distinct FROM pg_class, pg_stats
WHERE oid = 'users'::regclass AND (schemaname, tablename, attname) = ('public', 'users', 'id');
SELECT * FROM mysql_shard.reshard_dry_run('users', 'users_draft');
CALL mysql_shard.abandon_reshard('users');
CALL mysql_shard.reshard('users', 'users_draft', chunk_rows => 300);
TABLE sizes;
TABLE verdict;
SELECT test.shard_rows('site', 4, 'SELECT HEX(unseen), MAX(twice), COUNT(*) FROM user GROUP BY 1');
SELECT test.check('SELECT count(*) FROM users');

-- The same call again has nothing to do.
CALL mysql_shard.reshard('users', 'users_draft');

-- A node is removed under writes of every kind, both before and after the switch.
CREATE PROCEDURE write_both(n int) LANGUAGE plpgsql AS $$
DECLARE
    statement text;
BEGIN
    FOREACH statement IN ARRAY ARRAY[
        'INSERT INTO %s SELECT -n - 100 * $1, ''new'', $1 FROM generate_series(1, 50) n',
        'INSERT INTO %s SELECT -n - 100 * $1, ''newer'' FROM generate_series(51, 60) n RETURNING *',
        'UPDATE %s SET name = name || ''!'' WHERE score = $1',
        'UPDATE %s SET id = id + 10000000 WHERE id %% 50 = $1',
        'DELETE FROM %s WHERE id %% 31 = $1']
    LOOP
        EXECUTE format(statement, 'users') USING n;
        EXECUTE format(statement, 'copy.users') USING n;
    END LOOP;
END $$;
SELECT mysql_shard.remove_node('users_draft', 1);
CALL mysql_shard.reshard('users', 'users_draft', dual_write => true, until => 'copy');
CALL write_both(1);
BEGIN;
CALL write_both(2);
ROLLBACK;
CALL mysql_shard.batch_update('users', 'score = score + 1', 'score > 7', chunk_rows => 50);
UPDATE copy.users SET score = score + 1 WHERE score > 7;
TABLE verdict;

-- The writes have left the job nothing to catch up on.
SELECT rows_written AS copied FROM mysql_shard.jobs WHERE kind = 'reshard' \gset
CALL mysql_shard.reshard('users', 'users_draft', dual_write => true, until => 'switch');
SELECT rows_written - :copied AS caught_up FROM mysql_shard.jobs WHERE kind = 'reshard';
TABLE verdict;
CALL write_both(4);
CALL mysql_shard.reshard('users', 'users_draft', dual_write => true);
TABLE verdict;
SELECT test.shard_rows('site', 1, 'SELECT COUNT(*) FROM user');

-- Another count of databases, where each keeps some rows, loses some and gains some.
CALL test.on_shards('site', 'CREATE TABLE note (id int PRIMARY KEY, author int NOT NULL, body text)');
CREATE FOREIGN TABLE notes (id int NOT NULL, author int NOT NULL, body text)
SERVER site OPTIONS (db_key 'author', db_algorithm 'mod', db_count '2');
SELECT mysql_shard.add_rules('notes', 'note');
INSERT INTO notes SELECT n, n, 'first' FROM generate_series(1, 12) n;
CREATE VIEW placed AS
SELECT db, string_agg("row", ', ') AS rows FROM generate_series(0, 2) db,
    test.shard_rows('site', db, $$ SELECT CONCAT(id, ' ', body) FROM note ORDER BY id $$) "row"
GROUP BY db ORDER BY db;
SELECT mysql_shard.set_db_count(mysql_shard.create_draft('notes', 'Thirds'), 3);

-- Abandoning deletes the copies.
CALL mysql_shard.reshard('notes', 'thirds', dual_write => true, until => 'copy');
UPDATE notes SET author = 9 WHERE id = 4;
UPDATE notes SET author = 4 WHERE id = 4;
TABLE placed;
SELECT count(*) FROM notes;
CALL mysql_shard.abandon_reshard('notes');
TABLE placed;

-- What is written directly in MySQL is caught up on, before the switch and after it.
CALL mysql_shard.reshard('notes', 'thirds', until => 'copy');
CALL test.on_shard('site', 0, $$
    UPDATE note SET body = 'early' WHERE id = 2;
    DELETE FROM note WHERE id = 4;
    INSERT INTO note VALUES (14, 14, 'early') $$);

-- A copy that somebody has written is not overwritten, and stops the switch.
CALL test.on_shard('site', 2, $$ UPDATE note SET body = 'wrong' WHERE id = 5 $$);
CALL mysql_shard.reshard('notes', 'thirds');
CALL test.on_shard('site', 2, 'DELETE FROM note WHERE id = 5');
CALL mysql_shard.reshard('notes', 'thirds', until => 'switch');
CALL test.on_shard('site', 0, $$
    UPDATE note SET body = 'late' WHERE id IN (2, 8);
    DELETE FROM note WHERE id = 10;
    INSERT INTO note VALUES (16, 16, 'late') $$);
CALL test.on_shard('site', 2, $$ UPDATE note SET body = 'new' WHERE id IN (5, 8) $$);
CALL mysql_shard.reshard('notes', 'thirds');
CALL test.on_shard('site', 0, 'DELETE FROM note WHERE id = 8');
CALL mysql_shard.reshard('notes', 'thirds');
TABLE placed;

-- Two rows with one key cannot come into one table.
INSERT INTO notes VALUES (100, 0, 'one'), (100, 2, 'other');
SELECT mysql_shard.set_db_count('thirds', 2);
CALL mysql_shard.reshard('notes', 'thirds');
CALL mysql_shard.abandon_reshard('notes');
SELECT count(*) FROM notes;

-- A range is split.  Keys of several columns, and ids that MySQL gives.
CALL test.on_shard('site', 0, $$
    CREATE TABLE log_0 (id int AUTO_INCREMENT, kind varchar(9), day int, PRIMARY KEY (id, kind)) $$);
CREATE FOREIGN TABLE logs (id int, kind text, day int NOT NULL) SERVER site OPTIONS (table_key 'day');
SELECT mysql_shard.add_rules('logs', 'log_0', period_width => 100, db_indexes => '{0}');
INSERT INTO logs (kind, day) VALUES ('a,''b', 49), ('a,''b', 50);
SELECT mysql_shard.split_range(mysql_shard.create_draft('logs'), 50, 'log_1', db_index => 3);
CALL mysql_shard.reshard('logs', 'logs_draft', dual_write => true, until => 'copy');
INSERT INTO logs (kind, day) VALUES ('c', 1), ('d', 51), ('e', 52);
COPY logs FROM STDIN;
10	f	53
\.
UPDATE logs SET kind = upper(kind) WHERE day IN (50, 52);
SELECT test.shard_rows('site', 3, 'SELECT * FROM log_1 ORDER BY id');
CALL mysql_shard.reshard('logs', 'logs_draft');
SELECT test.shard_rows('site', 0, 'SELECT * FROM log_0 ORDER BY id');

-- From ranges to a hash, and on to another count of tables.
DELETE FROM mysql_shard.routing_rule WHERE logical_table = 'logs_draft'::regclass;
ALTER FOREIGN TABLE logs_draft OPTIONS (ADD table_algorithm 'mod');
SELECT mysql_shard.set_table_count('logs_draft', 2, 'part_${0..1}', 'round_robin');
CALL mysql_shard.reshard('logs', 'logs_draft');
SELECT mysql_shard.set_table_count('logs_draft', 4, 'part_${0..3}', 'round_robin');
CALL mysql_shard.reshard('logs', 'logs_draft');
SELECT db_index, table_name, rows FROM mysql_shard.shard_sizes('logs', exact => true);
SELECT count(*) FROM mysql_shard.moved_row;

-- A new shard must be empty, and store rows as they are.
CALL test.on_shard('site', 4, $$
    CREATE TABLE odd (id int, kind varchar(9), day int, PRIMARY KEY (id, kind));
    INSERT INTO odd VALUES (0, '', 0) $$);
UPDATE mysql_shard.routing_rule SET db_index = 4, table_name = 'odd'
WHERE logical_table = 'logs_draft'::regclass AND period_start = 3;
CALL mysql_shard.reshard('logs', 'logs_draft');
CALL test.on_shard('site', 4, 'DELETE FROM odd; ALTER TABLE odd ADD more int');
CALL mysql_shard.reshard('logs', 'logs_draft');
CALL test.on_shard('site', 4, $$
    ALTER TABLE odd DROP more;
    CREATE TRIGGER meddle BEFORE INSERT ON odd FOR EACH ROW SET NEW.day = NEW.day + 4 $$);
CALL mysql_shard.reshard('logs', 'logs_draft');
CALL mysql_shard.abandon_reshard('logs');

CALL mysql_shard.abandon_reshard('logs');
CALL mysql_shard.reshard('logs', 'notes');
CALL mysql_shard.reshard('logs_draft', 'logs');
CALL mysql_shard.reshard('logs', NULL);
CALL mysql_shard.reshard('logs', 'logs_draft', until => 'soon');
SELECT mysql_shard.create_draft('users', 'copy.later');
SELECT mysql_shard.add_node('users', 1);
SELECT mysql_shard.add_node('users_draft', 9);
SELECT mysql_shard.add_node('users_draft', 0);
SELECT mysql_shard.add_node('thirds', 4);
SELECT mysql_shard.remove_node('users_draft', 1);
SELECT mysql_shard.split_range('logs_draft', 0, 'other');
SELECT mysql_shard.set_db_count('logs_draft', 2);
CREATE ROLE regress_clerk;
GRANT ALL ON logs, logs_draft TO regress_clerk;
SET ROLE regress_clerk;
CALL mysql_shard.reshard('logs', 'logs_draft');
RESET ROLE;
DROP OWNED BY regress_clerk;
DROP ROLE regress_clerk;
