-- A draft is a foreign table that holds the options and rules which another is to have.

CREATE FUNCTION mysql_shard._routing_option_names() RETURNS text[]
LANGUAGE sql IMMUTABLE
RETURN '{db_key, db_algorithm, db_count, db_seed, db_java_type, table_key, table_algorithm,
         table_count, table_seed, table_java_type, key_time_zone, broadcast, verified}'::text[];

-- Each as name=value.
CREATE FUNCTION mysql_shard._routing_options(relation regclass) RETURNS text[]
LANGUAGE sql STABLE
RETURN ARRAY(SELECT option FROM pg_foreign_table, unnest(ftoptions) option
             WHERE ftrelid = relation
               AND split_part(option, '=', 1) = ANY (mysql_shard._routing_option_names())
             ORDER BY option COLLATE "C");

CREATE FUNCTION mysql_shard._rules_of(relation regclass) RETURNS mysql_shard.routing_rule[]
LANGUAGE sql STABLE
RETURN ARRAY(SELECT r FROM mysql_shard.routing_rule r WHERE logical_table = relation
             ORDER BY db_count, db_index, period_start);

CREATE FUNCTION mysql_shard._same_routing(a regclass, b regclass) RETURNS boolean
LANGUAGE sql STABLE
RETURN mysql_shard._routing_options(a) = mysql_shard._routing_options(b) AND NOT EXISTS (
    SELECT FROM mysql_shard.routing_rule WHERE logical_table IN (a, b)
    GROUP BY db_index, period_start, period_end, table_name, db_count HAVING count(*) = 1);

CREATE FUNCTION mysql_shard._set_routing(relation regclass, options text[],
    rules mysql_shard.routing_rule[])
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM mysql_shard.routing_rule WHERE logical_table = relation;
    PERFORM mysql_shard._set_options(relation, mysql_shard._routing_option_names(), options);
    INSERT INTO mysql_shard.routing_rule
        (logical_table, db_index, period_start, period_end, table_name, db_count)
    SELECT relation, db_index, period_start, period_end, table_name, db_count FROM unnest(rules);
END $$;

CREATE FUNCTION mysql_shard.create_draft(logical_table regclass, name name DEFAULT NULL)
RETURNS regclass LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fleet name := mysql_shard._begin_editing(logical_table);
    draft text;
BEGIN
    IF cardinality(parse_ident(name)) > 1 THEN
        RAISE invalid_name USING MESSAGE = 'the name of a draft takes no schema',
            DETAIL = 'A draft is in the schema of its table.';
    END IF;
    SELECT format('%s.%I', relnamespace::regnamespace,
                  coalesce((parse_ident(name))[1], left(relname, 57) || '_draft'))
    INTO draft FROM pg_class WHERE oid = logical_table;
    EXECUTE format('CREATE FOREIGN TABLE %s (%s) SERVER %I OPTIONS (draft ''true'')', draft,
        (SELECT string_agg(format('%I %s%s%s', attname, format_type(atttypid, atttypmod),
                               ' OPTIONS (column_name ' || quote_literal(option_value) || ')',
                               CASE WHEN attnotnull THEN ' NOT NULL' END), ', ' ORDER BY attnum)
         FROM pg_attribute LEFT JOIN pg_options_to_table(attfdwoptions) ON option_name = 'column_name'
         WHERE attrelid = logical_table AND attnum > 0 AND NOT attisdropped), fleet);
    PERFORM mysql_shard._set_routing(draft::regclass, mysql_shard._routing_options(logical_table),
                                     mysql_shard._rules_of(logical_table));
    RETURN draft::regclass;
END $$;
COMMENT ON FUNCTION mysql_shard.create_draft IS 'copies a table''s routing, to be edited for reshard()';

