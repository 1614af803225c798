-- Writes rows of shard_db and routing_rule from patterns, rings and MySQL.

-- Which of so many places the nth of so many things goes to; all count from 0.
CREATE FUNCTION mysql_shard._deal(n bigint, things integer, places integer, spread text)
RETURNS integer LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    CASE translate(lower(btrim(spread)), ' -', '__')
    WHEN 'round_robin' THEN
        RETURN n % places;
    WHEN 'blocks' THEN
        IF things % places = 0 THEN
            RETURN n / (things / places);
        END IF;
        RAISE invalid_parameter_value USING
            MESSAGE = format('cannot make %s equal blocks of %s names', places, things),
            HINT = 'Add them in several calls.';
    ELSE
        RAISE invalid_parameter_value USING
            MESSAGE = format('invalid spread %L', spread),
            HINT = 'Use blocks or round_robin; add_rules() also takes each.';
    END CASE;
END $$;

CREATE FUNCTION mysql_shard._names(pattern text) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF pattern IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'a pattern must not be null';
    END IF;
    RETURN ARRAY(SELECT mysql_shard.expand(pattern));
END $$;

CREATE FUNCTION mysql_shard._refuse_too_many(rules numeric) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF rules > 1000000 THEN
        RAISE program_limit_exceeded USING
            MESSAGE = format('cannot add %s rules in one call; the limit is 1000000', rules);
    END IF;
END $$;

-- The databases that were asked for, or else all that the table can use.
CREATE FUNCTION mysql_shard._databases_for(
    logical_table regclass, db_indexes integer[], db_count integer)
RETURNS integer[] LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fleet name := mysql_shard._begin_editing(logical_table);
BEGIN
    db_count := coalesce(db_count, mysql_shard._option(logical_table, 'db_count')::integer);
    IF db_indexes IS NOT NULL THEN
        db_indexes := ARRAY(SELECT unnest(db_indexes));
    ELSIF db_count IS NOT NULL THEN
        PERFORM mysql_shard._refuse_too_many(db_count);
        db_indexes := ARRAY(SELECT generate_series(0, db_count - 1));
    ELSE
        db_indexes := ARRAY(SELECT db_index FROM mysql_shard.shard_db
                            WHERE server = fleet ORDER BY 1);
    END IF;
    IF cardinality(db_indexes) = 0 THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('there are no databases for %s', logical_table),
            HINT = 'Call mysql_shard.add_databases() first.';
    END IF;
    RETURN db_indexes;
END $$;

-- While routing is unverified, new rules for a table take the place of its old ones.
CREATE FUNCTION mysql_shard._drop_guesses(logical_table regclass, names text[], databases integer[])
RETURNS void LANGUAGE sql
BEGIN ATOMIC
    DELETE FROM mysql_shard.routing_rule r
    WHERE r.logical_table = _drop_guesses.logical_table
      AND NOT mysql_shard._option(_drop_guesses.logical_table, 'verified')::boolean
      AND (names IS NULL OR table_name IN (SELECT unnest(names)) AND db_index = ANY (databases));
END;

CREATE FUNCTION mysql_shard.add_databases(server name, hosts text, dbnames text,
    port integer DEFAULT 3306, spread text DEFAULT 'blocks')
RETURNS SETOF mysql_shard.shard_db
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    addresses text[] := mysql_shard._names(hosts);
    names text[] := mysql_shard._names(dbnames);
    fleet name := coalesce((SELECT srvname FROM pg_foreign_server WHERE srvname = server),
                           lower(btrim(server)));
    first integer := (SELECT coalesce(max(db_index) + 1, 0) FROM mysql_shard.shard_db d
                      WHERE d.server = fleet);
    repeated record;
