-- Moves a table's rows to where a draft's rules put them.  The table's option move_state
-- says how far that has come; see routing/move.h.  The job makes passes over the rows,
-- each the same, and changes the state only after one that found nothing to do.

-- See ledger.h.
CREATE TABLE mysql_shard.moved_row (
    digest bigint NOT NULL,
    logical_table oid NOT NULL,
    origin integer NOT NULL,
    destination integer NOT NULL,
    key text COLLATE "C" NOT NULL,
    PRIMARY KEY (logical_table, key, origin, destination)
);

CREATE FUNCTION mysql_shard.reshard_dry_run(logical_table regclass, draft regclass)
RETURNS TABLE (from_db_index integer, from_table text, to_db_index integer, to_table text,
    rows bigint, of_rows bigint, example text)
AS 'MODULE_PATHNAME', 'ms_reshard_dry_run' LANGUAGE c STRICT;
COMMENT ON FUNCTION mysql_shard.reshard_dry_run IS 'how many rows a draft would move where';

CREATE FUNCTION mysql_shard._prepare_move(logical_table regclass, draft regclass) RETURNS void
AS 'MODULE_PATHNAME', 'ms_prepare_move' LANGUAGE c STRICT;

CREATE FUNCTION mysql_shard._check_draft(logical_table regclass, draft regclass) RETURNS void
AS 'MODULE_PATHNAME', 'ms_check_draft' LANGUAGE c STRICT;

CREATE FUNCTION mysql_shard._lock_out_readers(logical_table regclass) RETURNS void
AS 'MODULE_PATHNAME', 'ms_lock_out_readers' LANGUAGE c STRICT;

CREATE FUNCTION mysql_shard._move_next(logical_table regclass, db_index integer, table_name text,
    walked_to text, most integer, ledger_end text)
RETURNS TABLE (examined bigint, written bigint, orphaned bigint, last_key text, finished boolean)
AS 'MODULE_PATHNAME', 'ms_move_next' LANGUAGE c;

CREATE FUNCTION mysql_shard._replica_lag_allowed(logical_table regclass) RETURNS double precision
AS 'MODULE_PATHNAME', 'ms_replica_lag_allowed' LANGUAGE c STRICT;

CREATE FUNCTION mysql_shard._ledger_cuts(logical_table regclass, width integer) RETURNS SETOF text
AS 'MODULE_PATHNAME', 'ms_ledger_cuts' LANGUAGE c STRICT;

-- Who has yet to hear of what was committed up to a position; null if nobody.
CREATE FUNCTION mysql_shard._move_awaits(moving regclass, lsn pg_lsn) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF mysql_shard._option(moving, 'move_state') IS NULL OR NOT pg_has_role(
           session_user, (SELECT relowner FROM pg_class WHERE oid = moving), 'MEMBER') THEN
        RETURN NULL;
    ELSIF EXISTS (SELECT FROM pg_stat_replication r JOIN pg_stat_activity a USING (pid)
                  WHERE a.datid IS NULL AND r.replay_lsn < lsn) THEN
        RETURN 'waiting for a standby in pg_stat_replication';
    ELSIF EXISTS (SELECT FROM mysql_shard.get_in_doubt() d JOIN pg_foreign_table ON ftserver = d.server
                  WHERE ftrelid = moving AND d.problem IS DISTINCT FROM 'the user mapping was dropped')
    THEN
        RETURN 'waiting for mysql_shard.in_doubt to empty';
    END IF;
    RETURN NULL;
END $$;

-- Differs after each change of the state.
CREATE FUNCTION mysql_shard._move_stamp(moving regclass) RETURNS text
LANGUAGE sql STABLE
RETURN (SELECT xmin::text FROM pg_foreign_table WHERE ftrelid = moving);

