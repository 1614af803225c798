/*
 * resolver.c
 *		Finds prepared branches whose transaction has ended, and finishes them.
 *
 * Any number of resolvers may work at once.  A branch is left alone while its
 * own connection is open; MariaDB then gives the same error as for one that is
 * finished.  So only a branch's absence from a new list counts as success.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "foreign/foreign.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"
#include "utils/tuplestore.h"

#include "fdw/compat.h"
#include "fdw/remote/connection.h"
#include "fdw/remote/decision.h"
#include "fdw/remote/resolver.h"
#include "routing/catalog.h"

/*
 * MariaDB offers a closing connection's branch to others just before InnoDB lets
 * go of it.  An XA COMMIT in between reports success, but leaves the branch
 * prepared, and unlisted until the next restart.
 */
#define HANDOVER_MS 250

#define LONGEST_WAIT (60 * SECOND)

PG_FUNCTION_INFO_V1(ms_get_in_doubt);
PG_FUNCTION_INFO_V1(ms_resolve);

typedef struct Orphan
{
	int64 transaction_id;
	int branch;
	Outcome outcome;
	bool abandoned; /* by its transaction, and by its connection */
} Orphan;

/* A MySQL server that may have branches of ours. */
typedef struct Site
{
	const ShardDb *db;
	Host *host;				/* NULL if there is no user mapping */
	Connection *connection; /* while it is being asked */
	const char *problem;	/* why it could not be */
	List *orphans;
} Site;

static List *sites_being_asked;

static bool
has_user_mapping(const Participant *participant)
{
	Datum server = ObjectIdGetDatum(participant->server);

	return SearchSysCacheExists2(USERMAPPINGUSERSERVER,
								 ObjectIdGetDatum(participant->userid), server) ||
		   SearchSysCacheExists2(USERMAPPINGUSERSERVER, ObjectIdGetDatum(InvalidOid),
								 server);
}

static Site *
site_of(List **sites, const ShardDb *db)
{
	Site *added;

	foreach_ptr(Site, site, *sites)
	{
		if (site->db->server == db->server && site->db->port == db->port &&
			strcmp(site->db->host, db->host) == 0)
			return site;
	}
	added = palloc0(sizeof(Site));
	added->db = db;
	*sites = lappend(*sites, added);
	return added;
}

/* Addresses are today's: a replica that was promoted has inherited the branches. */
static List *
find_sites(void)
{
	List *sites = NIL;

	if (RecoveryInProgress())
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("recovery is in progress"),
				errhint("Only the primary knows which transactions are in doubt."));

	foreach_ptr(Participant, participant, ms_read_participants())
	{
		if (!SearchSysCacheExists1(FOREIGNSERVEROID,
								   ObjectIdGetDatum(participant->server)))
			continue;
		foreach_ptr(ShardDb, db, ms_read_databases(participant->server))
		{
			Site *site = site_of(&sites, db);

			if (has_user_mapping(participant))
				site->host = ms_host_get(ms_login_get(db->server, participant->userid),
										 db->host, db->port);
		}
	}
	return sites;
}

static void
ask(Site *site, List *statements, RowReader read_row)
{
	site->connection = ms_host_acquire_helper(site->host);
	ms_start_errand(site->connection, statements, read_row);
}

static void
await_answers(List *sites)
{
	Connection **connections = palloc(list_length(sites) * sizeof(Connection *));
	Micros timeout = 0;
	int count = 0;

	foreach_ptr(Site, site, sites)
	{
		if (site->connection == NULL)
			continue;
		connections[count++] = site->connection;
		timeout = Max(timeout, site->host->login->settings.connect_timeout);
	}

	sites_being_asked = sites;
	PG_TRY();
	{
		ms_finish_errands(connections, count, Min(timeout, LONGEST_WAIT));
	}
	PG_FINALLY();
	{
		sites_being_asked = NIL;
	}
	PG_END_TRY();
}

static void
note_branch(Connection *connection, char **values)
{
	Orphan found = {};

	foreach_ptr(Site, site, sites_being_asked)
	{
		if (site->connection == connection &&
			ms_client_column_count(connection->client) == 4 &&
			ms_parse_xid(values, &found.transaction_id, &found.branch))
			site->orphans = lappend(
				site->orphans, memcpy(palloc(sizeof(Orphan)), &found, sizeof(Orphan)));
	}
}

/* Lists each site's branches, and returns how many have outlived their transaction. */
static int
list_orphans(List *sites)
{
	int count = 0;

	foreach_ptr(Site, site, sites)
	{
		site->orphans = NIL;
		site->problem = site->host ? NULL : "the user mapping was dropped";
		if (site->host)
			ask(site, list_make1("XA RECOVER"), note_branch);
	}
	await_answers(sites);

	foreach_ptr(Site, site, sites)
	{
		if (site->connection && site->connection->errand_failure.kind != FAILURE_NONE)
			site->problem = ms_failure_cause(&site->connection->errand_failure);
		site->connection = NULL;
		foreach_ptr(Orphan, orphan, site->orphans)
		{
			orphan->outcome = ms_outcome(orphan->transaction_id);
			count += orphan->outcome != OUTCOME_RUNNING;
		}
	}
	return count;
}

