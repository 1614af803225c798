-- What every regression file finds in its database; docs/testing.md describes it.

CREATE EXTENSION mysql_shard_fdw;
CREATE SCHEMA test;
GRANT USAGE ON SCHEMA test TO PUBLIC;

CREATE TABLE test.cluster AS
SELECT string_to_array(:'ports', ',')::int[] AS ports, :'client' AS client,
       :'user' AS username, :'password' AS password;

CREATE TABLE test.fleet (name text PRIMARY KEY, databases int NOT NULL);

-- Databases are dealt over the MySQL servers in turn.
CREATE FUNCTION test.port(db_index int) RETURNS int
LANGUAGE sql STABLE SECURITY DEFINER
RETURN (SELECT ports[db_index % cardinality(ports) + 1] FROM test.cluster);

-- Runs statements as root through the command-line client, and returns its output.
CREATE FUNCTION test.mysql(db_index int, statements text) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    file text := format('pg_stat_tmp/mysql_shard_test.%s', pg_backend_pid());
    output text;
BEGIN
    EXECUTE format('COPY (SELECT %L) TO PROGRAM %L',
        translate(encode(convert_to(statements, 'UTF8'), 'base64'), E'\n', ''),
        format('base64 -d | %s --port=%s --batch --skip-column-names >%s 2>&1 '
               '|| echo "(failed)" >>%3$s',
               (SELECT client FROM test.cluster), test.port(db_index), file));
    output := rtrim(pg_read_file(file), E'\n');
    EXECUTE format('COPY (SELECT WHERE false) TO PROGRAM %L', 'rm ' || file);
    IF output LIKE '%(failed)' THEN
        RAISE 'MySQL server of db_index %: %', db_index, output;
    END IF;
    RETURN output;
END $$;

-- Makes a foreign server whose shards are the empty databases name_0, name_1...
CREATE PROCEDURE test.create_fleet(name text, databases int DEFAULT 4)
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE SERVER %I FOREIGN DATA WRAPPER mysql_shard_fdw', name);
    EXECUTE (SELECT format('CREATE USER MAPPING FOR PUBLIC SERVER %I '
                           'OPTIONS (user %L, password %L)', name, username, password)
             FROM test.cluster);
    INSERT INTO test.fleet VALUES (name, databases)
    ON CONFLICT ON CONSTRAINT fleet_pkey DO UPDATE SET databases = excluded.databases;
    FOR i IN 0 .. databases - 1 LOOP
        PERFORM test.mysql(i, format(
            'DROP DATABASE IF EXISTS `%1$s`; CREATE DATABASE `%1$s`', name || '_' || i));
        INSERT INTO mysql_shard.shard_db (server, db_index, host, port, dbname)
        VALUES (name, i, '127.0.0.1', test.port(i), name || '_' || i);
    END LOOP;
END $$;

-- The rows that statements return in one database, with ' | ' between columns.
CREATE FUNCTION test.shard_rows(fleet text, db_index int, statements text)
RETURNS SETOF text LANGUAGE sql AS $$
    SELECT string_to_table(replace(test.mysql(db_index, format(
        E'USE `%s_%s`;\nSET @db_index = %2$s;\n%s', fleet, db_index, statements)),
        E'\t', ' | '), E'\n')
$$;

CREATE PROCEDURE test.on_shard(fleet text, db_index int, statements text)
LANGUAGE sql AS $$
    SELECT count(*) FROM test.shard_rows(fleet, db_index, statements)
$$;

CREATE PROCEDURE test.on_shards(fleet text, statements text)
LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    FOR i IN 0 .. (SELECT databases - 1 FROM test.fleet f WHERE f.name = fleet) LOOP
        CALL test.on_shard(fleet, i, statements);
    END LOOP;
END $$;
