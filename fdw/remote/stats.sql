-- This backend's connections, and its work per database.

CREATE FUNCTION mysql_shard.get_connections(
    OUT tls_cipher text, OUT server oid, OUT user_mapping oid, OUT host text,
    OUT port integer, OUT connection_id bigint, OUT server_version text, OUT state text,
    OUT connected_at timestamptz, OUT used_at timestamptz)
RETURNS SETOF record
AS 'MODULE_PATHNAME', 'ms_get_connections' LANGUAGE c PARALLEL RESTRICTED;

CREATE VIEW mysql_shard.connections AS
SELECT s.srvname AS server, m.usename AS user_mapping, c.host, c.port, c.connection_id,
       c.state, c.tls_cipher, c.server_version, c.connected_at, c.used_at
FROM mysql_shard.get_connections() c
LEFT JOIN pg_catalog.pg_foreign_server s ON s.oid = c.server
LEFT JOIN pg_catalog.pg_user_mappings m ON m.umid = c.user_mapping;

COMMENT ON VIEW mysql_shard.connections IS 'this backend''s connections to MySQL';

CREATE FUNCTION mysql_shard.disconnect() RETURNS integer
AS 'MODULE_PATHNAME', 'ms_disconnect' LANGUAGE c PARALLEL RESTRICTED;

COMMENT ON FUNCTION mysql_shard.disconnect IS
'closes this backend''s idle connections to MySQL, and counts them';

CREATE FUNCTION mysql_shard.get_database_stats(
    OUT server oid, OUT db_index integer, OUT queries bigint, OUT statements bigint,
    OUT rows bigint, OUT bytes bigint, OUT errors bigint, OUT total_ms double precision)
RETURNS SETOF record
AS 'MODULE_PATHNAME', 'ms_get_database_stats' LANGUAGE c PARALLEL RESTRICTED;

CREATE VIEW mysql_shard.database_stats AS
SELECT s.srvname AS server, d.db_index, d.queries, d.statements, d.rows, d.bytes,
       d.errors, d.total_ms
FROM mysql_shard.get_database_stats() d
JOIN pg_catalog.pg_foreign_server s ON s.oid = d.server;

COMMENT ON VIEW mysql_shard.database_stats IS
'what this backend has asked of each MySQL database';

CREATE FUNCTION mysql_shard.reset_database_stats() RETURNS void
AS 'MODULE_PATHNAME', 'ms_reset_stats' LANGUAGE c PARALLEL RESTRICTED;

GRANT SELECT ON mysql_shard.connections, mysql_shard.database_stats TO PUBLIC;

