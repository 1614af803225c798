-- Time buckets, and ranges from conditions on functions of a time.
\pset format unaligned
\pset tuples_only on
CALL test.create_orders();

SET DateStyle = 'ISO';
SET TimeZone = 'UTC';
SELECT test.check($$ SELECT created::date, count(*) FROM orders WHERE created >= to_timestamp('2024-12-01', 'YYYY-MM-DD') GROUP BY 1 $$);
SELECT test.check($$ SELECT count(*) FROM orders WHERE created > now() - interval '100 years' $$) OFFSET 2;
SELECT test.check($$ SELECT id FROM orders WHERE created::date = '2024-03-01' $$);
SELECT test.check($$ SELECT count(*) FROM orders WHERE date_trunc('quarter', created) > '2024-04-01' AND extract(year FROM created) = 2024 $$);
SELECT test.check($$ SELECT date_trunc('month', created), count(*) FROM orders GROUP BY 1 $$);
SELECT test.check($$ SELECT extract(dow FROM created)::int, count(*) FROM orders GROUP BY 1 $$);
SELECT test.check($$ SELECT to_char(created, 'YYYY "Q"Q'), count(*) FROM orders GROUP BY 1 $$);
SELECT test.check($$ SELECT date_trunc('week', created + interval '1 day') - interval '1 day', count(*) FROM orders GROUP BY 1 $$);
SELECT test.check($$ SELECT floor(extract(epoch FROM created) / 8640000) * 8640000, count(*) FROM orders GROUP BY 1 $$);
SELECT test.check($$ SELECT date_trunc('day', timestamp 'epoch' + period * 1000 * interval '1 second'), count(*) FROM orders GROUP BY 1 $$);

SELECT test.check($$ SELECT id FROM orders WHERE to_char(created, 'YYYY-MM') = '2024-03' $$);
SELECT test.check($$ SELECT date_bin('30 days', created, '2024-06-01'), extract(decade FROM created), count(*) FROM orders GROUP BY 1, 2 $$);

-- The time of day, and the time between two moments.
SELECT test.check($$ SELECT count(*) FROM orders WHERE created::time BETWEEN '09:00' AND '17:00' $$);
SELECT test.check($$ SELECT id FROM orders WHERE timestamp '2025-01-01' - created < interval '16 days' $$);
SELECT test.check($$ SELECT id FROM orders WHERE created::date - date '2024-01-01' = 30 $$);
SELECT test.check($$ SELECT avg(created - '2024-06-01'), min(created - '2024-06-01') FROM orders $$);
SELECT test.check($$ SELECT extract(day FROM created - '2024-06-01') > 9, count(*) FROM orders GROUP BY 1 $$);
SELECT query, (SELECT string_agg(line, '; ') FROM test.check(query) line WHERE line !~ 'Shards|SQL')
FROM unnest(ARRAY[
    $$SELECT sum(now() - created), max(current_date - created::date) FROM orders$$,
    $$SELECT avg(extract(epoch FROM localtimestamp - created) / 3600) FROM orders$$,
    $$SELECT max(date_part('epoch', now() - created)), max(created::timestamptz::time) FROM orders$$,
    $$SELECT count(*) FROM orders WHERE coalesce(nullif(created, '2024-01-01'), localtimestamp) > '2024-12-01'$$,
    $$SELECT sum((created - '2024-06-01') * 2) FROM orders$$]) query;

