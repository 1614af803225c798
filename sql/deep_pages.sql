-- A deep page is found by keys and counts, and only its rows are fetched.
CALL test.create_fleet('paged', 2);

-- Ids follow the table ranges, and the first database has nine rows in ten.
CALL test.on_shards('paged', $$
    CREATE TABLE digit (d int);
    INSERT INTO digit VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
    CREATE TABLE post_0 (id int PRIMARY KEY, db int NOT NULL, score int, kind int,
                         written datetime, title varchar(20), ratio double, body text,
                         KEY (score), KEY (written));
    CREATE TABLE post_1 LIKE post_0;
    SET sql_mode = '';
    INSERT INTO post_0
    SELECT n, @db_index, IF(n % 7 = 0, NULL, CRC32(n) % 3000), NULLIF(CRC32(-n) % 4, 3),
           IF(n % 11 = 0, '0000-00-00', '2026-01-01' + INTERVAL CRC32(n) % 9000 MINUTE),
           CONCAT(ELT(1 + n % 4, 'a', 'B', 'b', 'b '), CRC32(n) % 100), CRC32(n) / 7e0,
           REPEAT('x', 500)
    FROM (SELECT a.d * 1000 + b.d * 100 + c.d * 10 + e.d AS n
          FROM digit a, digit b, digit c, digit e) numbers
    WHERE (n % 10 = 9) = @db_index;
    INSERT INTO post_1 SELECT * FROM post_0 WHERE id >= 4000;
    DELETE FROM post_0 WHERE id >= 4000;
    CREATE TABLE vote_0 AS SELECT id, db, digit.d AS voter FROM post_0 JOIN digit ON d < id % 3;
    CREATE TABLE vote_1 AS SELECT id, db, digit.d AS voter FROM post_1 JOIN digit ON d < id % 3;
    ALTER TABLE vote_0 ADD KEY (id);
    ALTER TABLE vote_1 ADD KEY (id);
$$);
CREATE FOREIGN TABLE post (id int NOT NULL, db int NOT NULL, score int, kind int, written timestamp,
                           title text COLLATE "C", ratio float8, body text)
SERVER paged OPTIONS (db_key 'db', db_algorithm 'mod', db_count '2', table_key 'id');
CREATE FOREIGN TABLE vote (id int NOT NULL, db int NOT NULL, voter int)
SERVER paged OPTIONS (db_key 'db', db_algorithm 'mod', db_count '2', table_key 'id');
INSERT INTO mysql_shard.routing_rule (logical_table, db_index, period_start, period_end, table_name)
SELECT name::regclass, db, first, last, name || suffix
FROM unnest('{post,vote}'::text[]) name, generate_series(0, 1) db,
     (VALUES (0, 3999, '_0'), (4000, 9999, '_1')) parts (first, last, suffix);
CREATE SCHEMA copy;
CREATE TABLE copy.post AS TABLE post;
CREATE TABLE copy.vote AS TABLE vote;
ANALYZE post, vote, copy.post, copy.vote;

-- The pivots are random, so numbers are masked.
CREATE FUNCTION plan(query text, options text DEFAULT 'ANALYZE false') RETURNS SETOF text
LANGUAGE plpgsql AS $$
DECLARE
    line text;
BEGIN
    FOR line IN EXECUTE format('EXPLAIN (VERBOSE, COSTS OFF, %s) %s', options, query) LOOP
        IF line ~ 'Offset|Remote SQL|Kept Local|Relations' THEN
            RETURN NEXT regexp_replace(trim(line), '(?<= )\d[\d.e-]*|(?<=_)\d', 'N', 'g');
        END IF;
    END LOOP;
END $$;

CREATE FUNCTION scan(query text) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT json) ' || query INTO plan;
    RETURN jsonb_path_query_first(plan, 'strict $.** ? (@."Node Type" == "Foreign Scan")');
END $$;

