/*
 * connection.c
 *		Takes one connection through its queue of requests.
 */
#include "postgres.h"

#include <netdb.h>

#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/memutils.h"

#include "fdw/remote/connection.h"

/* Until a packet ends, the server keeps 25 to 40 kB for each statement in it. */
#define MAX_PACKET_STEPS 1024

/* A packet buffer that has grown beyond this is not kept. */
#define KEPT_PACKET_SIZE (64 * 1024)

/*
 * Planning leaves a failure for the scan to raise.  For this long, a host that
 * has let a timeout pass is not waited for a second time.
 */
#define TIMEOUT_REMEMBERED SECOND

/* The server's own ER_QUERY_INTERRUPTED has another SQLSTATE. */
#define PROMPT_SQLSTATE "45000"
#define PROMPT                                                                         \
	"SIGNAL SQLSTATE '" PROMPT_SQLSTATE "' SET MYSQL_ERRNO = " CppAsString2(           \
		ER_QUERY_INTERRUPTED) ", MESSAGE_TEXT = 'Query execution was interrupted'"

void
ms_connection_enqueue(Connection *connection, Request *request)
{
	/* The reply that it last waited for has most likely come by now. */
	if (connection->ready)
		connection->wait = 0;
	request->connection = connection;
	request->queued = true;
	dlist_push_tail(&connection->queue, &request->link);
}

void
ms_connection_command(Connection *connection, const char *sql)
{
	Request *request = ms_request_create(1);

	ms_request_add_command(request, sql);
	request->continues = true;
	ms_connection_enqueue(connection, request);
	ms_request_release(request);
}

bool
ms_connection_is_busy(const Connection *connection)
{
	dlist_iter iter;

	dlist_foreach(iter, unconstify(dlist_head *, &connection->queue))
	{
		Request *request = dlist_container(Request, link, iter.cur);

		/* After a KILL, not even a command is sure to be answered. */
		if (connection->first_kill_at != 0)
			return true;
		for (int i = request->current; i < request->nsteps; i++)
		{
			if (request->steps[i].kind != STEP_COMMAND)
				return true;
		}
	}
	return connection->killer != NULL;
}

bool
ms_connection_has_waiters(const Connection *connection)
{
	dlist_iter iter;

	dlist_foreach(iter, unconstify(dlist_head *, &connection->queue))
	{
		Request *request = dlist_container(Request, link, iter.cur);

		if (!request->unwanted && request->unfinished > 0)
			return true;
	}
	return false;
}

static void
close_socket(Connection *connection)
{
	if (connection->client)
	{
		ms_client_close(connection->client);
		ReleaseExternalFD();
	}
	connection->client = NULL;
	connection->phase = PHASE_CLOSED;
	connection->wait = 0;
	connection->ready = connection->reused = false;
	connection->first_kill_at = 0;
	connection->hung_up = false;
	connection->silent_since = 0;
}

static bool
can_start_afresh(const Request *request, bool reused)
{
	return !request->continues && !request->answered && !request->unwanted &&
		   (request->sent == 0 || reused);
}

void
ms_connection_fail(Connection *connection, Failure failure, bool retry)
{
	bool reused = connection->reused;
	Request *request;

	retry = retry && connection->ready;
	if (!connection->ready)
		failure.kind = FAILURE_CONNECT;
	close_socket(connection);

	/* What follows a request that starts afresh depends on nothing before it. */
	while ((request = ms_connection_head(connection)) != NULL)
	{
		if (retry && can_start_afresh(request, reused))
		{
			request->sent = 0;
			return;
		}
		ms_request_fail(request, &failure);
		ms_request_leave_queue(request);
	}
	connection->holders = 0;
	connection->epoch++;
}

void
ms_connection_time_out(Connection *connection, const char *cause)
{
	connection->host->timeout_cause = cause;
	connection->host->timed_out_at = ms_now();
	ms_connection_fail(connection,
					   ms_failure(FAILURE_LOST, CR_SERVER_LOST, "%s", cause), false);
}

void
ms_connection_close(Connection *connection)
{
	ms_connection_fail(
		connection, ms_failure(FAILURE_LOST, CR_SERVER_LOST, "it was closed"), false);
}

static bool
should_give_up(void *argument)
{
	const Connection *connection = argument;
	Micros now = ms_now();

	if (!INTERRUPTS_CAN_BE_PROCESSED())
		return now >=
			   Min(connection->deadline, connection->opened_at + CLEANUP_PATIENCE);
	return QueryCancelPending || ProcDiePending || now >= connection->deadline;
}

/* Connector/C would retry a lookup that fails for half a minute, deaf to signals. */
static int
look_up_host(const Host *host)
{
	struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
	struct addrinfo *addresses;
	int error = getaddrinfo(host->name, NULL, &hints, &addresses);

	if (error == 0)
		freeaddrinfo(addresses);
	return error;
}

