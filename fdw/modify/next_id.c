/*
 * next_id.c
 *		Makes unique ids that grow with time: 41 bits of milliseconds, 10 of node
 *		and 12 of count.
 *
 * A tick is an id without its node.  Ticks follow the clock, but never go back
 * with it.  They are handed out from shared memory, up to a mark that is on disk
 * in a sequence; after a restart they go on from that mark.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "catalog/pg_authid.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/lwlock.h"
#include "tcop/utility.h"
#include "utils/fmgrprotos.h"
#include "utils/guc.h"
#include "utils/timestamp.h"

#include "fdw/modify/modify.h"
#include "fdw/shared.h"
#include "routing/catalog.h"

#define NODE_BITS 10
#define COUNT_BITS 12
#define COUNT_MASK ((INT64CONST(1) << COUNT_BITS) - 1)
#define LAST_TICK (PG_INT64_MAX >> NODE_BITS)

/* 2024-01-01, which lasts until 2093. */
#define EPOCH (8766 * USECS_PER_DAY)

/* How far the mark is set ahead: two seconds. */
#define LEASE (INT64CONST(2000) << COUNT_BITS)

#define NCOUNTERS 64

/* Guarded by AddinShmemInitLock.  One that is lost starts again from the mark. */
typedef struct Counter
{
	Oid database;
	int64 last;
	int64 mark;
} Counter;

PG_FUNCTION_INFO_V1(ms_next_id);
PG_FUNCTION_INFO_V1(ms_id_time);

static int node_id;

void
ms_next_id_init(void)
{
	DefineCustomIntVariable(
		"mysql_shard.node_id",
		"Sets the node number in the ids of mysql_shard.next_id().",
		"Each database that writes to the same tables needs its own.", &node_id, 0, 0,
		(1 << NODE_BITS) - 1, PGC_SUSET, 0, NULL, NULL, NULL);
}

static Counter *
lock_counter(void)
{
	static Counter *counters;
	Counter *oldest;

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	if (counters == NULL)
		counters = ms_shared_memory("mysql_shard_fdw ids", NCOUNTERS * sizeof(Counter));

	oldest = counters;
	for (int i = 0; i < NCOUNTERS; i++)
	{
		if (counters[i].database == MyDatabaseId)
			return &counters[i];
		if (counters[i].mark < oldest->mark)
			oldest = &counters[i];
	}
	*oldest = (Counter){.database = MyDatabaseId};
	return oldest;
}

static int64
present_tick(void)
{
	return Max(GetCurrentTimestamp() - EPOCH, 0) / 1000 << COUNT_BITS;
}

/* The count runs on from one millisecond to the next, so that id % n is even. */
static bool
take_tick(int64 *tick)
{
	int64 now = present_tick();
	Counter *counter = lock_counter();
	bool taken;

	*tick = Max(counter->last + 1, now | ((counter->last + 1) & COUNT_MASK));
	taken = *tick <= counter->mark;
	if (taken)
		counter->last = *tick;
	LWLockRelease(AddinShmemInitLock);
	return taken;
}

static void
advance_mark(Oid sequence)
{
	Counter *counter;
	int context;
	int64 old;
	int64 new;
	Oid user;

	GetUserIdAndSecContext(&user, &context);
	SetUserIdAndSecContext(BOOTSTRAP_SUPERUSERID,
						   context | SECURITY_LOCAL_USERID_CHANGE);
	old = DatumGetInt64(
		DirectFunctionCall1(pg_sequence_last_value, ObjectIdGetDatum(sequence)));
	new = Max(old, present_tick()) + LEASE;
	if (new > LAST_TICK)
		ereport(ERROR, errcode(ERRCODE_SEQUENCE_GENERATOR_LIMIT_EXCEEDED),
				errmsg("mysql_shard.next_id() has run out of time"),
				errdetail("Its ids end in the year 2093."));
	(void) DirectFunctionCall2(setval_oid, ObjectIdGetDatum(sequence),
							   Int64GetDatum(new));
	SetUserIdAndSecContext(user, context);
	XLogFlush(XactLastRecEnd);

	counter = lock_counter();
	if (counter->mark != old)
		counter->last = Max(counter->last, old);
	counter->mark = new;
	LWLockRelease(AddinShmemInitLock);
}

Datum
ms_next_id(PG_FUNCTION_ARGS)
{
	int64 tick;

	PreventCommandIfReadOnly("mysql_shard.next_id()");
	if (!take_tick(&tick))
	{
		Oid sequence = ms_catalog_relid("id_mark");

		LockRelationOid(sequence, ShareUpdateExclusiveLock);
		while (!take_tick(&tick))
			advance_mark(sequence);
		UnlockRelationOid(sequence, ShareUpdateExclusiveLock);
	}
	PG_RETURN_INT64((tick & ~COUNT_MASK) << NODE_BITS | (int64) node_id << COUNT_BITS |
					(tick & COUNT_MASK));
}

Datum
ms_id_time(PG_FUNCTION_ARGS)
{
	PG_RETURN_TIMESTAMPTZ(EPOCH +
						  (PG_GETARG_INT64(0) >> (NODE_BITS + COUNT_BITS)) * 1000);
}
