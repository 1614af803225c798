/*
 * run.c
 *		Drives a job: one transaction for each step, and another try if it fails.
 *
 * PL/pgSQL could not do this, as it cannot catch an error of COMMIT, which is
 * where a shard that has gone down often shows.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "nodes/parsenodes.h"
#include "storage/latch.h"
#include "storage/lock.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/resowner.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "fdw/jobs/jobs.h"

#define REPORT_EVERY_MS 5000
#define FIRST_BACK_OFF_MS 100
#define LONGEST_BACK_OFF_MS 30000

/* A throttled job looks this often whether it was cancelled. */
#define LONGEST_NAP_MS 200

PG_FUNCTION_INFO_V1(ms_run_job);

static int job_retries;

void
ms_jobs_init(void)
{
	DefineCustomIntVariable(
		"mysql_shard.job_retries", "How often a job tries a failed chunk again.", NULL,
		&job_retries, 10, 0, INT_MAX, PGC_USERSET, 0, NULL, NULL, NULL);
}

static void
nap(long milliseconds)
{
	TimestampTz until =
		TimestampTzPlusMilliseconds(GetCurrentTimestamp(), milliseconds);

	while ((milliseconds =
				TimestampDifferenceMilliseconds(GetCurrentTimestamp(), until)) > 0)
	{
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 milliseconds, PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
}

/*
 * Runs a query, for which $1 is the job and $2 the text, and commits.  Returns
 * its value.  The subtransaction is what unwinds SPI after an error.
 */
static NullableDatum
transact(const char *query, int64 job, const char *text)
{
	Oid types[] = {INT8OID, TEXTOID};
	Datum values[] = {Int64GetDatum(job), CStringGetTextDatum(text)};
	MemoryContext memory = CurrentMemoryContext;
	NullableDatum result;
	ResourceOwner owner;

	/* Steps must see what other connections have just done. */
	SetConfigOption("transaction_isolation", "read committed", PGC_USERSET,
					PGC_S_SESSION);
	owner = CurrentResourceOwner;
	BeginInternalSubTransaction(NULL);
	PG_TRY();
	{
		if (SPI_execute_with_args(query, lengthof(types), types, values, NULL, false,
								  0) != SPI_OK_SELECT)
			elog(ERROR, "could not run %s", query);
		result.value = SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1,
									 &result.isnull);
		SPI_freetuptable(SPI_tuptable);
		ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		ErrorData *error;

		MemoryContextSwitchTo(memory);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
		CurrentResourceOwner = owner;
		SPI_rollback();
		ReThrowError(error);
	}
	PG_END_TRY();
	CurrentResourceOwner = owner;
	SPI_commit();
	MemoryContextSwitchTo(memory);
	pfree(DatumGetPointer(values[1]));
	return result;
}

/* Returns false once the job has stopped. */
static bool
take_step(int64 job)
{
	NullableDatum wait = transact("SELECT mysql_shard._step_job($1)", job, "");

	if (wait.isnull)
		return false;
	if (DatumGetFloat8(wait.value) < 0)
		transact("SELECT mysql_shard._advance_job($1)", job, "");
	else if (DatumGetFloat8(wait.value) > 0)
		nap(1 + (long) Min(DatumGetFloat8(wait.value) * 1000, LONGEST_NAP_MS));
	return true;
}

static int
retries_for(const ErrorData *error)
{
	/* Someone may have written that very row since the chunk looked for it. */
	if (error->sqlerrcode == ERRCODE_UNIQUE_VIOLATION)
		return Min(job_retries, 1);
	if (error->sqlerrcode == ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE)
		return 0;

	switch (ERRCODE_TO_CATEGORY(error->sqlerrcode))
	{
		case ERRCODE_FEATURE_NOT_SUPPORTED:
		case ERRCODE_CARDINALITY_VIOLATION:
		case ERRCODE_DATA_EXCEPTION:
		case ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION:
		case ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION:
		case ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION:
		case ERRCODE_PROGRAM_LIMIT_EXCEEDED:
			return 0;
		default:
			return job_retries;
	}
}

/* Raises the error unless it deserves another try, and otherwise waits for that. */
static void
back_off(int64 job, ErrorData *error, int failures)
{
	long delay =
		Min((long) FIRST_BACK_OFF_MS << Min(failures, 16), LONGEST_BACK_OFF_MS);

	if (error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);

	/* The engine's own frames would only bury the cause. */
	error->context = psprintf("job " INT64_FORMAT, job);
	if (failures >= retries_for(error))
	{
		transact("SELECT mysql_shard._set_state($1, 'failed', $2)", job,
				 error->message);
		ReThrowError(error);
	}
	transact("SELECT mysql_shard._set_state($1, NULL, $2)", job, error->message);
	ereport(NOTICE, errmsg("job " INT64_FORMAT " tries again in %ld ms: %s", job, delay,
						   error->message));
	FreeErrorData(error);
	nap(delay);
}

static ErrorData *
try_step(int64 job, bool *more)
{
	MemoryContext memory = CurrentMemoryContext;
	ErrorData *volatile error = NULL;

	PG_TRY();
	{
		*more = take_step(job);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(memory);
		error = CopyErrorData();
		FlushErrorState();
	}
	PG_END_TRY();
	return error;
}

static void
run_to_a_stop(int64 job)
{
	TimestampTz reported_at = GetCurrentTimestamp();
	int failures = 0;
	bool more = true;

	transact("SELECT mysql_shard._resume_job($1)", job, "");
	while (more)
	{
		ErrorData *error = try_step(job, &more);

		if (error != NULL)
			back_off(job, error, failures++);
		else
			failures = 0;
		if (more && TimestampDifferenceExceeds(reported_at, GetCurrentTimestamp(),
											   REPORT_EVERY_MS))
		{
			transact("SELECT mysql_shard._report_progress($1)", job, "");
			reported_at = GetCurrentTimestamp();
		}
	}
	transact("SELECT mysql_shard._report_outcome($1)", job, "");
}

Datum
ms_run_job(PG_FUNCTION_ARGS)
{
	int64 job = PG_GETARG_INT64(0);
	LOCKTAG runner;

	if (PG_ARGISNULL(0))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("job must not be null"));
	if (castNode(CallContext, fcinfo->context)->atomic || IsSubTransaction())
		ereport(ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				errmsg("a job cannot run inside a transaction"),
				errdetail("It commits after each chunk."),
				errhint("Send the CALL by itself, in autocommit mode."));

	SPI_connect_ext(SPI_OPT_NONATOMIC);
	SPI_commit();

	/* Only so that the view can count the job's connections. */
	SET_LOCKTAG_ADVISORY(runner, MyDatabaseId, (uint32) ((uint64) job >> 32),
						 (uint32) job, RUNNER_LOCKS);
	(void) LockAcquire(&runner, ShareLock, true, false);
	PG_TRY();
	{
		run_to_a_stop(job);
	}
	PG_FINALLY();
	{
		(void) LockRelease(&runner, ShareLock, true);
	}
	PG_END_TRY();
	SPI_finish();
	PG_RETURN_VOID();
}
