/*
 * session.c
 *		Sessions, and what becomes of them when a transaction ends.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "fdw/compat.h"
#include "fdw/remote/resolver.h"
#include "fdw/remote/transaction.h"

#define MAX_SHARDS "mysql_shard.max_shards"

static dlist_head sessions = DLIST_STATIC_INIT(sessions);
static View transaction_view;
static int max_shards;
static bool max_shards_is_lost;

uint64 ms_newest_group;

static void
check_login(const Login *login, Oid userid)
{
	const Credentials *credentials = &login->settings.credentials;

	if (credentials->user[0] == '\0')
		ereport(ERROR, errcode(ERRCODE_FDW_OPTION_NAME_NOT_FOUND),
				errmsg("user mapping for server \"%s\" has no option \"user\"",
					   GetForeignServer(login->server)->servername),
				errhint("Name the MySQL account with ALTER USER MAPPING."));

	/* MySQL may let a connection in for the address that it comes from. */
	if (credentials->password[0] == '\0' && login->settings.password_required &&
		!superuser_arg(userid))
		ereport(
			ERROR, errcode(ERRCODE_S_R_E_PROHIBITED_SQL_STATEMENT_ATTEMPTED),
			errmsg("password is required for server \"%s\"",
				   GetForeignServer(login->server)->servername),
			errdetail("Non-superusers must provide a password in the user mapping."));

	if (credentials->sslmode >= SSL_VERIFY_CA && credentials->sslrootcert == NULL)
		ereport(ERROR, errcode(ERRCODE_FDW_OPTION_NAME_NOT_FOUND),
				errmsg("server \"%s\" has no option \"sslrootcert\"",
					   GetForeignServer(login->server)->servername),
				errhint("Name the file of root certificates that sslmode is to verify "
						"against."));
}

/* Over a socket, MySQL knows the operating system's user and may trust it. */
void
ms_session_check_host(const RemoteSession *session, const ShardDb *db, const Host *host)
{
	if (host->name[0] == '/' && session->login->settings.password_required &&
		!superuser_arg(session->userid))
		ereport(ERROR, errcode(ERRCODE_S_R_E_PROHIBITED_SQL_STATEMENT_ATTEMPTED),
				errmsg("shard %s is at a Unix socket, which is for superusers only",
					   ms_shard_label(db, NULL)),
				errhint("Use TCP, or have a superuser set password_required 'false' in "
						"the user mapping."));
}

static SessionGroup *
find_group(const void *statement)
{
	SessionGroup *group;
	dlist_iter iter;

	dlist_foreach(iter, &sessions)
	{
		group = dlist_container(RemoteSession, link, iter.cur)->group;
		if (group->gathers || (statement != NULL && group->statement == statement))
			return group;
	}
	group = MemoryContextAllocZero(ms_remote_memory, sizeof(SessionGroup));
	group->statement = statement;
	group->number = ++ms_newest_group;
	group->view = IsolationUsesXactSnapshot() ?
					  &transaction_view :
					  MemoryContextAllocZero(ms_remote_memory, sizeof(View));
	return group;
}

RemoteSession *
ms_session_open(Oid server, Oid userid, const void *statement)
{
	Login *login = ms_login_get(server, userid);
	RemoteSession *session;

	check_login(login, userid);
	ms_call_resolver_if_due();
	session = MemoryContextAllocZero(ms_remote_memory, sizeof(RemoteSession));
	session->owner = CurrentResourceOwner;
	session->login = login;
	session->userid = userid;
	session->group = find_group(statement);
	session->group->sessions++;
	session->group->senders++;
	dlist_push_head(&sessions, &session->link);
	return session;
}

void
ms_session_gather(RemoteSession *session)
{
	session->group->gathers = true;
}

bool
ms_session_keeps_snapshots(const RemoteSession *session, int flags)
{
	int other_senders = session->group->senders - !session->done;

	return session->group->view == &transaction_view || other_senders > 0 ||
		   !(session->done || (flags & BATCH_LAST));
}

