CREATE FUNCTION mysql_shard.create_rollup(name text, query text,
    freshness interval DEFAULT NULL, poll_column text DEFAULT NULL,
    poll_window interval DEFAULT NULL, rescan_every interval DEFAULT NULL)
RETURNS regclass
AS 'MODULE_PATHNAME', 'ms_create_rollup' LANGUAGE c;

COMMENT ON FUNCTION mysql_shard.create_rollup IS
'makes a view of an aggregate query whose answer is stored and kept up to date';

CREATE FUNCTION mysql_shard.alter_rollup(rollup regclass, mode text DEFAULT NULL,
    freshness interval DEFAULT NULL, poll_column text DEFAULT NULL,
    poll_window interval DEFAULT NULL, rescan_every interval DEFAULT NULL)
RETURNS void
AS 'MODULE_PATHNAME', 'ms_alter_rollup' LANGUAGE c;

COMMENT ON FUNCTION mysql_shard.alter_rollup IS 'changes the settings that are given';

CREATE FUNCTION mysql_shard.rebuild_rollup(rollup regclass) RETURNS void
AS 'MODULE_PATHNAME', 'ms_rebuild_rollup' LANGUAGE c;

COMMENT ON FUNCTION mysql_shard.rebuild_rollup IS
'has the shards scanned anew, as after writes that were kept out of the binlog';

CREATE FUNCTION mysql_shard._rollup(rollup regclass) RETURNS mysql_shard.rollup_definition
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    definition mysql_shard.rollup_definition;
BEGIN
    SELECT * INTO definition FROM mysql_shard.rollup_definition WHERE view = rollup;
    IF NOT FOUND THEN
        RAISE wrong_object_type USING
            MESSAGE = format('%s is not a rollup',
                CASE WHEN rollup <> 0 THEN rollup::text ELSE 'NULL' END),
            HINT = 'The view mysql_shard.rollup_status lists them.';
    END IF;
    RETURN definition;
END
$$;

