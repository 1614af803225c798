-- The planner calls these to finish variances from the shards' sums.

CREATE FUNCTION mysql_shard.finish_variance(
    count numeric, sum numeric, sum_of_squares numeric, sample boolean, root boolean)
RETURNS numeric
AS 'MODULE_PATHNAME', 'ms_finish_variance' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;

CREATE FUNCTION mysql_shard.float_moments(count float8, sum float8, variance float8)
RETURNS float8[] LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN ARRAY[count, sum, count OPERATOR(pg_catalog.*) variance];

CREATE AGGREGATE mysql_shard.combine_moments(float8[]) (
    sfunc = pg_catalog.float8_combine, stype = float8[], initcond = '{0,0,0}');

