/*
 * batch.c
 *		Sends a batch, and hands out its rows while keeping all its servers busy.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "fdw/compat.h"
#include "fdw/remote/session.h"
#include "fdw/remote/stats.h"

/* For reading rows back from disk: all of a batch's windows, and each one. */
#define ALL_WINDOWS (8 * 1024 * 1024)
#define SMALLEST_WINDOW 1024
#define LARGEST_WINDOW (32 * 1024)

#define SMALLEST_SPOOL ((Size) 64 * 1024)

/* Which of a batch's own rows may be set aside, to get at what follows them. */
typedef enum Aim
{
	AIM_ANY_ROW,
	AIM_HEADER, /* those before the target on its connection */
	AIM_ROW,	/* also all but each connection's last result: a merge needs them */
	AIM_END
} Aim;

dlist_head ms_batches = DLIST_STATIC_INIT(ms_batches);

RemoteBatch *
ms_batch_create(RemoteSession *session)
{
	MemoryContext memory = AllocSetContextCreate(
		ms_remote_memory, "mysql_shard_fdw batch", ALLOCSET_DEFAULT_SIZES);
	RemoteBatch *batch = MemoryContextAllocZero(memory, sizeof(RemoteBatch));

	batch->owner = CurrentResourceOwner;
	batch->memory = memory;
	batch->session = session;
	dlist_push_head(&ms_batches, &batch->link);
	return batch;
}

RemoteResult *
ms_batch_add(RemoteBatch *batch, const ShardDb *db, const char *table_name,
			 const char *sql)
{
	MemoryContext caller = MemoryContextSwitchTo(batch->memory);
	RemoteStatement *previous = batch->statements ? llast(batch->statements) : NULL;
	RemoteStatement *statement = palloc0(sizeof(RemoteStatement));

	statement->result.db = db;
	statement->result.table_name = table_name;
	statement->result.sql = sql;
	statement->batch = batch;
	statement->stats =
		previous && previous->result.db == db ? previous->stats : ms_database_stats(db);
	batch->statements = lappend(batch->statements, statement);
	MemoryContextSwitchTo(caller);
	return &statement->result;
}

static bool
is_under_way(const Request *request)
{
	return request->unfinished > 0 && request->failure.kind == FAILURE_NONE;
}

static RemoteStatement *
first_unfinished(const RemoteBatch *batch, const Request *request)
{
	foreach_ptr(RemoteStatement, statement, batch->statements)
	{
		if (statement->request == request && statement->state != STATEMENT_ENDED)
			return statement;
	}
	pg_unreachable();
}

static void
raise_failure(const RemoteBatch *batch, const Request *request)
{
	RemoteStatement *statement =
		request->culprit ? request->culprit : first_unfinished(batch, request);

	statement->stats->errors++;
	request->connection->host->timeout_cause = NULL;
	ms_raise_failure(&request->failure, request->connection->host, &statement->result,
					 request->culprit != NULL);
}

/* Returns whether any request had failed, and has been dealt with. */
static bool
handle_failures(RemoteBatch *batch)
{
	bool any = false;

	foreach_ptr(Request, request, batch->requests)
	{
		if (request->unfinished == 0 || request->failure.kind == FAILURE_NONE)
			continue;

		/* A cancel makes a TLS handshake fail, but is the better thing to report. */
		CHECK_FOR_INTERRUPTS();
		any = true;
		if (ms_redispatch(batch, request))
			continue;
		if ((batch->flags & BATCH_ON_TRIAL) &&
			ms_error_blames_types(request->failure.number))
			batch->excused = request;
		else if (!request->may_fail)
			raise_failure(batch, request);
		foreach_ptr(RemoteStatement, statement, batch->statements)
		{
			if (statement->request == request && statement->state != STATEMENT_ENDED)
				ms_statement_fail(statement, &request->failure);
		}
	}
	return any;
}

static void
wait_for_batch(RemoteBatch *batch, Micros longest)
{
	int count = 0;

	foreach_ptr(Request, request, batch->requests)
	{
		if (is_under_way(request))
			batch->waiting[count++] = request->connection;
	}
	ms_wait(batch->waiting, count, longest);
}

static void
create_spool(RemoteBatch *batch, Request *request)
{
	MemoryContext caller = MemoryContextSwitchTo(batch->memory);
	Size share = (Size) work_mem * 1024 / list_length(batch->requests);
	int window = ALL_WINDOWS / list_length(batch->statements);

	request->spool = ms_spool_create(Max(share, SMALLEST_SPOOL),
									 Min(Max(window, SMALLEST_WINDOW), LARGEST_WINDOW));
	MemoryContextSwitchTo(caller);
}

