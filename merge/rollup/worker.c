/*
 * worker.c
 *		The background worker that takes a database's rollups and feeds in turn.
 *
 * Whoever creates or reads one starts the worker if there is none.  It leaves
 * when there is nothing to follow, or its database is to be dropped or copied.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_database.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "storage/lock.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "fdw/compat.h"
#include "fdw/remote/connection.h"
#include "fdw/remote/worker.h"
#include "merge/rollup/rollup.h"
#include "merge/rollup/spi.h"
#include "merge/rollup/subscription.h"

/* Pauses after errors double up to these; the second where each means a scan. */
#define LONGEST_RETRY (2 * SECOND)
#define LONGEST_RESTART (60 * SECOND)

PG_FUNCTION_INFO_V1(ms_wake_capture);
PGDLLEXPORT void ms_capture_main(Datum argument);

static const WorkerKind capture_worker = {"mysql_shard_fdw capture", "ms_capture_main"};

static bool stale_rollups;
static bool call_on_commit;
static List *subscriptions;

/* The worker holds this advisory lock, of a class that SQL cannot name. */
static LOCKTAG
worker_lock(void)
{
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, 0, 0, 0x6d73);
	return tag;
}

static bool
is_free(LOCKTAG tag, LOCKMODE mode)
{
	return LockAcquire(&tag, mode, true, true) != LOCKACQUIRE_NOT_AVAIL &&
		   LockRelease(&tag, mode, true);
}

Datum
ms_wake_capture(PG_FUNCTION_ARGS)
{
	static Micros next_call;

	if (ms_now() >= next_call && !RecoveryInProgress() &&
		is_free(worker_lock(), ShareLock))
	{
		next_call = ms_now() + SECOND;
		(void) ms_launch_worker(&capture_worker, MyDatabaseId, 0);
	}
	PG_RETURN_VOID();
}

void
ms_call_worker_on_commit(void)
{
	call_on_commit = true;
}

/* A worker that is there may be about to leave, so one is started in any case. */
static void
on_transaction_event(XactEvent event, void *argument)
{
	if (event == XACT_EVENT_COMMIT && call_on_commit)
		(void) ms_launch_worker(&capture_worker, MyDatabaseId, 0);
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT)
		call_on_commit = false;
}

void
ms_rollup_init(void)
{
	DefineCustomBoolVariable(
		"mysql_shard.stale_rollups",
		"Reads a rollup's stored answer, however old it is.",
		"Past the rollup's freshness bound, a warning gives its age.", &stale_rollups,
		false, PGC_USERSET, 0, NULL, NULL, NULL);
	RegisterXactCallback(on_transaction_event, NULL);
	ms_launch_at_start(&capture_worker);
}

static void
pause_for(Micros time)
{
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
					 Max(time + MILLISECOND - 1, 0) / MILLISECOND, PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
}

/* Readers hold the lock for a moment, and a worker that leaves for a little longer. */
static bool
take_office(void)
{
	LOCKTAG tag = worker_lock();

	for (int attempt = 0; attempt < 10; attempt++)
	{
		if (LockAcquire(&tag, ExclusiveLock, true, true) != LOCKACQUIRE_NOT_AVAIL)
			return true;
		pause_for(10 * MILLISECOND);
	}
	return false;
}

/* DROP DATABASE and CREATE DATABASE lock it, and then wait for others to leave. */
static bool
is_database_wanted(void)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, InvalidOid, DatabaseRelationId, MyDatabaseId, 0);
	return !is_free(tag, RowExclusiveLock);
}

/* Calls a function in a transaction of its own.  Returns its error, if any. */
static ErrorData *
attempt(void (*function)(Subscription *, const ErrorData *), Subscription *subscription,
		const ErrorData *earlier)
{
	MemoryContext caller = CurrentMemoryContext;
	ErrorData *volatile error = NULL;

	PG_TRY();
	{
		Oid user;
		int context;
		int level;

		SetCurrentStatementStartTimestamp();
		StartTransactionCommand();
		SPI_connect();
		PushActiveSnapshot(GetTransactionSnapshot());
		GetUserIdAndSecContext(&user, &context);
		level = ms_spi_standardize();

		function(subscription, earlier);

		AtEOXact_GUC(false, level);
		SetUserIdAndSecContext(user, context);
		SPI_finish();
		PopActiveSnapshot();
		CommitTransactionCommand();
	}
	PG_CATCH();
	{
		HOLD_INTERRUPTS();
		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		FlushErrorState();
		ms_routing_confine(NULL, NULL);
		AbortOutOfAnyTransaction();
		RESUME_INTERRUPTS();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(caller);
	return error;
}

static Subscription *
take_known(int64 id)
{
	foreach_ptr(Subscription, subscription, subscriptions)
	{
		if (subscription->id != id)
			continue;
		subscriptions = list_delete_ptr(subscriptions, subscription);
		return subscription;
	}
	return NULL;
}

static void
list_subscriptions(Subscription *, const ErrorData *)
{
	uint64 count =
		!OidIsValid(get_extension_oid("mysql_shard_fdw", true)) ?
			0 :
			ms_catalog_spi("SELECT id, is_feed::int FROM mysql_shard._subscription");
	List *current = NIL;

	for (uint64 i = 0; i < count; i++)
	{
		Subscription listed = {ms_spi_integer(i, 1), ms_spi_integer(i, 2) != 0};
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
		Subscription *known = take_known(listed.id);

		current = lappend(current, known != NULL ? known :
												   memcpy(palloc(sizeof(listed)),
														  &listed, sizeof(listed)));
		MemoryContextSwitchTo(caller);
	}
	foreach_ptr(Subscription, dropped, subscriptions)
		ms_forget_subscription(dropped);
	list_free_deep(subscriptions);
	subscriptions = current;
}

static void
take_round(Subscription *subscription, const ErrorData *)
{
	Micros started = ms_now();
	Micros pause = IDLE_PAUSE;

	if (ms_lock_subscription(subscription))
		pause = subscription->is_feed ? ms_feed_round(subscription) :
										ms_rollup_round(subscription);
	subscription->due = started + pause;
}

/* Would the same changes fail again, or may the binlog be missing some? */
static bool
needs_restart(const ErrorData *error)
{
	int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);

	return category == ERRCODE_DATA_EXCEPTION ||
		   category == ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION ||
		   category == ERRCODE_PLPGSQL_ERROR ||
		   error->sqlerrcode == ERRCODE_UNSUITABLE_BINLOG;
}

