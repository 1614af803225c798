-- Shows whether a table's rules are right, and how its rows are spread.

CREATE FUNCTION mysql_shard.check(
    logical_table regclass, "full" boolean DEFAULT false, sample_rows integer DEFAULT 1000)
RETURNS TABLE (problem text, db_index integer, table_name text, rows bigint, detail text)
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_column
DECLARE
    checked regclass := logical_table;
BEGIN
    RETURN QUERY
    WITH shard AS (SELECT * FROM mysql_shard._current_shards(checked, false)),
    finding AS (
        SELECT * FROM mysql_shard._check_shards(checked, "full", sample_rows)
        UNION ALL
        SELECT 'schema drift', db_index, table_name, NULL, detail
        FROM mysql_shard._drift(ARRAY(
            SELECT c FROM mysql_shard._remote_columns(checked) c
            WHERE (db_index, table_name) IN (SELECT db_index, table_name FROM shard)))
        UNION ALL
        SELECT 'table without rule', db_index, table_name, NULL,
               format('%s.%s is named like the shards, but no query reads it.', dbname,
                      table_name)
        FROM (SELECT db_index, table_name, dbname FROM mysql_shard._remote_tables(checked)) t
        WHERE mysql_shard._name_prefix(table_name) IN (
                  SELECT mysql_shard._name_prefix(table_name) FROM shard)
          AND (db_index, table_name) NOT IN (SELECT db_index, table_name FROM shard)
          AND (db_index, table_name) NOT IN (
                  SELECT db_index, table_name FROM mysql_shard.routing_rule
                  WHERE server IN (SELECT server FROM mysql_shard.routing_rule r
                                   WHERE r.logical_table = checked)))
    SELECT * FROM finding ORDER BY db_index, table_name COLLATE "C" NULLS FIRST, problem;
EXCEPTION
    -- What MySQL has now may not fit the stored rules; queries fail in the same way.
    WHEN exclusion_violation OR check_violation OR foreign_key_violation
      OR object_not_in_prerequisite_state OR fdw_invalid_attribute_value
      OR connection_exception THEN
        GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
        problem := CASE WHEN SQLSTATE LIKE '08%' THEN 'unreachable' ELSE 'invalid rules' END;
        detail := rtrim(SQLERRM || '. ' || detail);
        RETURN NEXT;
END $$;
COMMENT ON FUNCTION mysql_shard.check IS 'what is wrong with a table''s shards and rules';

-- Tables may be created after their rules, so a missing one is only a warning.
CREATE FUNCTION mysql_shard._refuse_contradiction(
    logical_table regclass, all_rows boolean, sample_rows integer, missing_ok boolean)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    finding record;
BEGIN
    IF sample_rows = 0 AND NOT all_rows OR mysql_shard._option(logical_table, 'draft')::boolean THEN
        RETURN;
    END IF;
    FOR finding IN
        SELECT DISTINCT ON (problem) *, count(*) OVER (PARTITION BY problem) AS shards
        FROM mysql_shard._check_shards(logical_table, all_rows, coalesce(sample_rows, -1))
        WHERE problem <> 'gap' ORDER BY problem, db_index, table_name COLLATE "C"
    LOOP
        IF finding.problem = 'misplaced rows' THEN
            RAISE check_violation USING
                MESSAGE = format('rows in %s (db_index %s) contradict the rules of %s',
                                 finding.table_name, finding.db_index, logical_table),
                DETAIL = format('%s Shards with such rows: %s.', finding.detail,
                                finding.shards),
                HINT = 'mysql_shard.detect_routing() proposes routing that fits the rows.';
        ELSIF finding.problem = 'missing table' AND missing_ok THEN
            RAISE WARNING 'table % (db_index %) does not exist in MySQL',
                finding.table_name, finding.db_index
            USING DETAIL = format('Missing tables of %s: %s. Queries that need one fail.',
                                  logical_table, finding.shards);
        ELSE
            RAISE fdw_error USING
                MESSAGE = format('cannot compare the rules of %s with its rows: %s (db_index %s)',
                                 logical_table, finding.problem, finding.db_index),
                DETAIL = finding.detail,
                HINT = 'With sample_rows => 0, no rows are looked at.';
        END IF;
    END LOOP;
END $$;

CREATE FUNCTION mysql_shard.shard_sizes(logical_table regclass, exact boolean DEFAULT false)
RETURNS TABLE (db_index integer, table_name text, rows bigint, data_bytes bigint,
    index_bytes bigint, skew numeric)
LANGUAGE sql STRICT
BEGIN ATOMIC
    SELECT *, round(rows / nullif(avg(rows) OVER (), 0), 2)
    FROM (SELECT db_index, table_name,
                 CASE WHEN exact THEN s.rows ELSE t.estimated_rows END AS rows,
                 t.data_bytes, t.index_bytes
          FROM mysql_shard._current_shards(logical_table, exact) WITH ORDINALITY s
          LEFT JOIN mysql_shard._remote_tables(logical_table) t USING (db_index, table_name)
          ORDER BY s.ordinality) sized;
END;
COMMENT ON FUNCTION mysql_shard.shard_sizes IS 'the rows, size and skew of a table''s shards';

CREATE VIEW mysql_shard.shards WITH (security_invoker) AS
SELECT t.logical_table, s.db_index, d.host, d.port, d.dbname, s.table_name, s.rows,
       s.data_bytes, s.index_bytes, s.skew
FROM (SELECT DISTINCT logical_table, server FROM mysql_shard.routing_rule
      WHERE has_table_privilege(logical_table, 'SELECT')
        AND mysql_shard._option(logical_table, 'draft')::boolean IS NOT TRUE
        AND server IN (SELECT srvname FROM pg_user_mappings
                       WHERE umuser = 0 OR usename = current_user)) t
CROSS JOIN LATERAL mysql_shard.shard_sizes(t.logical_table) s
JOIN mysql_shard.shard_db d ON (d.server, d.db_index) = (t.server, s.db_index);
COMMENT ON VIEW mysql_shard.shards IS 'the shards of every table that you may read';
GRANT SELECT ON mysql_shard.shards TO PUBLIC;

