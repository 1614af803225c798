/*
 * pool.c
 *		Finds logins, hosts and free connections, and retires them.
 */
#include "postgres.h"

#include "foreign/foreign.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/ipc.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "fdw/remote/connection.h"

/* Spares each query the search for its user mapping. */
typedef struct KnownUser
{
	Oid server;
	Oid userid;
	Login *login;
} KnownUser;

MemoryContext ms_remote_memory;
dlist_head ms_connections = DLIST_STATIC_INIT(ms_connections);

static List *logins;
static List *known_users;
static bool mappings_changed;

/* From the first use in a transaction to its end; keeps the idle timer away. */
static volatile sig_atomic_t pool_in_use;
static TimeoutId idle_timer;
static Micros idle_timer_period;

static void
note_catalog_change(Datum argument, int cache, uint32 hash)
{
	ListCell *cell;

	mappings_changed = true;
	foreach(cell, logins)
	{
		Login *login = lfirst(cell);

		if (hash == 0 || hash == (cache == FOREIGNSERVEROID ? login->server_hash :
															  login->mapping_hash))
			login->obsolete = true;
	}
}

void
ms_pool_init(void)
{
	ms_remote_memory = AllocSetContextCreate(TopMemoryContext, "mysql_shard_fdw remote",
											 ALLOCSET_DEFAULT_SIZES);
	CacheRegisterSyscacheCallback(FOREIGNSERVEROID, note_catalog_change, 0);
	CacheRegisterSyscacheCallback(USERMAPPINGOID, note_catalog_change, 0);
}

static List *
append_in(MemoryContext memory, List *list, void *element)
{
	MemoryContext caller = MemoryContextSwitchTo(memory);

	list = lappend(list, element);
	MemoryContextSwitchTo(caller);
	return list;
}