/* Sets aside what has arrived of a streaming statement, within the turn. */
static void
set_aside(RemoteStatement *statement, int *turn)
{
	Request *request = statement->request;
	Connection *connection = request->connection;

	for (; *turn > 0; (*turn)--)
	{
		if (request->spool)
			ms_spool_make_room(request->spool);
		else
			create_spool(statement->batch, request);
		if (!ms_connection_fetch(connection, statement))
			return;
		if (!ms_spool_append(request->spool, &statement->aside, &statement->result))
		{
			Failure failure =
				ms_failure(FAILURE_STATEMENT, CR_OUT_OF_MEMORY, "out of memory");

			ms_request_fail(request, &failure);
			ms_request_cancel(request);
			return;
		}
	}
}

static bool
stands_in_the_way(const RemoteStatement *statement, const Request *request, Aim aim,
				  const RemoteStatement *target)
{
	if (statement->request != request || aim == AIM_END)
		return true;
	if (aim == AIM_ANY_ROW || statement == target)
		return false;
	return request == target->request || (aim == AIM_ROW && request->unfinished > 1);
}

static bool
has_arrived(const RemoteStatement *target, Aim aim)
{
	if (target == NULL)
		return false;
	if (aim == AIM_HEADER)
		return target->state != STATEMENT_WAITING;
	return target->state == STATEMENT_ENDED;
}

/*
 * Works on a request for one turn.  Returns its statement if that has rows to
 * hand out; sets *more if there is work left that need not wait.
 */
static RemoteStatement *
work_on(Request *request, Aim aim, const RemoteStatement *target, bool *more)
{
	Connection *connection = request->connection;

	for (int turn = ROWS_PER_TURN; turn > 0; turn--)
	{
		RemoteStatement *statement;

		if (!is_under_way(request) || connection->wait != 0 ||
			(has_arrived(target, aim) && request == target->request))
			return NULL;
		statement = ms_connection_advance(connection);
		if (statement == NULL)
			break;
		if (!is_under_way(request) ||
			(has_arrived(target, aim) && request == target->request))
			return NULL;
		if (!stands_in_the_way(statement, request, aim, target))
			return statement;
		set_aside(statement, &turn);
	}
	*more |= is_under_way(request) && connection->wait == 0;
	return NULL;
}

static bool
has_rows_aside(const RemoteStatement *statement)
{
	return statement->aside.start < statement->aside.end;
}

static bool
is_finished(const RemoteBatch *batch)
{
	foreach_ptr(Request, request, batch->requests)
	{
		if (request->unfinished > 0)
			return false;
	}
	return true;
}

static bool
is_reached(const RemoteBatch *batch, Aim aim, const RemoteStatement *target)
{
	if (aim == AIM_END)
		return is_finished(batch);
	return has_arrived(target, aim) ||
		   (aim == AIM_ROW &&
			(has_rows_aside(target) || (target->state == STATEMENT_STREAMING &&
										target->request->connection->wait == 0)));
}

static void
await(RemoteBatch *batch, Aim aim, const RemoteStatement *target)
{
	(void) handle_failures(batch);
	while (!is_reached(batch, aim, target))
	{
		bool more = false;

		foreach_ptr(Request, request, batch->requests)
			(void) work_on(request, aim, target, &more);
		more |= handle_failures(batch);
		if (!is_reached(batch, aim, target))
			wait_for_batch(batch, more ? 0 : NEVER);
	}
}

/* Is it held up by its own connecting or writing, and not by another request? */
static bool
is_departing(const Request *request)
{
	const Connection *connection = request->connection;

	if (!is_under_way(request) || request->answered)
		return false;
	if (!connection->ready)
		return true;
	if (request->sent > 0)
		return (connection->wait & CLIENT_WAIT_WRITE) != 0 || request->awaits_answer;
	return ms_connection_head(connection) == request ||
		   ms_connection_is_unsettled(connection);
}

void
ms_batch_send(RemoteBatch *batch, int flags)
{
	static uint64 batches_sent;
	Micros hold_timeout = batch->session->login->settings.hold_timeout;
	bool departing;

	batch->flags = flags;
	batch->started = ms_now();
	ms_session_count_shards(batch);
	batches_sent++;
	foreach_ptr(RemoteStatement, statement, batch->statements)
	{
		statement->stats->statements++;
		statement->stats->queries += statement->stats->last_batch != batches_sent;
		statement->stats->last_batch = batches_sent;
	}
	batch->release_at = time(NULL) + (time_t) Max(hold_timeout / 2 / SECOND, 1);
	batch->turn = ROWS_PER_TURN;
	ms_dispatch(batch, batch->statements);

	/*
	 * A failure is raised only once all logins are over: MySQL counts broken
	 * ones against a host, and in the end blocks it.
	 */
	do
	{
		bool more = false;

		departing = false;
		foreach_ptr(Request, request, batch->requests)
		{
			if (is_departing(request))
				(void) ms_connection_advance(request->connection);
			if (is_departing(request))
			{
				departing = true;
				more |= request->connection->wait == 0;
			}
		}
		if (departing)
			wait_for_batch(batch, more ? 0 : NEVER);
	} while (departing || handle_failures(batch));

	if (flags & BATCH_LAST)
	{
		ms_session_stop_sending(batch->session);
		ms_settle_connections();
	}
}

