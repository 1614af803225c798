-- A job is a row here and its chunks.  A chunk's changes on the shards commit together
-- with its row, so that a job can stop anywhere and go on.  Each kind of job has a
-- function _<kind>_chunks(), which does some chunks, and one _<kind>_next_phase(),
-- for when none is left.  run.c calls them, commits and retries.

CREATE TABLE mysql_shard.job (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    owner regrole NOT NULL,
    kind text NOT NULL,
    logical_table regclass NOT NULL,
    other_table regclass,
    task jsonb NOT NULL,   -- what tells it from other jobs on the same tables
    memo jsonb NOT NULL DEFAULT '{}',
    state text NOT NULL DEFAULT 'running',
    phase text NOT NULL DEFAULT 'plan',
    chunk_rows integer NOT NULL,
    max_rate double precision,
    not_before timestamptz NOT NULL DEFAULT '-infinity',
    rows_done bigint NOT NULL DEFAULT 0,
    rows_written bigint NOT NULL DEFAULT 0,
    rows_kept bigint NOT NULL DEFAULT 0,
    chunks_done integer NOT NULL DEFAULT 0,
    chunks integer NOT NULL DEFAULT 0,
    started_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    updated_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    -- Rates leave out the time in which nobody ran the job.
    timed_from timestamptz NOT NULL DEFAULT clock_timestamp(),
    untimed_rows bigint NOT NULL DEFAULT 0,
    untimed_chunks double precision NOT NULL DEFAULT 0,
    last_error text
);
CREATE UNIQUE INDEX job_by_task ON mysql_shard.job
    (logical_table, owner, kind, coalesce(other_table::oid, 0), md5(task::text));

-- Either a range of keys, or a shard and how far it has been walked.
CREATE TABLE mysql_shard.job_chunk (
    job bigint NOT NULL REFERENCES mysql_shard.job ON DELETE CASCADE,
    number integer NOT NULL,
    done boolean NOT NULL DEFAULT false,
    after_key text[],
    last_key text[],
    key_digests bigint[],
    row_digests bigint[],
    obstacle text,  -- why some of the range's rows could not be written
    db_index integer,
    table_name text,
    walked_to text,
    share_walked double precision,
    PRIMARY KEY (job, number)
);
CREATE INDEX job_chunk_to_do ON mysql_shard.job_chunk (job, number) WHERE NOT done;
ALTER TABLE mysql_shard.job_chunk
ALTER key_digests SET STORAGE EXTERNAL, ALTER row_digests SET STORAGE EXTERNAL;

GRANT SELECT, INSERT, UPDATE, DELETE ON mysql_shard.job, mysql_shard.job_chunk TO PUBLIC;
ALTER TABLE mysql_shard.job ENABLE ROW LEVEL SECURITY;
ALTER TABLE mysql_shard.job_chunk ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON mysql_shard.job USING (pg_get_userbyid(owner) = current_user);
CREATE POLICY own ON mysql_shard.job_chunk
USING (EXISTS (SELECT FROM mysql_shard.job WHERE id = job_chunk.job));

-- Chunks that are done, and the parts of those that are begun.
CREATE FUNCTION mysql_shard._headway(job mysql_shard.job) RETURNS double precision
LANGUAGE sql STABLE
RETURN (job).chunks_done + (SELECT coalesce(sum(share_walked), 0) FROM mysql_shard.job_chunk c
                            WHERE c.job = (_headway.job).id AND NOT done);

CREATE VIEW mysql_shard.jobs WITH (security_invoker) AS
SELECT id, owner, kind, logical_table, other_table,
       CASE WHEN state = 'running' AND connections = 0 THEN 'interrupted' ELSE state END AS state,
       phase, connections, chunks_done, chunks, rows_done, rows_written, rows_kept,
       round((rows_done - untimed_rows) / seconds) AS rows_per_second,
       CASE WHEN state = 'running' AND connections > 0 THEN make_interval(secs => round(
           seconds * (chunks - headway) / nullif(greatest(headway - untimed_chunks, 0), 0)))
       END AS time_left,
       max_rate, started_at, updated_at, last_error
