CREATE FUNCTION mysql_shard.route(
    logical_table regclass, first_key text DEFAULT NULL, second_key text DEFAULT NULL)
RETURNS TABLE (db_index integer, table_name text, host text, port integer, dbname text)
AS 'MODULE_PATHNAME', 'ms_route' LANGUAGE c STABLE ROWS 1;
COMMENT ON FUNCTION mysql_shard.route IS 'the shards that may hold rows with these keys';

CREATE FUNCTION mysql_shard.hash(algorithm text, key text, seed numeric DEFAULT 0)
RETURNS numeric AS 'MODULE_PATHNAME', 'ms_hash' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION mysql_shard.hash(algorithm text, key bytea, seed numeric DEFAULT 0)
RETURNS numeric AS 'MODULE_PATHNAME', 'ms_hash' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION mysql_shard.hash(algorithm text, key integer, seed numeric DEFAULT 0)
RETURNS numeric AS 'MODULE_PATHNAME', 'ms_hash' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION mysql_shard.hash(algorithm text, key bigint, seed numeric DEFAULT 0)
RETURNS numeric AS 'MODULE_PATHNAME', 'ms_hash' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION mysql_shard.hash(algorithm text, key numeric, seed numeric DEFAULT 0)
RETURNS numeric AS 'MODULE_PATHNAME', 'ms_hash' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;

-- Null unless the algorithm is a hash that spreads its results evenly.
CREATE FUNCTION mysql_shard._hash_bits(algorithm text) RETURNS integer
AS 'MODULE_PATHNAME', 'ms_hash_bits' LANGUAGE c IMMUTABLE STRICT;

CREATE FUNCTION mysql_shard.expand(pattern text) RETURNS SETOF text
AS 'MODULE_PATHNAME', 'ms_expand_pattern' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION mysql_shard.expand IS 'the names that a pattern stands for';

CREATE FUNCTION mysql_shard._is_open_pattern(pattern text) RETURNS boolean
AS 'MODULE_PATHNAME', 'ms_is_open_pattern' LANGUAGE c IMMUTABLE STRICT;

