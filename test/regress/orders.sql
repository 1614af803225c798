-- A small shop, on the shards and as a local copy, and a check of one against the other.

-- Copies a table of the schema copy to wherever the rules of its namesake say.
CREATE PROCEDURE test.distribute(name text, VARIADIC keys text[] DEFAULT '{}')
LANGUAGE plpgsql AS $$
DECLARE
    part record;
BEGIN
    FOR part IN EXECUTE format($query$
        SELECT r.db_index, r.table_name, string_agg((
            SELECT '(' || string_agg(quote_nullable(value), ', ') || ')'
            FROM json_each_text(to_json(t))), ', ') AS rows
        FROM copy.%I t, mysql_shard.route(%s) r
        GROUP BY 1, 2 $query$, name, array_to_string(quote_literal(name) || keys, ', '))
    LOOP
        CALL test.on_shard('shop', part.db_index,
                           format('INSERT INTO %s VALUES %s', part.table_name, part.rows));
    END LOOP;
END $$;

-- 2 databases by item, 2 tables each by period.  Text differs in case, accents and spaces.
CREATE PROCEDURE test.create_orders() LANGUAGE plpgsql AS $$
BEGIN
    CREATE SCHEMA copy;
    CALL test.create_fleet('shop', 2);
    CALL test.on_shards('shop', $mysql$
        CREATE TABLE order_0 (
            id bigint PRIMARY KEY, item bigint NOT NULL, period int NOT NULL,
            buyer int NOT NULL, quantity int, price decimal(10,2), weight double,
            status varchar(20) CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci,
            gift tinyint(1), created datetime NOT NULL,
            KEY (item), KEY (buyer), KEY (price), KEY (status), KEY (created));
        CREATE TABLE order_1 LIKE order_0
    $mysql$);

    CREATE TABLE copy.orders AS
    SELECT n::bigint AS id, (n % 10)::bigint AS item, n / 2 AS period, n * 7 % 53 AS buyer,
           nullif(n % 7, 0) AS quantity,
           (nullif(n * 37 % 401, 5) / 4.0)::numeric(10,2) AS price, n % 9 / 4.0::float8 AS weight,
           (ARRAY['paid', 'PAID', 'paid ', 'payé', 'new', 'sent'])[n * n % 7 + n % 3] AS status,
           n % 3 = 0 AS gift, timestamp '2024-01-01' + n * interval '21 hours 7 minutes' AS created
    FROM generate_series(0, 399) n;

    CREATE FOREIGN TABLE orders (
        id bigint NOT NULL, item bigint NOT NULL, period int NOT NULL, buyer int NOT NULL,
        quantity int, price numeric(10,2), weight float8, status text, gift boolean,
        created timestamp)
    SERVER shop OPTIONS (db_key 'item', db_algorithm 'mod', db_count '2', table_key 'period');
    INSERT INTO mysql_shard.routing_rule (logical_table, db_index, period_start, period_end, table_name)
    SELECT 'orders', db, part * 100, part * 100 + 99, 'order_' || part
    FROM generate_series(0, 1) db, generate_series(0, 1) part;

    -- MySQL takes no 'true' for a TINYINT.
    ALTER TABLE copy.orders ALTER gift TYPE int USING gift::int * 2;
    CALL test.distribute('orders', 'item::text', 'period::text');
    ALTER TABLE copy.orders ALTER gift TYPE boolean USING gift <> 0;
    ANALYZE orders;
END $$;

-- What the scans of a query did, in a form that no server version changes.
CREATE FUNCTION test.scans(query text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    line text;
    shown text[] := '{}';
    wording text;
BEGIN
    FOR line IN EXECUTE 'EXPLAIN (ANALYZE, VERBOSE, COSTS OFF, TIMING OFF) ' || query LOOP
        line := substring(line FROM '(?:Shards|Kept Local|Remote SQL|Remote Rows|Keys Sent): .*');
        line := regexp_replace(line, 'utf8mb4_(nopad|0900)_bin', 'exact', 'g');
        line := regexp_replace(line, '(,-?\d+){8,}', ',...', 'g');
        line := replace(line, '`', '');

        -- In a mixed fleet a statement comes once for each kind of server.
        wording := regexp_replace(line, 'shop_\d', '', 'g');
        CONTINUE WHEN line IS NULL OR wording = ANY (shown);

        -- How far a merge has read ahead when it stops depends on timing.
        CONTINUE WHEN line LIKE 'Remote Rows%' AND shown[1] ~ 'ORDER BY (?!NULL)';
        shown := CASE WHEN line LIKE 'Remote SQL%' THEN shown || wording ELSE '{}' END;
        RETURN NEXT line;
    END LOOP;
END $$;

-- The rows as text, sorted unless the query ends in an order of its own.
CREATE FUNCTION test.answer(query text, schema text) RETURNS text[]
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    row record;
    rows text[] := '{}';
BEGIN
    PERFORM set_config('search_path', schema || ', public', true);
    FOR row IN EXECUTE query LOOP
        rows := rows || row::text;
    END LOOP;
    RETURN CASE WHEN query ~ 'ORDER BY [^()]*$' THEN rows ELSE ARRAY(SELECT unnest(rows) ORDER BY 1) END;
END $$;

CREATE FUNCTION test.verdict(query text) RETURNS text LANGUAGE sql
RETURN (SELECT CASE WHEN sharded = local THEN format('%s rows, as in the copy', cardinality(local))
                    ELSE format('WRONG: %s, but the copy has %s', sharded, local) END
        FROM test.answer(query, 'public') sharded, test.answer(query, 'copy') local);

-- Tests a pushdown twice: by the SQL that is sent, and by the rows.
CREATE FUNCTION test.check(query text) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT test.scans(query) UNION ALL SELECT test.verdict(query)
$$;
