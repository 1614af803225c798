-- Rollups and feeds.  Their definitions are dumped; their state is not, so a restored
-- one starts afresh.

CREATE SEQUENCE mysql_shard.subscription_id;

CREATE TABLE mysql_shard.rollup_definition (
    id bigint PRIMARY KEY DEFAULT nextval('mysql_shard.subscription_id'),
    view regclass NOT NULL UNIQUE,
    query regclass NOT NULL,
    stored regclass NOT NULL UNIQUE,
    parts regclass NOT NULL,
    logical_table regclass NOT NULL,
    time_zone text NOT NULL,
    uses_time_zone boolean NOT NULL,
    freshness interval NOT NULL DEFAULT '5 s',
    polls boolean NOT NULL DEFAULT false,
    poll_column name,
    poll_window interval NOT NULL DEFAULT '1 hour',
    rescan_every interval NOT NULL DEFAULT '1 hour'
);

CREATE TABLE mysql_shard.feed_definition (
    id bigint PRIMARY KEY DEFAULT nextval('mysql_shard.subscription_id'),
    name text NOT NULL UNIQUE,
    logical_table regclass NOT NULL,
    owner regrole NOT NULL,
    retention interval NOT NULL
);

GRANT SELECT ON mysql_shard.subscription_id, mysql_shard.rollup_definition,
    mysql_shard.feed_definition TO PUBLIC;

SELECT pg_catalog.pg_extension_config_dump('mysql_shard.subscription_id', '');
SELECT pg_catalog.pg_extension_config_dump('mysql_shard.rollup_definition', '');
SELECT pg_catalog.pg_extension_config_dump('mysql_shard.feed_definition', '');

CREATE VIEW mysql_shard._subscription AS
SELECT id, false AS is_feed FROM mysql_shard.rollup_definition
UNION ALL
SELECT id, true FROM mysql_shard.feed_definition;

-- See Bookmark in fdw/capture/capture.h.
CREATE TYPE mysql_shard._bookmark AS (
    "primary" text, host text, port integer,
    file text, "offset" bigint, stamp bigint,
    restart_file text, restart_offset bigint, restart_stamp bigint);

-- A row changes in the same transaction as the rollup or feed that it describes.
CREATE TABLE mysql_shard.capture_state (
    id bigint PRIMARY KEY,
    writer bigint,
    fingerprint bigint,                         -- of the definition that all else is for
    bookmarks mysql_shard._bookmark[],
    followed bigint[],                          -- the shards that the bookmarks hold for
    shards integer,
    polled_from timestamptz,
    scanned_at timestamptz,
    unstored boolean NOT NULL DEFAULT false,    -- the parts are ahead of the answer
    as_of timestamptz,
    scans bigint NOT NULL DEFAULT 0,
    last_scan text,
    failing boolean NOT NULL DEFAULT false,
    last_error text,
    last_error_at timestamptz
);

-- Acknowledging a change deletes it.
CREATE TABLE mysql_shard.feed_change (
    feed bigint NOT NULL,
    id bigint GENERATED ALWAYS AS IDENTITY,
    captured_at timestamptz NOT NULL DEFAULT now(),
    operation text NOT NULL,
    key jsonb,
    shard text,
    position text,
    reason text,
    PRIMARY KEY (feed, id)
);

CREATE FUNCTION mysql_shard._wake_capture() RETURNS void
AS 'MODULE_PATHNAME', 'ms_wake_capture' LANGUAGE c STABLE;

CREATE FUNCTION mysql_shard._positive(name text, value interval) RETURNS interval
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF value NOT BETWEEN interval '10 ms' AND interval '100 years' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s must be between 10 ms and 100 years', name);
    END IF;
    RETURN value;
END
$$;

-- Deleting the state first waits for a round that is under way.
CREATE FUNCTION mysql_shard._unsubscribe(subscription bigint) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    DELETE FROM mysql_shard.capture_state WHERE id = subscription;
    DELETE FROM mysql_shard.feed_change WHERE feed = subscription;
    DELETE FROM mysql_shard.feed_definition WHERE id = subscription;
    DELETE FROM mysql_shard.rollup_definition WHERE id = subscription;
END;

REVOKE EXECUTE ON FUNCTION mysql_shard._unsubscribe FROM PUBLIC;

-- A rollup goes with its view, and a feed with its table.
CREATE FUNCTION mysql_shard.drop_subscriptions() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    dropped oid[] := ARRAY(SELECT objid FROM pg_event_trigger_dropped_objects()
                           WHERE object_type IN ('view', 'foreign table'));
    rollup mysql_shard.rollup_definition;
    relation record;
BEGIN
    IF dropped = '{}' THEN
        RETURN;
    END IF;
    PERFORM mysql_shard._unsubscribe(id)
    FROM mysql_shard.feed_definition WHERE logical_table = ANY (dropped);
    FOR rollup IN SELECT * FROM mysql_shard.rollup_definition WHERE view = ANY (dropped) LOOP
        PERFORM mysql_shard._unsubscribe(rollup.id);
        FOR relation IN
            SELECT oid::regclass AS name, relkind FROM pg_class
            WHERE oid IN (rollup.query, rollup.stored, rollup.parts)
            ORDER BY relkind                    -- the view may take the tables along
        LOOP
            EXECUTE format('DROP %s %s',
                CASE relation.relkind WHEN 'v' THEN 'VIEW' ELSE 'TABLE' END, relation.name);
        END LOOP;
    END LOOP;
END
$$;

CREATE EVENT TRIGGER mysql_shard_drop_subscriptions ON sql_drop
EXECUTE FUNCTION mysql_shard.drop_subscriptions();
ALTER EVENT TRIGGER mysql_shard_drop_subscriptions ENABLE ALWAYS;

CREATE FUNCTION mysql_shard._state(state mysql_shard.capture_state, logical_table regclass)
RETURNS text LANGUAGE sql STABLE
RETURN CASE
    WHEN mysql_shard._option(logical_table, 'move_state') IS NOT NULL THEN 'paused'
    WHEN state.failing THEN 'failing'
    WHEN NOT pg_is_in_recovery() AND NOT EXISTS (
        SELECT FROM pg_locks l JOIN pg_database d ON d.oid = l.database
        WHERE locktype = 'advisory' AND objsubid = x'6d73'::int AND mode = 'ExclusiveLock'
        AND datname = current_database()) THEN 'stopped'
    WHEN state.as_of IS NULL OR cardinality(state.followed) < state.shards THEN 'loading'
    ELSE 'running' END;