-- The offsets at which a page differs from the local copy's.
CREATE FUNCTION wrong_pages(query text, size text DEFAULT 'LIMIT 7') RETURNS int[]
LANGUAGE plpgsql AS $$
DECLARE
    skipped int;
    page text;
    ours text[];
    theirs text[];
    wrong int[] := '{}';
BEGIN
    FOREACH skipped IN ARRAY '{50, 1425, 3997, 7480, 8568, 9995, 10000, 50000}'::int[] LOOP
        page := format('SELECT ARRAY(SELECT p::text FROM (%s OFFSET %s %s) p)', query, skipped, size);
        EXECUTE page INTO ours;
        EXECUTE regexp_replace(page, '\m(post|vote|slice)\M', 'copy.\1', 'g') INTO theirs;
        IF ours <> theirs THEN
            wrong := wrong || skipped;
        END IF;
    END LOOP;
    RETURN wrong;
END $$;

-- What is sent
SELECT plan('SELECT id FROM post ORDER BY id LIMIT 5 OFFSET 999');
SELECT plan('SELECT id FROM post ORDER BY id LIMIT 5 OFFSET 1000');
SELECT plan('SELECT body FROM post ORDER BY id LIMIT 5 OFFSET 1000', 'ANALYZE');
SET mysql_shard.deep_page_offset = 50;
SELECT plan('SELECT body FROM post ORDER BY ratio DESC LIMIT 5 OFFSET 5000');
SELECT DISTINCT line FROM plan('SELECT body FROM post ORDER BY id LIMIT 5 OFFSET 5000', 'ANALYZE') line
WHERE line ~ 'COUNT' AND line !~ '>=';

-- What is moved
CREATE VIEW moved AS
SELECT s ->> 'Offset' AS "offset", (s -> 'Remote Rows')::int < 5000 AS few_rows,
       (s -> 'Remote Bytes')::int < 100000 AS few_bytes
FROM scan('SELECT * FROM post ORDER BY score, id LIMIT 5 OFFSET 7000') s;
TABLE moved;
SET mysql_shard.deep_page_offset = -1;
TABLE moved;
SET mysql_shard.deep_page_offset = 50;

-- Ties, NULLs, zero dates, directions, filters, expressions and joins
SELECT query, wrong_pages(query), scan(query || ' OFFSET 1425 LIMIT 7') ? 'Offset' AS searched
FROM (VALUES ('SELECT id, title FROM post ORDER BY id'),
             ('SELECT id, title FROM post ORDER BY score, id'),
             ('SELECT id FROM post ORDER BY score DESC, id'),
             ('SELECT id FROM post ORDER BY score NULLS FIRST, kind DESC NULLS LAST, id DESC'),
             ('SELECT id FROM post ORDER BY written, id'),
             ('SELECT id FROM post ORDER BY written DESC, id DESC'),
             ('SELECT id FROM post ORDER BY kind, title DESC, id'),
             ('SELECT id FROM post ORDER BY ratio, id'),
             ('SELECT id FROM post ORDER BY score % 10, written::date, -id'),
             ('SELECT id + 1 FROM post WHERE kind < 2 AND id > 100 ORDER BY score, id'),
             ('SELECT id FROM post WHERE db = 0 AND id >= 4000 ORDER BY title, id'),
             ('SELECT kind FROM post ORDER BY kind'),
             ('SELECT score FROM post ORDER BY score DESC'),
             ('SELECT id, voter FROM post JOIN vote USING (id, db) ORDER BY score, id, voter'),
             ('SELECT id, voter FROM post LEFT JOIN vote USING (id, db) ORDER BY voter, id')) queries (query);

