/*
 * client.c
 *	  The benchmark's stopwatch: runs statements and reads every row.
 *
 *	  client postgres CONNINFO
 *	  client mysql USER PASSWORD DATABASE PORT...
 *
 * Requests arrive on standard input as strings that each end in a zero byte:
 *
 *	  interface, number of runs, "count" or "digest" or a file for the rows
 *	  for each run: number of strings, then the strings
 *
 * For PostgreSQL the strings are a statement and its parameters.  For MySQL
 * they are one statement per server, empty for a server that takes no part.
 *
 * The whole request is read before the clock starts.  The answer is a line
 * "MILLISECONDS ROWS DIGEST" for each run.  An error goes to standard error
 * and ends the program.
 */
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <libpq-fe.h>
#include <mysql.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#define MAX_SERVERS 64
#define FETCH_ROWS 10000
#define FETCH "FETCH 10000 FROM bench"

typedef struct Run
{
	int nstrings;
	char **strings;
	double milliseconds;
	uint64_t rows;
	uint64_t digest; /* sum of the rows' hashes, so their order is free */
} Run;

/* What a MySQL connection is in the middle of. */
typedef enum Step
{
	STEP_IDLE,
	STEP_QUERY,
	STEP_FETCH
} Step;

typedef struct Server
{
	MYSQL *mysql;
	MYSQL_RES *result;
	Step step;
	int waits_for; /* MYSQL_WAIT_* */
} Server;

static PGconn *postgres;
static Server servers[MAX_SERVERS];
static int nservers;

/* Timed runs only count their rows; checking runs also hash or save them. */
static bool hash_rows;
static FILE *row_file;
static FILE *row_stream;
static char *row_text;
static size_t row_length;

static void
fail(const char *message)
{
	fputs(message, stderr);
	exit(1);
}

static void *
allocate(size_t count, size_t size)
{
	void *memory = calloc(count + 1, size);

	if (memory == NULL)
		fail("out of memory");
	return memory;
}

static char *
read_string(void)
{
	char *string = NULL;
	size_t size = 0;

	if (getdelim(&string, &size, '\0', stdin) < 0)
		exit(0);
	return string;
}

static int
read_number(void)
{
	char *string = read_string();
	int number = (int) strtol(string, NULL, 10);

	free(string);
	return number;
}

static double
now_in_milliseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double) now.tv_sec * 1e3 + (double) now.tv_nsec / 1e6;
}

/* Takes a row in the text form of COPY, without its newline. */
static void
keep_row(Run *run, const char *text, size_t length)
{
	run->digest += XXH3_64bits(text, length);
	if (row_file != NULL)
		fprintf(row_file, "%.*s\n", (int) length, text);
}

static void
add_field(int column, const char *value)
{
	if (column > 0)
		fputc('\t', row_stream);
	fputs(value ? value : "\\N", row_stream);
}

static void
keep_fields(Run *run)
{
	fflush(row_stream);
	keep_row(run, row_text, row_length);
	if (fseek(row_stream, 0, SEEK_SET) != 0)
		fail("cannot reuse the buffer of a row");
}

static PGresult *
expect(PGresult *result, ExecStatusType status)
{
	if (PQresultStatus(result) != status)
		fail(PQerrorMessage(postgres));
	return result;
}

/* Consumes a result, and returns how many rows it had. */
static int
take_result(Run *run, PGresult *result)
{
	int nrows = PQntuples(result);

	if (PQresultStatus(result) != PGRES_COMMAND_OK)
		expect(result, PGRES_TUPLES_OK);
	for (int row = 0; hash_rows && row < nrows; row++)
	{
		for (int column = 0; column < PQnfields(result); column++)
			add_field(column, PQgetisnull(result, row, column) ?
								  NULL :
								  PQgetvalue(result, row, column));
		keep_fields(run);
	}
	run->rows += nrows;
	PQclear(result);
	return nrows;
}