static Login *
create_login(const UserMapping *mapping)
{
	List *server_options = GetForeignServer(mapping->serverid)->options;
	MemoryContext memory = AllocSetContextCreate(
		CurrentMemoryContext, "mysql_shard_fdw login", ALLOCSET_START_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	Login *login = palloc0(sizeof(Login));

	login->memory = memory;
	login->server = mapping->serverid;
	login->mapping = mapping->umid;
	login->server_hash =
		GetSysCacheHashValue1(FOREIGNSERVEROID, ObjectIdGetDatum(login->server));
	login->mapping_hash =
		GetSysCacheHashValue1(USERMAPPINGOID, ObjectIdGetDatum(login->mapping));
	ms_read_remote_settings(&login->settings, server_options, mapping->options);
	MemoryContextSwitchTo(caller);

	MemoryContextSetParent(memory, ms_remote_memory);
	logins = append_in(ms_remote_memory, logins, login);
	return login;
}

static bool
has_open_transaction(const Login *login)
{
	dlist_iter iter;

	dlist_foreach(iter, &ms_connections)
	{
		Connection *connection = dlist_container(Connection, link, iter.cur);

		if (connection->host->login == login && connection->holders > 0)
			return true;
	}
	return false;
}

static Login *
look_up_login(Oid server, Oid userid)
{
	UserMapping *mapping = GetUserMapping(userid, server);
	ListCell *cell;

	/* New options wait for the snapshots and writes of the old ones to end. */
	foreach(cell, logins)
	{
		Login *login = lfirst(cell);

		if (login->mapping == mapping->umid &&
			(!login->obsolete || has_open_transaction(login)))
			return login;
	}
	return create_login(mapping);
}

static void
use_pool(void)
{
	dlist_iter iter;

	if (pool_in_use)
		return;
	pool_in_use = true;
	pg_compiler_barrier();
	dlist_foreach(iter, &ms_connections)
	{
		Connection *connection = dlist_container(Connection, link, iter.cur);

		connection->host->timeout_cause = NULL;
		if (connection->hung_up)
			ms_connection_close(connection);
	}
}

Login *
ms_login_get(Oid server, Oid userid)
{
	ListCell *cell;
	Login *login;

	use_pool();
	if (mappings_changed)
	{
		list_free_deep(known_users);
		known_users = NIL;
		mappings_changed = false;
	}
	foreach(cell, known_users)
	{
		KnownUser *known = lfirst(cell);

		if (known->server == server && known->userid == userid)
			return known->login;
	}

	login = look_up_login(server, userid);

	/* A change that arrived just now may have come too late for what was read. */
	if (mappings_changed)
		login->obsolete = true;
	if (!login->obsolete)
	{
		KnownUser *known = MemoryContextAlloc(ms_remote_memory, sizeof(KnownUser));

		*known = (KnownUser){server, userid, login};
		known_users = append_in(ms_remote_memory, known_users, known);
	}
	return login;
}

bool
ms_host_is_at(const Host *host, const char *name, int port)
{
	return host->port == port && strcmp(host->name, name) == 0;
}

Host *
ms_host_get(Login *login, const char *name, int port)
{
	ListCell *cell;
	Host *host;

	foreach(cell, login->hosts)
	{
		if (ms_host_is_at(lfirst(cell), name, port))
			return lfirst(cell);
	}
	host = MemoryContextAllocZero(login->memory, sizeof(Host));
	host->login = login;
	host->name = MemoryContextStrdup(login->memory, name);
	host->port = port;
	login->hosts = append_in(login->memory, login->hosts, host);
	return host;
}

static bool
is_open(const Connection *connection)
{
	return connection->phase != PHASE_CLOSED || ms_connection_head(connection) != NULL;
}

static bool
is_free(const Connection *connection)
{
	return connection->holders == 0 && !ms_connection_is_busy(connection);
}

/* Reads the last replies first, so that the server sees an orderly end. */
static void
retire(Connection *connection)
{
	connection->wait = 0;
	if (connection->ready && !connection->hung_up)
		(void) ms_connection_advance(connection);
	ms_connection_close(connection);
}

static Connection *
find_free(const Host *host)
{
	ListCell *cell;

	foreach(cell, host->connections)
	{
		Connection *connection = lfirst(cell);

		if (is_open(connection) && is_free(connection) && !connection->surplus)
			return connection;
	}
	return NULL;
}

/*
 * Is there room for another connection?  Other logins' count too, and make way
 * if they are idle.  Each login gets one in any case, as it can use no other's.
 */
static bool
make_room(const Host *host)
{
	int excess = 1 - host->login->settings.max_connections;
	bool has_own = false;
	dlist_iter iter;

	dlist_foreach(iter, &ms_connections)
	{
		Connection *connection = dlist_container(Connection, link, iter.cur);

		if (is_open(connection) &&
			ms_host_is_at(connection->host, host->name, host->port))
		{
			excess++;
			has_own |= connection->host == host;
		}
	}
	dlist_foreach(iter, &ms_connections)
	{
		Connection *connection = dlist_container(Connection, link, iter.cur);

		if (excess > 0 && is_open(connection) && is_free(connection) &&
			ms_host_is_at(connection->host, host->name, host->port))
		{
			retire(connection);
			excess--;
		}
	}
	return excess <= 0 || !has_own;
}

static Connection *
add_connection(Host *host, bool surplus)
{
	Connection *connection = NULL;
	ListCell *cell;

	foreach(cell, host->connections)
	{
		if (!is_open(lfirst(cell)) && is_free(lfirst(cell)))
			connection = lfirst(cell);
	}
	if (connection == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(host->login->memory);

		connection = palloc0(sizeof(Connection));
		connection->host = host;
		dlist_init(&connection->queue);
		initStringInfo(&connection->packet);
		host->connections = lappend(host->connections, connection);
		dlist_push_tail(&ms_connections, &connection->link);
		MemoryContextSwitchTo(caller);
	}
	connection->surplus = surplus;
	return connection;
}

Connection *
ms_host_acquire(Host *host)
{
	Connection *connection = find_free(host);
	ListCell *cell;

	if (connection)
		return connection;
	if (make_room(host))
		return add_connection(host, false);
	foreach(cell, host->connections)
	{
		connection = lfirst(cell);
		if (is_open(connection) && connection->holders == 0)
			return connection;
	}
	return NULL;
}

Connection *
ms_host_acquire_helper(Host *host)
{
	Connection *connection = find_free(host);

	return connection ? connection : add_connection(host, !make_room(host));
}

int
ms_close_free_connections(void)
{
	int closed = 0;
	dlist_iter iter;

	use_pool();
	dlist_foreach(iter, &ms_connections)
	{
		Connection *connection = dlist_container(Connection, link, iter.cur);

		if (is_open(connection) && is_free(connection))
		{
			retire(connection);
			closed++;
		}
	}
	return closed;
}

/* A signal handler: an idle backend runs nothing else of ours. */
static void
hang_up_idle_connections(void)
{
	Micros now = ms_now();
	dlist_iter iter;

	if (pool_in_use)
		return;
	dlist_foreach(iter, &ms_connections)
	{
		Connection *connection = dlist_container(Connection, link, iter.cur);

		if (connection->client && !connection->hung_up &&
			now - connection->used_at >= connection->host->login->settings.idle_timeout)
		{
			ms_client_hang_up(connection->client);
			connection->hung_up = true;
		}
	}
}

static void
close_all(int code, Datum argument)
{
	dlist_iter iter;

	pool_in_use = true;
	dlist_foreach(iter, &ms_connections)
		retire(dlist_container(Connection, link, iter.cur));
}

/* Any error stops the timer, so each transaction looks after it. */
static void
keep_idle_timer(Micros shortest_timeout)
{
	Micros period = Min(Max(shortest_timeout / 4, 100 * MILLISECOND), 60 * SECOND);
	int milliseconds = (int) (period / MILLISECOND);

	/* Not at load time, which may be in the postmaster. */
	if (idle_timer_period == 0)
	{
		idle_timer = RegisterTimeout(USER_TIMEOUT, hang_up_idle_connections);
		on_proc_exit(close_all, 0);
	}
	if (period != idle_timer_period || !get_timeout_active(idle_timer))
		enable_timeout_every(
			idle_timer,
			TimestampTzPlusMilliseconds(GetCurrentTimestamp(), milliseconds),
			milliseconds);
	idle_timer_period = period;
}

static void
drop_login(Login *login)
{
	dlist_mutable_iter iter;

	dlist_foreach_modify(iter, &ms_connections)
	{
		Connection *connection = dlist_container(Connection, link, iter.cur);

		if (connection->host->login == login)
		{
			retire(connection);
			dlist_delete(&connection->link);
		}
	}
	MemoryContextDelete(login->memory);
	mappings_changed = true; /* known_users may point to it */
}

/* A backend that is never idle for long may yet have connections that are. */
static void
retire_unused(void)
{
	Micros now = ms_now();
	dlist_iter iter;

	dlist_foreach(iter, &ms_connections)
	{
		Connection *connection = dlist_container(Connection, link, iter.cur);

		if (connection->client &&
			(connection->surplus || now - connection->used_at >=
										connection->host->login->settings.idle_timeout))
			retire(connection);
	}
}

void
ms_pool_end_transaction(void)
{
	Micros shortest_timeout = NEVER;
	ListCell *cell;

	if (logins == NIL && !pool_in_use)
		return;
	use_pool();
	foreach(cell, logins)
	{
		Login *login = lfirst(cell);

		if (login->obsolete)
		{
			logins = foreach_delete_current(logins, cell);
			drop_login(login);
		}
		else
			shortest_timeout = Min(shortest_timeout, login->settings.idle_timeout);
	}
	retire_unused();
	keep_idle_timer(shortest_timeout);
	pg_compiler_barrier();
	pool_in_use = false;
}