-- Among many tables, each is asked for little more than its share of the sample.
DO $$
BEGIN
    FOR part IN 0 .. 9 LOOP
        CALL test.on_shards('paged', format(
            'CREATE TABLE slice_%s (id int PRIMARY KEY, db int, score int, KEY (score)) AS
             SELECT id, db, score FROM post_%s WHERE id DIV 1000 = %1$s', part, (part >= 4)::int));
    END LOOP;
END $$;
CREATE FOREIGN TABLE slice (id int NOT NULL, db int NOT NULL, score int)
SERVER paged OPTIONS (db_key 'db', db_algorithm 'mod', db_count '2', table_key 'id');
INSERT INTO mysql_shard.routing_rule (logical_table, db_index, period_start, period_end, table_name)
SELECT 'slice', db, part * 1000, part * 1000 + 999, 'slice_' || part
FROM generate_series(0, 1) db, generate_series(0, 9) part;
CREATE TABLE copy.slice AS TABLE slice;
ANALYZE slice;
EXPLAIN (VERBOSE, COSTS OFF) SELECT id FROM slice ORDER BY id OFFSET 1425 LIMIT 7;
SELECT query, wrong_pages(query), (scan(query || ' OFFSET 1425 LIMIT 7') -> 'Remote Rows')::int < 5000 AS few_rows
FROM (VALUES ('SELECT id FROM slice ORDER BY id'),
             ('SELECT id FROM slice ORDER BY score DESC, id')) queries (query);

-- Long pages, and pages without an end
SELECT size, wrong_pages('SELECT id FROM post ORDER BY score, id', size) AS distinct_keys,
       wrong_pages('SELECT kind FROM post ORDER BY kind', size) AS ties
FROM unnest(ARRAY['LIMIT 150', 'LIMIT 3000', 'LIMIT ALL', 'FETCH FIRST 3 ROWS WITH TIES']) size;

-- Under a LIMIT, MySQL reads one value of an index forwards though the order descends.
CALL test.on_shards('paged', 'ALTER TABLE post_1 ADD KEY (kind)');
SELECT wrong_pages('SELECT id FROM post WHERE kind IS NOT NULL ORDER BY kind DESC, id DESC');
SELECT (SELECT id FROM post WHERE kind IN (0, 1) ORDER BY kind DESC, id DESC LIMIT 1) AS ours,
       (SELECT max(id) FROM copy.post WHERE kind = 1) AS theirs;
SELECT (SELECT id FROM post WHERE (kind, id) > (1, 0) AND kind <= 1 ORDER BY kind DESC, id DESC LIMIT 1) AS ours;

-- Tied rows are not returned twice within a page.
SELECT count(DISTINCT id) FROM (SELECT id FROM post ORDER BY db LIMIT 150 OFFSET 3550) page;

-- Parameters decide at run time.
SET plan_cache_mode = force_generic_plan;
PREPARE page (bigint, bigint) AS SELECT id FROM post ORDER BY id OFFSET $1 LIMIT $2;
EXECUTE page (3999, 2);
EXECUTE page (3, 2);
EXECUTE page (NULL, 2);
EXECUTE page (9998, NULL);
EXECUTE page (9223372036854775807, 1);
EXECUTE page (-1, 2);
SELECT scan('EXECUTE page (3999, 2)') ->> 'Offset' AS deep, scan('EXECUTE page (3, 2)') ->> 'Offset' AS shallow;
RESET plan_cache_mode;
SELECT n, (SELECT id FROM post ORDER BY id DESC OFFSET n LIMIT 1) FROM unnest('{5000,0,9999,10000,10}'::int[]) n;

-- PostgreSQL skips the rows if it has to see them.
CREATE SEQUENCE counter;
SELECT id, nextval('counter') FROM post ORDER BY id OFFSET 5000 LIMIT 1;
SELECT plan($$SELECT nextval('counter') FROM post ORDER BY id OFFSET 5000 LIMIT 1$$);
SELECT id FROM post WHERE md5(id::text) <> to_char(id, '9') ORDER BY id OFFSET 5000 LIMIT 1;

-- A key that depends on the time zone would make statements of many megabytes.
SELECT line FROM plan($$SELECT id FROM post ORDER BY written::timestamptz OFFSET 5000 LIMIT 1$$) line
WHERE line !~ 'Remote SQL';
