\pset pager off
\pset footer off
\set ECHO queries

\echo '\n== orders is 16 MySQL tables: 4 servers by item, 4 tables each by period.\n'
SELECT db_index, table_name FROM mysql_shard.route('orders', '42', '10500');

\echo '== A query that names the keys goes to that one table.\n'
\set query 'SELECT order_id, price FROM orders\nWHERE grab_item_id = 42 AND grab_period_id BETWEEN 10000 AND 10150'
:query;
\ir plan.sql

\echo '== Each shard sends its top 3, and the streams are merged.\n'
\set query 'SELECT order_id, price FROM orders ORDER BY price DESC, order_id LIMIT 3'
:query;
\ir plan.sql

\echo '== The shards count and sum, all at once, and PostgreSQL finishes.\n'
\set query 'SELECT status, count(*), avg(price) FROM orders GROUP BY status ORDER BY status'
:query;
\ir plan.sql

\echo '== Time buckets are computed on the shards too.\n'
\set query 'SELECT date_trunc(''month'', created_at) AS month, sum(price) FROM orders\nWHERE created_at >= ''2026-10-01'' GROUP BY 1 ORDER BY 1'
:query;
\ir plan.sql

\echo '== Joined to the local table items, the shards still do the summing.\n'
\set query 'SELECT category, sum(price) FROM orders JOIN items ON item_id = grab_item_id\nGROUP BY 1 ORDER BY 1'
:query;
\ir plan.sql

\echo '== A rollup stores an answer in PostgreSQL, so that reading it costs the shards nothing.\n'
SELECT mysql_shard.create_rollup('item_totals',
    'SELECT grab_item_id, count(*), sum(price), max(price) FROM orders GROUP BY 1');
\o /dev/null
SELECT mysql_shard.await_rollup('item_totals');
\o
SELECT * FROM item_totals WHERE grab_item_id = 42;

\echo '== An application writes straight to MySQL, and the rollup follows its binlog.\n'
\setenv WRITE 'UPDATE order_0 SET price = 5000 WHERE grab_item_id = 42 LIMIT 1'
\! echo "mysql> $WRITE;"; $SHOP_2 -e "$WRITE"
\o /dev/null
SELECT mysql_shard.await_rollup('item_totals');
\o
SELECT * FROM item_totals WHERE grab_item_id = 42;
SELECT rollup, mode, state, lag FROM mysql_shard.rollup_status;
