-- Pairs the columns of two tables, cuts them into ranges of keys, and compares those.

CREATE FUNCTION mysql_shard._digest(VARIADIC "any") RETURNS bigint
AS 'MODULE_PATHNAME', 'ms_digest' LANGUAGE c IMMUTABLE;

CREATE FUNCTION mysql_shard._note_digests(passing anyelement, of_key bigint, of_row bigint)
RETURNS anyelement AS 'MODULE_PATHNAME', 'ms_note_digests' LANGUAGE c;

CREATE FUNCTION mysql_shard._noted_digests(of_rows boolean) RETURNS bigint[]
AS 'MODULE_PATHNAME', 'ms_noted_digests' LANGUAGE c STRICT;

CREATE FUNCTION mysql_shard._checksum(compared regclass, columns name[], filter text)
RETURNS numeric[] AS 'MODULE_PATHNAME', 'ms_checksum' LANGUAGE c STRICT;

CREATE FUNCTION mysql_shard._indexed_prefix(relation regclass, key name[]) RETURNS integer
AS 'MODULE_PATHNAME', 'ms_indexed_prefix' LANGUAGE c STRICT;

CREATE FUNCTION mysql_shard._misplaced_rows(of_table anyelement, columns name[])
RETURNS SETOF anyelement AS 'MODULE_PATHNAME', 'ms_misplaced_rows' LANGUAGE c;

CREATE TYPE mysql_shard._pairing AS (
    source regclass, target regclass,
    columns name[],  -- those that both have
    key name[],      -- which orders the rows
    identity name[], -- the key and the sharding keys, which are unique only together
    indexed name[]); -- the key's first columns, as far as the source's index finds a range

-- The column that a user means by a name, whatever its letter case.
CREATE FUNCTION mysql_shard._column_named(relation regclass, typed text) RETURNS name
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    found_name name := (
        SELECT attname FROM pg_attribute
        WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped
          AND lower(attname) = lower(btrim(typed, ' "'))
        ORDER BY attname <> btrim(typed, ' "') LIMIT 1);
BEGIN
    IF found_name IS NULL THEN
        RAISE undefined_column USING MESSAGE = format('%s has no column "%s"', relation, typed);
    END IF;
    RETURN found_name;
END $$;

CREATE FUNCTION mysql_shard._indexed_columns(source regclass, key name[]) RETURNS name[]
LANGUAGE sql
RETURN key[:least(
    (SELECT min(n)::integer - 1 FROM unnest(key) WITH ORDINALITY u (name, n)
     JOIN pg_attribute ON attrelid = source AND attname = name WHERE attcollation <> 0),
    CASE WHEN NOT EXISTS (SELECT FROM pg_index JOIN pg_attribute ON attrelid = indrelid
                          WHERE indrelid = source AND attname = key[1] AND attnum = indkey[0])
         THEN mysql_shard._indexed_prefix(source, key) END,
    cardinality(key))];

CREATE FUNCTION mysql_shard._pair(source regclass, target regclass, key text)
RETURNS mysql_shard._pairing LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    pair mysql_shard._pairing := ROW(source, target, NULL, NULL, NULL, NULL);
    remedy text := 'Declare both with one type, or use a view with a cast as the source.';
    lacking text;