static PGresult *
execute_within(const char *before, const char *statement, const char *after)
{
	size_t size = strlen(before) + strlen(statement) + strlen(after) + 1;
	char *sql = allocate(size, 1);
	PGresult *result;

	snprintf(sql, size, "%s%s%s", before, statement, after);
	result = PQexec(postgres, sql);
	free(sql);
	return result;
}

static void
run_simple(Run *run)
{
	take_result(run, PQexec(postgres, run->strings[0]));
}

/* A statement is prepared once and reused until another one arrives. */
static void
run_prepared(Run *run)
{
	static char *prepared;

	if (prepared == NULL || strcmp(prepared, run->strings[0]) != 0)
	{
		PQclear(expect(PQprepare(postgres, "", run->strings[0], 0, NULL),
					   PGRES_COMMAND_OK));
		free(prepared);
		prepared = strdup(run->strings[0]);
	}
	take_result(run,
				PQexecPrepared(postgres, "", run->nstrings - 1,
							   (const char *const *) run->strings + 1, NULL, NULL, 0));
}

static void
run_cursor(Run *run)
{
	PGresult *result =
		execute_within("BEGIN; DECLARE bench CURSOR FOR ", run->strings[0], "; " FETCH);

	while (take_result(run, result) == FETCH_ROWS)
		result = PQexec(postgres, FETCH);
	take_result(run, PQexec(postgres, "COMMIT"));
}

static void
run_copy(Run *run)
{
	PGresult *result = execute_within("COPY (", run->strings[0], ") TO STDOUT");
	char *line;
	int length;

	PQclear(expect(result, PGRES_COPY_OUT));
	while ((length = PQgetCopyData(postgres, &line, false)) > 0)
	{
		if (hash_rows)
			keep_row(run, line, length - 1);
		run->rows++;
		PQfreemem(line);
	}
	while ((result = PQgetResult(postgres)) != NULL)
		PQclear(expect(result, PGRES_COMMAND_OK));
}

/* Reads rows until the server's socket is empty or its result ends. */
static void
fetch_rows(Run *run, Server *server, int ready)
{
	MYSQL_ROW row;

	server->step = STEP_FETCH;
	server->waits_for = ready ? mysql_fetch_row_cont(&row, server->result, ready) :
								mysql_fetch_row_start(&row, server->result);
	while (server->waits_for == 0 && row != NULL)
	{
		if (hash_rows)
		{
			for (int column = 0; column < (int) mysql_num_fields(server->result);
				 column++)
				add_field(column, row[column]);
			keep_fields(run);
		}
		run->rows++;
		server->waits_for = mysql_fetch_row_start(&row, server->result);
	}
	if (server->waits_for != 0)
		return;
	if (mysql_errno(server->mysql) != 0)
		fail(mysql_error(server->mysql));
	mysql_free_result(server->result);
	server->step = STEP_IDLE;
}

/* Sends "sql", or if that is NULL goes on waiting for its answer. */
static void
send_query(Run *run, Server *server, const char *sql, int ready)
{
	int failed;

	server->step = STEP_QUERY;
	server->waits_for =
		sql ? mysql_real_query_start(&failed, server->mysql, sql, strlen(sql)) :
			  mysql_real_query_cont(&failed, server->mysql, ready);
	if (server->waits_for != 0)
		return;
	if (failed)
		fail(mysql_error(server->mysql));
	server->result = mysql_use_result(server->mysql);
	if (server->result != NULL)
		fetch_rows(run, server, 0);
	else
		server->step = STEP_IDLE;
}

