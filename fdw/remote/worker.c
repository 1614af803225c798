/*
 * worker.c
 *		Runs the resolver in the background, without needing to be preloaded.
 *
 * A worker is started when a commit leaves a branch behind; and, in a database
 * that has ever committed in two phases, by the first use of the extension
 * after PostgreSQL starts and then once a minute.  It leaves as soon as nothing
 * is in doubt, so as not to keep its database from being dropped or copied.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_database.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "fdw/compat.h"
#include "fdw/remote/connection.h"
#include "fdw/remote/decision.h"
#include "fdw/remote/resolver.h"
#include "fdw/remote/worker.h"
#include "fdw/shared.h"

#define ROUTINE_INTERVAL (60 * SECOND)

/* How long a worker may take to start, and how soon one that failed is replaced. */
#define RELAUNCH_INTERVAL (5 * SECOND)

#define SHORTEST_PAUSE_MS 250
#define LONGEST_PAUSE_MS 2000

/* With more databases than this, some are merely looked into more often. */
#define AGENDA_SIZE 64

/* Guarded by AddinShmemInitLock.  A crash clears it, which makes everything due. */
typedef struct Agenda
{
	Oid database;
	Micros due;
	Micros taken_until; /* no other worker is needed before then */
	bool called;		/* since the worker began its pass */
} Agenda;

PGDLLEXPORT void ms_resolver_main(Datum argument);
PGDLLEXPORT void ms_launcher_main(Datum argument);

static const WorkerKind resolver = {"mysql_shard_fdw resolver", "ms_resolver_main"};
static const WorkerKind *other_kind; /* see ms_launch_at_start() */
static bool resolver_enabled = true;

static Agenda *
lock_agenda(void)
{
	static Agenda *agendas;
	Agenda *idlest;

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	if (agendas == NULL)
		agendas =
			ms_shared_memory("mysql_shard_fdw resolvers", AGENDA_SIZE * sizeof(Agenda));

	idlest = agendas;
	for (int i = 0; i < AGENDA_SIZE; i++)
	{
		if (agendas[i].database == MyDatabaseId)
			return &agendas[i];
		if (Max(agendas[i].due, agendas[i].taken_until) <
			Max(idlest->due, idlest->taken_until))
			idlest = &agendas[i];
	}
	*idlest = (Agenda){.database = MyDatabaseId};
	return idlest;
}

static void
unlock_agenda(void)
{
	LWLockRelease(AddinShmemInitLock);
}

static BackgroundWorker
describe_worker(const char *name, const char *function, Oid database)
{
	BackgroundWorker worker = {.bgw_flags = BGWORKER_SHMEM_ACCESS |
											BGWORKER_BACKEND_DATABASE_CONNECTION,
							   .bgw_start_time = BgWorkerStart_RecoveryFinished,
							   .bgw_restart_time = BGW_NEVER_RESTART,
							   .bgw_library_name = "mysql_shard_fdw",
							   .bgw_main_arg = ObjectIdGetDatum(database)};

	strlcpy(worker.bgw_name, name, BGW_MAXLEN);
	strlcpy(worker.bgw_type, name, BGW_MAXLEN);
	strlcpy(worker.bgw_function_name, function, BGW_MAXLEN);
	return worker;
}

BackgroundWorkerHandle *
ms_launch_worker(const WorkerKind *kind, Oid database, int notify_pid)
{
	BackgroundWorker worker = describe_worker(kind->name, kind->function, database);
	BackgroundWorkerHandle *handle;

	worker.bgw_notify_pid = notify_pid;
	if (RegisterDynamicBackgroundWorker(&worker, &handle))
		return handle;
	ereport(LOG, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
			errmsg("could not start the worker \"%s\"", kind->name),
			errhint("Raise max_worker_processes%s.",
					kind == &resolver ? ", or call mysql_shard.resolve()" : ""));
	return NULL;
}

void
ms_launch_at_start(const WorkerKind *kind)
{
	other_kind = kind;
}

void
ms_call_resolver(void)
{
	Micros now = ms_now();
	Agenda *agenda = lock_agenda();
	bool launches = resolver_enabled && now >= agenda->taken_until;

	agenda->called = true;
	if (launches)
		agenda->due = agenda->taken_until = now + RELAUNCH_INTERVAL;
	unlock_agenda();
	if (launches)
		(void) ms_launch_worker(&resolver, MyDatabaseId, 0);
}

void
ms_call_resolver_if_due(void)
{
	static Micros next_look;
	Micros now = ms_now();
	Agenda *agenda;
	bool due;

	if (now < next_look || !resolver_enabled || RecoveryInProgress())
		return;
	next_look = now + RELAUNCH_INTERVAL;

	agenda = lock_agenda();
	due = now >= agenda->due && now >= agenda->taken_until;
	if (due)
		agenda->due = now + ROUTINE_INTERVAL;
	unlock_agenda();
	if (due && ms_read_participants() != NIL)
		ms_call_resolver();
}

