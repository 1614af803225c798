-- Two-phase commit.  Neither table is dumped: a copy must not act for the original.

-- The transactions that have committed, while a shard may still need to know.
CREATE TABLE mysql_shard.xa_decision (
    transaction_id bigint NOT NULL,
    keep_until timestamptz NOT NULL
);
CREATE INDEX xa_decision_index ON mysql_shard.xa_decision (transaction_id);
ALTER TABLE mysql_shard.xa_decision REPLICA IDENTITY FULL;

-- Where branches have ever been prepared, and with whose user mapping.
CREATE TABLE mysql_shard.xa_participant (
    server oid NOT NULL,
    userid oid NOT NULL
);
ALTER TABLE mysql_shard.xa_participant REPLICA IDENTITY FULL;

CREATE FUNCTION mysql_shard.get_in_doubt(
    OUT server oid, OUT host text, OUT port integer, OUT xid text, OUT decision text,
    OUT problem text)
RETURNS SETOF record
AS 'MODULE_PATHNAME', 'ms_get_in_doubt' LANGUAGE c;

CREATE VIEW mysql_shard.in_doubt AS
SELECT s.srvname AS server, d.host, d.port, d.xid, d.decision, d.problem
FROM mysql_shard.get_in_doubt() d
JOIN pg_catalog.pg_foreign_server s ON s.oid = d.server;

COMMENT ON VIEW mysql_shard.in_doubt IS
'prepared branches that await the resolver, and MySQL servers that cannot be asked';

CREATE FUNCTION mysql_shard.resolve() RETURNS boolean
AS 'MODULE_PATHNAME', 'ms_resolve' LANGUAGE c;

COMMENT ON FUNCTION mysql_shard.resolve IS
'finishes the branches that are in doubt; true if none is left';

-- These log in with other roles' user mappings.
REVOKE EXECUTE ON FUNCTION mysql_shard.get_in_doubt, mysql_shard.resolve FROM PUBLIC;
GRANT EXECUTE ON FUNCTION mysql_shard.get_in_doubt TO pg_monitor;
GRANT SELECT ON mysql_shard.in_doubt TO pg_monitor;
