-- Unique ids, and making the physical tables.

-- No id that has been handed out lies beyond this; see next_id.c.
CREATE SEQUENCE mysql_shard.id_mark;
DO $$ BEGIN PERFORM pg_catalog.setval('mysql_shard.id_mark', 1); END $$;
GRANT SELECT ON mysql_shard.id_mark TO PUBLIC;
SELECT pg_catalog.pg_extension_config_dump('mysql_shard.id_mark', '');

CREATE FUNCTION mysql_shard.next_id() RETURNS bigint
AS 'MODULE_PATHNAME', 'ms_next_id' LANGUAGE c;

COMMENT ON FUNCTION mysql_shard.next_id IS 'a unique id that grows with time';

CREATE FUNCTION mysql_shard.id_time(id bigint) RETURNS timestamptz
AS 'MODULE_PATHNAME', 'ms_id_time' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;

COMMENT ON FUNCTION mysql_shard.id_time IS 'when next_id() made an id';

CREATE FUNCTION mysql_shard.create_shards(
    logical_table regclass, primary_key text[] DEFAULT NULL, template text DEFAULT NULL)
RETURNS TABLE (db_index integer, dbname text, table_name text, created boolean)
AS 'MODULE_PATHNAME', 'ms_create_shards' LANGUAGE c;

COMMENT ON FUNCTION mysql_shard.create_shards IS
'creates the MySQL databases and tables that the rules name, unless they exist';
