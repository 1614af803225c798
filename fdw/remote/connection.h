/*
 * connection.h
 *		This backend's connections: logins have hosts, and hosts have connections.
 *
 * A connection works through a queue of requests, and never waits or raises on
 * MySQL's account: it says what it waits for, and records failures in the
 * requests.  All three structures stay in place until the transaction ends.
 */
#ifndef MS_REMOTE_CONNECTION_H
#define MS_REMOTE_CONNECTION_H

#include <signal.h>
#include <time.h>

#include "lib/stringinfo.h"

#include "fdw/remote/request.h"

/* A user mapping and its server, as their options stood when it was made. */
typedef struct Login
{
	MemoryContext memory;
	Oid server;
	Oid mapping;
	uint32 server_hash;
	uint32 mapping_hash;
	bool obsolete;
	RemoteSettings settings;
	List *hosts;
} Login;

struct Host
{
	Login *login;
	char *name;
	int port;
	List *connections;

	/* Known once a connection has been made; else max_packet is 0. */
	RemoteFlavor flavor;
	int max_packet;
	bool may_recover; /* XA RECOVER is known to be allowed */

	int requests_to_inspect;
	struct Takeover *takeover; /* see takeover.h */

	/* A timeout that it has let pass in this transaction, and nobody has raised. */
	const char *timeout_cause;
	Micros timed_out_at;

	/* As a replica. */
	Micros failed_at;
	Micros avoid_until;
	Micros lag_trusted_until;
};

typedef enum Phase
{
	PHASE_CLOSED,
	PHASE_CONNECTING,
	PHASE_IDLE,
	PHASE_FIRST_RESULT, /* sending the packet, or awaiting its first header */
	PHASE_NEXT_RESULT,
	PHASE_PROMPTED, /* see ms_connection_prompt */
	PHASE_ROWS
} Phase;

struct Connection
{
	dlist_node link; /* in ms_connections */
	Host *host;
	Client *client;
	Phase phase;
	int wait; /* CLIENT_WAIT bits; 0 if there is no need to */
	dlist_head queue;
	StringInfoData packet;

	/*
	 * The transaction that will be open once the queue is empty: how many
	 * snapshots use it, and what changes when it is lost.
	 */
	int holders;
	uint64 epoch;
	Micros begun_at;

	bool ready;	  /* logged in and set up */
	bool reused;  /* has served a request, so it may have died while idle */
	bool direct;  /* no proxy hides MySQL's number for it */
	bool surplus; /* beyond the cap, for one errand */
	volatile sig_atomic_t hung_up;
	Micros opened_at;
	Micros deadline; /* for becoming ready */
	Micros connect_time;
	Micros silent_since;
	Micros used_at;

	/* While its statement is being stopped. */
	Connection *killer;
	Micros next_kill_at;
	Micros first_kill_at; /* 0 if there was none */
	bool found_idle;	  /* by the last killer */

	/* What its last errand came to. */
	Failure errand_failure;
	bool errand_found_row;
	Micros lag;
};

extern MemoryContext ms_remote_memory;
extern dlist_head ms_connections;

static inline Micros
ms_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * SECOND + now.tv_nsec / 1000;
}

static inline Request *
ms_connection_head(const Connection *connection)
{
	dlist_head *queue = unconstify(dlist_head *, &connection->queue);

	return dlist_is_empty(queue) ? NULL : dlist_head_element(Request, link, queue);
}

/* What a packet holds besides a statement: its signature, and the framing. */
#define STATEMENT_OVERHEAD 64

/* The longest that cleaning up may take where nothing can interrupt it. */
#define CLEANUP_PATIENCE (2 * SECOND)

/* Rows to read from one connection before the others get their turn. */
#define ROWS_PER_TURN 1024

/* connection.c */
extern void ms_connection_enqueue(Connection *connection, Request *request);

/* Queues a command whose reply nobody waits for. */
extern void ms_connection_command(Connection *connection, const char *sql);

/*
 * Works until it must wait, has nothing to do, has had its turn, or reaches
 * rows that someone wants.  Then, it returns their statement.
 */
extern RemoteStatement *ms_connection_advance(Connection *connection);

/* Puts a streaming statement's next row in its result, if one has arrived. */
extern bool ms_connection_fetch(Connection *connection, RemoteStatement *statement);

/*
 * A KILL that arrives as a statement ends makes the server drop the rest of the
 * packet, although it announces another result.  This has it send the error
 * that it owes, so that the connection and its transaction can go on.
 */
extern void ms_connection_prompt(Connection *connection);

/* Closes the socket.  Requests that can start afresh do so if retry is set. */
extern void ms_connection_fail(Connection *connection, Failure failure, bool retry);
extern void ms_connection_time_out(Connection *connection, const char *cause);
extern void ms_connection_close(Connection *connection);

/* Is more than commands in its queue?  Is a statement that someone wants? */
extern bool ms_connection_is_busy(const Connection *connection);
extern bool ms_connection_has_waiters(const Connection *connection);

/* dialect.c */
extern void ms_add_session_setup(Request *request);

/* pool.c */
extern void ms_pool_init(void);
extern void ms_pool_end_transaction(void);
extern int ms_close_free_connections(void);
extern Login *ms_login_get(Oid server, Oid userid);
extern Host *ms_host_get(Login *login, const char *name, int port);
extern bool ms_host_is_at(const Host *host, const char *name, int port);

/* A connection with no transaction; at the cap, a busy one or else NULL. */
extern Connection *ms_host_acquire(Host *host);

/* An idle connection, beyond the cap if need be. */
extern Connection *ms_host_acquire_helper(Host *host);

/* wait.c */

/*
 * Sleeps until one of the connections that wait can go on, or for at most the
 * given time.  Serves interrupts, and fails connections that time out.
 */
extern void ms_wait(Connection **connections, int count, Micros longest);

/*
 * An errand is a List of statements that stops at the first failure, which is
 * left in errand_failure; read_row may be NULL.  Finishing closes connections
 * that are not done in time, and raises nothing but interrupts.  No batch may
 * be open on these connections.
 */
extern void ms_start_errand(Connection *connection, List *statements,
							RowReader read_row);
extern void ms_finish_errands(Connection **connections, int count, Micros timeout);

/* Is anything left that nobody wants, other than replies to commands? */
extern bool ms_connection_is_unsettled(const Connection *connection);

/* Drains or stops all such leftovers, and sends the commands behind them. */
extern void ms_settle_connections(void);

#endif
