-- Views and SQL bodies are bound now, and must not find anybody's functions in public.
SET LOCAL search_path = pg_catalog, pg_temp;

-- Where each database of a server's fleet is.
CREATE TABLE mysql_shard.shard_db (
    server name NOT NULL,
    db_index integer NOT NULL,
    host text NOT NULL,
    port integer NOT NULL DEFAULT 3306,
    dbname text NOT NULL,
    replicas text[] NOT NULL DEFAULT '{}',
    PRIMARY KEY (server, db_index)
);

-- Which physical table holds which rows of a foreign table.  Periods are numeric
-- because hashes and MySQL's integers may be unsigned.  A trigger fills in the
-- server.  There is no foreign key, as pg_restore may load the tables in any order.
CREATE TABLE mysql_shard.routing_rule (
    logical_table regclass NOT NULL,
    db_index integer NOT NULL,
    period_start numeric NOT NULL DEFAULT 0,
    period_end numeric NOT NULL DEFAULT 0,
    table_name text NOT NULL,
    db_count integer,
    server name NOT NULL
);

-- A new rule finds the rules that it might overlap with a few probes of these.
-- They are not unique, so that one UPDATE can shift many ranges.
CREATE INDEX routing_rule_by_database
ON mysql_shard.routing_rule (logical_table, db_count, db_index, period_start);
CREATE INDEX routing_rule_by_period
ON mysql_shard.routing_rule (logical_table, period_start);
ALTER TABLE mysql_shard.routing_rule REPLICA IDENTITY FULL;

SELECT pg_catalog.pg_extension_config_dump('mysql_shard.shard_db',
    'WHERE server IN (SELECT srvname FROM pg_catalog.pg_foreign_server)');
SELECT pg_catalog.pg_extension_config_dump('mysql_shard.routing_rule',
    'WHERE logical_table::pg_catalog.oid IN (SELECT ftrelid FROM pg_catalog.pg_foreign_table)');

-- The triggers let each role change the rows of only what it owns.
GRANT SELECT, INSERT, UPDATE, DELETE
ON mysql_shard.shard_db, mysql_shard.routing_rule TO PUBLIC;

CREATE FUNCTION mysql_shard.admit_database() RETURNS trigger
AS 'MODULE_PATHNAME', 'ms_admit_database' LANGUAGE c;

CREATE FUNCTION mysql_shard.refuse_orphans() RETURNS trigger
AS 'MODULE_PATHNAME', 'ms_refuse_orphans' LANGUAGE c;

CREATE FUNCTION mysql_shard.admit_rule() RETURNS trigger
AS 'MODULE_PATHNAME', 'ms_admit_rule' LANGUAGE c;

CREATE FUNCTION mysql_shard.refuse_overlap() RETURNS trigger
AS 'MODULE_PATHNAME', 'ms_refuse_overlap' LANGUAGE c;

CREATE FUNCTION mysql_shard.invalidate_all() RETURNS trigger
AS 'MODULE_PATHNAME', 'ms_invalidate_all' LANGUAGE c;

CREATE TRIGGER admit BEFORE INSERT OR UPDATE OR DELETE ON mysql_shard.shard_db
FOR EACH ROW EXECUTE FUNCTION mysql_shard.admit_database();

CREATE CONSTRAINT TRIGGER refuse_orphans AFTER UPDATE OF server, db_index OR DELETE
ON mysql_shard.shard_db DEFERRABLE
FOR EACH ROW EXECUTE FUNCTION mysql_shard.refuse_orphans();

CREATE TRIGGER invalidate AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE
ON mysql_shard.shard_db
FOR EACH STATEMENT EXECUTE FUNCTION mysql_shard.invalidate_all();

CREATE TRIGGER admit BEFORE INSERT OR UPDATE OR DELETE ON mysql_shard.routing_rule
FOR EACH ROW EXECUTE FUNCTION mysql_shard.admit_rule();

CREATE TRIGGER refuse_overlap AFTER INSERT OR UPDATE ON mysql_shard.routing_rule
FOR EACH ROW EXECUTE FUNCTION mysql_shard.refuse_overlap();

CREATE TRIGGER invalidate AFTER TRUNCATE ON mysql_shard.routing_rule
FOR EACH STATEMENT EXECUTE FUNCTION mysql_shard.invalidate_all();

ALTER TABLE mysql_shard.shard_db
ENABLE ALWAYS TRIGGER admit, ENABLE ALWAYS TRIGGER refuse_orphans,
ENABLE ALWAYS TRIGGER invalidate;
ALTER TABLE mysql_shard.routing_rule
ENABLE ALWAYS TRIGGER admit, ENABLE ALWAYS TRIGGER refuse_overlap,
ENABLE ALWAYS TRIGGER invalidate;

CREATE FUNCTION mysql_shard.follow_ddl() RETURNS event_trigger
AS 'MODULE_PATHNAME', 'ms_follow_ddl' LANGUAGE c;

CREATE EVENT TRIGGER mysql_shard_follow_ddl ON ddl_command_end
WHEN TAG IN ('CREATE FOREIGN TABLE', 'ALTER FOREIGN TABLE', 'ALTER TABLE', 'ALTER SERVER')
EXECUTE FUNCTION mysql_shard.follow_ddl();

-- Not in C, so that dropping unrelated objects does not load the library.
CREATE FUNCTION mysql_shard.follow_drop() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    dropped record;
BEGIN
    FOR dropped IN
        SELECT * FROM pg_event_trigger_dropped_objects()
        WHERE object_type IN ('foreign table', 'server') ORDER BY object_type
    LOOP
        IF dropped.object_type = 'server' THEN
            DELETE FROM mysql_shard.shard_db WHERE server = dropped.object_name;
        ELSE
            DELETE FROM mysql_shard.routing_rule WHERE logical_table = dropped.objid;
        END IF;
    END LOOP;
END
$$;

CREATE EVENT TRIGGER mysql_shard_follow_drop ON sql_drop
EXECUTE FUNCTION mysql_shard.follow_drop();

ALTER EVENT TRIGGER mysql_shard_follow_ddl ENABLE ALWAYS;
ALTER EVENT TRIGGER mysql_shard_follow_drop ENABLE ALWAYS;

