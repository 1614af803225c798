-- Copies a table into the shards, range by range.
--
-- Each range remembers a digest of every row that the source had when it was last copied.
-- A row on the shards with such a digest is the migration's own, and follows the source.
-- Any other was written by somebody else.

CREATE FUNCTION mysql_shard._begin_migration(source regclass, target regclass, cut_over boolean,
    changed text, key text, chunk_rows integer, max_rate double precision, settings jsonb)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    pair mysql_shard._pairing := mysql_shard._pair(source, target, key);
    migration mysql_shard.job :=
        mysql_shard._open_job('migrate', target, source, '{}', chunk_rows, max_rate);
    was mysql_shard._pairing :=
        jsonb_populate_record(NULL::mysql_shard._pairing, migration.memo -> 'pair');
    shared record;
BEGIN
    IF (migration.memo -> 'cut_over')::boolean THEN
        IF NOT cut_over THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = format('the application has been cut over to %s', target),
                DETAIL = 'Making it equal to the source would undo what was written since.',
                HINT = format('To do that all the same, call mysql_shard.drop_job(%s) first.',
                              migration.id);
        END IF;
        cut_over := true;
    END IF;
    IF (was.columns, was.key, was.identity) <> (pair.columns, pair.key, pair.identity) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'the columns or the key differ from those of the last run',
            HINT = format('To start afresh, call mysql_shard.drop_job(%s).', migration.id);
    END IF;
    SELECT s.dbname, a.table_name INTO shared
    FROM mysql_shard.routing_rule a JOIN mysql_shard.shard_db s USING (server, db_index),
         mysql_shard.routing_rule b JOIN mysql_shard.shard_db t USING (server, db_index)
    WHERE a.logical_table = source AND b.logical_table = target AND a.table_name = b.table_name
      AND (lower(s.host), s.port, s.dbname) = (lower(t.host), t.port, t.dbname) LIMIT 1;
    IF FOUND THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s.%s is part of both source and target', shared.dbname,
                             shared.table_name),
            HINT = 'To move rows among a table''s own shards, use mysql_shard.reshard().';
    END IF;

    -- Ranges that were done on other terms are to be done again.
    IF (migration.memo -> 'cut_over')::boolean IS DISTINCT FROM cut_over
       OR migration.memo ->> 'changed' IS DISTINCT FROM changed THEN
        PERFORM FROM mysql_shard.job WHERE id = migration.id FOR UPDATE;
        UPDATE mysql_shard.job SET phase = 'plan', rows_kept = 0 WHERE id = migration.id;
    END IF;
    PERFORM mysql_shard._note(migration.id, jsonb_build_object(
        'pair', to_jsonb(pair) - '{source, target}'::text[], 'cut_over', cut_over,
        'changed', changed, 'settings', settings, 'warning', NULL));
    RETURN migration.id;
END $$;

CREATE FUNCTION mysql_shard._pair_of(job mysql_shard.job) RETURNS mysql_shard._pairing
LANGUAGE sql STABLE
RETURN jsonb_populate_record(
    ROW((job).other_table, (job).logical_table, NULL, NULL, NULL, NULL)::mysql_shard._pairing,
    (job).memo -> 'pair');