-- Raises unless the caller owns this draft; returns its server.
CREATE FUNCTION mysql_shard._begin_drafting(draft regclass) RETURNS name
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fleet name := mysql_shard._begin_editing(draft);
BEGIN
    IF mysql_shard._option(draft, 'draft')::boolean IS NOT TRUE THEN
        RAISE wrong_object_type USING MESSAGE = format('%s is not a draft', draft),
            DETAIL = 'Changing its own rules would hide its rows, not move them.',
            HINT = 'Make one with mysql_shard.create_draft().';
    END IF;
    RETURN fleet;
END $$;

-- Takes the arcs off a ring, and returns its points as rules that end there.
CREATE FUNCTION mysql_shard._open_ring(draft regclass) RETURNS mysql_shard.routing_rule[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    algorithm text := mysql_shard._ring_algorithm(draft);
    points mysql_shard.routing_rule[];
BEGIN
    WITH arc AS (DELETE FROM mysql_shard.routing_rule r WHERE logical_table = draft RETURNING r, r.*)
    SELECT array_agg(r) INTO points FROM arc
    WHERE period_end < 2::numeric ^ mysql_shard._hash_bits(algorithm) - 1
       OR (db_index, table_name) <> (SELECT db_index, table_name FROM arc ORDER BY period_end LIMIT 1)
       OR period_start <= 0;
    RETURN points;
END $$;

CREATE FUNCTION mysql_shard.add_node(draft regclass, db_index integer, table_name text DEFAULT NULL,
    label text DEFAULT NULL, virtual_nodes integer DEFAULT 160)
RETURNS integer LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fleet name := mysql_shard._begin_drafting(draft);
    points mysql_shard.routing_rule[] := mysql_shard._open_ring(draft);
    names text[] := ARRAY(SELECT DISTINCT p.table_name FROM unnest(points) p);
    name text := coalesce(btrim(table_name), CASE WHEN cardinality(names) = 1 THEN names[1] END);
    database text := (SELECT dbname FROM mysql_shard.shard_db d
                      WHERE d.server = fleet AND d.db_index = add_node.db_index);
BEGIN
    IF database IS NULL THEN
        RAISE foreign_key_violation USING
            MESSAGE = format('server %I has no database with db_index %s', fleet, db_index),
            HINT = 'Call mysql_shard.add_databases() first.';
    ELSIF name IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'table_name is missing',
            DETAIL = 'The ring''s tables do not all have one name.';
    ELSIF (virtual_nodes >= 4) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = 'virtual_nodes must be at least 4';
    ELSIF EXISTS (SELECT FROM unnest(points) p WHERE (p.db_index, p.table_name) = (add_node.db_index, name))
    THEN
        RAISE duplicate_object USING MESSAGE = format('%s.%s is on the ring already', database, name);
    END IF;
    PERFORM mysql_shard._refuse_too_many(virtual_nodes);
    RETURN mysql_shard._close_ring(draft, points || ARRAY(
        SELECT ROW(draft, db_index, 0, at, name, NULL, fleet)::mysql_shard.routing_rule
        FROM mysql_shard._ring_points(mysql_shard._ring_algorithm(draft),
            coalesce(mysql_shard._option(draft, 'table_seed'), '0')::numeric,
            coalesce(label, database || CASE WHEN names <> ARRAY[name] THEN '.' || name ELSE '' END),
            virtual_nodes) at));
END $$;
COMMENT ON FUNCTION mysql_shard.add_node IS 'adds a table to a draft''s consistent-hash ring';

CREATE FUNCTION mysql_shard.remove_node(draft regclass, db_index integer, table_name text DEFAULT NULL)
RETURNS integer LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fleet name := mysql_shard._begin_drafting(draft);
    points mysql_shard.routing_rule[] := mysql_shard._open_ring(draft);
    kept mysql_shard.routing_rule[] := ARRAY(
        SELECT p FROM unnest(points) p
        WHERE p.db_index IS DISTINCT FROM remove_node.db_index
           OR p.table_name <> btrim(remove_node.table_name));
BEGIN
    IF cardinality(kept) = cardinality(points) THEN
        RAISE undefined_object USING MESSAGE = format('the ring of %s has no such node', draft);
    ELSIF cardinality(kept) = 0 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'a ring needs at least one node';
    END IF;
    RETURN mysql_shard._close_ring(draft, kept);
END $$;
COMMENT ON FUNCTION mysql_shard.remove_node IS 'takes a database or table off a draft''s ring';

CREATE FUNCTION mysql_shard.split_range(draft regclass, period numeric, table_name text,
    db_index integer DEFAULT NULL)
RETURNS integer LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fleet name := mysql_shard._begin_drafting(draft);
    has_db_key boolean := mysql_shard._option(draft, 'db_key') IS NOT NULL;
    cut mysql_shard.routing_rule[];
BEGIN
    WITH old AS (
        DELETE FROM mysql_shard.routing_rule r
        WHERE logical_table = draft AND period_start < period AND period <= period_end
          AND (NOT has_db_key OR r.db_index = coalesce(split_range.db_index, r.db_index))
        RETURNING r)
    SELECT array_agg(r) INTO cut FROM old;
    IF cut IS NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('no range of %s has both period %s and the one before', draft, period);
    END IF;
    INSERT INTO mysql_shard.routing_rule
        (logical_table, db_index, period_start, period_end, table_name, db_count)
    SELECT draft, r.db_index, period_start, period - 1, r.table_name, db_count FROM unnest(cut) r
    UNION ALL
    SELECT draft, coalesce(split_range.db_index, r.db_index), period, period_end,
           split_range.table_name, db_count FROM unnest(cut) r;
    RETURN cardinality(mysql_shard._rules_of(draft));
END $$;
COMMENT ON FUNCTION mysql_shard.split_range IS 'gives a range''s periods from one on to another table';

-- A further database gets the tables of the one that has its remainder now.
CREATE FUNCTION mysql_shard.set_db_count(draft regclass, db_count integer)
RETURNS integer LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fleet name := mysql_shard._begin_drafting(draft);
    old_count integer := mysql_shard._option(draft, 'db_count');
    rules mysql_shard.routing_rule[] := mysql_shard._rules_of(draft);
BEGIN
    IF old_count IS NULL THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format('%s has no db_key', draft),
            HINT = 'See mysql_shard.set_table_count() and mysql_shard.add_node().';
    ELSIF (db_count > 0) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = 'db_count must be positive';
    END IF;
    PERFORM mysql_shard._refuse_too_many(db_count::numeric * cardinality(rules) / old_count);
    PERFORM mysql_shard._set_routing(draft,
        ARRAY(SELECT o FROM unnest(mysql_shard._routing_options(draft)) o WHERE o NOT LIKE 'db\_count=%')
            || ('db_count=' || db_count),
        ARRAY(SELECT r FROM unnest(rules) r WHERE r.db_count IS NOT NULL
              UNION ALL
              SELECT ROW(draft, n, period_start, period_end, table_name, NULL, fleet)::mysql_shard.routing_rule
              FROM generate_series(0, set_db_count.db_count - 1) n
              JOIN unnest(rules) r ON r.db_index = n % old_count AND r.db_count IS NULL));
    RETURN cardinality(mysql_shard._rules_of(draft));
END $$;
COMMENT ON FUNCTION mysql_shard.set_db_count IS 'spreads a draft over another number of databases';

CREATE FUNCTION mysql_shard.set_table_count(draft regclass, table_count integer, tables text,
    spread text DEFAULT NULL, db_indexes integer[] DEFAULT NULL)
RETURNS integer LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM mysql_shard._begin_drafting(draft);
    DELETE FROM mysql_shard.routing_rule WHERE logical_table = draft;
    PERFORM mysql_shard._set_options(draft, NULL, ARRAY['table_count=' || coalesce(table_count, 0)]);
    RETURN mysql_shard.add_rules(draft, tables, spread => spread, db_indexes => db_indexes);
END $$;
COMMENT ON FUNCTION mysql_shard.set_table_count IS 'spreads a draft over another number of tables';