void
ms_session_stop_sending(RemoteSession *session)
{
	SessionGroup *group = session->group;

	if (session->done)
		return;
	session->done = true;
	if (--group->senders == 0 && group->view != &transaction_view)
		ms_view_end(group->view);
}

static void
discard_session(RemoteSession *session)
{
	SessionGroup *group = session->group;
	dlist_mutable_iter iter;

	dlist_foreach_modify(iter, &ms_batches)
	{
		RemoteBatch *batch = dlist_container(RemoteBatch, link, iter.cur);

		if (batch->session == session)
			ms_batch_discard(batch);
	}
	ms_session_stop_sending(session);
	dlist_delete(&session->link);
	pfree(session);

	if (--group->sessions > 0)
		return;
	if (group->view != &transaction_view)
	{
		ms_view_end(group->view);
		pfree(group->view);
	}
	hash_destroy(group->shards);
	pfree(group);
}

void
ms_session_close(RemoteSession *session)
{
	discard_session(session);
	ms_settle_connections();
}

static Host *
connected_host(RemoteSession *session, const ShardDb *db)
{
	Host *host = ms_read_host(session, db, ms_now());

	if (host->max_packet == 0)
	{
		RemoteBatch *batch = ms_batch_create(session);
		RemoteStatement *statement =
			(RemoteStatement *) ms_batch_add(batch, db, NULL, "DO 0");

		ms_batch_send(batch, BATCH_METADATA);
		ms_batch_finish(batch);
		host = statement->request->connection->host;
		ms_batch_close(batch);
	}
	return host;
}

RemoteFlavor
ms_session_flavor(RemoteSession *session, const ShardDb *db)
{
	return connected_host(session, db)->flavor;
}

int
ms_session_max_statement(RemoteSession *session, const ShardDb *db)
{
	return connected_host(session, db)->max_packet - STATEMENT_OVERHEAD;
}

/* Enforces mysql_shard.max_shards over all that one PostgreSQL statement sends. */
void
ms_session_count_shards(RemoteBatch *batch)
{
	SessionGroup *group = batch->session->group;
	ListCell *cell;

	if (max_shards_is_lost)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("the connection's options cannot set \"%s\"", MAX_SHARDS),
				errhint("Connect without that option."));
	if (max_shards == 0 || (batch->flags & BATCH_METADATA))
		return;
	if (group->shards == NULL)
	{
		HASHCTL control = {.keysize = sizeof(uint64), .entrysize = sizeof(uint64)};

		group->shards =
			hash_create("mysql_shard_fdw shards", 16, &control, HASH_ELEM | HASH_BLOBS);
	}
	foreach(cell, batch->statements)
	{
		const RemoteResult *result = lfirst(cell);
		uint64 key;

		if (result->table_name == NULL)
			continue;
		key = hash_bytes_extended((const unsigned char *) result->table_name,
								  (int) strlen(result->table_name),
								  (uint64) result->db->server << 32 |
									  (uint32) result->db->db_index);
		(void) hash_search(group->shards, &key, HASH_ENTER, NULL);
	}
	if (hash_get_num_entries(group->shards) > max_shards)
		ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("query would touch %ld shards, but mysql_shard.max_shards is %d",
					   (long) hash_get_num_entries(group->shards), max_shards),
				errhint("Add a condition on the sharding keys, or ask an administrator "
						"to raise the limit."));
}

static bool
is_within(ResourceOwner owner, ResourceOwner ancestor)
{
	while (owner != NULL && owner != ancestor)
		owner = ResourceOwnerGetParent(owner);
	return owner == ancestor;
}

/*
 * Discards what an owner leaves behind, or with NULL, everything.  Going by
 * resource owner spares a cursor that was merely fetched in a subtransaction.
 */
