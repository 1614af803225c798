/*
 * dispatch.c
 *		Decides on which connection, and in which transaction, a statement runs.
 *
 * A snapshot is an open transaction on one connection, pinned to a view.  One
 * that nobody needs after a batch begins and ends within the batch's packet.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "fdw/compat.h"
#include "fdw/remote/session.h"
#include "fdw/remote/takeover.h"
#include "fdw/remote/transaction.h"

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
	bool on_replica;
	List *statements;
} Parcel;

int ms_connections_per_database = 1;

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

Takeover *
ms_session_take_over(RemoteSession *session, const ShardDb *db)
{
	Host *host = ms_host_get(session->login, db->host, db->port);
	Connection *connection;

	ms_session_check_host(session, db, host);
	if (host->takeover)
		return host->takeover;

	/* At the cap a snapshot has to go, which matters only if it is read again. */
	connection = ms_host_acquire(host);
	if (connection == NULL)
	{
		connection = latest_snapshot(host);
		ms_connection_command(connection, "COMMIT");
		connection->epoch++;
	}
	host->takeover = MemoryContextAllocZero(ms_remote_memory, sizeof(Takeover));
	host->takeover->connection = connection;
	host->takeover->epoch = connection->epoch;
	host->takeover->newest_group = ms_newest_group;
	connection->holders = 1;
	connection->begun_at = ms_now();
	return host->takeover;
}

void
ms_takeover_prepend(Takeover *takeover, const char *command)
{
	MemoryContext caller = MemoryContextSwitchTo(ms_remote_memory);

	takeover->commands = lappend(takeover->commands, pstrdup(command));
	MemoryContextSwitchTo(caller);
}

void
ms_takeover_hand_back(Takeover *takeover)
{
	if (!ms_takeover_is_lost(takeover))
		takeover->connection->holders--;
	takeover->connection->host->takeover = NULL;
	list_free_deep(takeover->commands);
	pfree(takeover);
}

static Request *
make_request(RemoteBatch *batch, Connection *connection, const Parcel *parcel,
			 List *commands)
{
	Request *request = ms_request_create(list_length(parcel->statements) + 2);

	batch->requests = lappend(batch->requests, request);
	request->connection = connection;
	request->memory = batch->memory;
	request->may_fail = (batch->flags & BATCH_MAY_FAIL) != 0;
	request->on_replica = parcel->on_replica;
	foreach_ptr(char, command, commands)
		ms_request_add_command(request, command);
	foreach_ptr(RemoteStatement, statement, parcel->statements)
		ms_request_add_statement(request, statement);
	if (connection->host->requests_to_inspect > 0)
		connection->host->requests_to_inspect--;
	return request;
}

static void
report_loss(RemoteBatch *batch, const Parcel *parcel, Connection *connection,
			const char *what)
{
	Request *request = make_request(batch, connection, parcel, NIL);

	request->continues = true;
	request->failure = ms_failure(FAILURE_LOST, CR_SERVER_LOST,
								  "the connection that held %s was closed", what);
}

static void
send_to_takeover(RemoteBatch *batch, const Parcel *parcel, Takeover *takeover)
{
	Request *request;

	if (ms_takeover_is_lost(takeover))
	{
		report_loss(batch, parcel, takeover->connection,
					takeover->writes ? "this transaction's writes" : "its snapshot");
		return;
	}
	request = make_request(batch, takeover->connection, parcel, takeover->commands);
	request->continues = takeover->begun;
	takeover->begun = true;
	list_free_deep(takeover->commands);
	takeover->commands = NIL;
	ms_connection_enqueue(takeover->connection, request);
}

static void
send_to_reader(RemoteBatch *batch, const Parcel *parcel, Pin *pin)
{
	View *view = batch->session->group->view;
	bool metadata = (batch->flags & BATCH_METADATA) != 0;
	bool keep = !metadata && ms_session_keeps_snapshots(batch->session, batch->flags);
	Connection *connection = pin ? pin->connection : ms_host_acquire(parcel->host);
	Request *request;
	bool continues;
	bool begins;

	if (connection == NULL)
		connection = latest_snapshot(parcel->host);
	continues = connection->holders > 0;
	begins = !continues && !metadata && (keep || list_length(parcel->statements) > 1);
	if (parcel->on_replica && !continues)
		ms_check_lag(connection, batch->started);

	request = make_request(batch, connection, parcel,
						   begins ? list_make1("START TRANSACTION READ ONLY") : NIL);
	request->continues = continues;
	if (begins)
		connection->begun_at = batch->started;

	/* Others may join a kept snapshot, so it must be known to stay on this host. */
	request->awaits_answer = begins && keep && parcel->on_replica;
	if (keep && pin == NULL)
		add_pin(view, connection, parcel->lane);
	else if (!keep && (pin ? remove_pin(view, pin) : begins))
		ms_request_add_command(request, "COMMIT");
	ms_connection_enqueue(connection, request);
}

/* Reads follow writes, but a statement does not see those made since it began. */
static bool
goes_to_takeover(const RemoteSession *session, int flags, Host *host, const Pin *pin)
{
	const Takeover *takeover = host->takeover;

	if (takeover == NULL)
		return false;
	if (flags & BATCH_WRITE)
		return true;
	if (flags & BATCH_METADATA)
		return !ms_takeover_is_lost(takeover);
	if (IsolationUsesXactSnapshot())
		return true;
	return pin == NULL && (session->group->number > takeover->newest_group ||
						   ms_host_acquire(host) == NULL);
}

