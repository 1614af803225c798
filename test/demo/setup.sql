CREATE FOREIGN TABLE orders (
    order_id bigint NOT NULL,
    grab_item_id bigint NOT NULL,
    grab_period_id bigint NOT NULL,
    user_id bigint NOT NULL,
    price numeric(10, 2) NOT NULL,
    status text NOT NULL,
    created_at timestamp NOT NULL
) SERVER shop OPTIONS (
    db_key 'grab_item_id', db_algorithm 'mod', db_count '4', table_key 'grab_period_id'
);

INSERT INTO mysql_shard.routing_rule
    (logical_table, db_index, period_start, period_end, table_name)
SELECT 'orders', db_index, n * 10000, n * 10000 + 9999, 'order_' || n
FROM generate_series(0, 3) db_index, generate_series(0, 3) n;

CREATE TABLE items AS
SELECT id::bigint AS item_id, (ARRAY['books', 'games', 'garden'])[id % 3 + 1] AS category
FROM generate_series(0, 199) id;
ANALYZE items;
