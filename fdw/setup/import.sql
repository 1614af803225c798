-- IMPORT FOREIGN SCHEMA.

CREATE FUNCTION mysql_shard._local_type(column_type text, tinyint1_as_boolean boolean)
RETURNS text LANGUAGE sql IMMUTABLE
RETURN (SELECT CASE
    WHEN column_type ~ '^tinyint\(1\)' AND tinyint1_as_boolean THEN 'boolean'
    WHEN base IN ('tinyint', 'year') OR base = 'smallint' AND signed THEN 'smallint'
    WHEN base IN ('smallint', 'mediumint') OR base = 'int' AND signed THEN 'integer'
    WHEN base = 'int' OR base = 'bigint' AND signed THEN 'bigint'
    WHEN base = 'bigint' THEN 'numeric(20,0)'
    WHEN base = 'decimal' THEN 'numeric' || size
    WHEN base = 'float' THEN 'real'
    WHEN base = 'double' THEN 'double precision'
    WHEN base = 'bit' THEN 'bit' || size
    -- MySQL strips the padding of CHAR, and char(n) would put it back.
    WHEN base IN ('char', 'varchar') AND size <> '(0)' THEN 'varchar' || size
    WHEN base = 'datetime' THEN 'timestamp'
    WHEN base = 'timestamp' THEN 'timestamptz'
    -- TIME runs from -838 to 838 hours.
    WHEN base = 'time' THEN 'interval'
    WHEN base = 'json' THEN 'jsonb'
    WHEN base IN ('date', 'uuid') THEN base
    WHEN base ~ 'binary|blob|geom|point|linestring|polygon|vector' THEN 'bytea'
    ELSE 'text' END
FROM substring(column_type FROM '^[a-z0-9]+') base,
     substring(column_type FROM '\([0-9,]+\)') size,
     (SELECT column_type !~ ' unsigned') s (signed));

-- A type for the values of shards that differ.
CREATE FUNCTION mysql_shard._common_type(types text[]) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN (SELECT CASE
    WHEN count(DISTINCT type) = 1 THEN min(type)
    WHEN bool_and(type ~ '^(boolean|smallint|integer|bigint)$') THEN 'bigint'
    WHEN bool_and(type ~ '^(smallint|integer|bigint|numeric.*)$') THEN 'numeric'
    WHEN bool_and(type IN ('real', 'double precision')) THEN 'double precision'
    WHEN bool_and(type IN ('date', 'timestamp')) THEN 'timestamp'
    WHEN bool_or(type = 'bytea') THEN 'bytea'
    ELSE 'text' END
FROM unnest(types) type);