/* A site that cannot be reached is asked nothing more until it is listed again. */
static bool
succeeds(Site *site, char *sql)
{
	const Failure *failure;

	if (site->problem != NULL)
		return false;
	ask(site, list_make1(sql), NULL);
	await_answers(list_make1(site));
	failure = &site->connection->errand_failure;
	site->connection = NULL;
	if (failure->kind != FAILURE_NONE && failure->kind != FAILURE_STATEMENT)
		site->problem = ms_failure_cause(failure);
	return failure->kind == FAILURE_NONE;
}

static bool
is_abandoned(Site *site, const Orphan *orphan)
{
	char *fail_if_owned = psprintf(
		"SELECT (SELECT 1 UNION ALL SELECT 2 FROM DUAL WHERE NOT IS_FREE_LOCK(%s))",
		ms_owner_lock_sql(orphan->transaction_id, orphan->branch));

	return orphan->outcome != OUTCOME_RUNNING && succeeds(site, fail_if_owned);
}

static void
finish_orphan(Site *site, const Orphan *orphan)
{
	char *sql =
		psprintf("XA %s %s", orphan->outcome == OUTCOME_COMMIT ? "COMMIT" : "ROLLBACK",
				 ms_xid_sql(orphan->transaction_id, orphan->branch));

	if (!succeeds(site, sql))
		return;
	if (orphan->outcome == OUTCOME_COMMIT)
		ms_keep_decision(orphan->transaction_id);
	ereport(LOG, errmsg("finished a transaction that was in doubt on %s:%d: %s",
						site->db->host, site->db->port, sql));
}

/* Returns how many orphans are left, and leaves those in the sites. */
static int
resolve(List *sites)
{
	if (list_orphans(sites) == 0)
		return 0;
	foreach_ptr(Site, site, sites)
	{
		foreach_ptr(Orphan, orphan, site->orphans)
			orphan->abandoned = is_abandoned(site, orphan);
	}
	(void) DirectFunctionCall1(pg_sleep, Float8GetDatum(HANDOVER_MS / 1000.0));
	foreach_ptr(Site, site, sites)
	{
		foreach_ptr(Orphan, orphan, site->orphans)
		{
			if (orphan->abandoned)
				finish_orphan(site, orphan);
		}
	}
	return list_orphans(sites);
}

bool
ms_resolver_pass(bool report)
{
	TimestampTz started = GetCurrentTimestamp();
	Snapshot decisions = ms_decisions_so_far();
	List *sites = find_sites();
	bool settled = resolve(sites) == 0;
	bool may_forget = settled;

	foreach_ptr(Site, site, sites)
	{
		/* A transaction that is slow to commit may yet fail to. */
		foreach_ptr(Orphan, orphan, site->orphans)
			may_forget &= !ms_is_decided(decisions, orphan->transaction_id);
		if (site->problem == NULL)
			continue;
		may_forget = false;
		settled &= site->host == NULL;
		if (report)
			ereport(LOG, errmsg("could not look for transactions in doubt on %s:%d: %s",
								site->db->host, site->db->port, site->problem));
	}
	if (may_forget)
		ms_forget_decisions(decisions, started);
	UnregisterSnapshot(decisions);
	return settled;
}

static void
put_row(const ReturnSetInfo *result, const Site *site, const Orphan *orphan)
{
	Datum values[6] = {ObjectIdGetDatum(site->db->server),
					   CStringGetTextDatum(site->db->host),
					   Int32GetDatum(site->db->port)};
	bool nulls[6] = {false,			 false,			 false,
					 orphan == NULL, orphan == NULL, orphan != NULL};

	if (orphan == NULL)
		values[5] = CStringGetTextDatum(site->problem);
	else
	{
		values[3] =
			CStringGetTextDatum(ms_xid_sql(orphan->transaction_id, orphan->branch));
		values[4] = CStringGetTextDatum(orphan->outcome == OUTCOME_COMMIT ? "commit" :
																			"rollback");
	}
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

Datum
ms_get_in_doubt(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	List *sites = find_sites();

	InitMaterializedSRF(fcinfo, 0);
	(void) list_orphans(sites);
	foreach_ptr(Site, site, sites)
	{
		if (site->problem != NULL)
			put_row(result, site, NULL);
		foreach_ptr(Orphan, orphan, site->orphans)
		{
			if (orphan->outcome != OUTCOME_RUNNING)
				put_row(result, site, orphan);
		}
	}
	PG_RETURN_VOID();
}

Datum
ms_resolve(PG_FUNCTION_ARGS)
{
	List *sites = find_sites();
	bool settled = resolve(sites) == 0;

	foreach_ptr(Site, site, sites)
		settled &= site->problem == NULL;
	PG_RETURN_BOOL(settled);
}