static void
give_up(int code, Datum argument)
{
	Agenda *agenda;

	LWLockReleaseAll();
	agenda = lock_agenda();
	agenda->taken_until = 0;
	agenda->due = ms_now() + RELAUNCH_INTERVAL;
	unlock_agenda();
}

void
ms_start_worker(Oid database)
{
	pqsignal(SIGTERM, die);
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnectionByOid(database, InvalidOid, 0);
	SetConfigOption("default_transaction_isolation", "read committed", PGC_USERSET,
					PGC_S_OVERRIDE);
}

static bool
run_pass(bool report)
{
	bool settled;

	if (ConfigReloadPending)
	{
		ConfigReloadPending = false;
		ProcessConfigFile(PGC_SIGHUP);
	}
	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	PushActiveSnapshot(GetTransactionSnapshot());
	settled = !resolver_enabled ||
			  !OidIsValid(get_extension_oid("mysql_shard_fdw", true)) ||
			  ms_resolver_pass(report);
	PopActiveSnapshot();
	CommitTransactionCommand();
	return settled;
}

/* Returns false if there is more to do after all. */
static bool
sign_off(void)
{
	Agenda *agenda = lock_agenda();
	bool done = !agenda->called;

	agenda->called = false;
	if (done)
	{
		agenda->taken_until = 0;
		agenda->due = ms_now() + ROUTINE_INTERVAL;
	}
	unlock_agenda();
	return done;
}

void
ms_resolver_main(Datum argument)
{
	long pause_ms = SHORTEST_PAUSE_MS;
	bool was_settled = false;
	bool report = true;
	Agenda *agenda;
	bool taken;

	ms_start_worker(DatumGetObjectId(argument));
	agenda = lock_agenda();
	taken = agenda->taken_until == NEVER;
	agenda->taken_until = NEVER;
	agenda->called = taken;
	unlock_agenda();
	if (taken)
		return;
	before_shmem_exit(give_up, 0);

	/* It looks twice, as an XA PREPARE may have been on its way the first time. */
	for (;;)
	{
		bool settled = run_pass(report);

		if (settled && was_settled && sign_off())
			break;
		report = was_settled = settled;
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 pause_ms, PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
		pause_ms = Min(2 * pause_ms, LONGEST_PAUSE_MS);
	}
	cancel_before_shmem_exit(give_up, 0);
}

/* If the library is preloaded, each database is looked into as PostgreSQL starts. */
void
ms_launcher_main(Datum argument)
{
	List *databases = NIL;
	Relation catalog;
	SysScanDesc scan;
	HeapTuple row;

	ms_start_worker(InvalidOid);
	StartTransactionCommand();
	catalog = table_open(DatabaseRelationId, AccessShareLock);
	scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	while ((row = systable_getnext(scan)) != NULL)
	{
		Form_pg_database database = (Form_pg_database) GETSTRUCT(row);
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		if (database->datallowconn && !database->datistemplate)
			databases = lappend_oid(databases, database->oid);
		MemoryContextSwitchTo(caller);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	CommitTransactionCommand();

	/* Worker slots are few, but one database must not hold up the others for long. */
	for (int i = 0; i < list_length(databases); i++)
	{
		BackgroundWorkerHandle *handle =
			ms_launch_worker(&resolver, list_nth_oid(databases, i), MyProcPid);
		Micros until = ms_now() + RELAUNCH_INTERVAL;
		pid_t pid;

		(void) ms_launch_worker(other_kind, list_nth_oid(databases, i), 0);
		while (handle != NULL && ms_now() < until &&
			   GetBackgroundWorkerPid(handle, &pid) != BGWH_STOPPED)
		{
			(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
							 SHORTEST_PAUSE_MS, PG_WAIT_EXTENSION);
			ResetLatch(MyLatch);
			CHECK_FOR_INTERRUPTS();
		}
	}

	/* Staying is what has it run again after a backend's crash. */
	for (;;)
	{
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH, -1,
						 PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
}

void
ms_resolver_init(void)
{
	DefineCustomBoolVariable(
		"mysql_shard.resolver", "Finishes transactions that are in doubt by itself.",
		"Turn it off on a copy of a cluster whose original is still in use.",
		&resolver_enabled, true, PGC_SIGHUP, 0, NULL, NULL, NULL);

	if (process_shared_preload_libraries_in_progress)
	{
		BackgroundWorker launcher =
			describe_worker("mysql_shard_fdw launcher", "ms_launcher_main", InvalidOid);

		launcher.bgw_restart_time = (int) (ROUTINE_INTERVAL / SECOND);
		RegisterBackgroundWorker(&launcher);
	}
}