FROM mysql_shard.job j, mysql_shard._headway(j) headway,
LATERAL (SELECT nullif(extract(epoch FROM updated_at - timed_from), 0)) t (seconds),
LATERAL (SELECT count(*)::integer FROM pg_locks
         WHERE locktype = 'advisory' AND objsubid = 19018 -- RUNNER_LOCKS
           AND classid::bigint * 4294967296 + objid::bigint = id
           AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
) l (connections);
COMMENT ON VIEW mysql_shard.jobs IS 'your migrations, batch jobs and reshardings';
GRANT SELECT ON mysql_shard.jobs TO PUBLIC;

CREATE PROCEDURE mysql_shard.run_job(job bigint)
AS 'MODULE_PATHNAME', 'ms_run_job' LANGUAGE c;
COMMENT ON PROCEDURE mysql_shard.run_job IS 'goes on with a job, or helps those who run it';

CREATE FUNCTION mysql_shard._find_job(wanted bigint) RETURNS mysql_shard.job
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    job mysql_shard.job := (SELECT j FROM mysql_shard.job j WHERE id = wanted);
BEGIN
    IF job.id IS NULL THEN
        RAISE undefined_object USING MESSAGE = format('you have no job %s', wanted),
            HINT = 'See the view mysql_shard.jobs.';
    END IF;
    RETURN job;
END $$;

-- A job holds its owner's SQL, which must not run with anyone else's privileges.
CREATE FUNCTION mysql_shard._own_job(wanted bigint) RETURNS mysql_shard.job
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    job mysql_shard.job := mysql_shard._find_job(wanted);
BEGIN
    IF pg_get_userbyid(job.owner) <> current_user THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('only role %s can run job %s', job.owner, wanted),
            HINT = 'Use SET ROLE.';
    END IF;
    RETURN job;
END $$;

CREATE FUNCTION mysql_shard._check_pace(chunk_rows integer, max_rate double precision)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (chunk_rows BETWEEN 1 AND 1000000) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = 'chunk_rows must be from 1 to 1000000';
    END IF;
    IF max_rate NOT BETWEEN 0.001 AND 1e15 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'max_rate must be a positive number of rows per second',
            HINT = 'Leave it null for no limit.';
    END IF;
END $$;

-- Finds the job for these arguments or makes it, and starts it over if it had ended.
CREATE FUNCTION mysql_shard._open_job(new_kind text, new_table regclass, new_other regclass,
    new_task jsonb, new_chunk_rows integer, new_max_rate double precision)
RETURNS mysql_shard.job LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    caller regrole := quote_ident(current_user);
    opened mysql_shard.job;
BEGIN
    PERFORM mysql_shard._check_pace(new_chunk_rows, new_max_rate);
    LOOP
        UPDATE mysql_shard.job SET chunk_rows = new_chunk_rows, max_rate = new_max_rate
        WHERE (logical_table, owner, kind, task) = (new_table, caller, new_kind, new_task)
          AND other_table IS NOT DISTINCT FROM new_other
        RETURNING * INTO opened;
        EXIT WHEN FOUND;
        INSERT INTO mysql_shard.job (owner, kind, logical_table, other_table, task, chunk_rows)
        VALUES (caller, new_kind, new_table, new_other, new_task, new_chunk_rows)
        ON CONFLICT DO NOTHING;
    END LOOP;

    IF opened.state IN ('done', 'abandoned') THEN
        UPDATE mysql_shard.job SET state = 'running', phase = 'plan', rows_written = 0,
            rows_kept = 0, started_at = clock_timestamp(), last_error = NULL
        WHERE id = opened.id RETURNING * INTO opened;
    END IF;
    RETURN opened;
END $$;

CREATE FUNCTION mysql_shard._note(job_id bigint, notes jsonb) RETURNS void
LANGUAGE sql BEGIN ATOMIC
    UPDATE mysql_shard.job SET memo = jsonb_strip_nulls(memo || notes) WHERE id = job_id;
END;