static void
store_error(Subscription *subscription, const ErrorData *error)
{
	char *message = psprintf("%s%s%s%s%s", error->message, error->detail ? "\n" : "",
							 error->detail ? error->detail : "",
							 error->hint ? "\n" : "", error->hint ? error->hint : "");

	if (!ms_lock_subscription(subscription))
		return;
	if (needs_restart(error))
		ms_restart_subscription(subscription->id);

	/* Giving way to DDL is no reason to send all readers to the shards. */
	ms_catalog_spi("UPDATE mysql_shard.capture_state SET failing = failing OR %d::bool,"
				   " last_error = %s, last_error_at = now() WHERE id = " INT64_FORMAT,
				   error->sqlerrcode != ERRCODE_LOCK_NOT_AVAILABLE,
				   quote_literal_cstr(message), subscription->id);
}

static void
serve(Subscription *subscription)
{
	ErrorData *error = attempt(take_round, subscription, NULL);
	Micros pause;

	if (error == NULL)
	{
		subscription->failures = 0;
		return;
	}
	if (subscription->failures == 0)
		ereport(LOG, errcode(error->sqlerrcode),
				errmsg("could not update a %s: %s",
					   subscription->is_feed ? "feed" : "rollup", error->message),
				error->context ? errcontext("%s", error->context) : 0);
	ms_forget_subscription(subscription);
	(void) attempt(store_error, subscription, error);
	ms_forget_subscription(subscription);

	pause = (50 * MILLISECOND) << Min(subscription->failures, 16);
	subscription->failures++;
	subscription->due =
		ms_now() + Min(pause, needs_restart(error) &&
									  error->sqlerrcode != ERRCODE_UNSUITABLE_BINLOG ?
								  LONGEST_RESTART :
								  LONGEST_RETRY);
}

static void
apply_settings(void)
{
	static const char *const settings[][2] = {
		/* Shorter than deadlock_timeout, so that it is never a user who loses. */
		{"lock_timeout", "200ms"},
		{"statement_timeout", "0"},
		{"default_transaction_read_only", "off"},
		/* Anyone else's change to a rollup's tables triggers a rebuild. */
		{"session_replication_role", "replica"},
		{"jit", "off"},
		{"max_parallel_workers_per_gather", "0"},
		/* Parts are found by their index, whatever the statistics say. */
		{"enable_seqscan", "off"},
		{"enable_mergejoin", "off"},
		/* A scan must stay within the snapshot that was taken for it. */
		{"mysql_shard.connections_per_database", "1"},
		{"mysql_shard.max_shards", "0"}};

	for (size_t i = 0; i < lengthof(settings); i++)
		SetConfigOption(settings[i][0], settings[i][1], PGC_SUSET, PGC_S_OVERRIDE);
}

void
ms_capture_main(Datum argument)
{
	MemoryContext pass = AllocSetContextCreate(TopMemoryContext, "mysql_shard_fdw pass",
											   ALLOCSET_DEFAULT_SIZES);

	ms_start_worker(DatumGetObjectId(argument));
	if (!take_office())
		return;
	apply_settings();
	MemoryContextSwitchTo(pass);

	while (!is_database_wanted())
	{
		Micros due = ms_now() + BUSY_PAUSE;

		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
		}
		if (attempt(list_subscriptions, NULL, NULL) == NULL && subscriptions == NIL)
			break;
		foreach_ptr(Subscription, subscription, subscriptions)
		{
			if (subscription->due <= ms_now())
				serve(subscription);
			due = Min(due, subscription->due);
		}
		pgstat_report_stat(false); /* autovacuum goes by these counts */
		MemoryContextReset(pass);
		pause_for(due - ms_now());
	}
}
