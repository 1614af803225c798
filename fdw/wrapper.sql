\echo Use "CREATE EXTENSION mysql_shard_fdw" to load this file. \quit

CREATE SCHEMA mysql_shard;
GRANT USAGE ON SCHEMA mysql_shard TO PUBLIC;

CREATE FUNCTION mysql_shard.handler() RETURNS fdw_handler
AS 'MODULE_PATHNAME', 'ms_handler' LANGUAGE c STRICT;

CREATE FUNCTION mysql_shard.validator(text[], oid) RETURNS void
AS 'MODULE_PATHNAME', 'ms_validator' LANGUAGE c STRICT;

CREATE FOREIGN DATA WRAPPER mysql_shard_fdw
HANDLER mysql_shard.handler VALIDATOR mysql_shard.validator;

