-- From rows to a proposal, and from a proposal to routing that prunes.

CREATE FUNCTION mysql_shard.detect_routing(
    logical_table regclass, store integer DEFAULT 1, sample_rows integer DEFAULT 200)
RETURNS TABLE (rank integer, stored boolean, options text, evidence text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    proposal record;
BEGIN
    IF coalesce(mysql_shard._option(logical_table, 'verified')::boolean, true)
       OR mysql_shard._option(logical_table, 'rule_table') IS NOT NULL THEN
        store := NULL;
    ELSIF store IS NOT NULL THEN
        PERFORM mysql_shard._begin_editing(logical_table);
    END IF;

    FOR proposal IN
        SELECT p.rank, p.options, p.evidence,
               array_agg(ROW(logical_table, db_index, period_start, period_end, table_name,
                             NULL, NULL)::mysql_shard.routing_rule) AS rules
        FROM mysql_shard._propose_routing(logical_table, coalesce(sample_rows, -1)) p
        GROUP BY 1, 2, 3 ORDER BY 1
    LOOP
        rank := proposal.rank;
        stored := rank IS NOT DISTINCT FROM store;
        evidence := proposal.evidence;
        SELECT string_agg(format('%s %L', option_name, option_value), ', ') INTO options
        FROM pg_options_to_table(proposal.options);
        IF stored THEN
            DELETE FROM mysql_shard.routing_rule r
            WHERE r.logical_table = detect_routing.logical_table;
            PERFORM mysql_shard._set_options(logical_table,
                '{db_key, db_algorithm, db_count, db_seed, db_java_type, table_key,
                  table_algorithm, table_count, table_seed, table_java_type, broadcast,
                  period_width, period_origin}', proposal.options);
            INSERT INTO mysql_shard.routing_rule SELECT * FROM unnest(proposal.rules);
        END IF;
        RETURN NEXT;
    END LOOP;
END $$;
COMMENT ON FUNCTION mysql_shard.detect_routing IS
'proposes the keys, algorithms and ranges that explain where sampled rows are';

CREATE FUNCTION mysql_shard.accept_routing(
    logical_table regclass, "full" boolean DEFAULT true, sample_rows integer DEFAULT 1000)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    algorithm text := mysql_shard._option(logical_table, 'table_algorithm');
    has_table_key boolean := mysql_shard._option(logical_table, 'table_key') IS NOT NULL;
    -- With a modulus or a hash, no table can be added without moving rows.
    grows boolean := has_table_key AND mysql_shard._hash_bits(algorithm) IS NULL
                     AND mysql_shard._option(logical_table, 'table_count') IS NULL;
BEGIN
    IF mysql_shard.sync_rules(logical_table, 0) > 1 AND NOT has_table_key
       AND mysql_shard._option(logical_table, 'db_key') IS NULL
       AND NOT coalesce(mysql_shard._option(logical_table, 'broadcast')::boolean, false) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('no routing has been proposed for %s', logical_table),
            HINT = 'Call mysql_shard.detect_routing() first.';
    END IF;
    PERFORM mysql_shard._refuse_contradiction(
        logical_table, "full" IS NOT FALSE, sample_rows, false);
    PERFORM mysql_shard._set_options(logical_table,
        CASE WHEN grows THEN '{verified}' ELSE '{verified, table_pattern}' END::text[], NULL);
END $$;
COMMENT ON FUNCTION mysql_shard.accept_routing IS
'checks proposed routing against the rows, and then lets queries rely on it';