static Failure
create_client(Connection *connection)
{
	Host *host = connection->host;
	int error;

	if (host->timeout_cause && ms_now() - host->timed_out_at < TIMEOUT_REMEMBERED)
		return ms_failure(FAILURE_CONNECT, CR_SERVER_LOST, "%s", host->timeout_cause);
	error = host->name[0] == '/' ? 0 : look_up_host(host);
	if (error != 0)
		return ms_failure(FAILURE_CONNECT, CR_UNKNOWN_HOST,
						  "its host name could not be looked up: %s",
						  gai_strerror(error));
	if (!AcquireExternalFD())
		return ms_failure(
			FAILURE_CONNECT, CR_OUT_OF_MEMORY,
			"this backend has as many connections as max_files_per_process "
			"allows");
	connection->client =
		ms_client_create(host->name, host->port, &host->login->settings.credentials,
						 should_give_up, connection);
	if (connection->client != NULL)
		return (Failure){FAILURE_NONE};
	ReleaseExternalFD();
	return ms_failure(FAILURE_CONNECT, CR_OUT_OF_MEMORY, "out of memory");
}

static void
start_connecting(Connection *connection)
{
	Host *host = connection->host;
	Failure failure = create_client(connection);

	if (failure.kind != FAILURE_NONE)
	{
		ms_connection_fail(connection, failure, false);
		return;
	}
	connection->opened_at = connection->used_at = ms_now();
	connection->deadline =
		connection->opened_at + host->login->settings.connect_timeout;
	connection->phase = PHASE_CONNECTING;
}

static void
finish_setup(Request *request)
{
	Connection *connection = request->connection;

	if (request->failure.kind == FAILURE_NONE)
	{
		connection->ready = true;
		connection->reused = false;
		connection->connect_time = ms_now() - connection->opened_at;
	}
}

static void
start_setup(Connection *connection)
{
	Request *request = ms_request_create(4);

	request->connection = connection;
	ms_add_session_setup(request);
	request->on_end = finish_setup;
	request->queued = true;
	dlist_push_head(&connection->queue, &request->link);
	ms_request_detach(request);
	connection->phase = PHASE_IDLE;
}

/* Lets a MySQL administrator find the backend behind a statement. */
static const char *
signature(void)
{
	static char comment[48];

	if (comment[0] == '\0')
		snprintf(comment, sizeof(comment), "/* mysql_shard_fdw pid=%d */ ", MyProcPid);
	return comment;
}

static const char *
step_sql(const Step *step)
{
	if (step->kind == STEP_WARNINGS)
		return "SHOW WARNINGS";
	return step->statement ? step->statement->result.sql : step->sql;
}

/* Takes as many steps as the server accepts at once; false if none fits. */
static bool
fill_packet(Connection *connection, Request *request)
{
	StringInfo packet = &connection->packet;
	Size limit = connection->ready ? connection->host->max_packet : MaxAllocSize / 2;

	resetStringInfo(packet);
	for (; request->sent < request->nsteps; request->sent++)
	{
		const Step *step = &request->steps[request->sent];
		const char *sql = step_sql(step);
		Size length = strlen(sql);

		if (packet->len + length + STATEMENT_OVERHEAD > limit ||
			request->sent - request->current == MAX_PACKET_STEPS)
			break;
		if (packet->len > 0)
			appendStringInfoCharMacro(packet, ';');
		if (step->statement)
			appendStringInfoString(packet, signature());
		appendBinaryStringInfo(packet, sql, (int) length);
	}
	return packet->len > 0;
}

static void
start_packet(Connection *connection, Request *request)
{
	if (!fill_packet(connection, request))
	{
		Failure failure = ms_failure(
			FAILURE_STATEMENT, ER_PACKET_TOO_LARGE,
			"a statement of %zu bytes does not fit max_allowed_packet, which is %d",
			strlen(step_sql(&request->steps[request->current])),
			connection->host->max_packet);

		ms_request_fail_step(request, &failure);
		return;
	}
	connection->used_at = ms_now();
	connection->silent_since = 0;
	if (request->sent_at == 0)
		request->sent_at = request->progress_at = connection->used_at;
	connection->phase = PHASE_FIRST_RESULT;
}

static void
end_packet(Connection *connection)
{
	StringInfo packet = &connection->packet;

	connection->phase = PHASE_IDLE;
	connection->reused = true;
	if (packet->maxlen > KEPT_PACKET_SIZE)
	{
		packet->data = repalloc(packet->data, KEPT_PACKET_SIZE);
		packet->maxlen = KEPT_PACKET_SIZE;
	}
}

static void
fail_out_of_step(Connection *connection)
{
	ms_connection_fail(connection,
					   ms_failure(FAILURE_LOST, CR_SERVER_LOST,
								  "its replies do not match the statements sent"),
					   false);
}