-- Waits for the transactions that use the table in its present state.
CREATE FUNCTION mysql_shard._seize(moving regclass, stamp text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM mysql_shard._lock_out_readers(moving);
    IF mysql_shard._move_stamp(moving) <> stamp THEN
        RAISE serialization_failure USING
            MESSAGE = format('somebody else has changed %s', moving);
    END IF;
END $$;

CREATE FUNCTION mysql_shard._unlink_move(moving regclass, draft regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM mysql_shard._set_options(moving, '{move_state, move_partner}', NULL);
    PERFORM mysql_shard._set_options(draft, '{move_partner}', NULL);
END $$;

CREATE FUNCTION mysql_shard._link_move(moving regclass, draft regclass, new_state text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM mysql_shard._set_options(moving, NULL, ARRAY['move_state=' || new_state,
        'move_partner=' || (SELECT relname FROM pg_class WHERE oid = draft)]);
    PERFORM mysql_shard._set_options(draft, NULL, ARRAY[
        'move_partner=' || (SELECT relname FROM pg_class WHERE oid = moving)]);
END $$;

-- Snapshots that MySQL took before this do not suit the rules; see fanout.c.
CREATE FUNCTION mysql_shard._outdate_snapshots(moving regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM mysql_shard._set_options(moving, NULL, ARRAY['moved_at=' ||
        (extract(epoch FROM clock_timestamp() - '2000-01-01 00:00+00') * 1000000)::bigint]);
END $$;

CREATE FUNCTION mysql_shard._switch_rules(moving regclass, draft regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    old_options text[] := mysql_shard._routing_options(moving);
    old_rules mysql_shard.routing_rule[] := mysql_shard._rules_of(moving);
    awaited text;
BEGIN
    -- A write may have reached its old place, and have yet to appear at the new one.
    IF mysql_shard._option(moving, 'move_state') = 'mirrored' THEN
        awaited := mysql_shard._move_awaits(moving, NULL);
    END IF;
    IF awaited IS NOT NULL THEN
        RAISE object_in_use USING MESSAGE = awaited;
    END IF;
    PERFORM mysql_shard._unlink_move(moving, draft);
    PERFORM mysql_shard._set_routing(moving, mysql_shard._routing_options(draft),
                                     mysql_shard._rules_of(draft));
    PERFORM mysql_shard._set_routing(draft, old_options, old_rules);
    PERFORM mysql_shard._outdate_snapshots(moving);
    PERFORM mysql_shard._set_options(moving, NULL, ARRAY[
        'move_count=' || coalesce(mysql_shard._option(moving, 'move_count')::bigint, 0) + 1]);
    PERFORM mysql_shard._link_move(moving, draft, 'switched');
END $$;

CREATE FUNCTION mysql_shard._end_move(move mysql_shard.job, switched boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM mysql_shard._unlink_move(move.logical_table, move.other_table);
    PERFORM mysql_shard._outdate_snapshots(move.logical_table);

    -- Or else the same CALL, made again, would move the rows back.
    IF switched THEN
        PERFORM mysql_shard._set_routing(move.other_table,
            mysql_shard._routing_options(move.logical_table), mysql_shard._rules_of(move.logical_table));
    END IF;
    PERFORM mysql_shard._note(move.id, jsonb_build_object(
        'warning', format('rows that were deleted at their old place after the last verification, '
                          'and kept at their new one: %s', move.rows_kept),
        'remedy', 'If the application deleted them, delete them again.'))
    WHERE move.rows_kept > 0;
    PERFORM mysql_shard._set_state(move.id, CASE WHEN switched THEN 'done' ELSE 'abandoned' END);
END $$;

-- The next pass begins once standbys and replicas can have caught up.
CREATE FUNCTION mysql_shard._await_pass(move mysql_shard.job, pass text, number integer) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM mysql_shard.job_chunk WHERE job = move.id;
    PERFORM mysql_shard._begin_phase(move.id, 'wait');
    PERFORM mysql_shard._note(move.id, jsonb_build_object(
        'pass', pass, 'number', number, 'written_before', move.rows_written, 'lsn', NULL,
        'stamp', mysql_shard._move_stamp(move.logical_table)));
    UPDATE mysql_shard.job SET not_before = clock_timestamp() + make_interval(
        secs => coalesce(mysql_shard._replica_lag_allowed(move.logical_table), 30))
    WHERE id = move.id AND (pass = 'verify' OR number > 1) AND EXISTS (
        SELECT FROM mysql_shard.routing_rule r JOIN mysql_shard.shard_db USING (server, db_index)
        WHERE r.logical_table IN (move.logical_table, move.other_table) AND replicas <> '{}');
END $$;

-- The first chunks are ranges of the ledger.  The shards are walked for the moving rows that it lacks.
CREATE FUNCTION mysql_shard._begin_pass(move mysql_shard.job) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    pass text := move.memo ->> 'pass';
    lsn pg_lsn := coalesce((move.memo ->> 'lsn')::pg_lsn, pg_current_wal_insert_lsn());
    awaited text := mysql_shard._move_awaits(move.logical_table, lsn);
BEGIN
    PERFORM mysql_shard._set_state(move.id, NULL, awaited);
    IF awaited IS NOT NULL THEN
        PERFORM mysql_shard._note(move.id, jsonb_build_object('lsn', lsn));
        UPDATE mysql_shard.job SET not_before = clock_timestamp() + '200 ms' WHERE id = move.id;
        RETURN;
    END IF;
    IF pass <> 'undo' THEN
        PERFORM mysql_shard._chunk_by_shard(move.id,
            CASE pass WHEN 'clean' THEN move.other_table ELSE move.logical_table END);
    END IF;
    INSERT INTO mysql_shard.job_chunk (job, number, after_key, last_key)
    SELECT move.id, -row_number() OVER w, ARRAY[lag(key) OVER w], ARRAY[key]
    FROM (SELECT mysql_shard._ledger_cuts(move.logical_table, 4 * move.chunk_rows)
          UNION SELECT NULL) cut (key)
    WINDOW w AS (ORDER BY key COLLATE "C");
    PERFORM mysql_shard._begin_phase(move.id, pass);
END $$;

-- The draft of a table that is being resharded, or null.
CREATE FUNCTION mysql_shard._move_partner(relation regclass) RETURNS regclass
LANGUAGE sql STABLE
RETURN (SELECT partner.oid
        FROM pg_foreign_table JOIN pg_class own ON own.oid = ftrelid,
             pg_options_to_table(ftoptions), pg_class partner
        WHERE ftrelid = relation AND option_name = 'move_partner'
          AND partner.relname = option_value AND partner.relnamespace = own.relnamespace);

CREATE FUNCTION mysql_shard._check_partners(moving regclass, draft regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF mysql_shard._move_partner(moving) <> draft OR mysql_shard._move_partner(draft) <> moving THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('%s or %s is part of another resharding', moving, draft),
            HINT = 'Finish or abandon that one first.';
    END IF;
END $$;

-- Brings the table into the state that the caller has asked for.
CREATE FUNCTION mysql_shard._plan_move(move mysql_shard.job) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    moving regclass := move.logical_table;
    stamp text := mysql_shard._move_stamp(moving);
    state text := mysql_shard._option(moving, 'move_state');
    wanted text := move.memo ->> 'wanted';
BEGIN
    PERFORM mysql_shard._check_partners(moving, move.other_table);
    IF state IS NULL AND wanted = 'abandoned' THEN
        PERFORM mysql_shard._set_state(move.id, 'abandoned');
        RETURN;
    ELSIF state IS NULL THEN
        PERFORM mysql_shard._begin_drafting(move.other_table);
        IF mysql_shard._same_routing(moving, move.other_table) THEN
            PERFORM mysql_shard._set_state(move.id, 'done');
            RETURN;
        END IF;
        PERFORM mysql_shard.create_shards(move.other_table, template => (
            SELECT dbname || '.' || table_name
            FROM mysql_shard.routing_rule JOIN mysql_shard.shard_db USING (server, db_index)
            WHERE logical_table = moving ORDER BY db_index, period_start LIMIT 1));
        PERFORM mysql_shard._prepare_move(moving, move.other_table);
    END IF;

    IF state IS NULL OR state NOT IN (wanted, 'switched', 'abandoned') THEN
        PERFORM mysql_shard._seize(moving, stamp);
        PERFORM mysql_shard._link_move(moving, move.other_table, wanted);
    END IF;
    PERFORM mysql_shard._await_pass(move, CASE
        WHEN state = 'switched' THEN 'clean'
        WHEN 'abandoned' IN (state, wanted) THEN 'undo'
        WHEN state IS NULL THEN 'copy' ELSE 'verify' END, 1);
END $$;

-- Whoever queues behind a lock that the job waits for, waits as long.  So it soon gives
-- way, and tries again.
CREATE FUNCTION mysql_shard._limit_lock_wait() RETURNS void
LANGUAGE sql BEGIN ATOMIC
    SELECT set_config('lock_timeout', '2s', true) WHERE current_setting('lock_timeout') = '0';
END;

CREATE FUNCTION mysql_shard._reshard_next_phase(move mysql_shard.job) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
    number integer := move.memo -> 'number';
    written bigint := move.rows_written - (move.memo -> 'written_before')::bigint;
    until text := move.memo ->> 'until';
    stamp text := move.memo ->> 'stamp';
    stop text;
BEGIN
    PERFORM mysql_shard._limit_lock_wait();
    IF move.phase = 'plan' OR mysql_shard._move_stamp(move.logical_table) <> stamp THEN
        PERFORM mysql_shard._plan_move(move);
    ELSIF move.phase = 'wait' THEN
        PERFORM mysql_shard._begin_pass(move);
    ELSIF move.phase IN ('copy', 'verify') AND until = 'copy' THEN
        stop := 'paused';
    ELSIF move.phase = 'copy' THEN
        PERFORM mysql_shard._await_pass(move, 'verify', 1);
    ELSIF written = 0 AND move.phase = 'verify' THEN
        PERFORM mysql_shard._seize(move.logical_table, stamp);
        PERFORM mysql_shard._switch_rules(move.logical_table, move.other_table);
        PERFORM mysql_shard._await_pass(move, 'clean', 1);
        stop := CASE until WHEN 'switch' THEN 'paused' END;
    ELSIF written = 0 AND number > 1 THEN
        PERFORM mysql_shard._seize(move.logical_table, stamp);
        PERFORM mysql_shard._end_move(move, move.phase = 'clean');
    ELSIF number < 4 THEN
        PERFORM mysql_shard._await_pass(move, move.phase, number + 1);
    ELSE
        stop := 'failed';
    END IF;

    IF stop IS NOT NULL THEN
        UPDATE mysql_shard.job SET phase = 'plan' WHERE id = move.id;
        PERFORM mysql_shard._set_state(move.id, stop, CASE WHEN stop = 'failed' THEN format(
            'moving rows keep being written directly in MySQL, %s of them in the last pass',
            written) END);
        PERFORM mysql_shard._note(move.id, jsonb_build_object('remedy',
            CASE WHEN stop = 'failed' THEN 'Stop the application that writes by the old rules.' END));
    END IF;
END $$;

CREATE FUNCTION mysql_shard._reshard_chunks(move mysql_shard.job) RETURNS mysql_shard._work
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    chunk mysql_shard.job_chunk;
    step record;
BEGIN
    SELECT * INTO chunk FROM mysql_shard._claim_chunks(move.id, 1);
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    PERFORM mysql_shard._limit_lock_wait();
    SELECT * INTO step FROM mysql_shard._move_next(move.logical_table, chunk.db_index,
        chunk.table_name, coalesce(chunk.walked_to, chunk.after_key[1]), move.chunk_rows,
        chunk.last_key[1]);
    PERFORM mysql_shard._note_stride(move, chunk, step.last_key, step.finished);
    RETURN ROW(step.finished::integer, step.examined, step.written, step.orphaned);
END $$;

CREATE FUNCTION mysql_shard._begin_reshard(moving regclass, draft regclass, wanted text, until text,
    chunk_rows integer, max_rate double precision)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    state text := mysql_shard._option(moving, 'move_state');
    move mysql_shard.job;
BEGIN
    until := lower(btrim(until));
    IF num_nulls(moving, draft, wanted, until) > 0 THEN
        RAISE null_value_not_allowed USING MESSAGE = 'only max_rate may be null';
    ELSIF until NOT IN ('copy', 'switch', 'end') THEN
        RAISE invalid_parameter_value USING MESSAGE = format('invalid value %L for until', until),
            HINT = 'Use copy, switch or end.';
    END IF;
    PERFORM mysql_shard._check_draft(moving, draft);
    PERFORM mysql_shard._check_partners(moving, draft);
    IF state = 'switched' AND wanted = 'abandoned' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('the rules of %s have been switched', moving),
            HINT = 'Finish with mysql_shard.reshard(); another resharding can then move the rows back.';
    ELSIF state = 'abandoned' AND wanted <> 'abandoned' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('the last resharding of %s is half abandoned', moving),
            HINT = 'Finish that with mysql_shard.abandon_reshard().';
    END IF;

    move := mysql_shard._open_job('reshard', moving, draft, '{}', chunk_rows, max_rate);
    IF move.memo ->> 'wanted' <> wanted THEN
        PERFORM FROM mysql_shard.job WHERE id = move.id FOR UPDATE;
        UPDATE mysql_shard.job SET phase = 'plan' WHERE id = move.id;
    END IF;
    PERFORM mysql_shard._note(move.id, jsonb_build_object(
        'wanted', wanted, 'until', until, 'warning', NULL, 'remedy', NULL));
    RETURN move.id;
END $$;

CREATE PROCEDURE mysql_shard.reshard(logical_table regclass, draft regclass,
    dual_write boolean DEFAULT false, until text DEFAULT 'end',
    chunk_rows integer DEFAULT 2000, max_rate double precision DEFAULT NULL)
LANGUAGE plpgsql AS $$
DECLARE
    job bigint := mysql_shard._begin_reshard(logical_table, draft,
        CASE WHEN dual_write THEN 'mirrored' WHEN NOT dual_write THEN 'frozen' END,
        until, chunk_rows, max_rate);
BEGIN
    CALL mysql_shard.run_job(job);
END $$;
COMMENT ON PROCEDURE mysql_shard.reshard IS 'gives a table a draft''s rules, and moves its rows';

CREATE PROCEDURE mysql_shard.abandon_reshard(logical_table regclass,
    chunk_rows integer DEFAULT 2000, max_rate double precision DEFAULT NULL)
LANGUAGE plpgsql AS $$
DECLARE
    job bigint;
BEGIN
    IF mysql_shard._option(logical_table, 'move_state') IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = pg_catalog.format('%s is not being resharded',
                                        coalesce(logical_table::text, 'null'));
    END IF;
    job := mysql_shard._begin_reshard(logical_table, mysql_shard._move_partner(logical_table),
                                      'abandoned', 'end', chunk_rows, max_rate);
    CALL mysql_shard.run_job(job);
END $$;
COMMENT ON PROCEDURE mysql_shard.abandon_reshard IS 'deletes the copies that a resharding has made';

CREATE FUNCTION mysql_shard._guard_moves() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    dropped record;
BEGIN
    FOR dropped IN SELECT * FROM pg_event_trigger_dropped_objects() WHERE object_type = 'foreign table'
    LOOP
        IF EXISTS (SELECT FROM pg_foreign_table JOIN pg_class c ON c.oid = ftrelid
                   WHERE 'move_partner=' || dropped.object_name = ANY (ftoptions)
                     AND c.relnamespace = to_regnamespace(quote_ident(dropped.schema_name))) THEN
            RAISE object_in_use USING
                MESSAGE = format('cannot drop %s while rows are being moved', dropped.object_identity),
                HINT = 'Finish or abandon the resharding, or drop the table and its draft together.';
        END IF;
        DELETE FROM mysql_shard.moved_row WHERE logical_table = dropped.objid;
    END LOOP;
END $$;
CREATE EVENT TRIGGER mysql_shard_guard_moves ON sql_drop EXECUTE FUNCTION mysql_shard._guard_moves();
ALTER EVENT TRIGGER mysql_shard_guard_moves ENABLE ALWAYS;
