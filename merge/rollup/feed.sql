-- A feed's changes are for its owner, and for the members of that role.
ALTER TABLE mysql_shard.feed_change ENABLE ROW LEVEL SECURITY;
CREATE POLICY owner ON mysql_shard.feed_change
USING (feed IN (SELECT f.id FROM mysql_shard.feed_definition f
                WHERE pg_has_role(f.owner, 'USAGE')));
GRANT SELECT, DELETE ON mysql_shard.feed_change TO PUBLIC;

CREATE FUNCTION mysql_shard.create_feed(name text, logical_table regclass,
    retention interval DEFAULT '7 days')
RETURNS void
AS 'MODULE_PATHNAME', 'ms_create_feed' LANGUAGE c;

COMMENT ON FUNCTION mysql_shard.create_feed IS
'starts to queue the keys of the rows that change, for one consumer';

CREATE FUNCTION mysql_shard.drop_feed(name text) RETURNS void
AS 'MODULE_PATHNAME', 'ms_drop_feed' LANGUAGE c STRICT;

CREATE FUNCTION mysql_shard._feed_id(feed text) RETURNS bigint
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    definition mysql_shard.feed_definition;
BEGIN
    SELECT * INTO definition FROM mysql_shard.feed_definition
    WHERE name = lower(btrim(feed, E' \t\r\n'));
    IF NOT FOUND THEN
        RAISE undefined_object USING MESSAGE = format('feed "%s" does not exist', feed),
            HINT = 'The view mysql_shard.feed_status lists them.';
    ELSIF NOT pg_has_role(definition.owner, 'USAGE') THEN
        RAISE insufficient_privilege USING MESSAGE = format('must be owner of feed %s', feed);
    END IF;
    RETURN definition.id;
END
$$;

CREATE FUNCTION mysql_shard.read_feed(name text, max_rows integer DEFAULT 1000)
RETURNS TABLE (id bigint, logical_table regclass, operation text, key jsonb, shard text,
    "position" text, captured_at timestamptz, reason text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    feed_id bigint := mysql_shard._feed_id(name);
BEGIN
    PERFORM mysql_shard._wake_capture();
    IF (SELECT c.operation FROM mysql_shard.feed_change c
        WHERE c.feed = feed_id ORDER BY c.id LIMIT 1) = 'expired'
    THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('feed "%s" has lost changes that were not acknowledged'
                ' within its retention', name),
            HINT = 'Call mysql_shard.reset_feed(), and then copy the table anew.';
    END IF;
    RETURN QUERY
    SELECT c.id, (SELECT f.logical_table FROM mysql_shard.feed_definition f
                  WHERE f.id = feed_id),
        c.operation, c.key, c.shard, c.position, c.captured_at, c.reason
    FROM mysql_shard.feed_change c WHERE c.feed = feed_id ORDER BY c.id LIMIT max_rows;
END
$$;

COMMENT ON FUNCTION mysql_shard.read_feed IS 'the oldest changes that are not acknowledged';

CREATE FUNCTION mysql_shard.acknowledge_feed(name text, through bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    feed_id bigint := mysql_shard._feed_id(name);
    last bigint;
BEGIN
    WITH done AS (DELETE FROM mysql_shard.feed_change
                  WHERE feed = feed_id AND id <= through RETURNING id)
    SELECT max(id) INTO last FROM done;
    IF last < through THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('feed "%s" has no change %s', name, through),
            HINT = 'Acknowledge an id that mysql_shard.read_feed() has returned.';
    END IF;
END
$$;

COMMENT ON FUNCTION mysql_shard.acknowledge_feed IS 'drops a change and all before it';

CREATE FUNCTION mysql_shard.reset_feed(name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    feed_id bigint := mysql_shard._feed_id(name);
BEGIN
    DELETE FROM mysql_shard.feed_change WHERE feed = feed_id;
END
$$;

COMMENT ON FUNCTION mysql_shard.reset_feed IS 'drops all changes that have been captured';

CREATE VIEW mysql_shard.feed_status WITH (security_barrier) AS
SELECT d.name AS feed, d.logical_table, d.owner,
    mysql_shard._state(s, d.logical_table) AS state,
    clock_timestamp() - s.as_of AS lag, s.as_of, d.retention,
    c.pending, c.oldest, c.expired, s.last_error, s.last_error_at
FROM mysql_shard.feed_definition d
LEFT JOIN mysql_shard.capture_state s USING (id)
CROSS JOIN LATERAL (
    SELECT count(*), min(captured_at), count(*) FILTER (WHERE operation = 'expired') > 0
    FROM mysql_shard.feed_change WHERE feed = d.id) c (pending, oldest, expired)
WHERE pg_has_role(d.owner, 'USAGE') OR pg_has_role('pg_monitor', 'USAGE');

COMMENT ON VIEW mysql_shard.feed_status IS 'the lag, backlog and last error of each feed';
GRANT SELECT ON mysql_shard.feed_status TO PUBLIC;