void
ms_batch_end_trial(RemoteBatch *batch)
{
	batch->flags &= ~BATCH_ON_TRIAL;
	if (batch->excused != NULL)
		raise_failure(batch, batch->excused);
}

void
ms_batch_finish(RemoteBatch *batch)
{
	await(batch, AIM_END, NULL);
}

/* A slow reader is not to hold MySQL's locks; it gets the rest from the spool. */
static inline void
limit_hold(RemoteBatch *batch)
{
	if (unlikely(time(NULL) >= batch->release_at))
	{
		ms_batch_finish(batch);
		batch->release_at = PG_INT64_MAX;
	}
}

static inline bool
take_row(RemoteStatement *statement)
{
	Request *request = statement->request;

	if (has_rows_aside(statement))
	{
		ms_spool_read(request->spool, &statement->aside, &statement->result);
		return true;
	}
	return statement->state == STATEMENT_STREAMING && request->connection->wait == 0 &&
		   ms_connection_fetch(request->connection, statement);
}

static RemoteStatement *
find_rows_aside(RemoteBatch *batch)
{
	bool any = false;

	foreach_ptr(Request, request, batch->requests)
		any |= !ms_spool_is_empty(request->spool);
	for (; any; batch->next_aside++)
	{
		RemoteStatement *statement;

		batch->next_aside %= list_length(batch->statements);
		statement = list_nth(batch->statements, batch->next_aside);
		if (has_rows_aside(statement))
			return statement;
	}
	return NULL;
}

/* The next statement that may have a row, or NULL when all have been read. */
static RemoteStatement *
choose_statement(RemoteBatch *batch)
{
	Micros longest = 0;

	for (;;)
	{
		int count = list_length(batch->requests);
		RemoteStatement *statement = NULL;
		bool more = false;

		if (batch->turn <= 0)
		{
			wait_for_batch(batch, longest);
			batch->turn = ROWS_PER_TURN;
		}
		for (int i = 0; i < count && statement == NULL; i++)
		{
			batch->next_request = (batch->next_request + 1) % count;
			statement = work_on(list_nth(batch->requests, batch->next_request),
								AIM_ANY_ROW, NULL, &more);
		}
		more |= handle_failures(batch);
		if (statement == NULL)
			statement = find_rows_aside(batch);
		if (statement != NULL || is_finished(batch))
			return statement;
		longest = more ? 0 : NEVER;
		batch->turn = 0;
	}
}

RemoteResult *
ms_batch_next(RemoteBatch *batch)
{
	limit_hold(batch);
	while (batch->current == NULL || batch->turn-- <= 0 || !take_row(batch->current))
	{
		batch->current = choose_statement(batch);
		if (batch->current == NULL)
			return NULL;
	}
	return &batch->current->result;
}

void
ms_result_header(RemoteResult *result)
{
	RemoteStatement *statement = (RemoteStatement *) result;

	if (statement->state == STATEMENT_WAITING)
		await(statement->batch, AIM_HEADER, statement);
}

bool
ms_result_next(RemoteResult *result)
{
	RemoteStatement *statement = (RemoteStatement *) result;

	limit_hold(statement->batch);
	while (!take_row(statement))
	{
		if (statement->state == STATEMENT_ENDED)
			return false;
		await(statement->batch, AIM_ROW, statement);
	}
	return true;
}

void
ms_batch_discard(RemoteBatch *batch)
{
	foreach_ptr(RemoteStatement, statement, batch->statements)
	{
		statement->stats->rows += (int64) statement->result.rows;
		statement->stats->bytes += (int64) statement->result.bytes;
	}
	foreach_ptr(Request, request, batch->requests)
	{
		if (request->spool)
			ms_spool_close(request->spool);
		ms_request_release(request);
	}
	dlist_delete(&batch->link);
	MemoryContextDelete(batch->memory);
}

void
ms_batch_close(RemoteBatch *batch)
{
	foreach_ptr(Request, request, batch->requests)
		ms_request_cancel(request);
	ms_settle_connections();

	/* The warnings about the rows that were read come only after the last one. */
	foreach_ptr(Request, request, batch->requests)
	{
		if (request->culprit && ms_error_spoils_rows(request->failure.number))
			raise_failure(batch, request);
	}
	ms_batch_discard(batch);
}
