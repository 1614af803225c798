/*
 * request.c
 *		The steps of a request, and what their replies mean for its statements.
 *
 * MySQL reports a value that it cut, or replaced by NULL, only as a warning,
 * and the next statement of a packet wipes that.  A statement that leaves
 * warnings is therefore run again with SHOW WARNINGS behind it; and for a while
 * afterwards its host gets SHOW WARNINGS behind every statement.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "fdw/remote/connection.h"
#include "fdw/remote/stats.h"
#include "fdw/remote/takeover.h"

/* How many requests are sent with SHOW WARNINGS after a host has warned. */
#define REQUESTS_TO_INSPECT 32

Request *
ms_request_create(int expected_steps)
{
	Request *request = MemoryContextAllocZero(ms_remote_memory, sizeof(Request));

	request->capacity = Max(expected_steps, 4);
	request->steps =
		MemoryContextAlloc(ms_remote_memory, request->capacity * sizeof(Step));
	return request;
}

static void
free_request(Request *request)
{
	for (int i = 0; i < request->nsteps; i++)
	{
		if (request->steps[i].sql)
			pfree(request->steps[i].sql);
	}
	pfree(request->steps);
	pfree(request);
}

static void
add_step(Request *request, Step step)
{
	if (request->nsteps == request->capacity)
	{
		request->steps = repalloc(request->steps, sizeof(Step) * 2 * request->capacity);
		request->capacity *= 2;
	}
	request->steps[request->nsteps++] = step;
}

void
ms_request_add_command(Request *request, const char *sql)
{
	add_step(request, (Step){STEP_COMMAND, MemoryContextStrdup(ms_remote_memory, sql)});
}

void
ms_request_add_inquiry(Request *request, const char *sql, RowReader read_row)
{
	add_step(request, (Step){STEP_INQUIRY, MemoryContextStrdup(ms_remote_memory, sql),
							 read_row});
}

void
ms_request_add_statement(Request *request, RemoteStatement *statement)
{
	statement->request = request;
	request->unfinished++;
	add_step(request, (Step){STEP_STATEMENT, .statement = statement});
	if (request->connection->host->requests_to_inspect > 0)
		add_step(request, (Step){STEP_WARNINGS, .statement = statement});
}

/* Rows that were handed out must be vouched for, even if no more are wanted. */
static bool
needs_inspection(const Request *request, const RemoteStatement *statement)
{
	return !request->released && request->failure.kind == FAILURE_NONE &&
		   statement->state == STATEMENT_PENDING &&
		   (!request->unwanted || statement->result.rows > 0);
}

void
ms_request_cancel(Request *request)
{
	int kept = request->sent;

	request->unwanted = true;
	for (int i = request->sent; i < request->nsteps; i++)
	{
		Step *step = &request->steps[i];

		if (step->statement == NULL || needs_inspection(request, step->statement))
			request->steps[kept++] = *step;
	}
	request->nsteps = kept;
}

void
ms_request_release(Request *request)
{
	request->released = true;
	if (request->queued)
		ms_request_cancel(request);
	else
		free_request(request);
}

void
ms_request_detach(Request *request)
{
	request->released = true;
}

void
ms_request_leave_queue(Request *request)
{
	dlist_delete(&request->link);
	request->queued = false;
	if (request->on_end)
		request->on_end(request);
	if (request->released)
		free_request(request);
}

static bool
has_header(const RemoteResult *result, const Client *client, int ncolumns)
{
	if (result == NULL || result->ncolumns != ncolumns)
		return false;
	for (int i = 0; i < ncolumns; i++)
	{
		const RemoteColumn *known = &result->columns[i];
		RemoteColumn column;

		ms_client_column(client, i, &column);
		if (memcmp(&column.type, &known->type, sizeof(RemoteType)) != 0 ||
			column.indexed != known->indexed || strcmp(column.name, known->name) != 0)
			return false;
	}
	return true;
}

void
ms_request_take_header(Request *request, const Client *client)
{
	Step *step = &request->steps[request->current];
	int ncolumns = ms_client_column_count(client);
	RemoteResult *result;

	request->answered = true;
	if (step->kind != STEP_STATEMENT || request->released)
		return;
	result = &step->statement->result;

	/* Thousands of tables tend to have one header. */
	if (has_header(request->last_header, client, ncolumns))
		result->columns = request->last_header->columns;
	else
	{
		RemoteColumn *columns =
			MemoryContextAlloc(request->memory, ncolumns * sizeof(RemoteColumn));

		for (int i = 0; i < ncolumns; i++)
		{
			ms_client_column(client, i, &columns[i]);
			columns[i].name = MemoryContextStrdup(request->memory, columns[i].name);
		}
		result->columns = columns;
		request->last_header = result;
	}
	result->ncolumns = ncolumns;
	if (ncolumns == 0)
		result->affected_rows = ms_client_affected_rows(client);
	if (result->affected_rows > 0 && request->connection->host->takeover)
		request->connection->host->takeover->changed = true;
	step->statement->state =
		request->unwanted ? STATEMENT_PENDING : STATEMENT_STREAMING;
}

