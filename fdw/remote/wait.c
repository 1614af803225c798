/*
 * wait.c
 *		Waits for connections, gives up on silent ones, and stops statements.
 *
 * The sockets of interest change from one wait to the next, and a WaitEventSet
 * can neither drop nor mute one, so this is a plain poll().  Signals interrupt
 * it, and it is short enough for one that slips in just before.
 */
#include "postgres.h"

#include <poll.h>

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/pmsignal.h"
#include "utils/memutils.h"
#include "utils/wait_event.h"

#include "fdw/compat.h"
#include "fdw/remote/connection.h"

#define LONGEST_POLL (100 * MILLISECOND)

/* Leftovers are drained for as long as a connection takes to make, within these. */
#define SHORTEST_DRAIN (2 * MILLISECOND)
#define LONGEST_DRAIN (20 * MILLISECOND)

/* A KILL that arrives between two statements can be lost, so it is repeated. */
#define KILL_INTERVAL (10 * MILLISECOND)

/* How long to try to stop a statement, when closing its connection loses nothing. */
#define SHORT_PATIENCE (100 * MILLISECOND)

#define SILENT "it was silent for longer than silence_timeout"

/* States of a connection, as conditions on the server's process list. */
#define IDLE "COMMAND IN ('Sleep', 'Killed') AND INFO IS NULL"
#define WORKING                                                                        \
	"COMMAND = 'Query' AND "                                                           \
	"COALESCE(STATE, '') NOT IN ('Writing to net', 'Sending to client')"

static struct pollfd *sockets;
static int sockets_size;

static void
poll_connections(Connection **connections, int count, Micros longest)
{
	int nready;

	if (count > sockets_size)
	{
		Size size = sizeof(struct pollfd) * 2 * count;

		sockets = sockets ? repalloc(sockets, size) :
							MemoryContextAlloc(ms_remote_memory, size);
		sockets_size = 2 * count;
	}

	longest = Min(longest, LONGEST_POLL);
	for (int i = 0; i < count; i++)
	{
		int wait = connections[i]->wait;
		int events = ((wait & CLIENT_WAIT_READ) ? POLLIN : 0) |
					 ((wait & CLIENT_WAIT_WRITE) ? POLLOUT : 0);

		sockets[i].fd = events ? ms_client_socket(connections[i]->client) : -1;
		sockets[i].events = (short) events;
		if (wait & CLIENT_WAIT_MOMENT)
			longest = Min(longest, MILLISECOND);
	}

	pgstat_report_wait_start(PG_WAIT_EXTENSION);
	nready = poll(sockets, count, (int) ((longest + MILLISECOND - 1) / MILLISECOND));
	pgstat_report_wait_end();
	if (nready == 0 && longest == LONGEST_POLL && IsUnderPostmaster &&
		!PostmasterIsAlive())
		proc_exit(1);

	for (int i = 0; i < count; i++)
	{
		bool heard = nready > 0 && sockets[i].revents != 0;

		if (heard)
			connections[i]->silent_since = 0;
		if (heard || (connections[i]->wait & CLIENT_WAIT_MOMENT))
			connections[i]->wait = 0;
	}
}

static void
note_errand_end(Request *request)
{
	request->connection->errand_failure = request->failure;
}

void
ms_start_errand(Connection *connection, List *statements, RowReader read_row)
{
	Request *request = ms_request_create(list_length(statements));

	foreach_ptr(char, sql, statements)
		ms_request_add_inquiry(request, sql, read_row);
	request->continues = connection->holders > 0;
	request->on_end = note_errand_end;
	ms_connection_enqueue(connection, request);
	ms_request_detach(request);
}

void
ms_finish_errands(Connection **connections, int count, Micros timeout)
{
	Micros give_up_at = ms_now() + timeout;

	for (;;)
	{
		Micros longest = give_up_at - ms_now();
		bool late = longest <= 0;
		bool busy = false;

		for (int i = 0; i < count; i++)
		{
			Connection *connection = connections[i];

			(void) ms_connection_advance(connection);
			if (ms_connection_head(connection) == NULL)
				continue;
			if (late)
				ms_connection_fail(connection,
								   ms_failure(FAILURE_LOST, CR_SERVER_LOST,
											  "it did not answer in time"),
								   false);
			else if (connection->wait == 0)
				longest = 0;
			busy = !late;
		}
		if (!busy)
			return;
		poll_connections(connections, count, longest);
		CHECK_FOR_INTERRUPTS();
	}
}

