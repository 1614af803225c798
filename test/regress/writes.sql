-- A logical table for the tests of writes: two databases of two tables each.
CREATE PROCEDURE test.create_accounts() LANGUAGE plpgsql AS $body$
BEGIN
    CALL test.create_fleet('bank', 2);
    CALL test.on_shards('bank', $$
        CREATE TABLE account_0 (id bigint PRIMARY KEY, region int NOT NULL,
            owner varchar(10), balance decimal(8,2) NOT NULL DEFAULT 0);
        CREATE TABLE account_1 LIKE account_0 $$);
    CREATE FOREIGN TABLE accounts (id bigint NOT NULL, region int NOT NULL,
        owner varchar(10), balance numeric(8,2))
    SERVER bank OPTIONS (db_key 'id', db_algorithm 'mod', db_count '2', table_key 'region');
    INSERT INTO mysql_shard.routing_rule
        (logical_table, db_index, period_start, period_end, table_name)
    SELECT 'accounts', db, 10 * t, 10 * t + 9, 'account_' || t
    FROM generate_series(0, 1) db, generate_series(0, 1) t;

    -- The rows as MySQL has committed them.
    CREATE VIEW stored AS
    SELECT format('bank_%s.account_%s', db, t) AS shard, "row"
    FROM generate_series(0, 1) db, generate_series(0, 1) t,
        test.shard_rows('bank', db, format('SELECT * FROM account_%s ORDER BY id', t)) "row"
    ORDER BY 1;
END $body$;

-- The SQLSTATE and message that a statement fails with, or how many rows it affects.
CREATE FUNCTION test.outcome(statement text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    affected bigint;
BEGIN
    EXECUTE statement;
    GET DIAGNOSTICS affected = ROW_COUNT;
    RETURN affected;
EXCEPTION WHEN OTHERS THEN
    -- What MySQL itself says differs from server to server.
    RETURN SQLSTATE || ' ' || regexp_replace(SQLERRM, '^(error on shard [^:]*):.*', '\1');
END $$;
