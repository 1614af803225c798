-- Runs one statement over a whole table, a few thousand rows of a few shards at a time.

CREATE FUNCTION mysql_shard._begin_batch(logical_table regclass, task jsonb, assigned name[],
    chunk_rows integer, max_rate double precision, settings jsonb)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    job mysql_shard.job;
    keys name[];
BEGIN
    IF logical_table IS NULL OR jsonb_strip_nulls(task) <> task THEN
        RAISE null_value_not_allowed USING MESSAGE = 'only max_rate may be null',
            HINT = 'The filter ''true'' takes every row.';
    END IF;
    keys := mysql_shard._sharding_columns(logical_table);
    IF assigned IS NOT NULL AND assigned && (keys || mysql_shard._key_columns(logical_table)) THEN
        RAISE feature_not_supported USING
            MESSAGE = 'a batch job cannot change a primary key or a sharding key',
            DETAIL = 'It could meet the changed row again.', HINT = 'Use a plain UPDATE.';
    END IF;
    job := mysql_shard._open_job('batch', logical_table, NULL, task, chunk_rows, max_rate);
    IF job.phase = 'plan' THEN
        PERFORM mysql_shard._note(job.id, jsonb_build_object('settings', settings));
    END IF;
    RETURN job.id;
END $$;

CREATE FUNCTION mysql_shard._batch_next_phase(batch mysql_shard.job) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF batch.phase = 'plan' THEN
        PERFORM mysql_shard._chunk_by_shard(batch.id, batch.logical_table);
        PERFORM mysql_shard._note(batch.id, jsonb_build_object(
            'move_count', mysql_shard._option(batch.logical_table, 'move_count'),
            'shards_at_once', (SELECT least(count(DISTINCT db_index), 4)
                               FROM mysql_shard.job_chunk WHERE job = batch.id)));
        PERFORM mysql_shard._begin_phase(batch.id, batch.task ->> 'action');
    ELSE
        DELETE FROM mysql_shard.job_chunk WHERE job = batch.id;
        PERFORM mysql_shard._set_state(batch.id, 'done');
    END IF;
END $$;

-- The filter is tested again, as the rows were not locked when they were found.
CREATE FUNCTION mysql_shard._batch_statement(batch mysql_shard.job) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    condition text := format(E'%s AND (%s\n)', mysql_shard._selection(batch.logical_table),
                             batch.task ->> 'filter');
BEGIN
    RETURN CASE batch.task ->> 'action'
        WHEN 'update' THEN format(E'UPDATE %s SET %s\nWHERE %s', batch.logical_table,
                                  batch.task ->> 'assignments', condition)
        WHEN 'delete' THEN format('DELETE FROM %s WHERE %s', batch.logical_table, condition)
        ELSE format($sql$
            SELECT %1$s(pg_catalog.array_agg(r))
            FROM (SELECT r, pg_catalog.int8div(pg_catalog.int8dec(pg_catalog.row_number() OVER ()), %5$s)
                  FROM (SELECT (%6$I.*)::%2$s FROM %2$s WHERE %3$s %4$s) selected (r)) numbered (r, n)
            GROUP BY n $sql$,
            batch.task ->> 'function', batch.logical_table, condition,
            CASE WHEN (batch.task -> 'lock_rows')::boolean THEN 'FOR UPDATE' END, batch.chunk_rows,
            (SELECT relname FROM pg_class WHERE oid = batch.logical_table))
    END;
END $$;

CREATE FUNCTION mysql_shard._select_as_called(batch mysql_shard.job, chunks mysql_shard.job_chunk[],
    adds boolean)
RETURNS TABLE (selected integer, last_key text, finished boolean)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET TimeZone = 'UTC'
SET DateStyle = 'ISO' SET IntervalStyle = 'postgres' AS $$
DECLARE
    filter text := batch.task ->> 'filter';
    db_indexes integer[] := ARRAY(SELECT db_index FROM unnest(chunks));
    table_names text[] := ARRAY(SELECT table_name FROM unnest(chunks));
    walked_to text[] := ARRAY(SELECT c.walked_to FROM unnest(chunks) c);
BEGIN
    PERFORM mysql_shard._adopt_settings(batch.memo -> 'settings');
    RETURN QUERY SELECT * FROM mysql_shard._select_next(batch.logical_table, filter, db_indexes,
                                                        table_names, walked_to, batch.chunk_rows, adds);
END $$;

CREATE FUNCTION mysql_shard._batch_chunks(batch mysql_shard.job) RETURNS mysql_shard._work
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    began timestamptz := clock_timestamp();
    chunks mysql_shard.job_chunk[];
    stride record;
    work mysql_shard._work := ROW(0, 0, 0, 0);
