/*
 * dispatch.c
 *		Decides on which connection, and in which transaction, a statement runs.
 *
 * A snapshot is an open transaction on one connection, pinned to a view.  One
 * that nobody needs after a batch begins and ends within the batch's packet.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "fdw/compat.h"
#include "fdw/remote/session.h"

typedef struct Pin
{
	Connection *connection;
	uint64 epoch;
	int lane;
} Pin;

/* The statements for one connection; a host has several lanes only on request. */
typedef struct Parcel
{
	Host *host;
	int lane;
	List *statements;
} Parcel;

int ms_connections_per_database = 1;

Host *
ms_choose_host(RemoteSession *session, const ShardDb *db)
{
	Host *host = ms_host_get(session->login, db->host, db->port);

	/* Over a socket, MySQL knows the operating system's user and may trust it. */
	if (host->name[0] == '/' && session->login->settings.password_required &&
		!superuser_arg(session->userid))
		ereport(ERROR, errcode(ERRCODE_S_R_E_PROHIBITED_SQL_STATEMENT_ATTEMPTED),
				errmsg("shard %s is at a Unix socket, which is for superusers only",
					   ms_shard_label(db, NULL)),
				errhint("Use TCP, or have a superuser set password_required 'false' in "
						"the user mapping."));
	return host;
}

static Pin *
find_pin(const View *view, const Host *host, int lane)
{
	foreach_ptr(Pin, pin, view->pins)
	{
		if (pin->connection->host == host && pin->lane == lane)
			return pin;
	}
	return NULL;
}

static void
add_pin(View *view, Connection *connection, int lane)
{
	MemoryContext caller = MemoryContextSwitchTo(ms_remote_memory);
	Pin *pin = palloc(sizeof(Pin));

	*pin = (Pin){connection, connection->epoch, lane};
	view->pins = lappend(view->pins, pin);
	connection->holders++;
	MemoryContextSwitchTo(caller);
}

static bool
is_lost(const Pin *pin)
{
	return pin->epoch != pin->connection->epoch;
}

/* Returns whether the transaction is now to be ended. */
static bool
remove_pin(View *view, Pin *pin)
{
	bool last = !is_lost(pin) && --pin->connection->holders == 0;

	view->pins = list_delete_ptr(view->pins, pin);
	pfree(pin);
	return last;
}

void
ms_view_end(View *view)
{
	while (view->pins != NIL)
	{
		Pin *pin = linitial(view->pins);
		Connection *connection = pin->connection;

		if (remove_pin(view, pin))
			ms_connection_command(connection, "COMMIT");
	}
	list_free_deep(view->choices);
	view->choices = NIL;
}

/* At the cap, with a snapshot on every connection, the latest one is shared. */
static Connection *
latest_snapshot(const Host *host)
{
	Connection *latest = NULL;

	foreach_ptr(Connection, connection, host->connections)
	{
		if (connection->holders > 0 &&
			(latest == NULL || connection->begun_at > latest->begun_at))
			latest = connection;
	}
	return latest;
}

static Request *
make_request(RemoteBatch *batch, Connection *connection, List *statements,
			 const char *first_command)
{
	Request *request = ms_request_create(list_length(statements) + 2);

	batch->requests = lappend(batch->requests, request);
	request->connection = connection;
	request->memory = batch->memory;
	request->may_fail = (batch->flags & BATCH_MAY_FAIL) != 0;
	if (first_command)
		ms_request_add_command(request, first_command);
	foreach_ptr(Statement, statement, statements)
		ms_request_add_statement(request, statement);
	if (connection->host->requests_to_inspect > 0)
		connection->host->requests_to_inspect--;
	return request;
}

static void
report_lost_snapshot(RemoteBatch *batch, const Parcel *parcel, const Pin *pin)
{
	Request *request = make_request(batch, pin->connection, parcel->statements, NULL);

	request->continues = true;
	request->failure = ms_failure(FAILURE_LOST, CR_SERVER_LOST,
								  "the connection that held its snapshot was closed");
}

static void
send_parcel(RemoteBatch *batch, const Parcel *parcel)
{
	View *view = batch->session->group->view;
	bool metadata = (batch->flags & BATCH_METADATA) != 0;
	bool keep = !metadata && ms_session_keeps_snapshots(batch->session, batch->flags);
	Pin *pin = find_pin(view, parcel->host, parcel->lane);
	Connection *connection;
	Request *request;
	bool continues;
	bool begins;

	if (pin && is_lost(pin) && !metadata)
	{
		report_lost_snapshot(batch, parcel, pin);
		return;
	}

	connection = pin && !metadata ? pin->connection : ms_host_acquire(parcel->host);
	if (connection == NULL)
		connection = latest_snapshot(parcel->host);
	continues = connection->holders > 0;
	begins = !continues && !metadata && (keep || list_length(parcel->statements) > 1);

	request = make_request(batch, connection, parcel->statements,
						   begins ? "START TRANSACTION READ ONLY" : NULL);
	request->continues = continues;
	if (begins)
		connection->begun_at = ms_now();
	if (keep && pin == NULL)
		add_pin(view, connection, parcel->lane);
	else if (!keep && !metadata && (pin ? remove_pin(view, pin) : begins))
		ms_request_add_command(request, "COMMIT");
	ms_connection_enqueue(connection, request);
}

static Parcel *
find_parcel(List **parcels, Host *host, int lane)
{
	Parcel *added;

	foreach_ptr(Parcel, parcel, *parcels)
	{
		if (parcel->host == host && parcel->lane == lane)
			return parcel;
	}
	added = palloc(sizeof(Parcel));
	*added = (Parcel){host, lane, NIL};
	*parcels = lappend(*parcels, added);
	return added;
}

void
ms_dispatch(RemoteBatch *batch, List *statements)
{
	MemoryContext caller = MemoryContextSwitchTo(batch->memory);
	int lanes = Min(ms_connections_per_database,
					batch->session->login->settings.max_connections);
	const ShardDb *db = NULL;
	Host *host = NULL;
	Parcel *parcel = NULL;
	List *parcels = NIL;
	int tables = 0;

	if (batch->flags & BATCH_METADATA)
		lanes = 1;
	foreach_ptr(Statement, statement, statements)
	{
		int lane;

		if (statement->result.db != db)
		{
			db = statement->result.db;
			host = ms_choose_host(batch->session, db);
			tables = 0;
		}
		lane = statement->result.table_name ? tables++ % lanes : 0;
		if (parcel == NULL || parcel->host != host || parcel->lane != lane)
			parcel = find_parcel(&parcels, host, lane);
		parcel->statements = lappend(parcel->statements, statement);
	}

	batch->waiting = palloc(sizeof(Connection *) *
							(list_length(batch->requests) + list_length(parcels)));
	foreach_ptr(Parcel, each, parcels)
		send_parcel(batch, each);
	MemoryContextSwitchTo(caller);
}

bool
ms_redispatch(RemoteBatch *batch, Request *request)
{
	return false;
}