BEGIN
    IF cardinality(names) = 1 THEN
        names := array_fill(names[1], ARRAY[cardinality(addresses)]);
    END IF;
    RETURN QUERY WITH added AS (
        INSERT INTO mysql_shard.shard_db (server, db_index, host, port, dbname)
        SELECT fleet, first + n - 1, btrim(coalesce(parts[1], address), '[]'),
               coalesce(parts[2]::integer, port), name
        FROM unnest(names) WITH ORDINALITY d (name, n)
        JOIN unnest(addresses) WITH ORDINALITY h (address, place)
          ON place = 1 + mysql_shard._deal(n - 1, cardinality(names), cardinality(addresses),
                                           spread),
        regexp_match(address, '^([^:]+|\[.+\]):\s*([0-9]+)$') parts
        ORDER BY n RETURNING *)
    TABLE added;

    SELECT d.dbname, lower(d.host) AS host, d.port INTO repeated
    FROM mysql_shard.shard_db d WHERE d.server = fleet
    GROUP BY 1, 2, 3 HAVING count(*) > 1 AND max(db_index) >= first ORDER BY 1 LIMIT 1;
    IF FOUND THEN
        RAISE unique_violation USING MESSAGE = format(
            'server %I already has database %s on %s:%s', fleet, repeated.dbname,
            repeated.host, repeated.port);
    END IF;
END $$;
COMMENT ON FUNCTION mysql_shard.add_databases IS 'registers the databases that patterns name';

CREATE FUNCTION mysql_shard.sync_rules(logical_table regclass, sample_rows integer DEFAULT 100)
RETURNS integer LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fleet name := mysql_shard._begin_editing(logical_table);
    synced regclass := logical_table;
    rules mysql_shard.routing_rule[] := ARRAY(
        SELECT ROW(synced, c.*, fleet)::mysql_shard.routing_rule
        FROM mysql_shard._current_rules(synced) c);
BEGIN
    IF cardinality(rules) = 0 THEN
        RAISE undefined_table USING MESSAGE = format('found no tables for %s', synced),
            HINT = 'Check its option table_pattern, and that the MySQL user may see them.';
    END IF;
    IF EXISTS (WITH stored AS (SELECT * FROM mysql_shard.routing_rule r
                               WHERE r.logical_table = synced)
               (TABLE stored EXCEPT SELECT * FROM unnest(rules)) UNION ALL
               (SELECT * FROM unnest(rules) EXCEPT TABLE stored)) THEN
        DELETE FROM mysql_shard.routing_rule r WHERE r.logical_table = synced;
        INSERT INTO mysql_shard.routing_rule SELECT * FROM unnest(rules);
    END IF;
    PERFORM mysql_shard._refuse_contradiction(synced, false, sample_rows, true);
    RETURN cardinality(rules);
END $$;
COMMENT ON FUNCTION mysql_shard.sync_rules IS
'stores the rules that a table''s pattern or rule table gives now';

CREATE FUNCTION mysql_shard.load_rules(logical_table regclass, rule_table text,
    db_index integer DEFAULT 0, logical_name text DEFAULT NULL,
    end_inclusive boolean DEFAULT true, follow boolean DEFAULT true,
    sample_rows integer DEFAULT 100)
RETURNS integer LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    options text[] := '{rule_table, rule_db_index, rule_logical_table, rule_end_inclusive}';
    loaded integer;
BEGIN
    PERFORM mysql_shard._begin_editing(logical_table);
    PERFORM mysql_shard._set_options(logical_table, options || '{table_pattern}', ARRAY[
        'rule_table=' || coalesce(rule_table, ''), 'rule_db_index=' || db_index,
        'rule_logical_table=' || logical_name,
        'rule_end_inclusive=' || nullif(end_inclusive, true)]);
    loaded := mysql_shard.sync_rules(logical_table, sample_rows);
    IF NOT follow THEN
        PERFORM mysql_shard._set_options(logical_table, options, NULL);
    END IF;
    RETURN loaded;
END $$;
COMMENT ON FUNCTION mysql_shard.load_rules IS
'takes a table''s rules from a table that the application keeps in MySQL';

-- The year, month or day at the end of a name; null for what is none, like 202513.
CREATE FUNCTION mysql_shard._date_in_name(table_name text, algorithm text) RETURNS integer
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    wanted integer := CASE algorithm WHEN 'year' THEN 4 WHEN 'month' THEN 6 ELSE 8 END;
    digits text := translate(substr(table_name, length(mysql_shard._name_prefix(table_name)) + 1),
                             '_', '');
    padded text := digits || substr('00000101', wanted + 1);
    year integer;
    month integer;
