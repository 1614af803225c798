-- The planner calls this to finish a sum of intervals from the shards' sums.

CREATE FUNCTION mysql_shard.finish_duration(days numeric, seconds numeric)
RETURNS interval
AS 'MODULE_PATHNAME', 'ms_finish_duration' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