static void
run_mysql(Run *run)
{
	struct pollfd sockets[MAX_SERVERS];
	Server *busy[MAX_SERVERS];

	for (int i = 0; i < run->nstrings && i < nservers; i++)
		if (run->strings[i][0] != '\0')
			send_query(run, &servers[i], run->strings[i], 0);

	for (;;)
	{
		int nbusy = 0;

		for (Server *server = servers; server < servers + nservers; server++)
		{
			if (server->step == STEP_IDLE)
				continue;
			sockets[nbusy].fd = mysql_get_socket(server->mysql);
			sockets[nbusy].events =
				server->waits_for & MYSQL_WAIT_WRITE ? POLLOUT : POLLIN;
			busy[nbusy++] = server;
		}
		if (nbusy == 0)
			return;
		if (poll(sockets, nbusy, -1) < 0)
			fail("could not wait for the servers");
		for (int i = 0; i < nbusy; i++)
		{
			int ready =
				sockets[i].events == POLLOUT ? MYSQL_WAIT_WRITE : MYSQL_WAIT_READ;

			if (sockets[i].revents == 0)
				continue;
			if (busy[i]->step == STEP_QUERY)
				send_query(run, busy[i], NULL, ready);
			else
				fetch_rows(run, busy[i], ready);
		}
	}
}

typedef void (*Interface)(Run *run);

static Interface
read_interface(void)
{
	static const struct
	{
		const char *name;
		Interface function;
	} interfaces[] = {{"simple", run_simple},
					  {"prepared", run_prepared},
					  {"cursor", run_cursor},
					  {"copy", run_copy}};
	char *name = read_string();
	Interface found = NULL;

	for (size_t i = 0; i < sizeof(interfaces) / sizeof(interfaces[0]); i++)
		if (strcmp(name, interfaces[i].name) == 0)
			found = interfaces[i].function;
	free(name);
	if (found == NULL)
		fail("unknown interface");
	return postgres ? found : run_mysql;
}

static void
serve_request(void)
{
	Interface interface = read_interface();
	int nruns = read_number();
	char *keep = read_string();
	Run *runs = allocate(nruns, sizeof(Run));

	hash_rows = strcmp(keep, "count") != 0;
	row_file = NULL;
	if (hash_rows && strcmp(keep, "digest") != 0)
	{
		row_file = fopen(keep, "w");
		if (row_file == NULL)
			fail("could not create the file for the rows");
	}
	free(keep);
	for (Run *run = runs; run < runs + nruns; run++)
	{
		run->nstrings = read_number();
		run->strings = allocate(run->nstrings, sizeof(char *));
		for (int i = 0; i < run->nstrings; i++)
			run->strings[i] = read_string();
	}

	for (Run *run = runs; run < runs + nruns; run++)
	{
		double start = now_in_milliseconds();

		interface(run);
		run->milliseconds = now_in_milliseconds() - start;
	}

	if (row_file != NULL && fclose(row_file) != 0)
		fail("could not write the file for the rows");
	for (Run *run = runs; run < runs + nruns; run++)
	{
		printf("%f %llu %llx\n", run->milliseconds, (unsigned long long) run->rows,
			   (unsigned long long) run->digest);
		for (int i = 0; i < run->nstrings; i++)
			free(run->strings[i]);
		free(run->strings);
	}
	free(runs);
	fflush(stdout);
}

static void
connect_mysql(const char *user, const char *password, const char *database,
			  const char *port)
{
	MYSQL *mysql = mysql_init(NULL);

	mysql_options(mysql, MYSQL_OPT_NONBLOCK, NULL);
	mysql_options(mysql, MYSQL_SET_CHARSET_NAME, "utf8mb4");
	if (!mysql_real_connect(mysql, "127.0.0.1", user, password, database,
							strtol(port, NULL, 10), NULL, 0))
		fail(mysql_error(mysql));
	servers[nservers++].mysql = mysql;
}

int
main(int argc, char **argv)
{
	if (argc == 3 && strcmp(argv[1], "postgres") == 0)
	{
		postgres = PQconnectdb(argv[2]);
		if (PQstatus(postgres) != CONNECTION_OK)
			fail(PQerrorMessage(postgres));
	}
	else if (argc > 5 && argc <= 5 + MAX_SERVERS && strcmp(argv[1], "mysql") == 0)
	{
		for (int i = 5; i < argc; i++)
			connect_mysql(argv[2], argv[3], argv[4], argv[i]);
	}
	else
		fail("usage: client postgres CONNINFO | mysql USER PASSWORD DATABASE PORT...");

	row_stream = open_memstream(&row_text, &row_length);
	for (;;)
		serve_request();
}