static void
note_errand_row(Connection *helper, char **values)
{
	helper->errand_found_row = true;
}

/*
 * Has another connection kill this one's statement, or find out whether it is in
 * a state, or both.
 */
static Connection *
send_helper(const Connection *connection, bool kill, const char *state)
{
	Connection *helper = ms_host_acquire_helper(connection->host);
	unsigned long id = ms_client_connection_id(connection->client);
	List *statements = NIL;

	if (kill)
		statements = lappend(statements, psprintf("KILL QUERY %lu", id));
	if (state)
		statements = lappend(
			statements,
			psprintf(
				"SELECT 1 FROM information_schema.PROCESSLIST WHERE ID = %lu AND %s",
				id, state));
	helper->errand_found_row = false;
	ms_start_errand(helper, statements, note_errand_row);
	list_free_deep(statements);
	return helper;
}

static void
dismiss_helper(Connection *helper)
{
	if (helper->surplus || ms_connection_head(helper))
		ms_connection_close(helper);
}

/*
 * A long statement is as silent as a dead peer, so the server is asked which
 * it is.  A refusal, of the login or of the question, shows that it is alive.
 */
static void
inquire_after(Connection *connection)
{
	const RemoteSettings *settings = &connection->host->login->settings;
	Connection *helper = send_helper(connection, false, WORKING);
	bool refused;
	bool answered;
	bool running;

	ms_finish_errands(&helper, 1,
					  Min(settings->connect_timeout, settings->silence_timeout));
	refused = helper->errand_failure.kind != FAILURE_NONE;
	answered = !refused || !ms_error_ends_connection(helper->errand_failure.number);
	running = answered && (refused || helper->errand_found_row || !connection->direct);
	dismiss_helper(helper);

	/* It may have finished just now, with its reply still on the way. */
	connection->wait &= ~CLIENT_WAIT_MOMENT;
	connection->wait |= CLIENT_WAIT_READ;
	poll_connections(&connection, 1, running ? 0 : LONGEST_POLL);
	CHECK_FOR_INTERRUPTS();
	if (running || connection->wait == 0)
		connection->silent_since = 0;
	else if (answered)
		ms_connection_fail(connection, ms_failure(FAILURE_LOST, CR_SERVER_LOST, SILENT),
						   true);
	else
		ms_connection_time_out(connection, SILENT);
	connection->wait = 0;
}

static void
check_timeouts(Connection *connection, Micros now)
{
	if (connection->client == NULL)
		return;
	if (!connection->ready)
	{
		if (now >= connection->deadline)
			ms_connection_time_out(connection,
								   "it did not answer within connect_timeout");
	}
	else if (connection->silent_since != 0 &&
			 now - connection->silent_since >=
				 connection->host->login->settings.silence_timeout)
		inquire_after(connection);
}

void
ms_wait(Connection **connections, int count, Micros longest)
{
	Micros now = ms_now();
	bool any_waits = false;

	CHECK_FOR_INTERRUPTS();
	for (int i = 0; i < count; i++)
	{
		if (connections[i]->wait != 0 && connections[i]->silent_since == 0)
			connections[i]->silent_since = now;
		any_waits |= connections[i]->wait != 0;
	}
	if (!any_waits)
		return;

	poll_connections(connections, count, longest);
	CHECK_FOR_INTERRUPTS();
	for (int i = 0; i < count; i++)
	{
		if (connections[i]->silent_since != 0)
			check_timeouts(connections[i], now);
	}
}

static bool
is_running_statement(const Connection *connection)
{
	const Request *request = ms_connection_head(connection);

	if (request == NULL || !request->unwanted)
		return false;
	for (int i = request->current; i < request->sent; i++)
	{
		if (request->steps[i].statement)
			return true;
	}
	return false;
}

bool
ms_connection_is_unsettled(const Connection *connection)
{
	const Request *request = ms_connection_head(connection);

	if (connection->killer)
		return true;
	if (request == NULL || (!request->unwanted && request->unfinished > 0))
		return false;

	return request->sent < request->nsteps ||
		   request->link.next != &connection->queue.head || connection->surplus ||
		   ms_connection_is_busy(connection);
}