static void
end_step(Connection *connection)
{
	Request *request = ms_connection_head(connection);
	bool more;

	ms_request_end_step(request, connection->client);
	more = request->current < request->sent;
	if (more != ms_client_has_next_result(connection->client))
		fail_out_of_step(connection);
	else if (more)
		connection->phase = PHASE_NEXT_RESULT;
	else
		end_packet(connection);
}

static void
handle_error(Connection *connection)
{
	Request *request = ms_connection_head(connection);
	Failure failure = ms_client_failure(FAILURE_LOST, connection->client);

	if (!connection->ready || ms_error_ends_connection(failure.number))
		ms_connection_fail(connection, failure, true);
	else if (connection->phase == PHASE_PROMPTED &&
			 strcmp(failure.sqlstate, PROMPT_SQLSTATE) != 0)
		fail_out_of_step(connection);
	else if (request->steps[request->current].kind != STEP_COMMAND)
	{
		failure.kind = FAILURE_STATEMENT;
		ms_request_fail_step(request, &failure);
		end_packet(connection);
	}
	else if (failure.number == ER_QUERY_INTERRUPTED && connection->first_kill_at != 0)
	{
		/* Our KILL was meant for a statement before it. */
		request->sent = request->current;
		if (request->unwanted)
			ms_request_cancel(request);
		end_packet(connection);
	}
	else
	{
		/* Its state is unknown, but the next transaction need not suffer for that. */
		ms_connection_fail(connection, failure, request->continues);
	}
}

void
ms_connection_prompt(Connection *connection)
{
	connection->phase = PHASE_PROMPTED;
	if (!ms_client_prompt(connection->client, PROMPT))
		handle_error(connection);
}

/* Has the call that returned this status succeeded? */
static inline bool
succeeded(Connection *connection, int status)
{
	if (status > 0)
		connection->wait = status;
	else if (status == CLIENT_FAILED)
		handle_error(connection);
	return status == CLIENT_DONE;
}

static void
begin_result(Connection *connection)
{
	connection->silent_since = 0;
	ms_request_take_header(ms_connection_head(connection), connection->client);
	if (ms_client_column_count(connection->client) > 0)
		connection->phase = PHASE_ROWS;
	else
		end_step(connection);
}

static inline bool
fetch_row(Connection *connection, char ***values)
{
	if (!succeeded(connection, ms_client_fetch(connection->client, values)))
		return false;
	if (*values == NULL)
		end_step(connection);
	return *values != NULL;
}

bool
ms_connection_fetch(Connection *connection, RemoteStatement *statement)
{
	RemoteResult *result = &statement->result;
	uint64 bytes = 0;

	if (!fetch_row(connection, &result->values))
		return false;
	result->lengths = ms_client_lengths(connection->client);
	for (int i = 0; i < result->ncolumns; i++)
		bytes += result->lengths[i];
	result->bytes += bytes;
	result->rows++;
	return true;
}

/* A row that is not for a caller. */
static void
consume_row(Connection *connection, Request *request, const Step *step)
{
	char **values;

	if (!fetch_row(connection, &values))
		return;
	if (step->kind == STEP_WARNINGS && ms_client_column_count(connection->client) >= 3)
		ms_request_take_warning(request, values);
	else if (step->read_row)
		step->read_row(connection, values);
}

RemoteStatement *
ms_connection_advance(Connection *connection)
{
	int turn = ROWS_PER_TURN;
	Request *request;

	while (connection->wait == 0 && (request = ms_connection_head(connection)) != NULL)
	{
		const Step *step = &request->steps[request->current];

		switch (connection->phase)
		{
			case PHASE_CLOSED:
				start_connecting(connection);
				break;
			case PHASE_CONNECTING:
				if (succeeded(connection, ms_client_connect(connection->client)))
					start_setup(connection);
				break;
			case PHASE_IDLE:
				if (request->current == request->nsteps)
					ms_request_leave_queue(request);
				else if (connection->killer)
					return NULL; /* the KILL would hit whatever was sent now */
				else
					start_packet(connection, request);
				break;
			case PHASE_FIRST_RESULT:
				if (succeeded(connection, ms_client_query(connection->client,
														  connection->packet.data,
														  connection->packet.len)))
					begin_result(connection);
				break;
			case PHASE_NEXT_RESULT:
				if (succeeded(connection, ms_client_next_result(connection->client)))
					begin_result(connection);
				break;
			case PHASE_PROMPTED:
				if (succeeded(connection, ms_client_next_result(connection->client)))
					fail_out_of_step(connection);
				break;
			case PHASE_ROWS:
				if (step->kind == STEP_STATEMENT && !request->unwanted)
					return step->statement;
				if (turn-- == 0)
					return NULL;
				consume_row(connection, request, step);
				break;
		}
	}
	return NULL;
}
