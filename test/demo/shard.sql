-- One physical table, filled with its share of 200,000 made-up orders.
CREATE TABLE order_{table} (
    order_id bigint PRIMARY KEY,
    grab_item_id bigint NOT NULL,
    grab_period_id bigint NOT NULL,
    user_id bigint NOT NULL,
    price decimal(10, 2) NOT NULL,
    status varchar(16) NOT NULL,
    created_at datetime NOT NULL,
    KEY (grab_item_id, grab_period_id),
    KEY (user_id),
    KEY (price)
);

INSERT INTO order_{table}
SELECT seq, crc32(concat('item', seq)) % 200 AS item, seq DIV 5,
       crc32(concat('user', seq)) % 20000,
       1 + crc32(concat('price', seq)) % 99900 / 100,
       elt(1 + crc32(concat('status', seq)) % 7,
           'paid', 'paid', 'shipped', 'shipped', 'shipped', 'shipped', 'refunded'),
       '2026-01-01' + INTERVAL seq * 157 SECOND
FROM seq_0_to_199999
WHERE seq BETWEEN {table} * 50000 AND {table} * 50000 + 49999
HAVING item % 4 = {db_index};
