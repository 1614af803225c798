-- What the set-up functions are built from.  Names with a leading underscore may
-- change in any release.  All run with the caller's privileges.

CREATE TYPE mysql_shard._table AS (
    db_index integer, table_name text, engine text, estimated_rows bigint,
    data_bytes bigint, index_bytes bigint, comment text, dbname text);

CREATE TYPE mysql_shard._column AS (
    db_index integer, table_name text, ordinal integer, column_name text,
    column_type text, nullable boolean, in_primary_key boolean, comment text, dbname text);

CREATE FUNCTION mysql_shard._remote_tables(server name, stems text[])
RETURNS SETOF mysql_shard._table
AS 'MODULE_PATHNAME', 'ms_remote_tables' LANGUAGE c STRICT;

CREATE FUNCTION mysql_shard._remote_tables(logical_table regclass)
RETURNS SETOF mysql_shard._table
AS 'MODULE_PATHNAME', 'ms_remote_tables' LANGUAGE c STRICT;

CREATE FUNCTION mysql_shard._remote_columns(server name, stems text[])
RETURNS SETOF mysql_shard._column
AS 'MODULE_PATHNAME', 'ms_remote_columns' LANGUAGE c STRICT;

CREATE FUNCTION mysql_shard._remote_columns(logical_table regclass)
RETURNS SETOF mysql_shard._column
AS 'MODULE_PATHNAME', 'ms_remote_columns' LANGUAGE c STRICT;

CREATE FUNCTION mysql_shard._row_digests(server name, table_name text, columns text[],
    order_by text[], first_rows integer, db_indexes text[])
RETURNS TABLE (db_index integer, digest numeric)
AS 'MODULE_PATHNAME', 'ms_row_digests' LANGUAGE c STRICT;

CREATE FUNCTION mysql_shard._current_shards(logical_table regclass, count_rows boolean)
RETURNS TABLE (db_index integer, table_name text, rows bigint)
AS 'MODULE_PATHNAME', 'ms_current_shards' LANGUAGE c STRICT;

CREATE FUNCTION mysql_shard._current_rules(logical_table regclass)
RETURNS TABLE (db_index integer, period_start numeric, period_end numeric,
    table_name text, db_count integer)
AS 'MODULE_PATHNAME', 'ms_current_rules' LANGUAGE c STRICT;

CREATE FUNCTION mysql_shard._check_shards(
    logical_table regclass, all_rows boolean, sample_rows integer)
RETURNS TABLE (problem text, db_index integer, table_name text, rows bigint, detail text)
AS 'MODULE_PATHNAME', 'ms_check_shards' LANGUAGE c STRICT;

CREATE FUNCTION mysql_shard._propose_routing(logical_table regclass, sample_rows integer)
RETURNS TABLE (rank integer, options text[], evidence text, db_index integer,
    period_start numeric, period_end numeric, table_name text)
AS 'MODULE_PATHNAME', 'ms_propose_routing' LANGUAGE c STRICT;

-- Raises unless the caller owns this table of ours; returns its server.
CREATE FUNCTION mysql_shard._begin_editing(logical_table regclass) RETURNS name
AS 'MODULE_PATHNAME', 'ms_begin_editing' LANGUAGE c;

CREATE FUNCTION mysql_shard._option(logical_table regclass, name text) RETURNS text
LANGUAGE sql STABLE
RETURN (SELECT lower(btrim(option_value, E' \t\r\n'))
        FROM pg_foreign_table, pg_options_to_table(ftoptions)
        WHERE ftrelid = logical_table AND option_name = name);

-- Drops those of some options that are set, and sets others given as name=value.
CREATE FUNCTION mysql_shard._set_options(logical_table regclass, dropped text[], added text[])
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    changes text;
BEGIN
    SELECT string_agg(change, ', ' ORDER BY n) INTO changes FROM (
        SELECT format('DROP %I', name), 0
        FROM (SELECT unnest(dropped) UNION SELECT split_part(unnest(added), '=', 1)) d (name)
        WHERE mysql_shard._option(logical_table, name) IS NOT NULL
        UNION ALL
        SELECT format('ADD %I %L', option_name, option_value), ordinality
        FROM pg_options_to_table(nullif(array_remove(added, NULL), '{}')) WITH ORDINALITY
    ) c (change, n);
    IF changes IS NOT NULL THEN
        EXECUTE format('ALTER FOREIGN TABLE %s OPTIONS (%s)', logical_table, changes);
    END IF;
END $$;

-- What comes before the numbers at the end of a table's name.
CREATE FUNCTION mysql_shard._name_prefix(table_name text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN regexp_replace(table_name, '(?<=_)[0-9]+(_[0-9]+)*$|[0-9]+$', '');

-- A column's type without what MySQL's versions print differently.
CREATE FUNCTION mysql_shard._plain_type(column_type text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN column_type ~ '^(enum|set|tinyint\(1\)$)' THEN column_type
            ELSE regexp_replace(column_type, '(?<=int|year)\([0-9]+\)| /\*.*\*/', '', 'g') END;

-- Each shard's definition, and which shard has the most common one.
CREATE FUNCTION mysql_shard._definitions(columns mysql_shard._column[])
RETURNS TABLE (db_index integer, dbname text, table_name text, definition jsonb,
    is_model boolean)
LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    SELECT db_index, dbname, table_name, definition,
           row_number() OVER (ORDER BY copies DESC, db_index, table_name COLLATE "C") = 1
    FROM (SELECT *, count(*) OVER (PARTITION BY definition) AS copies
          FROM (SELECT db_index, dbname, table_name,
                       jsonb_object_agg(lower(column_name),
                           mysql_shard._plain_type(column_type) ||
                           CASE WHEN nullable THEN '' ELSE ' NOT NULL' END) AS definition
                FROM unnest(columns) GROUP BY 1, 2, 3) shard) counted;
END;

-- The shards whose columns are not those of most, and how they differ.
CREATE FUNCTION mysql_shard._drift(columns mysql_shard._column[])
RETURNS TABLE (db_index integer, dbname text, table_name text, detail text)
LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    WITH shard AS (SELECT * FROM mysql_shard._definitions(columns))
    SELECT s.db_index, s.dbname, s.table_name,
           (SELECT format('Compared with %s.%s, %s.', model.dbname, model.table_name,
                       string_agg(format('column %s is %s', key,
                           CASE WHEN own.value IS NULL THEN 'missing'
                                WHEN usual.value IS NULL THEN 'extra'
                                ELSE own.value || ' instead of ' || usual.value END),
                           '; ' ORDER BY key COLLATE "C"))
            FROM jsonb_each_text(s.definition) own
            FULL JOIN jsonb_each_text(model.definition) usual USING (key)
            WHERE own.value IS DISTINCT FROM usual.value)
    FROM shard s JOIN shard model ON model.is_model AND s.definition <> model.definition
    ORDER BY s.db_index, s.table_name COLLATE "C";
END;