-- The placeholder that stands for the numbers at the end of a name.
CREATE FUNCTION mysql_shard._placeholder(suffix text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE
    WHEN suffix ~ '^(19|20)\d\d(_?)(0[1-9]|1[0-2])(\2(0[1-9]|[12]\d|3[01]))?$'
    THEN CASE length(suffix) WHEN 6 THEN '${yyyyMM}' WHEN 7 THEN '${yyyy_MM}'
                             WHEN 8 THEN '${yyyyMMdd}' ELSE '${yyyy_MM_dd}' END
    ELSE regexp_replace(suffix, '[0-9]+', '${n}', 'g') END;

-- Sorts physical tables into logical ones.  Where several kinds of table want one
-- name, the kind with the most tables gets it.
CREATE FUNCTION mysql_shard._fold(tables mysql_shard._table[])
RETURNS TABLE (name text, pattern text, shards mysql_shard._table[], rival_of text)
LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    WITH split AS (
        SELECT t AS shard, table_name, rtrim(prefix, '_') AS stem, prefix, suffix,
               prefix || mysql_shard._placeholder(suffix) AS shape
        FROM unnest(tables) t, mysql_shard._name_prefix(table_name) prefix,
             substr(table_name, length(prefix) + 1) suffix),
    kind AS (
        SELECT stem, shape, max(length(ltrim(suffix, '0'))) AS digits,
               count(DISTINCT table_name) AS names, min(suffix) = '' AS is_bare,
               -- ipv4 and ipv6 are two tables, while t0 and t1 are one.
               stem <> '' AND min(suffix) <> '' AND (min(prefix) <> stem OR shape ~ '\{y'
                   OR count(DISTINCT suffix) > 1 AND bool_or(suffix ~ '^0*[01]$')) AS is_series
        FROM split GROUP BY stem, shape),
    winner AS (
        SELECT DISTINCT ON (stem) stem, shape, digits FROM kind k
        WHERE is_series AND (names > 1 OR stem NOT IN (SELECT shape FROM kind WHERE is_bare))
        ORDER BY stem, names DESC, shape COLLATE "C")
    SELECT CASE WHEN s.shape = w.shape THEN w.stem
                WHEN table_name = w.stem THEN table_name || '_unsharded'
                ELSE table_name END,
           -- The bound keeps out copies such as order_20260131.
           CASE WHEN s.shape = w.shape AND w.digits < 5
                THEN replace(w.shape, '${n}', '${0..99999}')
                WHEN s.shape = w.shape THEN w.shape END,
           array_agg(shard), CASE WHEN s.shape <> w.shape THEN w.stem END
    FROM split s LEFT JOIN winner w ON w.stem = s.stem
    GROUP BY 1, 2, 4;
END;

-- Are the tables of one name in several databases copies of each other?
CREATE FUNCTION mysql_shard._is_broadcast(
    server name, shards mysql_shard._table[], columns mysql_shard._column[])
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    name text := shards[1].table_name;
    databases text[] := ARRAY(SELECT db_index::text FROM unnest(shards));
    compared text[];
    primary_key text[];
    most_copies bigint;
BEGIN
    SELECT array_agg(column_name ORDER BY ordinal),
           coalesce(array_agg(column_name ORDER BY ordinal) FILTER (WHERE keyed), '{}')
    INTO compared, primary_key
    FROM (SELECT min(column_name) AS column_name, min(ordinal) AS ordinal,
                 bool_and(in_primary_key) AS keyed
          FROM unnest(columns) GROUP BY lower(column_name)
          HAVING count(*) = cardinality(shards)) common;

    -- Parts of a large table are told by their first rows, without reading them all.
    SELECT max(copies) INTO most_copies FROM (
        SELECT count(DISTINCT db_index) AS copies
        FROM mysql_shard._row_digests(server, name, compared, primary_key, 1000, databases)
        GROUP BY digest) first_rows;
    IF most_copies = 1 THEN
        RETURN false;
    ELSIF most_copies > 1 AND (
        SELECT count(DISTINCT digest) = 1 AND count(digest) = count(*)
        FROM mysql_shard._row_digests(server, name, compared, '{}', 0, databases)) THEN
        RETURN true;
    END IF;
    RAISE WARNING 'cannot tell whether the tables named % are copies or parts', name
    USING DETAIL = CASE WHEN most_copies IS NULL THEN 'They are empty.'
                        ELSE 'They share some rows, but not all.' END
                   || ' They are imported as parts, so queries read all of them.',
          HINT = 'If they are copies, set the option broadcast ''true'' and drop verified.';
    RETURN false;
END $$;

CREATE FUNCTION mysql_shard._import_table(server name, schema_name text, name text,
    pattern text, shards mysql_shard._table[], columns mysql_shard._column[],
    tinyint1_as_boolean boolean, import_not_null boolean, view_schema text)
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    model record;
    drifted record;
    definitions text;
    names text[];
    comments text[];
    options text[] := '{}';
    created regclass;
    relation record;
    i integer;
BEGIN
    SELECT db_index, table_name, engine, comment INTO model
    FROM mysql_shard._definitions(columns) JOIN unnest(shards) USING (db_index, table_name)
    WHERE is_model;
    IF NOT FOUND THEN
        RAISE WARNING 'skipping %: MySQL shows none of its columns', name;
        RETURN false;
    END IF;
    FOR drifted IN SELECT * FROM mysql_shard._drift(columns) LOOP
        RAISE WARNING 'shard %.% (db_index %) of % has another definition', drifted.dbname,
            drifted.table_name, drifted.db_index, name USING DETAIL = drifted.detail;
    END LOOP;

    -- Zero dates read as NULL, whatever MySQL declares.
    SELECT string_agg(format('%I %s OPTIONS (column_name %L)%s', column_name, type, column_name,
               CASE WHEN import_not_null AND required THEN ' NOT NULL' END), ', ' ORDER BY ordinal),
           array_agg(column_name ORDER BY ordinal), array_agg(comment ORDER BY ordinal)
    INTO definitions, names, comments
    FROM unnest(columns) c
    JOIN (SELECT folded, bool_and(NOT nullable AND column_type !~ '^(date|timestamp)') AS required,
                 mysql_shard._common_type(array_agg(
                     mysql_shard._local_type(column_type, tinyint1_as_boolean))) AS type
          FROM (SELECT DISTINCT lower(column_name) AS folded, column_type, nullable
                FROM unnest(columns)) variant
          GROUP BY folded) merged ON folded = lower(column_name)
    WHERE (db_index, table_name) = (model.db_index, model.table_name);

    IF pattern IS NULL AND cardinality(shards) > 1
       AND mysql_shard._is_broadcast(server, shards, columns) THEN
        options := '{broadcast=true}';
    ELSIF pattern IS NOT NULL OR cardinality(shards) > 1 THEN
        options := ARRAY['verified=false', CASE WHEN model.table_name !~ '[{,]'
            THEN 'table_pattern=' || coalesce(pattern, model.table_name) END];
    END IF;

    EXECUTE format('CREATE FOREIGN TABLE %I.%I (%s) SERVER %I', schema_name, name, definitions,
                   server);
    created := format('%I.%I', schema_name, name);
    PERFORM mysql_shard._set_options(created, NULL, options);
    INSERT INTO mysql_shard.routing_rule (logical_table, db_index, table_name)
    SELECT created, db_index, table_name FROM unnest(shards)
    ORDER BY db_index, length(table_name), table_name;

    IF view_schema <> '' THEN
        EXECUTE format('CREATE VIEW %I.%I AS TABLE %s', view_schema, name, created);
    END IF;
    FOR relation IN
        SELECT * FROM (VALUES ('FOREIGN TABLE', schema_name), ('VIEW', view_schema)) r (kind, place)
        WHERE place <> ''
    LOOP
        -- MySQL's views have no engine, and the word VIEW for a comment.
        EXECUTE format('COMMENT ON %s %I.%I IS %L', relation.kind, relation.place, name,
                       CASE WHEN model.engine IS NOT NULL THEN model.comment END);
        FOR i IN SELECT n FROM generate_subscripts(names, 1) n WHERE comments[n] <> '' LOOP
            EXECUTE format('COMMENT ON COLUMN %I.%I.%I IS %L', relation.place, name, names[i],
                           comments[i]);
        END LOOP;
    END LOOP;
    RETURN 'verified=false' = ANY (options);
END $$;

CREATE FUNCTION mysql_shard._import(server text, schema_name text, limit_to boolean,
    listed text[], tinyint1_as_boolean boolean, import_not_null boolean, view_schema text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stems text[] := ARRAY(SELECT regexp_replace(unnest(listed), '_unsharded$', '') WHERE limit_to);
    logical record;
    unmatched text[] := listed;
    unverified text[];
BEGIN
    IF NOT EXISTS (SELECT FROM mysql_shard.shard_db d WHERE d.server = _import.server) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('server %I has no databases', server),
            HINT = 'Call mysql_shard.add_databases() first.';
    END IF;
    IF view_schema <> '' AND to_regnamespace(quote_ident(view_schema)) IS NULL THEN
        view_schema := lower(view_schema);
        IF to_regnamespace(quote_ident(view_schema)) IS NULL THEN
            EXECUTE format('CREATE SCHEMA %I', view_schema);
        END IF;
    END IF;

    FOR logical IN
        WITH folded AS MATERIALIZED (
            SELECT * FROM mysql_shard._fold(ARRAY(
                SELECT t FROM mysql_shard._remote_tables(server, stems) t))),
        described AS (
            SELECT m.name, array_agg(c) AS columns
            FROM mysql_shard._remote_columns(server, stems) c
            JOIN (SELECT name, s.* FROM folded, unnest(shards) s) m USING (db_index, table_name)
            GROUP BY m.name)
        SELECT *, (SELECT max(l) FROM unnest(listed) l WHERE lower(l) = lower(name)) AS listed_as
        FROM folded LEFT JOIN described USING (name) ORDER BY name COLLATE "C"
    LOOP
        unmatched := array_remove(unmatched, logical.listed_as);
        CONTINUE WHEN limit_to <> (logical.listed_as IS NOT NULL);
        IF logical.rival_of IS NOT NULL THEN
            RAISE WARNING 'table % is not taken for a shard of %', logical.shards[1].table_name,
                logical.rival_of USING DETAIL = format('It is imported as %s.', logical.name);
        END IF;
        IF mysql_shard._import_table(server, schema_name, coalesce(logical.listed_as, logical.name),
               logical.pattern, logical.shards, logical.columns, tinyint1_as_boolean,
               import_not_null, view_schema) THEN
            unverified := unverified || coalesce(logical.listed_as, logical.name);
        END IF;
    END LOOP;

    IF cardinality(unmatched) > 0 THEN
        RAISE WARNING 'found no table to import as %', array_to_string(unmatched, ', ')
        USING HINT = 'List logical names: "order" stands for order_0, order_1 and so on.';
    END IF;
    IF unverified IS NOT NULL THEN
        RAISE NOTICE 'queries will read every shard of %', array_to_string(unverified, ', ')
        USING HINT = 'To prune, call mysql_shard.detect_routing() and accept_routing().';
    END IF;
END $$;