BEGIN
    IF length(digits) <> wanted THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('the name %s does not end in a %s of %s digits', table_name,
                             algorithm, wanted),
            HINT = 'Spell out the date, as in order_${yyMM}.';
    END IF;
    year := left(padded, 4);
    month := substr(padded, 5, 2);
    IF year = 0 OR month NOT BETWEEN 1 AND 12 THEN
        RETURN NULL;
    END IF;
    RETURN CASE WHEN extract(month FROM make_date(year, month, 1) + right(padded, 2)::integer - 1)
                     = month AND right(padded, 2) <= '31' THEN digits END;
END $$;

CREATE FUNCTION mysql_shard.add_rules(logical_table regclass, tables text,
    period_width numeric DEFAULT NULL, period_start numeric DEFAULT NULL,
    spread text DEFAULT NULL, db_indexes integer[] DEFAULT NULL,
    db_count integer DEFAULT NULL, sample_rows integer DEFAULT 100)
RETURNS integer LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    databases integer[] := mysql_shard._databases_for(logical_table, db_indexes, db_count);
    has_db_key boolean := mysql_shard._option(logical_table, 'db_key') IS NOT NULL;
    has_table_key boolean := mysql_shard._option(logical_table, 'table_key') IS NOT NULL;
    has_count boolean := mysql_shard._option(logical_table, 'table_count') IS NOT NULL;
    algorithm text := coalesce(mysql_shard._option(logical_table, 'table_algorithm'), 'range');
    dated boolean := algorithm IN ('year', 'month', 'day') AND NOT has_count;
    -- The whole range of a hash, where that is to be cut into equal parts.
    hash_range numeric := CASE WHEN period_width IS NULL AND NOT has_count
                               THEN 2::numeric ^ mysql_shard._hash_bits(algorithm) END;
    everywhere boolean := coalesce(lower(btrim(spread)), 'each') = 'each';
    -- Only a db_key lets several databases share a period.
    counts_on boolean := everywhere AND NOT has_db_key AND cardinality(databases) > 1;
    names text[];
    periods integer;
    by_number boolean;
    added integer;
BEGIN
    IF period_width < 1 OR period_width % 1 <> 0 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('period_width must be a positive whole number, not %s', period_width);
    END IF;
    IF mysql_shard._is_open_pattern(tables) THEN
        IF num_nonnulls(spread, db_indexes, db_count) > 0 THEN
            RAISE invalid_parameter_value USING
                MESSAGE = 'this pattern takes no spread, db_indexes or db_count',
                DETAIL = 'Its tables are looked for in all databases.';
        END IF;
        PERFORM mysql_shard._set_options(logical_table, '{period_width, period_origin}', ARRAY[
            'table_pattern=' || tables,
            'period_width=' || coalesce(period_width, CASE WHEN has_count THEN 1 END),
            'period_origin=' || period_start]);
        PERFORM mysql_shard._drop_guesses(logical_table, NULL, NULL);
        RETURN mysql_shard.sync_rules(logical_table, sample_rows);
    END IF;

    names := mysql_shard._names(tables);
    IF dated THEN
        names := ARRAY(SELECT name FROM unnest(names) name
                       WHERE mysql_shard._date_in_name(name, algorithm) IS NOT NULL);
    END IF;
    IF spread IS NULL AND has_table_key AND counts_on AND cardinality(names) > 1 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'it is not clear which database has which table',
            HINT = 'Give spread => ''round_robin'', ''blocks'' or ''each''.';
    END IF;
    IF has_table_key AND algorithm = 'range' AND NOT has_count AND period_width IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'period_width is missing',
            HINT = 'Say how many values of the table_key each table holds.';
    END IF;
    PERFORM mysql_shard._refuse_too_many(
        cardinality(names)::numeric * CASE WHEN everywhere THEN cardinality(databases) ELSE 1 END);
    periods := cardinality(names) * CASE WHEN counts_on THEN cardinality(databases) ELSE 1 END;
    by_number := period_start IS NULL AND hash_range IS NULL AND NOT counts_on
                 AND (SELECT bool_and(name ~ '[0-9]$') FROM unnest(names) name);

    PERFORM mysql_shard._drop_guesses(logical_table, names, databases);
    INSERT INTO mysql_shard.routing_rule
        (logical_table, db_index, period_start, period_end, table_name, db_count)
    SELECT logical_table, databases[place], ends[1], ends[2], name, db_count
    FROM unnest(names) WITH ORDINALITY t (name, n),
    LATERAL (SELECT generate_series(1, cardinality(databases)) WHERE everywhere
             UNION ALL
             SELECT 1 + mysql_shard._deal(n - 1, cardinality(names), cardinality(databases), spread)
             WHERE NOT everywhere) d (place),
    LATERAL (SELECT CASE WHEN by_number THEN substring(name FROM '[0-9]+$')::numeric
                         WHEN counts_on THEN (place - 1) * cardinality(names) + n - 1
                         ELSE n - 1 END) s (slot),
    LATERAL (SELECT coalesce(period_start, 0) + slot * coalesce(period_width, 1)) p (start),
    LATERAL (SELECT CASE
        WHEN NOT has_table_key THEN ARRAY[0, 0]
        WHEN dated THEN array_fill(mysql_shard._date_in_name(name, algorithm), '{2}')
        WHEN hash_range IS NOT NULL THEN ARRAY[div(hash_range * slot, periods),
                                               div(hash_range * (slot + 1), periods) - 1]
        ELSE ARRAY[start, start + coalesce(period_width, 1) - 1] END) e (ends)
    ORDER BY place, n;
    GET DIAGNOSTICS added = ROW_COUNT;

    PERFORM mysql_shard._refuse_contradiction(logical_table, false, sample_rows, true);
    RETURN added;