-- Instants every 20 minutes around changes of offset, in monthly tables.
CALL test.on_shard('shop', 0, $$
    CREATE TABLE tick_3 (at timestamp NULL, KEY (at));
    CREATE TABLE tick_11 LIKE tick_3;
    CREATE TABLE far (at datetime)
$$);
CREATE FOREIGN TABLE ticks (at timestamptz) SERVER shop OPTIONS (table_key 'at', table_algorithm 'month');
CREATE FOREIGN TABLE far (at timestamptz) SERVER shop;
INSERT INTO mysql_shard.routing_rule (logical_table, db_index, period_start, period_end, table_name)
VALUES ('ticks', 0, 202403, 202403, 'tick_3'), ('ticks', 0, 202411, 202411, 'tick_11'), ('far', 0, 0, 0, 'far');
CREATE TABLE copy.ticks AS
SELECT day + n * interval '20 min' AS at
FROM unnest('{2024-03-09, 2024-11-02}'::timestamp[]) day, generate_series(0, 215) n;
CREATE TABLE copy.far AS
SELECT unnest('{0001-01-01, 1883-11-18 17:00, 2900-07-01 03:30, 9999-12-31 23:59:59}'::timestamp[]) AS at;
CALL test.distribute('ticks', 'at::text');
CALL test.distribute('far');
ALTER TABLE copy.ticks ALTER at TYPE timestamptz;
ALTER TABLE copy.far ALTER at TYPE timestamptz;

SET TimeZone = 'America/New_York';
SELECT test.check($$ SELECT at::date, count(*) FROM ticks GROUP BY 1 $$);
SELECT test.check($$ SELECT count(*) FROM ticks WHERE date_trunc('month', at) = '2024-03-01' $$);

-- Near a change the range is only a bound, and the condition stays.
SELECT test.check($$ SELECT count(*) FROM ticks WHERE at::date = '2024-11-03' $$);

CREATE FUNCTION in_zone(zone text, query text) RETURNS text LANGUAGE sql SET TimeZone = 'UTC' AS $$
    SELECT set_config('TimeZone', zone, true);
    SELECT (SELECT string_agg(line, '; ') FROM test.scans(query) line WHERE line ~ 'Kept|Rows') || '; ' || test.verdict(query);
$$;
SELECT zone, bucket, name, in_zone(zone, format('SELECT %s, count(*) FROM %s GROUP BY 1', bucket, name))
FROM unnest('{America/New_York, America/Havana, Asia/Kathmandu}'::text[]) zone,
     unnest(ARRAY[$$date_trunc('hour', at)$$, $$date_trunc('day', at)$$, $$extract(year FROM at)$$,
                  $$date_trunc('week', at + interval '1 day')$$,
                  $$(at AT TIME ZONE 'America/St_Johns')::date$$, $$(at AT TIME ZONE 'PDT')::date$$,
                  $$(at AT TIME ZONE interval '5:30')::date$$, $$(at - interval '1 month 2 days')::date$$,
                  $$to_char(at, 'YYYY/MM/DD') || ''$$]) bucket,
     unnest('{ticks, far}'::text[]) name
ORDER BY 1, 2, 3;

-- A month takes one look at the zone, and that of a date none unless midnights are skipped.
SELECT test.check($$ SELECT date_trunc('month', at)::date, count(*) FROM ticks GROUP BY 1 $$);
CALL test.on_shard('shop', 0, 'CREATE TABLE days (day date)');
CREATE FOREIGN TABLE days (day date) SERVER shop;
INSERT INTO mysql_shard.routing_rule (logical_table, db_index, period_start, period_end, table_name)
VALUES ('days', 0, 0, 0, 'days');
CREATE TABLE copy.days AS
SELECT unnest('{1594-12-31, 1994-12-30, 1994-12-31, 1995-01-01, 2024-03-10, 2394-12-31, 2424-03-10}'::date[]) AS day;
CALL test.distribute('days');
SELECT test.check($$ SELECT date_trunc('month', day), count(*) FROM days GROUP BY 1 $$);
SELECT zone, bucket, in_zone(zone, format('SELECT %s, count(*) FROM days GROUP BY 1', bucket))
FROM unnest('{America/Havana, Pacific/Kiritimati}'::text[]) zone,
     unnest(ARRAY[$$date_trunc('month', day)$$, $$date_trunc('quarter', day)::date$$, $$to_char(day, 'YYYY')$$,
                  $$extract(hour FROM day::timestamptz)$$]) bucket
ORDER BY 1, 2;

-- A prepared plan follows the session's zone.
PREPARE days AS SELECT at::date::text, count(*) FROM ticks WHERE at < '2024-03-10 00:00+00' GROUP BY at::date ORDER BY 1;
EXECUTE days;
SET TimeZone = 'Asia/Tokyo';
EXECUTE days;