-- A unique value that has passed from one row to another in the source is free once the
-- first is written.  So ranges that met such a value get further turns, after the others.
CREATE FUNCTION mysql_shard._repeat_ranges(migration mysql_shard.job, error text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    turn integer := coalesce((migration.memo -> 'turn')::integer, 1);
BEGIN
    IF turn < 4 THEN
        WITH again AS (UPDATE mysql_shard.job_chunk SET done = false
                       WHERE job = migration.id AND obstacle IS NOT NULL RETURNING number)
        UPDATE mysql_shard.job SET chunks_done = chunks_done - (SELECT count(*) FROM again)
        WHERE id = migration.id;
        PERFORM mysql_shard._note(migration.id, jsonb_build_object('turn', turn + 1));
    ELSE
        UPDATE mysql_shard.job SET phase = 'plan', rows_kept = 0 WHERE id = migration.id;
        PERFORM mysql_shard._set_state(migration.id, 'failed', error);
        PERFORM mysql_shard._note(migration.id, jsonb_build_object('remedy',
            'The other rows are copied. Give one of the two rows another value.'));
    END IF;
END $$;

CREATE FUNCTION mysql_shard._migrate_next_phase(migration mysql_shard.job) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    error text := (SELECT min(obstacle) FROM mysql_shard.job_chunk WHERE job = migration.id);
    tail mysql_shard.job_chunk;
BEGIN
    IF migration.phase <> 'plan' AND error IS NOT NULL THEN
        PERFORM mysql_shard._repeat_ranges(migration, error);
        RETURN;
    ELSIF migration.phase <> 'plan' THEN
        PERFORM mysql_shard._set_state(migration.id, 'done');
        PERFORM mysql_shard._note(migration.id, jsonb_build_object(
            'warning', format('rows that were written on the shards, differ from the source and '
                              'were kept: %s', migration.rows_kept),
            'remedy', 'If the application does not write to the shards yet, repair them with '
                      'cut_over => false.'))
        WHERE migration.rows_kept > 0 AND NOT migration.memo ? 'cut_over';
        RETURN;
    END IF;

    PERFORM mysql_shard._note(migration.id, '{"turn": null, "remedy": null}');
    PERFORM mysql_shard._adopt_settings(migration.memo -> 'settings');

    -- Earlier ranges stay as they are.  The last is cut up, and each piece inherits its digests.
    DELETE FROM mysql_shard.job_chunk WHERE job = migration.id AND last_key IS NULL
    RETURNING * INTO tail;
    INSERT INTO mysql_shard.job_chunk
        (job, number, after_key, last_key, key_digests, row_digests, obstacle)
    SELECT migration.id, coalesce(tail.number, 1) + row_number() OVER w - 1,
           lag(last_key, 1, tail.after_key) OVER w, last_key, tail.key_digests, tail.row_digests,
           tail.obstacle
    FROM (SELECT * FROM mysql_shard._cuts(mysql_shard._pair_of(migration), tail.after_key,
                                          migration.chunk_rows) WITH ORDINALITY
          UNION ALL SELECT NULL, NULL) cut
    WINDOW w AS (ORDER BY ordinality);
    PERFORM mysql_shard._begin_phase(migration.id, 'copy');
END $$;

-- For a range of which the shards have nothing.  The rows are not stored on their way,
-- as that would slow the copy.  Returns null if a unique value is taken.
CREATE FUNCTION mysql_shard._fill_range(pair mysql_shard._pairing, condition text,
    chunk mysql_shard.job_chunk)
RETURNS mysql_shard._work LANGUAGE plpgsql AS $$
DECLARE
    rows bigint;
BEGIN
    PERFORM mysql_shard._noted_digests(false), mysql_shard._noted_digests(true);
    EXECUTE format('INSERT INTO %s (%s) SELECT mysql_shard._note_digests(%I, %s, %s)%s FROM %s r WHERE %s',
        pair.target, mysql_shard._each(pair.columns), pair.columns[1],
        mysql_shard._digest_sql(pair.target, pair.key), mysql_shard._digest_sql(pair.target, pair.columns),
        ', ' || mysql_shard._each(pair.columns[2:]), pair.source, condition);
    GET DIAGNOSTICS rows = ROW_COUNT;
    UPDATE mysql_shard.job_chunk
    SET done = true, key_digests = mysql_shard._noted_digests(false),
        row_digests = mysql_shard._noted_digests(true)
    WHERE (job, number) = (chunk.job, chunk.number);
    RETURN ROW(1, rows, rows, 0::bigint);
EXCEPTION WHEN unique_violation THEN
    RETURN NULL;
END $$;

CREATE TYPE mysql_shard._range_copy AS (
    key_digests bigint[], row_digests bigint[], rows_written bigint, rows_kept bigint,
    obstacle text);

-- Runs a statement on new rows ($1) and the digests of those that they replace ($2).  It narrows
-- down on rows with a unique value that is taken, and leaves those as they were in the digests.
CREATE FUNCTION mysql_shard._write_rows(copy mysql_shard._range_copy, statement text, rows anyarray,
    digests bigint[], replaced bigint[])
RETURNS mysql_shard._range_copy LANGUAGE plpgsql AS $$
DECLARE
    first integer := 1;
    width integer := cardinality(rows);
    refused integer[] := '{}';
    written bigint;
BEGIN
    WHILE first <= cardinality(rows) LOOP
        BEGIN
            EXECUTE statement USING rows[first : first + width - 1], replaced[first : first + width - 1];
            GET DIAGNOSTICS written = ROW_COUNT;
            copy.rows_written := copy.rows_written + written;
            first := first + width;
            width := 2 * width;
        EXCEPTION WHEN unique_violation THEN
            IF width > 1 THEN
                width := width / 2;
            ELSIF cardinality(refused) < 1000 THEN
                copy.obstacle := SQLERRM;
                refused := refused || first;
                first := first + 1;
            ELSE
                RAISE;
            END IF;
        END;
    END LOOP;

    IF refused <> '{}' THEN
        SELECT coalesce(array_agg(key), '{}'), coalesce(array_agg(coalesce(replaced[n], digest)), '{}')
        INTO copy.key_digests, copy.row_digests
        FROM unnest(copy.key_digests, copy.row_digests) u (key, digest)
        LEFT JOIN unnest(refused) n ON digests[n] = digest WHERE n IS NULL OR replaced IS NOT NULL;
    END IF;
    RETURN copy;
END $$;

-- Each change names the digest of the row that it replaces, and so spares a row that
-- the application has changed in the meantime.  The first argument makes PL/pgSQL keep
-- its plans apart for each type of row.
CREATE FUNCTION mysql_shard._repair_range(of_source anyelement, pair mysql_shard._pairing,
    condition text, chunk mysql_shard.job_chunk, cut_over boolean)
RETURNS mysql_shard._range_copy LANGUAGE plpgsql
SET work_mem = '64MB' SET enable_nestloop = off SET jit = off AS $$
DECLARE
    row_digest text := mysql_shard._digest_sql(pair.target, pair.columns);
    copy mysql_shard._range_copy;
    plan record;
    rows bigint;
BEGIN
    -- After cut-over a row is inserted only if its key is vacant: new in the source, or left by
    -- an own row whose sharding key has changed there.  Else the application has dealt with it.
    EXECUTE format($sql$
        WITH s AS (SELECT (r.*)::%1$s AS row, %4$s AS key, %5$s AS identity, %6$s AS digest,
                          row_number() OVER (ROWS CURRENT ROW) AS n
                   FROM %1$s r WHERE %3$s),
        t AS (SELECT %4$s AS key, %5$s AS identity, %6$s AS digest FROM %2$s r WHERE %3$s),
        compared AS (
            SELECT CASE WHEN s.digest IS DISTINCT FROM t.digest THEN s.row END AS row,
                   coalesce(s.key, t.key) AS key, s.identity, n, s.digest, t.digest AS stored, CASE
                WHEN s.digest = t.digest THEN 'equal'
                WHEN t.key IS NULL THEN 'insert'
                WHEN $3 IS NOT FALSE AND t.digest NOT IN (SELECT unnest($2)) THEN 'keep'
                WHEN s.key IS NULL THEN 'delete' ELSE 'update' END AS proposed
            FROM s FULL JOIN t USING (identity)),
        vacant (keys) AS (
            SELECT ARRAY(SELECT key FROM compared WHERE digest IS NOT NULL OR proposed = 'delete'
                         EXCEPT ALL SELECT unnest($1))),
        decided AS (
            SELECT *, CASE WHEN proposed = 'insert' AND $3 AND
                                (digest IN (SELECT unnest($2)) OR
                                 key NOT IN (SELECT unnest(keys) FROM vacant))
                           THEN 'keep' ELSE proposed END AS action
            FROM compared OFFSET 0)
        SELECT coalesce(array_agg(key) FILTER (WHERE digest IS NOT NULL), '{}') AS key_digests,
               coalesce(array_agg(digest) FILTER (WHERE digest IS NOT NULL), '{}') AS row_digests,
               array_agg(decided.row) FILTER (WHERE action = 'insert') AS inserts,
               array_agg(digest) FILTER (WHERE action = 'insert') AS inserted,
               array_agg(decided.row) FILTER (WHERE action = 'update') AS updates,
               array_agg(digest) FILTER (WHERE action = 'update') AS updated,
               array_agg(stored) FILTER (WHERE action = 'update') AS replaced,
               array_agg(stored) FILTER (WHERE action = 'delete') AS deletes,
               count(*) FILTER (WHERE action = 'keep') AS kept,
               max(n) > count(DISTINCT identity) AS has_duplicates
        FROM decided $sql$, pair.source, pair.target, condition,
        mysql_shard._digest_sql(pair.target, pair.key),
        mysql_shard._digest_sql(pair.target, pair.identity), row_digest)
    INTO plan USING coalesce(chunk.key_digests, '{}'), coalesce(chunk.row_digests, '{}'), cut_over;
    IF plan.has_duplicates THEN
        RAISE cardinality_violation USING
            MESSAGE = format('%s has several rows with one key (%s)', pair.source,
                             mysql_shard._each(pair.identity)),
            DETAIL = format('They are among those where %s.', condition);
    END IF;
    copy := ROW(plan.key_digests, plan.row_digests, 0, plan.kept, NULL);

    IF cut_over IS NOT TRUE AND mysql_shard._sharding_columns(pair.target) <> '{}' AND
       mysql_shard._select_misplaced(pair.target, condition) > 0 THEN
        -- CASE keeps the range from pruning the very shards that such rows are on.
        EXECUTE format('DELETE FROM %s r WHERE %s AND CASE WHEN %s THEN NOT $2 OR %s = ANY ($1) END',
                       pair.target, mysql_shard._selection(pair.target), condition, row_digest)
        USING plan.row_digests || chunk.row_digests, cut_over;
        GET DIAGNOSTICS rows = ROW_COUNT;
        IF rows > 0 THEN
            copy := mysql_shard._repair_range(of_source, pair, condition, chunk, cut_over);
            copy.rows_written := copy.rows_written + rows;
            RETURN copy;
        END IF;
    END IF;

    IF plan.deletes IS NOT NULL THEN
        EXECUTE format('DELETE FROM %s r WHERE %s AND %s = ANY ($1)', pair.target, condition,
                       row_digest) USING plan.deletes;
        GET DIAGNOSTICS copy.rows_written = ROW_COUNT;
    END IF;
    IF plan.updates IS NOT NULL THEN
        copy := mysql_shard._write_rows(copy, format($sql$
            UPDATE %1$s r SET %2$s FROM (SELECT unnest($1) AS "new row", unnest($2) AS "old digest") u
            WHERE %3$s = ANY (ARRAY(SELECT %3$s FROM unnest($1))) AND %4$s = "old digest"
            $sql$, pair.target,
            mysql_shard._each(ARRAY(SELECT unnest(pair.columns) EXCEPT SELECT unnest(pair.identity)),
                              '%1$I = ("new row").%1$I'),
            quote_ident(pair.key[cardinality(pair.key)]), row_digest) || ' AND ' || condition,
            plan.updates, plan.updated, plan.replaced);
    END IF;
    IF plan.inserts IS NOT NULL THEN
        copy := mysql_shard._write_rows(copy,
            format('INSERT INTO %s (%s) SELECT %2$s FROM unnest($1)', pair.target,
                   mysql_shard._each(pair.columns)), plan.inserts, plan.inserted, NULL);
    END IF;
    RETURN copy;
END $$;

CREATE FUNCTION mysql_shard._migrate_chunks(migration mysql_shard.job) RETURNS mysql_shard._work
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    pair mysql_shard._pairing := mysql_shard._pair_of(migration);
    cut_over boolean := migration.memo -> 'cut_over';
    chunk mysql_shard.job_chunk;
    copy mysql_shard._range_copy;
    work mysql_shard._work;
    condition text;
    skips boolean := false;
    has_rows boolean := true;
BEGIN
    SELECT * INTO chunk FROM mysql_shard._claim_chunks(migration.id, 1);
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    PERFORM mysql_shard._adopt_settings(migration.memo -> 'settings');
    condition := mysql_shard._range_sql(pair, chunk.after_key, chunk.last_key);

    IF chunk.row_digests IS NULL THEN
        EXECUTE format('SELECT count(*) > 0 FROM %s WHERE %s', pair.target, condition) INTO has_rows;
    ELSIF migration.memo ? 'changed' AND chunk.obstacle IS NULL THEN
        EXECUTE format(E'SELECT false FROM %s WHERE %s AND (%s\n) LIMIT 1', pair.source, condition,
                       migration.memo ->> 'changed') INTO skips;
        skips := skips IS NULL;
    END IF;

    IF skips THEN
        UPDATE mysql_shard.job_chunk SET done = true WHERE (job, number) = (chunk.job, chunk.number);
        RETURN ROW(1, 0::bigint, 0::bigint, 0::bigint);
    ELSIF NOT has_rows THEN
        work := mysql_shard._fill_range(pair, condition, chunk);
    END IF;
    IF work IS NOT NULL THEN
        RETURN work;
    END IF;
    EXECUTE format('SELECT * FROM mysql_shard._repair_range(NULL::%s, $1, $2, $3, $4)', pair.source)
    INTO copy USING pair, condition, chunk, cut_over;
    UPDATE mysql_shard.job_chunk
    SET done = true, obstacle = copy.obstacle,
        key_digests = CASE WHEN key_digests = copy.key_digests THEN key_digests ELSE copy.key_digests END,
        row_digests = CASE WHEN row_digests = copy.row_digests THEN row_digests ELSE copy.row_digests END
    WHERE (job, number) = (chunk.job, chunk.number);
    IF copy.obstacle IS NOT NULL THEN
        RETURN ROW(1, copy.rows_written, copy.rows_written, 0::bigint);
    END IF;
    RETURN ROW(1, cardinality(copy.row_digests)::bigint, copy.rows_written, copy.rows_kept);
END $$;

-- A procedure with a search_path of its own could not commit.
CREATE PROCEDURE mysql_shard.migrate(source regclass, target regclass,
    cut_over boolean DEFAULT NULL, changed text DEFAULT NULL, key text DEFAULT NULL,
    chunk_rows integer DEFAULT 50000, max_rate double precision DEFAULT NULL)
LANGUAGE plpgsql AS $$
DECLARE
    job bigint;
BEGIN
    PERFORM mysql_shard._check_filter(source, changed);
    job := mysql_shard._begin_migration(source, target, cut_over, changed, key, chunk_rows,
                                        max_rate, mysql_shard._caller_settings());
    CALL mysql_shard.run_job(job);
END $$;
COMMENT ON PROCEDURE mysql_shard.migrate IS 'copies what the shards lack of a table';