END $$;
COMMENT ON FUNCTION mysql_shard.add_rules IS 'adds a rule for each table that a pattern names';

-- Where a node lies on a ring.  Each MD5 gives ketama four points.
CREATE FUNCTION mysql_shard._ring_points(algorithm text, seed numeric, label text, points integer)
RETURNS SETOF numeric LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT mysql_shard.hash(algorithm, label || '-' || k, seed)
    FROM generate_series(0, points - 1) k WHERE algorithm <> 'ketama'
    UNION ALL
    SELECT sum(get_byte(digest, 4 * word + byte)::bigint << 8 * byte)
    FROM generate_series(0, points / 4 - 1) k,
         decode(md5(convert_to(label || '-' || k, 'UTF8')), 'hex') digest,
         generate_series(0, 3) word, generate_series(0, 3) byte
    WHERE algorithm = 'ketama' GROUP BY k, word
$$;

CREATE FUNCTION mysql_shard._ring_algorithm(logical_table regclass) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    algorithm text := mysql_shard._option(logical_table, 'table_algorithm');
BEGIN
    IF mysql_shard._hash_bits(algorithm) IS NULL
       OR num_nonnulls(mysql_shard._option(logical_table, 'table_count'),
                       mysql_shard._option(logical_table, 'db_key')) > 0 THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('the options of %s do not describe a ring', logical_table),
            HINT = 'A ring has a hash as table_algorithm, and no table_count or db_key.';
    END IF;
    RETURN algorithm;
END $$;

-- Adds the arcs that end at these points.  Where points collide, the later one wins.
CREATE FUNCTION mysql_shard._close_ring(ring regclass, points mysql_shard.routing_rule[])
RETURNS integer LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    added integer;
BEGIN
    WITH point AS (
        SELECT DISTINCT ON (period_end) period_end AS at, db_index, table_name
        FROM unnest(points) WITH ORDINALITY ORDER BY period_end, ordinality DESC),
    -- A key belongs to the first point at or after it, wrapping around.
    arc AS (
        SELECT db_index, lag(at, 1, -1.0) OVER (ORDER BY at) + 1 AS first, at AS last, table_name
        FROM point
        UNION ALL
        (SELECT db_index, max(at) OVER () + 1,
                2::numeric ^ mysql_shard._hash_bits(mysql_shard._ring_algorithm(ring)) - 1, table_name
         FROM point ORDER BY at LIMIT 1))
    INSERT INTO mysql_shard.routing_rule
        (logical_table, db_index, period_start, period_end, table_name)
    SELECT ring, db_index, trunc(first), trunc(last), table_name FROM arc
    WHERE first <= last ORDER BY first;
    GET DIAGNOSTICS added = ROW_COUNT;
    RETURN added;