CREATE FUNCTION mysql_shard.drop_rollup(rollup regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('DROP VIEW %s', (mysql_shard._rollup(rollup)).view);
END
$$;

COMMENT ON FUNCTION mysql_shard.drop_rollup IS 'the same as DROP VIEW';

-- The worker only adds to what it has stored, so another's change would stay for good.
CREATE FUNCTION mysql_shard._distrust_storage() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM mysql_shard.rebuild_rollup(view)
    FROM mysql_shard.rollup_definition WHERE TG_RELID IN (stored, parts);
    RETURN NULL;
END
$$;

CREATE FUNCTION mysql_shard._zone(name text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN regexp_replace(name, '^(Etc/)?(UTC|GMT)$', 'UTC');

-- Being stable, it sees the state that belongs to the rows that its query sees.
CREATE FUNCTION mysql_shard._reads_stored(stored_table regclass) RETURNS boolean
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    rollup record;
BEGIN
    PERFORM mysql_shard._wake_capture();
    SELECT view, freshness, failing, clock_timestamp() - as_of AS age INTO rollup
    FROM mysql_shard.rollup_definition JOIN mysql_shard.capture_state USING (id)
    WHERE stored = stored_table AND as_of IS NOT NULL AND (NOT uses_time_zone
        OR mysql_shard._zone(time_zone) = mysql_shard._zone(current_setting('timezone')));
    IF NOT FOUND THEN
        RETURN false;
    ELSIF NOT current_setting('mysql_shard.stale_rollups')::boolean THEN
        RETURN rollup.age BETWEEN interval '0' AND rollup.freshness AND NOT rollup.failing;
    ELSIF rollup.age > rollup.freshness THEN
        RAISE WARNING 'the answer of rollup % is % old', rollup.view, rollup.age;
    END IF;
    RETURN true;
END
$$;

CREATE FUNCTION mysql_shard.rollup_age(rollup regclass) RETURNS interval
LANGUAGE sql STABLE SECURITY DEFINER
RETURN (SELECT clock_timestamp() - as_of FROM mysql_shard.capture_state
        WHERE id = (SELECT id FROM mysql_shard._rollup(rollup)));

COMMENT ON FUNCTION mysql_shard.rollup_age IS
'how old the stored answer is that this statement sees; NULL if there is none';

CREATE VIEW mysql_shard.rollup_status WITH (security_barrier) AS
SELECT d.view AS rollup, d.logical_table,
    CASE WHEN d.polls THEN 'polling' ELSE 'binlog' END AS mode,
    mysql_shard._state(s, d.logical_table) AS state,
    coalesce(clock_timestamp() - s.as_of <= d.freshness AND NOT s.failing, false) AS fresh,
    clock_timestamp() - s.as_of AS lag, s.as_of, d.freshness,
    CASE WHEN d.uses_time_zone THEN d.time_zone END AS time_zone,
    ARRAY(SELECT format('%s:%s %s:%s', b.host, b.port, b.file, b.offset)
          FROM unnest(s.bookmarks) b WHERE may.manage) AS positions,
    s.scans, s.last_scan,
    CASE WHEN may.manage THEN s.last_error END AS last_error, s.last_error_at
FROM mysql_shard.rollup_definition d
JOIN pg_class c ON c.oid = d.view
LEFT JOIN mysql_shard.capture_state s USING (id)
CROSS JOIN LATERAL (SELECT pg_has_role(c.relowner, 'USAGE')
                        OR pg_has_role('pg_monitor', 'USAGE')) may (manage)
WHERE may.manage OR has_any_column_privilege(d.view, 'SELECT');

COMMENT ON VIEW mysql_shard.rollup_status IS 'the mode, lag and last error of each rollup';
GRANT SELECT ON mysql_shard.rollup_status TO PUBLIC;

CREATE FUNCTION mysql_shard.await_rollup(rollup regclass, timeout interval DEFAULT '1 min')
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    called timestamptz := clock_timestamp();
    status mysql_shard.rollup_status;
BEGIN
    PERFORM mysql_shard._rollup(rollup);
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        RAISE invalid_transaction_state USING
            MESSAGE = 'cannot wait for a rollup in a transaction that keeps its snapshot',
            HINT = 'Call await_rollup() before the transaction begins.';
    ELSIF EXISTS (
        SELECT FROM pg_locks WHERE pid = pg_backend_pid() AND mode = 'RowExclusiveLock'
        AND relation IN ('mysql_shard.rollup_definition'::regclass,
                         'mysql_shard.capture_state'::regclass))
    THEN
        RAISE invalid_transaction_state USING
            MESSAGE = 'cannot wait for a rollup in a transaction that has created or'
                ' changed a rollup or feed',
            HINT = 'Commit first, so that the worker sees the change.';
    END IF;
    LOOP
        PERFORM mysql_shard._wake_capture();
        SELECT * INTO status FROM mysql_shard.rollup_status s
        WHERE s.rollup = await_rollup.rollup;
        IF NOT FOUND THEN
            RAISE insufficient_privilege USING
                MESSAGE = format('permission denied for view %s', rollup);
        END IF;
        EXIT WHEN status.as_of >= called;
        IF clock_timestamp() - called > timeout THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = format('rollup %s has not caught up after %s', rollup, timeout),
                DETAIL = concat_ws(': ', 'It is ' || status.state,
                    CASE status.state WHEN 'failing' THEN status.last_error END),
                HINT = CASE status.state
                    WHEN 'stopped' THEN 'Its worker needs one of max_worker_processes.'
                    ELSE 'See mysql_shard.rollup_status, or give a longer timeout.' END;
        END IF;
        PERFORM pg_sleep(0.01);
    END LOOP;
END
$$;

COMMENT ON FUNCTION mysql_shard.await_rollup IS
'waits until the stored answer has all that was committed before the call';

-- What is behind a rollup's view has the view's owner.
CREATE FUNCTION mysql_shard.follow_rollup_owner() RETURNS event_trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    command text;
BEGIN
    FOR command IN
        SELECT format('ALTER TABLE %s OWNER TO %s', c.oid::regclass, v.relowner::regrole)
        FROM mysql_shard.rollup_definition d
        JOIN pg_class v ON v.oid = d.view
        JOIN pg_class c ON c.oid IN (d.query, d.stored, d.parts) AND c.relowner <> v.relowner
        WHERE v.oid IN (SELECT objid FROM pg_event_trigger_ddl_commands())
    LOOP
        EXECUTE command;
    END LOOP;
END
$$;

CREATE EVENT TRIGGER mysql_shard_follow_rollup_owner ON ddl_command_end
WHEN TAG IN ('ALTER VIEW', 'ALTER TABLE')
EXECUTE FUNCTION mysql_shard.follow_rollup_owner();