bool
ms_session_joins_takeover(const RemoteSession *session, Host *host, int flags)
{
	return goes_to_takeover(session, flags, host,
							find_pin(session->group->view, host, 0));
}

/* Any snapshot counts, as it may be shared once the connections run out. */
bool
ms_session_predates(const RemoteSession *session, TimestampTz time)
{
	if (GetCurrentTransactionStartTimestamp() >= time)
		return false;
	foreach_ptr(Host, host, session->login->hosts)
	{
		foreach_ptr(Connection, connection, host->connections)
		{
			if (connection->holders > 0 &&
				(IsolationUsesXactSnapshot() || host->takeover == NULL ||
				 host->takeover->connection != connection) &&
				GetCurrentTimestamp() - (ms_now() - connection->begun_at) < time)
				return true;
		}
	}
	return false;
}

static void
send_parcel(RemoteBatch *batch, const Parcel *parcel)
{
	bool metadata = (batch->flags & BATCH_METADATA) != 0;
	Pin *pin = metadata ?
				   NULL :
				   find_pin(batch->session->group->view, parcel->host, parcel->lane);

	if (batch->flags & BATCH_DDL)
	{
		Connection *helper = ms_host_acquire_helper(parcel->host);

		ms_connection_enqueue(helper, make_request(batch, helper, parcel, NIL));
	}
	else if (goes_to_takeover(batch->session, batch->flags, parcel->host, pin))
		send_to_takeover(batch, parcel, parcel->host->takeover);
	else if (pin && is_lost(pin))
		report_loss(batch, parcel, pin->connection, "its snapshot");
	else
		send_to_reader(batch, parcel, pin);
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
	*added = (Parcel){.host = host, .lane = lane};
	*parcels = lappend(*parcels, added);
	return added;
}

/* Under REPEATABLE READ, a write must be able to tell what changed after the reads. */
static void
join_for_writing(RemoteSession *session, const ShardDb *db)
{
	const View *view = session->group->view;
	const Host *primary = ms_host_get(session->login, db->host, db->port);

	if (IsolationUsesXactSnapshot() &&
		(find_pin(view, primary, 0) || ms_view_reads_replica(view, db, primary)))
		ereport(ERROR, errcode(ERRCODE_INVALID_TRANSACTION_STATE),
				errmsg("cannot write to shard %s after reading it in a read-only "
					   "snapshot",
					   ms_shard_label(db, NULL)),
				errdetail("Under REPEATABLE READ, a transaction must read and write "
						  "over one connection to the primary."),
				errhint("Write first, or use READ COMMITTED.  Reads use other "
						"connections with replicas, with updatable 'false' on the "
						"server, and with mysql_shard.connections_per_database."));
	ms_branch_join(session, db, true);
}

/* A snapshot that is to last must be taken in a transaction that could write. */
static bool
may_write_later(const RemoteBatch *batch, const ShardDb *db, const Host *host)
{
	return IsolationUsesXactSnapshot() && !XactReadOnly &&
		   !(batch->flags & BATCH_METADATA) && host->login->settings.updatable &&
		   ms_connections_per_database == 1 &&
		   ms_host_is_at(host, db->host, db->port) &&
		   !find_pin(batch->session->group->view, host, 0);
}

static Host *
choose_host(RemoteBatch *batch, const ShardDb *db)
{
	RemoteSession *session = batch->session;
	Host *host;

	if (batch->flags & BATCH_WRITE)
		join_for_writing(session, db);
	host = (batch->flags & BATCH_DDL) ?
			   ms_host_get(session->login, db->host, db->port) :
			   ms_read_host(session, db, batch->started);
	ms_session_check_host(session, db, host);
	if (may_write_later(batch, db, host))
		ms_branch_join(session, db, false);
	if (!(batch->flags & BATCH_METADATA) &&
		ms_session_keeps_snapshots(session, batch->flags))
		ms_keep_read_host(session->group->view, db, host);
	return host;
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
	bool on_replica = false;
	int tables = 0;

	if (batch->flags & BATCH_METADATA)
		lanes = 1;
	foreach_ptr(RemoteStatement, statement, statements)
	{
		int lane = 0;

		if (host == NULL || statement->result.db != db)
		{
			db = statement->result.db;
			host = choose_host(batch, db);
			on_replica =
				db->replicas != NIL && !ms_host_is_at(host, db->host, db->port);
		}
		if (statement->result.table_name && !host->takeover)
			lane = tables++ % lanes;
		if (parcel == NULL || parcel->host != host || parcel->lane != lane)
			parcel = find_parcel(&parcels, host, lane);
		parcel->on_replica |= on_replica;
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
	View *view = batch->session->group->view;
	List *statements = NIL;

	if (!request->on_replica || request->continues || request->answered)
		return false;
	ms_avoid_replica(view, request->connection->host, &request->failure,
					 batch->started);
	for (int i = list_length(view->pins) - 1; i >= 0; i--)
	{
		Pin *pin = list_nth(view->pins, i);

		if (pin->connection == request->connection && is_lost(pin))
			(void) remove_pin(view, pin);
	}

	foreach_ptr(RemoteStatement, statement, batch->statements)
	{
		if (statement->request != request)
			continue;
		if (ms_read_host(batch->session, statement->result.db, batch->started) == NULL)
			return false;
		statements = lappend(statements, statement);
	}
	request->unfinished = 0;
	ms_dispatch(batch, statements);
	list_free(statements);
	return true;
}
