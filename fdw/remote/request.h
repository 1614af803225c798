/*
 * request.h
 *		What one connection is asked to do in one go, and what came of it.
 *
 * A request is a list of steps, which travel as one multi-statement.  It is
 * freed when it has left its connection's queue and its maker has let go.
 */
#ifndef MS_REMOTE_REQUEST_H
#define MS_REMOTE_REQUEST_H

#include "lib/ilist.h"

#include "fdw/remote/settings.h"
#include "fdw/remote/spool.h"

typedef struct Connection Connection;
typedef struct Host Host;
typedef struct Request Request;

/* The error numbers that are acted on. */

#define ER_PACKET_TOO_LARGE 1153
#define ER_QUERY_INTERRUPTED 1317
#define CR_UNKNOWN_HOST 2005
#define CR_OUT_OF_MEMORY 2008
#define CR_SERVER_LOST 2013

typedef enum FailureKind
{
	FAILURE_NONE,
	FAILURE_STATEMENT, /* the connection is still good */
	FAILURE_CONNECT,   /* nothing of the request was run */
	FAILURE_LOST
} FailureKind;

typedef struct Failure
{
	FailureKind kind;
	int number;
	bool ours; /* the message is not MySQL's */
	char sqlstate[6];
	char message[512]; /* in UTF-8, if MySQL is to be believed */
} Failure;

typedef enum StatementState
{
	STATEMENT_WAITING,	 /* for its header */
	STATEMENT_STREAMING, /* its rows are what the connection delivers next */
	STATEMENT_PENDING,	 /* no more rows, but it is not known to be whole */
	STATEMENT_ENDED
} StatementState;

/* A caller's statement.  It belongs to a batch. */
typedef struct RemoteStatement
{
	RemoteResult result;
	StatementState state;
	RemoteBatch *batch;
	Request *request;
	SpoolRange aside;
	struct DatabaseStats *stats;
} RemoteStatement;

typedef enum StepKind
{
	STEP_COMMAND,	/* controls the transaction; runs whatever else fails */
	STEP_INQUIRY,	/* of this module's own; its failure ends the request */
	STEP_STATEMENT, /* this and the following concern a RemoteStatement */
	STEP_REPEAT,	/* runs it again, for its warnings only */
	STEP_WARNINGS
} StepKind;

typedef void (*RowReader)(Connection *connection, char **values);

typedef struct Step
{
	StepKind kind;
	char *sql;			/* of a command or inquiry */
	RowReader read_row; /* may be NULL */
	RemoteStatement *statement;
} Step;

struct Request
{
	dlist_node link;
	Connection *connection;
	Step *steps;
	int nsteps;
	int capacity;
	int current; /* the step whose reply comes next */
	int sent;	 /* steps from here on are not on their way yet */

	bool continues; /* needs the transaction that an earlier request began */
	bool may_fail;	/* a statement's failure does not stop the others */
	bool on_replica;
	bool awaits_answer; /* sending is over only once the server has replied */
	bool queued;
	bool answered;
	bool unwanted; /* rows are dropped, and statements stopped */
	bool released; /* its statements and memory may be gone */

	/* Unless it is FAILURE_NONE, the unfinished statements will never end. */
	Failure failure;
	RemoteStatement *culprit; /* NULL if no one statement was running */
	int unfinished;

	MemoryContext memory; /* for headers and messages */
	Spool *spool;
	const RemoteResult *last_header;
	Micros sent_at;
	Micros progress_at;

	/* Called once it has left the queue, if set. */
	void (*on_end)(Request *request);
};

extern Request *ms_request_create(int expected_steps);

/* These two copy the SQL. */
extern void ms_request_add_command(Request *request, const char *sql);
extern void ms_request_add_inquiry(Request *request, const char *sql,
								   RowReader read_row);
extern void ms_request_add_statement(Request *request, RemoteStatement *statement);

/* Gives up its statements, or the request itself.  Neither waits. */
extern void ms_request_cancel(Request *request);
extern void ms_request_release(Request *request);

/* Lets a queued request without statements run its course, and free itself. */
extern void ms_request_detach(Request *request);

/* For the connection to report what it reads. */
extern void ms_request_take_header(Request *request, const Client *client);
extern void ms_request_take_warning(Request *request, char **values);
extern void ms_request_end_step(Request *request, const Client *client);
extern void ms_request_fail_step(Request *request, const Failure *failure);
extern void ms_request_fail(Request *request, const Failure *failure);
extern void ms_request_leave_queue(Request *request);

/* Ends a statement as failed and empty, for a request that may fail. */
extern void ms_statement_fail(RemoteStatement *statement, const Failure *failure);

/* errors.c */
extern Failure ms_client_failure(FailureKind kind, const Client *client);
extern Failure ms_failure(FailureKind kind, int number, const char *format, ...)
	pg_attribute_printf(3, 4);
extern bool ms_error_ends_connection(int number);
extern bool ms_error_spoils_rows(int number);
extern bool ms_error_blames_types(int number);

/* A copy that is valid in the database's encoding, with "?" where need be. */
extern char *ms_remote_text(const char *utf8);
extern char *ms_failure_cause(const Failure *failure);

/* The statement's SQL is shown only if it was running. */
[[noreturn]] extern void ms_raise_failure(const Failure *failure, const Host *host,
										  const RemoteResult *result, bool running);

#endif