BEGIN
    IF source IS NULL OR target IS NULL OR source = target THEN
        RAISE invalid_parameter_value USING MESSAGE = 'source and target must be two tables';
    END IF;
    pair.identity := mysql_shard._sharding_columns(target);
    SELECT string_agg(quote_ident(s.attname), ', ' ORDER BY s.attnum) FILTER (WHERE t.attname IS NULL),
           array_agg(s.attname ORDER BY t.attnum) FILTER (WHERE t.attgenerated = '')
    INTO lacking, pair.columns
    FROM pg_attribute s
    LEFT JOIN pg_attribute t ON t.attrelid = target AND t.attname = s.attname
    WHERE s.attrelid = source AND s.attnum > 0 AND NOT s.attisdropped;
    IF lacking IS NOT NULL THEN
        RAISE undefined_column USING
            MESSAGE = format('%s lacks columns that %s has: %s', target, source, lacking),
            HINT = 'Columns are paired by name. To rename or leave out some, use a view as the source.';
    END IF;
    BEGIN
        PERFORM mysql_shard._assigned_columns(target, format('%I = (NULL::%s).%1$I', c, source))
        FROM unnest(pair.columns) c;
    EXCEPTION WHEN datatype_mismatch THEN
        RAISE datatype_mismatch USING MESSAGE = format('%s cannot take the rows of %s', target, source),
            DETAIL = format('Its %s.', replace(SQLERRM, 'expression', 'the source''s')),
            HINT = remedy;
    END;

    pair.key := CASE WHEN key IS NULL THEN mysql_shard._key_columns(target)
                     ELSE ARRAY(SELECT mysql_shard._column_named(target, string_to_table(key, ','))) END;
    IF cardinality(pair.key) = 0 THEN
        RAISE feature_not_supported USING MESSAGE = format('%s has no primary key', target),
            HINT = 'Name the columns that tell its rows apart, as in key => ''id''.';
    END IF;
    pair.identity := ARRAY(SELECT unnest(pair.key) UNION SELECT unnest(pair.identity) ORDER BY 1);
    PERFORM mysql_shard._column_named(source, c) FROM unnest(pair.identity) c
    WHERE c <> ALL (pair.columns);
    IF EXISTS (SELECT FROM pg_attribute WHERE attrelid IN (source, target) AND attname = ANY (pair.key)
               GROUP BY attname HAVING count(DISTINCT attcollation = 0) > 1) THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('the key is text in only one of %s and %s', source, target),
            DETAIL = 'They would order it differently.', HINT = remedy;
    END IF;
    pair.indexed := mysql_shard._indexed_columns(source, pair.key);
    RETURN pair;
END $$;

-- Puts each name into a pattern for format().
CREATE FUNCTION mysql_shard._each(names name[], pattern text DEFAULT '%I') RETURNS text
LANGUAGE sql STABLE
RETURN (SELECT string_agg(format(pattern, name), ', ' ORDER BY n)
        FROM unnest(names) WITH ORDINALITY u (name, n));

-- A column of the row r as the target would give it back.  Strings are not cut to size.
CREATE FUNCTION mysql_shard._as_stored(target regclass, column_name name) RETURNS text
LANGUAGE sql STABLE
RETURN (SELECT format(CASE WHEN atttypid = 'json'::regtype THEN 'r.%I::jsonb'
                           WHEN atttypid = 'numeric'::regtype AND atttypmod < 0
                               THEN 'trim_scale(r.%I::numeric)'
                           WHEN atttypid = 'bpchar'::regtype THEN 'r.%I::bpchar::text'
                           WHEN atttypid = 'varchar'::regtype THEN 'r.%I::text'
                           ELSE 'r.%I::%s' END, attname, format_type(atttypid, atttypmod))
        FROM pg_attribute WHERE attrelid = target AND attname = column_name);

-- A function takes at most 100 arguments.
CREATE FUNCTION mysql_shard._digest_sql(target regclass, columns name[]) RETURNS text
LANGUAGE sql STABLE
RETURN (SELECT format(CASE WHEN count(*) > 1 THEN 'mysql_shard._digest(%s)' ELSE '%s' END,
                      string_agg(part, ', ' ORDER BY n))
        FROM (SELECT n / 90, format('mysql_shard._digest(%s)',
                         string_agg(mysql_shard._as_stored(target, name), ', ' ORDER BY n))
              FROM unnest(columns) WITH ORDINALITY u (name, n) GROUP BY 1) p (n, part));

-- The key in an order that is the same for both tables.
CREATE FUNCTION mysql_shard._key_sql(pair mysql_shard._pairing) RETURNS text
LANGUAGE sql STABLE
RETURN (SELECT string_agg(quote_ident(name) ||
                          CASE WHEN attcollation <> 0 THEN ' COLLATE "C"' ELSE '' END, ', ' ORDER BY n)
        FROM unnest((pair).key) WITH ORDINALITY u (name, n)
        JOIN pg_attribute ON attrelid = (pair).target AND attname = name);