BEGIN
    -- Shards with few rows left share a commit.  No row is locked until all are chosen.
    FOR round IN 1 .. 16 LOOP
        chunks := ARRAY(SELECT c FROM mysql_shard._claim_chunks(
                            batch.id, (batch.memo -> 'shards_at_once')::integer) c);
        IF cardinality(chunks) = 0 AND round = 1 THEN
            RETURN NULL;
        END IF;
        EXIT WHEN cardinality(chunks) = 0;
        FOR stride IN
            SELECT * FROM mysql_shard._select_as_called(batch, chunks, round > 1) WITH ORDINALITY
        LOOP
            PERFORM mysql_shard._note_stride(batch, chunks[stride.ordinality], stride.last_key,
                                             stride.finished);
            work.chunks_done := work.chunks_done + stride.finished::integer;
            work.rows_done := work.rows_done + stride.selected;
        END LOOP;
        EXIT WHEN work.rows_done >= batch.chunk_rows OR clock_timestamp() > began + '1 s';
    END LOOP;

    -- The table is locked by now, so its rows stay where they are until we commit.
    IF mysql_shard._option(batch.logical_table, 'move_count') IS DISTINCT FROM batch.memo ->> 'move_count'
    THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('%s has been resharded since the job began', batch.logical_table),
            DETAIL = 'There is no telling which of the moved rows the job has dealt with.',
            HINT = format('To start it over, call mysql_shard.drop_job(%s) first.', batch.id);
    END IF;
    IF work.rows_done > 0 THEN
        work.rows_written := mysql_shard._run_as_called(mysql_shard._batch_statement(batch),
                                                        batch.memo -> 'settings');
    END IF;
    IF batch.phase = 'call' THEN
        work.rows_written := 0;
    END IF;
    RETURN work;
END $$;

CREATE PROCEDURE mysql_shard.batch_update(logical_table regclass, assignments text, filter text,
    chunk_rows integer DEFAULT 10000, max_rate double precision DEFAULT NULL)
LANGUAGE plpgsql AS $$
DECLARE
    job bigint;
BEGIN
    PERFORM mysql_shard._check_filter(logical_table, filter);
    job := mysql_shard._begin_batch(logical_table,
        pg_catalog.jsonb_build_object('action', 'update', 'assignments', assignments, 'filter', filter),
        mysql_shard._assigned_columns(logical_table, assignments), chunk_rows, max_rate,
        mysql_shard._caller_settings());
    CALL mysql_shard.run_job(job);
END $$;
COMMENT ON PROCEDURE mysql_shard.batch_update IS 'updates rows in short transactions';

CREATE PROCEDURE mysql_shard.batch_delete(logical_table regclass, filter text,
    chunk_rows integer DEFAULT 10000, max_rate double precision DEFAULT NULL)
LANGUAGE plpgsql AS $$
DECLARE
    job bigint;
BEGIN
    PERFORM mysql_shard._check_filter(logical_table, filter);
    job := mysql_shard._begin_batch(logical_table,
        pg_catalog.jsonb_build_object('action', 'delete', 'filter', filter),
        NULL, chunk_rows, max_rate, mysql_shard._caller_settings());
    CALL mysql_shard.run_job(job);
END $$;
COMMENT ON PROCEDURE mysql_shard.batch_delete IS 'deletes rows in short transactions';

CREATE FUNCTION mysql_shard._quoted_name(typed text) RETURNS text
LANGUAGE sql IMMUTABLE STRICT
RETURN (SELECT string_agg(quote_ident(part), '.') FROM unnest(parse_ident(typed)) part);

CREATE PROCEDURE mysql_shard.batch_call(logical_table regclass, function text,
    filter text DEFAULT 'true', lock_rows boolean DEFAULT true,
    chunk_rows integer DEFAULT 10000, max_rate double precision DEFAULT NULL)
LANGUAGE plpgsql AS $$
DECLARE
    job bigint;
BEGIN
    PERFORM mysql_shard._check_filter(logical_table, filter);
    function := mysql_shard._quoted_name(function);
    PERFORM mysql_shard._check_filter(logical_table, pg_catalog.format(
        '%s(NULL::%s[]) IS NULL', function, logical_table));
    job := mysql_shard._begin_batch(logical_table,
        pg_catalog.jsonb_build_object('action', 'call', 'function', function,
                                      'filter', filter, 'lock_rows', lock_rows),
        NULL, chunk_rows, max_rate, mysql_shard._caller_settings());
    CALL mysql_shard.run_job(job);
END $$;
COMMENT ON PROCEDURE mysql_shard.batch_call IS 'calls a function on arrays of a table''s rows';