static void
end_statement(RemoteStatement *statement)
{
	Request *request = statement->request;
	Micros now = ms_now();

	statement->state = STATEMENT_ENDED;
	request->unfinished--;
	if (request->sent_at == 0)
		return;
	statement->result.elapsed_ms = (double) (now - request->sent_at) / MILLISECOND;
	statement->stats->time += now - request->progress_at;
	request->progress_at = now;
}

void
ms_statement_fail(RemoteStatement *statement, const Failure *failure)
{
	Request *request = statement->request;
	MemoryContext caller = MemoryContextSwitchTo(request->memory);

	statement->result.failed = true;
	statement->result.error_number = failure->number;
	statement->result.error_message = ms_failure_cause(failure);
	MemoryContextSwitchTo(caller);
	statement->stats->errors++;
	ms_spool_forget(request->spool, &statement->aside);
	end_statement(statement);
}

/* The statement of the current step, unless it has ended or may be gone. */
static RemoteStatement *
current_statement(const Request *request)
{
	RemoteStatement *statement;

	if (request->released || request->current == request->nsteps)
		return NULL;
	statement = request->steps[request->current].statement;
	return statement && statement->state != STATEMENT_ENDED ? statement : NULL;
}

void
ms_request_fail(Request *request, const Failure *failure)
{
	RemoteStatement *statement = current_statement(request);

	if (statement && statement->state == STATEMENT_STREAMING)
		statement->state = STATEMENT_PENDING;
	if (request->failure.kind == FAILURE_NONE)
	{
		request->failure = *failure;
		request->culprit = failure->kind == FAILURE_CONNECT ? NULL : statement;
	}
}

static void
fail_statement(Request *request, const Failure *failure)
{
	RemoteStatement *statement = current_statement(request);

	if (statement && request->may_fail)
		ms_statement_fail(statement, failure);
	else
	{
		ms_request_fail(request, failure);
		ms_request_cancel(request);
	}
}

/* MySQL skips the rest of the packet, which is to be sent again. */
void
ms_request_fail_step(Request *request, const Failure *failure)
{
	StepKind kind = request->steps[request->current].kind;

	request->answered = true;
	request->sent = request->current + 1;
	if (kind == STEP_INQUIRY)
	{
		ms_request_fail(request, failure);
		request->sent = request->nsteps;
	}
	else
		fail_statement(request, failure);
	request->current = request->sent;
}

/* A row of SHOW WARNINGS: level, number, message. */
void
ms_request_take_warning(Request *request, char **values)
{
	RemoteStatement *statement = current_statement(request);
	long number = values[1] ? strtol(values[1], NULL, 10) : 0;

	if (statement && needs_inspection(request, statement) && values[2] &&
		ms_error_spoils_rows((int) number))
	{
		Failure failure = ms_failure(FAILURE_STATEMENT, (int) number, "%s", values[2]);

		failure.ours = false;
		fail_statement(request, &failure);
	}
}

static void
end_rows(Request *request, RemoteStatement *statement, const Client *client)
{
	int next = request->current + 1;

	statement->state = STATEMENT_PENDING;
	statement->result.warnings = ms_client_warning_count(client);

	/* In a write, strict mode has made errors of the warnings that matter. */
	if (statement->result.warnings == 0 || statement->result.ncolumns == 0)
		end_statement(statement);
	else if (needs_inspection(request, statement))
	{
		request->connection->host->requests_to_inspect = REQUESTS_TO_INSPECT;
		if (next < request->nsteps && request->steps[next].kind == STEP_WARNINGS)
			return;
		add_step(request, (Step){STEP_REPEAT, .statement = statement});
		add_step(request, (Step){STEP_WARNINGS, .statement = statement});
	}
}

void
ms_request_end_step(Request *request, const Client *client)
{
	RemoteStatement *statement = current_statement(request);
	StepKind kind = request->steps[request->current].kind;

	if (statement && kind == STEP_STATEMENT)
		end_rows(request, statement, client);
	else if (statement && kind == STEP_WARNINGS && needs_inspection(request, statement))
		end_statement(statement);
	request->current++;
}