/* Follows up a KILL that was lost, or that has cut the packet short unannounced. */
static void
insist(Connection *connection, Micros now)
{
	bool running = is_running_statement(connection);
	bool stalled = connection->phase == PHASE_NEXT_RESULT && connection->wait != 0 &&
				   connection->direct;

	if (stalled && connection->found_idle && connection->silent_since != 0)
		ms_connection_prompt(connection);
	else if (running || stalled)
	{
		connection->killer = send_helper(connection, running, stalled ? IDLE : NULL);
		connection->silent_since = now;
	}
}

static void
follow_kill(Connection *connection, Micros now)
{
	Connection *killer = connection->killer;

	(void) ms_connection_advance(killer);
	if (ms_connection_head(killer))
		return;
	connection->next_kill_at =
		now + (killer->errand_failure.kind != FAILURE_NONE ?
				   CLEANUP_PATIENCE :
				   Max(KILL_INTERVAL, (now - connection->first_kill_at) / 8));
	connection->found_idle = killer->errand_found_row;
	connection->killer = NULL;
	dismiss_helper(killer);
}

static Micros
patience(const Connection *connection)
{
	const Connection *killer = connection->killer;

	/* Unless PostgreSQL's transaction is over, what the connection holds is needed. */
	if ((connection->holders > 0 && (IsTransactionState() || IsSubTransaction())) ||
		ms_connection_has_waiters(connection))
		return INTERRUPTS_CAN_BE_PROCESSED() ?
				   Max(connection->host->login->settings.connect_timeout,
					   CLEANUP_PATIENCE) :
				   CLEANUP_PATIENCE;

	/* Closing does not stop a statement that sends nothing, so see the KILL off. */
	if (killer && killer->client && !killer->ready &&
		ms_client_was_greeted(killer->client))
		return CLEANUP_PATIENCE;
	return SHORT_PATIENCE;
}

static void
abandon(Connection *connection)
{
	if (connection->killer)
		dismiss_helper(connection->killer);
	connection->killer = NULL;
	ms_connection_fail(connection,
					   ms_failure(FAILURE_LOST, CR_SERVER_LOST,
								  "an earlier statement could not be stopped"),
					   true);
}

static void
settle(Connection *connection, Micros started, Micros now)
{
	Micros drain = Min(Max(connection->connect_time, SHORTEST_DRAIN), LONGEST_DRAIN);

	if (connection->killer)
		follow_kill(connection, now);
	(void) ms_connection_advance(connection);
	if (!ms_connection_is_unsettled(connection))
		connection->first_kill_at = connection->next_kill_at = 0;
	else if (connection->first_kill_at == 0 && is_running_statement(connection))
	{
		if (now - started < drain)
			return;
		connection->killer = send_helper(connection, true, NULL);
		connection->first_kill_at = now;
	}
	else if (now - Max(started, connection->first_kill_at) >= patience(connection))
		abandon(connection);
	else if (connection->first_kill_at != 0 && !connection->killer &&
			 now >= connection->next_kill_at && connection->phase != PHASE_PROMPTED)
		insist(connection, now);
}

static bool
is_killer(const Connection *connection)
{
	ListCell *cell;

	foreach(cell, connection->host->connections)
	{
		if (((Connection *) lfirst(cell))->killer == connection)
			return true;
	}
	return false;
}

void
ms_settle_connections(void)
{
	Micros started = 0;
	dlist_iter iter;

	for (;;)
	{
		Micros longest = MILLISECOND;
		List *involved = NIL;
		Connection **array;

		dlist_foreach(iter, &ms_connections)
		{
			Connection *connection = dlist_container(Connection, link, iter.cur);
			Connection *killer;

			if (!ms_connection_is_unsettled(connection) || is_killer(connection))
				continue;
			if (started == 0)
				started = ms_now();
			settle(connection, started, ms_now());
			if (!ms_connection_is_unsettled(connection))
				continue;
			killer = connection->killer;
			involved = lappend(involved, connection);
			if (killer)
				involved = lappend(involved, killer);
			if (killer ? killer->wait == 0 || (connection->wait == 0 &&
											   connection->phase == PHASE_ROWS) :
						 connection->wait == 0)
				longest = 0;
		}
		if (involved == NIL)
			return;

		array = palloc(list_length(involved) * sizeof(Connection *));
		for (int i = 0; i < list_length(involved); i++)
			array[i] = list_nth(involved, i);
		poll_connections(array, list_length(involved), longest);
		pfree(array);
		list_free(involved);
		CHECK_FOR_INTERRUPTS();
	}
}