CREATE FUNCTION mysql_shard._range_sql(pair mysql_shard._pairing, after_key text[], last_key text[])
RETURNS text LANGUAGE sql STABLE
RETURN (SELECT coalesce(string_agg(format('(%s) %s (%s)', mysql_shard._key_sql(pair), operator,
                   (SELECT string_agg(quote_literal(value), ', ') FROM unnest(bound) value)),
                   ' AND '), 'true')
        FROM (VALUES ('>', after_key), ('<=', last_key)) b (operator, bound)
        WHERE bound IS NOT NULL);

-- The keys at which to cut the source's rows after a key into ranges.  Like all that reads or
-- writes the two tables, it keeps the job's search_path, for their views and triggers.
CREATE FUNCTION mysql_shard._cuts(pair mysql_shard._pairing, after_key text[], chunk_rows bigint)
RETURNS TABLE (last_key text[]) LANGUAGE plpgsql
SET DateStyle = 'ISO' SET IntervalStyle = 'postgres' SET extra_float_digits = 1 AS $$
DECLARE
    condition text := mysql_shard._range_sql(pair, after_key, NULL);
    has_null boolean;
    rows bigint;
BEGIN
    EXECUTE format('SELECT EXISTS (SELECT FROM %s WHERE NOT (%s) IS NOT NULL)', pair.source,
                   mysql_shard._each(pair.key)) INTO has_null;
    IF has_null THEN
        RAISE not_null_violation USING MESSAGE = format('%s has rows with a null in their key (%s)',
                                                        pair.source, mysql_shard._each(pair.key));
    END IF;

    -- Rows that no index tells apart are read for each of their ranges, which must be few.
    IF pair.indexed <> pair.key THEN
        EXECUTE format('SELECT max(n) FROM (SELECT count(*) FROM %s WHERE %s GROUP BY (%s)) g (n)',
                       pair.source, condition, mysql_shard._each(pair.indexed)) INTO rows;
        chunk_rows := greatest(chunk_rows, rows / 64 + 1);
    END IF;

    RETURN QUERY EXECUTE format(
        'SELECT ARRAY[%s] FROM (SELECT %s, row_number() OVER (ORDER BY %s ROWS CURRENT ROW) '
        'AS "row number" FROM %s WHERE %s) k WHERE "row number" %% %s = 0 ORDER BY "row number"',
        mysql_shard._each(pair.key, '%I::text'), mysql_shard._each(pair.key),
        mysql_shard._key_sql(pair), pair.source, condition, chunk_rows);
END $$;

-- Do the servers' checksums show that a range is the same in both tables?
CREATE FUNCTION mysql_shard._checksums_agree(pair mysql_shard._pairing, condition text)
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    checksum numeric[] := mysql_shard._checksum(pair.source, pair.columns, condition);
BEGIN
    IF checksum IS NULL THEN
        RETURN false;
    END IF;
    RETURN checksum IS NOT DISTINCT FROM mysql_shard._checksum(pair.target, pair.columns, condition);
END $$;

CREATE TYPE mysql_shard._difference AS (
    range integer, day date, missing bigint, extra bigint, different bigint, misplaced bigint);

CREATE FUNCTION mysql_shard._misplaced_by_range(of_target anyelement, pair mysql_shard._pairing,
    ranges mysql_shard.job_chunk[], day_column name, day_sql text)
RETURNS SETOF mysql_shard._difference LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    range mysql_shard.job_chunk;
    misplaced record;
BEGIN
    SELECT array_agg(r.*) AS rows INTO misplaced
    FROM mysql_shard._misplaced_rows(of_target, array_remove(pair.key || day_column, NULL)) r;
    IF misplaced.rows IS NULL THEN
        RETURN;
    END IF;
    FOREACH range IN ARRAY ranges LOOP
        RETURN QUERY EXECUTE format(
            'SELECT $1, %s, 0::bigint, 0::bigint, 0::bigint, count(*) FROM unnest($2) r '
            'WHERE %s GROUP BY 2', day_sql, mysql_shard._range_sql(pair, range.after_key, range.last_key))
        USING range.number, misplaced.rows;
    END LOOP;
END $$;

CREATE FUNCTION mysql_shard._verify(source regclass, target regclass, by_day text, key text,
    chunk_rows integer, path text)