CREATE FUNCTION mysql_shard._set_state(job_id bigint, new_state text, error text DEFAULT NULL)
RETURNS void LANGUAGE sql BEGIN ATOMIC
    UPDATE mysql_shard.job SET state = coalesce(new_state, state), last_error = error
    WHERE id = job_id AND state = 'running';
END;

-- Every chunk is to be done again.
CREATE FUNCTION mysql_shard._begin_phase(job_id bigint, new_phase text) RETURNS void
LANGUAGE sql BEGIN ATOMIC
    UPDATE mysql_shard.job_chunk SET done = false, walked_to = NULL, share_walked = NULL
    WHERE job = job_id AND (done OR walked_to IS NOT NULL);
    UPDATE mysql_shard.job
    SET phase = new_phase, rows_done = 0, chunks_done = 0, untimed_rows = 0, untimed_chunks = 0,
        chunks = (SELECT count(*) FROM mysql_shard.job_chunk WHERE job = job_id),
        timed_from = clock_timestamp(), updated_at = clock_timestamp()
    WHERE id = job_id;
END;

-- One chunk for each shard, with neighbours in different databases.
CREATE FUNCTION mysql_shard._chunk_by_shard(job_id bigint, logical_table regclass)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM mysql_shard.job_chunk WHERE job = job_id;
    INSERT INTO mysql_shard.job_chunk (job, number, db_index, table_name)
    SELECT job_id, row_number() OVER (ORDER BY turn, db_index), db_index, table_name
    FROM (SELECT *, row_number() OVER (PARTITION BY db_index ORDER BY ordinality) AS turn
          FROM mysql_shard._current_shards(logical_table, false) WITH ORDINALITY) s;
END $$;

CREATE FUNCTION mysql_shard._claim_chunks(job_id bigint, most integer)
RETURNS SETOF mysql_shard.job_chunk LANGUAGE sql BEGIN ATOMIC
    SELECT * FROM mysql_shard.job_chunk WHERE job = job_id AND NOT done
    ORDER BY number LIMIT most FOR UPDATE SKIP LOCKED;
END;

CREATE TYPE mysql_shard._work AS (
    chunks_done integer, rows_done bigint, rows_written bigint, rows_kept bigint);

