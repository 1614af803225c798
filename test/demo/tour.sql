\pset pager off
\pset footer off
\set ECHO queries

\echo '\n== "orders" is 16 MySQL tables: 4 servers by item, 4 tables each by period.\n'
SELECT count(*), sum(price), round(avg(price), 2) AS average FROM orders;