RETURNS TABLE (after_key text, last_key text, day date, missing bigint, extra bigint,
    different bigint, misplaced bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off SET work_mem = '64MB' AS $$
#variable_conflict use_column
DECLARE
    pair mysql_shard._pairing := mysql_shard._pair(source, target, key);
    day_column name := CASE WHEN by_day IS NOT NULL THEN mysql_shard._column_named(target, by_day) END;
    day_sql text := coalesce(mysql_shard._as_stored(target, day_column), 'NULL') || '::date';
    ranges mysql_shard.job_chunk[];
    range mysql_shard.job_chunk;
    differences mysql_shard._difference[];
    more mysql_shard._difference[];
    condition text;
BEGIN
    PERFORM mysql_shard._check_pace(chunk_rows, NULL);
    IF EXISTS (SELECT FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
               WHERE attrelid = target AND attname = day_column
                 AND (typcategory <> 'D' OR typname IN ('time', 'timetz'))) THEN
        RAISE datatype_mismatch USING MESSAGE = format('column "%s" has no day', day_column),
            HINT = 'For by_day, name a column of type date, timestamp or timestamptz.';
    END IF;
    PERFORM set_config('search_path', path, true);
    ranges := ARRAY(
        SELECT jsonb_populate_record(NULL::mysql_shard.job_chunk, jsonb_build_object(
            'number', row_number() OVER w, 'after_key', lag(last_key) OVER w, 'last_key', last_key))
        FROM (SELECT * FROM mysql_shard._cuts(pair, NULL, chunk_rows) WITH ORDINALITY
              UNION ALL SELECT NULL, NULL) cut
        WINDOW w AS (ORDER BY ordinality));
    EXECUTE format('SELECT array_agg(d) FROM mysql_shard._misplaced_by_range(NULL::%s, $1, $2, $3, $4) d',
                   target) INTO differences USING pair, ranges, day_column, day_sql;

    FOREACH range IN ARRAY ranges LOOP
        condition := mysql_shard._range_sql(pair, range.after_key, range.last_key);
        CONTINUE WHEN mysql_shard._checksums_agree(pair, condition);

        EXECUTE format($sql$
            WITH unmatched AS (
                SELECT key, day, sum(side) AS surplus
                FROM (SELECT %4$s AS key, %5$s AS digest, %6$s AS day, 1 AS side FROM %1$s r WHERE %3$s
                      UNION ALL SELECT %4$s, %5$s, %6$s, -1 FROM %2$s r WHERE %3$s) both_sides
                GROUP BY key, digest, day HAVING sum(side) <> 0),
            by_key AS (
                SELECT day, sum(greatest(surplus, 0)) AS lacking, sum(greatest(-surplus, 0)) AS over
                FROM unmatched GROUP BY key, day)
            SELECT ARRAY(SELECT ROW($1, day, sum(greatest(lacking - by_key.over, 0)),
                                    sum(greatest(by_key.over - lacking, 0)),
                                    sum(least(lacking, by_key.over)), 0)::mysql_shard._difference
                         FROM by_key GROUP BY day)
            $sql$, source, target, condition, mysql_shard._digest_sql(target, pair.identity),
            mysql_shard._digest_sql(target, pair.columns), day_sql) INTO more USING range.number;
        differences := differences || more;
    END LOOP;

    RETURN QUERY
    SELECT array_to_string(r.after_key, ', '), array_to_string(r.last_key, ', '), d.day,
           sum(missing)::bigint, sum(extra)::bigint, sum(different)::bigint, sum(misplaced)::bigint
    FROM unnest(differences) d LEFT JOIN unnest(ranges) r ON r.number = d.range AND by_day IS NULL
    GROUP BY r.number, 1, 2, 3 ORDER BY r.number, d.day;
END $$;

CREATE FUNCTION mysql_shard.verify(source regclass, target regclass, by_day text DEFAULT NULL,
    key text DEFAULT NULL, chunk_rows integer DEFAULT 50000)
RETURNS TABLE (after_key text, last_key text, day date, missing bigint, extra bigint,
    different bigint, misplaced bigint)
LANGUAGE sql BEGIN ATOMIC
    SELECT * FROM mysql_shard._verify(source, target, by_day, key, chunk_rows,
                                      mysql_shard._caller_settings() ->> 'search_path');
END;
COMMENT ON FUNCTION mysql_shard.verify IS 'the key ranges or days in which two tables differ';