CREATE FUNCTION mysql_shard._resume_job(job_id bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM mysql_shard._own_job(job_id);
    UPDATE mysql_shard.job j
    SET state = 'running', timed_from = clock_timestamp(), updated_at = clock_timestamp(),
        untimed_rows = rows_done, untimed_chunks = mysql_shard._headway(j)
    WHERE id = job_id AND state NOT IN ('done', 'abandoned');
END $$;

-- Returns the seconds to wait; -1 if no chunk is free, and null once the job has stopped.
CREATE FUNCTION mysql_shard._step_job(job_id bigint) RETURNS double precision
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    began timestamptz := clock_timestamp();
    job mysql_shard.job;
    work mysql_shard._work;
BEGIN
    PERFORM FROM mysql_shard.job WHERE id = job_id FOR KEY SHARE;
    job := mysql_shard._own_job(job_id);
    IF job.state <> 'running' THEN
        RETURN NULL;
    ELSIF job.not_before > began THEN
        RETURN extract(epoch FROM job.not_before - began);
    ELSIF job.phase = 'plan' THEN
        RETURN -1;
    END IF;

    EXECUTE format('SELECT * FROM mysql_shard.%I($1)', '_' || job.kind || '_chunks')
    INTO work USING job;
    IF work.rows_done IS NULL THEN
        RETURN -1;
    END IF;
    UPDATE mysql_shard.job j
    SET chunks_done = j.chunks_done + work.chunks_done, rows_done = j.rows_done + work.rows_done,
        rows_written = j.rows_written + work.rows_written,
        rows_kept = j.rows_kept + work.rows_kept, updated_at = clock_timestamp(),
        not_before = coalesce(greatest(not_before, began)
                              + make_interval(secs => work.rows_done / max_rate), not_before)
    WHERE id = job_id;
    RETURN 0;
END $$;

-- The lock waits for the chunks that other connections are working on.
CREATE FUNCTION mysql_shard._advance_job(job_id bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    advancing mysql_shard.job;
BEGIN
    PERFORM FROM mysql_shard.job WHERE id = job_id FOR UPDATE;
    advancing := mysql_shard._own_job(job_id);
    IF advancing.state = 'running' AND advancing.not_before <= clock_timestamp() AND
       (advancing.phase = 'plan' OR
        NOT EXISTS (SELECT FROM mysql_shard.job_chunk WHERE job = job_id AND NOT done)) THEN
        EXECUTE format('SELECT mysql_shard.%I($1)', '_' || advancing.kind || '_next_phase')
        USING advancing;
    END IF;
END $$;

CREATE FUNCTION mysql_shard._report_progress(job_id bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE NOTICE '%', (
        SELECT format('job %s, %s: %s rows, %s of %s chunks, %s rows/s%s', id, phase, rows_done,
                      chunks_done, chunks, coalesce(rows_per_second, 0), ', ' || time_left || ' left')
        FROM mysql_shard.jobs WHERE id = job_id);
END $$;

CREATE FUNCTION mysql_shard._report_outcome(job_id bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    job mysql_shard.job := mysql_shard._find_job(job_id);
    hint text := format('CALL mysql_shard.run_job(%s) goes on with it.', job_id);
BEGIN
    IF job.state = 'cancelled' THEN
        RAISE query_canceled USING MESSAGE = format('job %s was cancelled', job_id), HINT = hint;
    ELSIF job.state = 'failed' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('job %s has stopped: %s', job_id, job.last_error),
            HINT = concat_ws(' ', job.memo ->> 'remedy', hint);
    END IF;
    RAISE NOTICE 'job % is %; %', job_id, job.state,
        CASE job.phase WHEN 'call' THEN 'rows examined: ' || job.rows_done
                       ELSE 'rows written: ' || job.rows_written END;
    IF job.memo ? 'warning' THEN
        RAISE WARNING '%', job.memo ->> 'warning' USING HINT = job.memo ->> 'remedy';
    END IF;
END $$;

CREATE FUNCTION mysql_shard.cancel_job(job bigint) RETURNS void
LANGUAGE sql BEGIN ATOMIC
    SELECT mysql_shard._set_state((mysql_shard._find_job(job)).id, 'cancelled');
END;
COMMENT ON FUNCTION mysql_shard.cancel_job IS 'stops a job after its current chunks';

CREATE FUNCTION mysql_shard.throttle_job(job bigint, max_rate double precision) RETURNS void
LANGUAGE sql BEGIN ATOMIC
    SELECT mysql_shard._check_pace((mysql_shard._find_job(job)).chunk_rows, max_rate);
    UPDATE mysql_shard.job j
    SET max_rate = throttle_job.max_rate,
        not_before = CASE WHEN chunks_done < chunks THEN '-infinity' ELSE not_before END
    WHERE id = throttle_job.job;
END;
COMMENT ON FUNCTION mysql_shard.throttle_job IS 'limits a job to so many rows per second';

CREATE FUNCTION mysql_shard.drop_job(job bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM mysql_shard._find_job(job);
    DELETE FROM mysql_shard.job WHERE id = drop_job.job;
END $$;
COMMENT ON FUNCTION mysql_shard.drop_job IS 'forgets a job, and what it has done';

CREATE FUNCTION mysql_shard._drop_orphaned_jobs() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    dropped oid[] := ARRAY(SELECT objid FROM pg_event_trigger_dropped_objects()
                           WHERE classid = 'pg_class'::regclass AND objsubid = 0);
BEGIN
    IF cardinality(dropped) > 0 THEN
        DELETE FROM mysql_shard.job
        WHERE logical_table::oid = ANY (dropped) OR other_table::oid = ANY (dropped);
    END IF;
END $$;
CREATE EVENT TRIGGER mysql_shard_drop_jobs ON sql_drop
EXECUTE FUNCTION mysql_shard._drop_orphaned_jobs();
ALTER EVENT TRIGGER mysql_shard_drop_jobs ENABLE ALWAYS;

-- How a job's text is to be read.  Nothing on the caller's path may hide PostgreSQL's own.
CREATE FUNCTION mysql_shard._caller_settings() RETURNS jsonb
LANGUAGE sql STABLE
RETURN (SELECT jsonb_object_agg(name, current_setting(name))
        FROM unnest('{TimeZone, DateStyle, IntervalStyle}'::text[]) name) ||
       jsonb_build_object('search_path', concat_ws(', ', 'pg_catalog',
                                                   nullif(current_setting('search_path'), '')));

-- They last until the transaction ends, or a function that has SET clauses for them.
CREATE FUNCTION mysql_shard._adopt_settings(settings jsonb) RETURNS void
LANGUAGE sql BEGIN ATOMIC
    SELECT count(set_config(key, value, true)) FROM jsonb_each_text(settings);
END;

CREATE FUNCTION mysql_shard._run_as_called(statement text, settings jsonb) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET TimeZone = 'UTC'
SET DateStyle = 'ISO' SET IntervalStyle = 'postgres' AS $$
DECLARE
    rows bigint;
BEGIN
    PERFORM mysql_shard._adopt_settings(settings);
    EXECUTE statement;
    GET DIAGNOSTICS rows = ROW_COUNT;
    RETURN rows;
END $$;

-- walk.c
CREATE FUNCTION mysql_shard._key_columns(logical_table regclass) RETURNS name[]
AS 'MODULE_PATHNAME', 'ms_key_columns' LANGUAGE c STRICT;

CREATE FUNCTION mysql_shard._sharding_columns(logical_table regclass) RETURNS name[]
AS 'MODULE_PATHNAME', 'ms_sharding_columns' LANGUAGE c STRICT;

CREATE FUNCTION mysql_shard._select_next(logical_table regclass, filter text,
    db_indexes integer[], table_names text[], walked_to text[], most integer, adds boolean)
RETURNS TABLE (selected integer, last_key text, finished boolean)
AS 'MODULE_PATHNAME', 'ms_select_next' LANGUAGE c STRICT;

CREATE FUNCTION mysql_shard._select_misplaced(logical_table regclass, filter text)
RETURNS bigint AS 'MODULE_PATHNAME', 'ms_select_misplaced' LANGUAGE c STRICT;

CREATE FUNCTION mysql_shard._share_walked(logical_table regclass, db_index integer,
    table_name text, walked_to text)
RETURNS double precision AS 'MODULE_PATHNAME', 'ms_share_walked' LANGUAGE c STRICT;

-- With many shards, counting those that are finished tells the time left well enough.
CREATE FUNCTION mysql_shard._note_stride(walking mysql_shard.job, chunk mysql_shard.job_chunk,
    last_seen text, finished boolean)
RETURNS void LANGUAGE sql BEGIN ATOMIC
    UPDATE mysql_shard.job_chunk
    SET done = finished, walked_to = last_seen,
        share_walked = CASE WHEN NOT finished AND (walking).chunks <= 32 THEN
            mysql_shard._share_walked((walking).logical_table, db_index, table_name, last_seen) END
    WHERE (job, number) = ((chunk).job, (chunk).number);
END;

CREATE FUNCTION mysql_shard._is_selected(any_column "any") RETURNS boolean
AS 'MODULE_PATHNAME', 'ms_is_selected' LANGUAGE c STABLE;

CREATE FUNCTION mysql_shard._selection(logical_table regclass) RETURNS text
LANGUAGE sql STABLE
RETURN (SELECT format('mysql_shard._is_selected(%I)', attname) FROM pg_attribute
        WHERE attrelid = logical_table AND attnum > 0 AND NOT attisdropped
        ORDER BY attnum LIMIT 1);

-- clause.c
CREATE FUNCTION mysql_shard._check_filter(logical_table regclass, filter text) RETURNS void
AS 'MODULE_PATHNAME', 'ms_check_filter' LANGUAGE c STRICT;

CREATE FUNCTION mysql_shard._assigned_columns(logical_table regclass, assignments text)
RETURNS name[] AS 'MODULE_PATHNAME', 'ms_assigned_columns' LANGUAGE c STRICT;