END $$;

CREATE FUNCTION mysql_shard.add_ring(logical_table regclass, tables text,
    labels text DEFAULT NULL, weights integer[] DEFAULT NULL,
    virtual_nodes integer DEFAULT 160, db_indexes integer[] DEFAULT NULL,
    sample_rows integer DEFAULT 100)
RETURNS integer LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fleet name := mysql_shard._begin_editing(logical_table);
    databases integer[] := mysql_shard._databases_for(logical_table, db_indexes, NULL);
    names text[] := mysql_shard._names(tables);
    nodes bigint := cardinality(databases)::bigint * cardinality(names);
    node_labels text[] := ARRAY(SELECT mysql_shard.expand(labels));
    algorithm text := mysql_shard._ring_algorithm(logical_table);
    seed numeric := coalesce(mysql_shard._option(logical_table, 'table_seed'), '0');
    total_weight bigint := coalesce((SELECT sum(w) FROM unnest(weights) w), nodes);
    added integer;
BEGIN
    IF labels IS NOT NULL AND
       (SELECT ARRAY[count(*), count(DISTINCT l)] FROM unnest(node_labels) l) <> ARRAY[nodes, nodes]
       OR cardinality(weights) <> nodes OR (0 < ALL (coalesce(weights, '{}'))) IS NOT TRUE
       OR (virtual_nodes > 0) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = 'invalid labels, weights or virtual_nodes',
            DETAIL = format('Each of the %s nodes needs a label of its own and a positive '
                            'weight, and virtual_nodes must be positive.', nodes);
    END IF;
    PERFORM mysql_shard._refuse_too_many(nodes::numeric * virtual_nodes);
    PERFORM mysql_shard._drop_guesses(logical_table, names, databases);
    weights := ARRAY(SELECT unnest(weights));

    WITH node AS (
        SELECT row_number() OVER (ORDER BY place, n) AS number, db_index, name,
               dbname || CASE WHEN cardinality(names) > 1 THEN '.' || name ELSE '' END AS label
        FROM unnest(databases) WITH ORDINALITY d (db_index, place)
        JOIN mysql_shard.shard_db s USING (db_index), unnest(names) WITH ORDINALITY t (name, n)
        WHERE s.server = fleet)
    SELECT mysql_shard._close_ring(logical_table, array_agg(
               ROW(logical_table, db_index, 0, at, name, NULL, fleet)::mysql_shard.routing_rule
               ORDER BY number)) INTO added
    FROM node, coalesce(weights[number], 1) weight,
    -- ketama rounds through 32-bit floats.
    mysql_shard._ring_points(algorithm, seed, coalesce(node_labels[number], label),
        CASE WHEN algorithm = 'ketama'
             THEN 4 * floor(((weight::real / total_weight::real)::float8
                             * (virtual_nodes / 4.0)::float8 * nodes)::real)::integer
             ELSE (weight * nodes * virtual_nodes / total_weight)::integer END) at;

    -- The rows of a node without a rule would never be looked at.
    IF nodes <> (SELECT count(DISTINCT (db_index, table_name)) FROM mysql_shard.routing_rule r
                 WHERE r.logical_table = add_ring.logical_table) THEN
        RAISE invalid_parameter_value USING MESSAGE = 'a node has no place on the ring',
            HINT = 'Give each node a registered database, a label of its own, and weight '
                   'enough for one point.';
    END IF;
    PERFORM mysql_shard._refuse_contradiction(logical_table, false, sample_rows, true);
    RETURN added;
END $$;
COMMENT ON FUNCTION mysql_shard.add_ring IS 'adds the arcs of a consistent-hash ring as rules';

