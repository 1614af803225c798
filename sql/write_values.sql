-- A value is stored so that it reads back equal, or it is refused.
\set VERBOSITY terse
CALL test.create_fleet('shop', 2);
CREATE TABLE cases (n serial, mysql text, declared text, value text);
COPY cases (mysql, declared, value) FROM STDIN (DELIMITER '|');
tinyint|int|127
tinyint|int|128
int unsigned|bigint|-1
bigint unsigned|numeric|18446744073709551615
int|numeric|1.0
int|numeric|1.5
int|numeric|NaN
int|float8|1e3
int|text|12
int|text|012
int|text|1x
tinyint(1)|bool|t
decimal(5,2)|numeric|1.005
decimal(5,2)|numeric|1.500
decimal(5,2)|numeric|1000
decimal(5,2)|numeric(5,2)|1.005
decimal(5,2)|numeric|1e100
decimal(5,2)|text|1.50
decimal(5,2)|text|1.5
year|int|2024
year|int|24
year|int|3000
bit(1)|bool|t
bit(4)|bit(4)|0101
bit(4)|varbit|101
bit(4)|int|16
bit(64)|bigint|-1
float|real|0.1
float|float8|0.1
float|float8|1e300
float|numeric|0.1
float|int|16777217
double|real|0.1
double|float8|Infinity
double|bigint|9007199254740993
double(6,2)|float8|1.25
double(6,2)|float8|1.255
double(6,2)|float8|-0.3
double(6,2)|numeric|1.14
varchar(3)|text|abcd
varchar(3)|text|ab\040
varchar(3)|text|abc\040
varchar(3)|text|😀😀\040
char(3)|text|a\040
char(3)|char(3)|a\040
varchar(3) charset latin1|text|é€
varchar(3) charset latin1|text|😀
varchar(3) charset utf8mb3|text|😀
varchar(3) charset cp932|text|晡
varchar(10)|int|-5
varchar(10)|bytea|\\xff
char(32)|uuid|a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11
char(36)|uuid|a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11
binary(3)|bytea|\\x0102
binary(3)|bytea|\\x010200
varbinary(3)|text|é
enum('a','it''s','3')|text|it's
enum('a','it''s','3')|text|A
enum('a','it''s','3')|text|2
enum('N','Y')|bool|t
set('a','b','ab')|text|a,ab
set('a','b','ab')|text|b,a
set('a','b','ab')|text|a,
set('a','b','ab')|text|
date|date|infinity
date|date|10000-01-01
date|date|0001-01-01 BC
date|timestamp|2020-01-01 00:00:01
date|text|2020-01-02
date|text|2020-1-2
datetime|timestamp|2020-01-01 00:00:00.5
datetime|timestamp(0)|2020-01-01 00:00:00.5
datetime(3)|timestamptz|2020-01-01 00:00:00.5+08
timestamp null|timestamptz|1970-01-01 00:00:00+00
timestamp null|timestamptz|2200-01-01 00:00:00+00
timestamp not null|timestamptz|\N
time|time|12:00:00.1
time|interval|-838:59:59
time|interval|839:00:00
time|interval|1 day
json|jsonb|{"a": [1.5, 18446744073709551615, "😀"]}
\.

-- One table has a column for each case, so each case's foreign table hides the others.
SELECT format('CREATE TABLE t (%s)',
    string_agg(format('c%s %s', n, replace(mysql, 'not null', 'not null default now()')), ', '))
    AS definition
FROM cases \gset
CALL test.on_shards('shop', :'definition');

CREATE FUNCTION try(test cases, db_index int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    same bool;
BEGIN
    EXECUTE format('CREATE FOREIGN TABLE t (c%s %s) SERVER shop', test.n, test.declared);
    INSERT INTO mysql_shard.routing_rule (logical_table, db_index, table_name)
    VALUES ('t'::text::regclass, db_index, 't');
    EXECUTE format('INSERT INTO t VALUES (%L)', test.value);
    EXECUTE format('SELECT c%s = %L::%s FROM t', test.n, test.value, test.declared) INTO same;
    RAISE USING MESSAGE = CASE WHEN same THEN 'stored' ELSE 'ALTERED' END;
EXCEPTION
    WHEN raise_exception THEN
        RETURN SQLERRM;
    WHEN data_exception OR not_null_violation THEN
        RETURN coalesce(substring(SQLERRM FROM '^cannot store[^:]*: (.*)'),
                        substring(SQLERRM FROM '^(error on shard|null value)'), SQLERRM);
END $$;

SELECT mysql, declared, value, string_agg(DISTINCT try(cases, db_index), ' / ') AS outcome
FROM cases, generate_series(0, 1) db_index GROUP BY n, 1, 2, 3 ORDER BY n;

-- The whole message.
\set VERBOSITY default
CREATE FOREIGN TABLE prices (c13 numeric) SERVER shop;
INSERT INTO mysql_shard.routing_rule (logical_table, db_index, table_name)
VALUES ('prices', 0, 't');
INSERT INTO prices VALUES (1.005);