static void
discard_within(ResourceOwner owner)
{
	dlist_mutable_iter iter;

	dlist_foreach_modify(iter, &ms_batches)
	{
		RemoteBatch *batch = dlist_container(RemoteBatch, link, iter.cur);

		if (is_within(batch->owner, owner))
			ms_batch_discard(batch);
	}
	dlist_foreach_modify(iter, &sessions)
	{
		RemoteSession *session = dlist_container(RemoteSession, link, iter.cur);

		if (is_within(session->owner, owner))
			discard_session(session);
	}
}

/* What outlives its resource owner passes to the next one up. */
static void
on_resource_release(ResourceReleasePhase phase, bool committing, bool top_level,
					void *argument)
{
	dlist_iter iter;

	if (phase != RESOURCE_RELEASE_AFTER_LOCKS)
		return;
	dlist_foreach(iter, &ms_batches)
	{
		RemoteBatch *batch = dlist_container(RemoteBatch, link, iter.cur);

		if (batch->owner == CurrentResourceOwner)
			batch->owner = ResourceOwnerGetParent(batch->owner);
	}
	dlist_foreach(iter, &sessions)
	{
		RemoteSession *session = dlist_container(RemoteSession, link, iter.cur);

		if (session->owner == CurrentResourceOwner)
			session->owner = ResourceOwnerGetParent(session->owner);
	}
}

static void
on_transaction_event(XactEvent event, void *argument)
{
	if (event == XACT_EVENT_PRE_PREPARE && ms_branches_write())
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot PREPARE a transaction that has written to shards"));
	if (event == XACT_EVENT_PRE_COMMIT && ms_branches_write())
	{
		discard_within(NULL);
		ms_settle_connections();
		ms_branches_prepare();
	}
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PARALLEL_PRE_COMMIT ||
		event == XACT_EVENT_PRE_PREPARE)
		return;
	discard_within(NULL);
	ms_view_end(&transaction_view);
	ms_settle_connections();
	ms_branches_end(event == XACT_EVENT_COMMIT);
	ms_pool_end_transaction();
}

static void
on_subtransaction_event(SubXactEvent event, SubTransactionId subtransaction,
						SubTransactionId parent, void *argument)
{
	if (event == SUBXACT_EVENT_COMMIT_SUB)
		ms_branches_end_subtransaction(true);
	if (event != SUBXACT_EVENT_ABORT_SUB)
		return;
	discard_within(CurTransactionResourceOwner);
	ms_settle_connections();
	ms_branches_end_subtransaction(false);
	ms_settle_connections();
}

static bool
client_chose_max_shards(void)
{
	const struct config_generic *setting = ms_find_setting(MAX_SHARDS);

	return setting != NULL && setting->reset_source == PGC_S_CLIENT;
}

/*
 * Until now, PostgreSQL took any value from anybody.  One in the connection's
 * options has replaced the administrator's, and refusing it leaves no limit.
 */
static void
define_max_shards(void)
{
	bool chosen = client_chose_max_shards();

	DefineCustomIntVariable(MAX_SHARDS,
							"Sets how many physical tables one query may touch.",
							"0 means no limit.", &max_shards, 0, 0, PG_INT32_MAX,
							PGC_SUSET, 0, NULL, NULL, NULL);
	max_shards_is_lost = chosen && !client_chose_max_shards();
}

void
ms_remote_init(void)
{
	define_max_shards();
	DefineCustomIntVariable(
		"mysql_shard.connections_per_database",
		"Sets over how many connections one database's tables are read.",
		"Above 1, a query no longer reads each database in a single snapshot.",
		&ms_connections_per_database, 1, 1, MAX_CONNECTIONS_PER_HOST, PGC_USERSET, 0,
		NULL, NULL, NULL);

	ms_pool_init();
	ms_resolver_init();
	RegisterXactCallback(on_transaction_event, NULL);
	RegisterSubXactCallback(on_subtransaction_event, NULL);
	RegisterResourceReleaseCallback(on_resource_release, NULL);
}
