-- Databases and rules from patterns and rings.  No MySQL is contacted.
\set SHOW_CONTEXT never
SELECT pattern, ARRAY(SELECT mysql_shard.expand(pattern))
FROM unnest(ARRAY['t_${0..2}', 't_${ 08 .. 11 }', 't_$->{0..<2}', 't_${2..0}', ' a , b ',
    $$${['x', y]}_${1..2}, z$$, 'price$']) pattern;
\set VERBOSITY terse
SELECT mysql_shard.expand('t_${0..999999999999}');
SELECT mysql_shard.expand('t_${0..999}_${0..999}');
\set VERBOSITY default
SELECT mysql_shard.expand('t_${0..3');
SELECT mysql_shard.expand('t_{0..3}');
SELECT mysql_shard.expand('t_${id % 4}');
SELECT mysql_shard.expand('t_${n}');

CREATE SERVER shop FOREIGN DATA WRAPPER mysql_shard_fdw;
SELECT * FROM mysql_shard.add_databases('shop', 'db${0..1}.example', 'shop_${0..3}');
SELECT * FROM mysql_shard.add_databases('shop', 'db1.example', 'shop_3');
SELECT * FROM mysql_shard.add_databases('shop', 'a.example, b.example', 'more_${0..2}');
BEGIN;
SELECT * FROM mysql_shard.add_databases(' Shop', 'a.example:3307, [2001:db8::1]:3308',
    'more_${0..2}', spread => 'Round Robin');
SELECT * FROM mysql_shard.add_databases('shop', 'c${1..2}.example', 'same', 3309);
ROLLBACK;

CREATE FUNCTION rules(options text, arguments text) RETURNS SETOF text
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE 'CREATE FOREIGN TABLE t (id bigint, at date) SERVER shop ' || options;
    EXECUTE format('SELECT mysql_shard.add_rules(''t'', %s, sample_rows => 0)', arguments);
    RETURN QUERY SELECT db_index || ': ' || string_agg(format('%s %s..%s', table_name,
        period_start, period_end), ', ' ORDER BY period_start)
    FROM mysql_shard.routing_rule GROUP BY db_index ORDER BY db_index;
    DROP FOREIGN TABLE t;
END $$;
\pset tuples_only
SELECT rules($$OPTIONS (db_key 'id', db_algorithm 'xxh64', db_count '2', table_key 'id')$$,
    $$'t_${03..04}', 1000$$);
SELECT rules($$OPTIONS (table_key 'id')$$, $$'t_${1..2}', 0$$);
SELECT rules($$OPTIONS (table_key 'id')$$, $$'t_${1..2}', 1000, 1, db_indexes => '{3}'$$);
SELECT rules($$OPTIONS (table_key 'id', table_algorithm 'mod', table_count '8')$$,
    $$'t_${0..7}', spread => 'round_robin'$$);
SELECT rules($$OPTIONS (table_key 'id', table_algorithm 'mod', table_count '8')$$,
    $$'t_${0..7}', spread => 'blocks'$$);
SELECT rules($$OPTIONS (table_key 'id', table_algorithm 'mod', table_count '8')$$,
    $$'t_${0..1}', spread => 'each'$$);
SELECT rules($$OPTIONS (table_key 'id', table_algorithm 'vitess_hash')$$, $$'t'$$);
SELECT rules($$OPTIONS (table_key 'at', table_algorithm 'month')$$,
    $$'t_${202511..202602}', db_indexes => '{0}'$$);
SELECT rules($$OPTIONS (table_key 'at', table_algorithm 'day')$$,
    $$'t_2026_${0227..0301}', db_indexes => '{0}'$$);
SELECT rules($$OPTIONS (broadcast 'true')$$, $$'t'$$);
SELECT rules($$OPTIONS (table_key 'id')$$, $$'t_${0..3}', db_indexes => '{0}'$$);
SELECT rules($$OPTIONS (table_key 'id')$$, $$'t_${0..3}', 10$$);
SELECT rules($$OPTIONS (db_key 'id', db_algorithm 'mod', db_count '100')$$, $$'t_${0..99999}'$$);
\pset tuples_only

-- A ring has no gaps, follows the weights, and moves only what a new node takes.
CREATE FOREIGN TABLE three (id bigint) SERVER shop
OPTIONS (table_key 'id', table_algorithm 'ketama');
CREATE FOREIGN TABLE four (id bigint) SERVER shop
OPTIONS (table_key 'id', table_algorithm 'ketama');
CREATE FOREIGN TABLE weighted (id bigint) SERVER shop
OPTIONS (table_key 'id', table_algorithm 'xxh64');
SELECT mysql_shard.add_ring('three', 't', db_indexes => '{0, 1, 2}', sample_rows => 0),
       mysql_shard.add_ring('four', 't', sample_rows => 0),
       mysql_shard.add_ring('weighted', 't_${0..1}', weights => '{3, 1}', virtual_nodes => 1000,
           db_indexes => '{2}', sample_rows => 0);
SELECT logical_table, sum(period_end - period_start + 1) FROM mysql_shard.routing_rule
GROUP BY 1 ORDER BY 1;
SELECT b.db_index AS moved_to, count(*)
FROM generate_series(1, 1000) id, mysql_shard.route('three', id::text) a,
     mysql_shard.route('four', id::text) b
WHERE a.db_index <> b.db_index GROUP BY 1;
SELECT table_name, count(*)
FROM generate_series(1, 1000) id, mysql_shard.route('weighted', id::text) GROUP BY 1 ORDER BY 1;
SELECT mysql_shard.add_ring('three', 't', labels => 'a, b', sample_rows => 0);
