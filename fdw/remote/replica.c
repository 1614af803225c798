/*
 * replica.c
 *		Chooses the host that serves a database's reads.
 *
 * A replica is taken to be fit until it proves otherwise: the batch goes to
 * it, behind a check of its lag if one is due.  If it is down or lags, nothing
 * has been read yet, and the statements are dispatched again.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "fdw/compat.h"
#include "fdw/remote/session.h"

/* An unfit replica is left alone for a multiple of the time that it wasted. */
#define AVOIDANCE_FACTOR 6
#define SHORTEST_AVOIDANCE (2 * SECOND)

/* A view reads a database on the same host throughout. */
typedef struct Choice
{
	int32 db_index;
	Host *host;
} Choice;

Host *
ms_replica_host(Login *login, const ShardDb *db, const char *address)
{
	int port;
	char *name = ms_parse_replica(db, address, &port);
	Host *host = ms_host_get(login, name, port);

	pfree(name);
	return host;
}

static Host *
choose_replica(Login *login, const ShardDb *db, Micros started)
{
	int count = list_length(db->replicas);
	Host *last_resort = NULL;

	/* Backends spread out, and each stays with the connections that it has. */
	for (int i = 0; i < count; i++)
	{
		Host *host =
			ms_replica_host(login, db, list_nth(db->replicas, (MyProcPid + i) % count));

		if (host->avoid_until <= started)
			return host;
		if (host->failed_at < started)
			last_resort = host;
	}
	return login->settings.read_from == READ_REPLICA ? last_resort : NULL;
}

Host *
ms_read_host(RemoteSession *session, const ShardDb *db, Micros started)
{
	Login *login = session->login;
	Host *primary = ms_host_get(login, db->host, db->port);
	Host *replica;

	if (db->replicas == NIL || login->settings.read_from == READ_PRIMARY ||
		primary->takeover)
		return primary;
	foreach_ptr(Choice, choice, session->group->view->choices)
	{
		if (choice->host->login == login && choice->db_index == db->db_index)
			return choice->host;
	}
	replica = choose_replica(login, db, started);
	return replica || login->settings.read_from == READ_REPLICA ? replica : primary;
}

void
ms_keep_read_host(View *view, const ShardDb *db, Host *host)
{
	MemoryContext caller;
	Choice *added;

	if (db->replicas == NIL)
		return;
	foreach_ptr(Choice, choice, view->choices)
	{
		if (choice->host->login == host->login && choice->db_index == db->db_index)
			return;
	}
	caller = MemoryContextSwitchTo(ms_remote_memory);
	added = palloc(sizeof(Choice));
	*added = (Choice){db->db_index, host};
	view->choices = lappend(view->choices, added);
	MemoryContextSwitchTo(caller);
}

bool
ms_view_reads_replica(const View *view, const ShardDb *db, const Host *primary)
{
	foreach_ptr(Choice, choice, view->choices)
	{
		if (choice->host->login == primary->login && choice->db_index == db->db_index)
			return choice->host != primary;
	}
	return false;
}

void
ms_avoid_replica(View *view, Host *host, const Failure *failure, Micros started)
{
	Micros now = ms_now();
	ListCell *cell;

	host->failed_at = now;
	host->avoid_until =
		now + Max(AVOIDANCE_FACTOR * (now - started), SHORTEST_AVOIDANCE);
	foreach(cell, view->choices)
	{
		Choice *choice = lfirst(cell);

		if (choice->host == host)
		{
			view->choices = foreach_delete_current(view->choices, cell);
			pfree(choice);
		}
	}
	ereport(LOG, errmsg("skipping MySQL replica %s:%d: %s", host->name, host->port,
						ms_failure_cause(failure)));
}

/* There is a row for each source; none if the server is no asynchronous replica. */
static void
read_lag(Connection *connection, char **values)
{
	for (int i = 0; i < ms_client_column_count(connection->client); i++)
	{
		RemoteColumn column;

		ms_client_column(connection->client, i, &column);
		if (strncmp(column.name, "Seconds_Behind_", strlen("Seconds_Behind_")) == 0)
		{
			Micros lag = values[i] ? strtoul(values[i], NULL, 10) * SECOND : NEVER;

			connection->lag = Max(connection->lag, lag);
		}
	}
}

static void
judge_lag(Request *request)
{
	Connection *connection = request->connection;
	const RemoteSettings *settings = &connection->host->login->settings;
	Micros lag = connection->lag;
	Failure failure;

	connection->lag = 0;
	if (!connection->ready)
		return; /* it has failed already */

	if (request->failure.kind != FAILURE_NONE && settings->lag_must_be_known)
		failure = ms_failure(FAILURE_CONNECT, 0, "the replica's lag is unknown: %s",
							 request->failure.message);
	else if (lag == NEVER)
		failure = ms_failure(FAILURE_CONNECT, 0, "the replica is not replicating");
	else if (lag > settings->max_replica_lag)
		failure = ms_failure(FAILURE_CONNECT, 0,
							 "the replica lags by more than max_replica_lag");
	else
	{
		/* Lag grows by at most a second every second. */
		connection->host->lag_trusted_until =
			ms_now() + settings->max_replica_lag - lag;
		return;
	}
	ms_connection_fail(connection, failure, false);
}

void
ms_check_lag(Connection *connection, Micros now)
{
	Host *host = connection->host;
	Request *request;

	if (host->login->settings.max_replica_lag == NEVER || now < host->lag_trusted_until)
		return;

	/* Versions in comments, as the host may not have said yet what it is. */
	request = ms_request_create(1);
	ms_request_add_inquiry(
		request, "SHOW /*M! ALL REPLICAS */ /*!80000 REPLICA */ STATUS", read_lag);
	request->on_end = judge_lag;
	ms_connection_enqueue(connection, request);
	ms_request_detach(request);
}
