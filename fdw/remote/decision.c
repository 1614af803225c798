/*
 * decision.c
 *		What PostgreSQL remembers of two-phase commits.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/heapam.h"
#include "access/table.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/indexing.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "fdw/compat.h"
#include "fdw/remote/decision.h"
#include "routing/catalog.h"

/* Sets our branches apart in XA RECOVER, and our locks from pg_advisory_lock()'s. */
#define XA_FORMAT 19795
#define LOCK_CLASS XA_FORMAT

#define ID_DIGITS 16

/*
 * A decision outlives its branches by this long, as a MySQL server that crashes
 * may forget its last commits, and have those branches prepared again.
 */
#define DECISION_GRACE_MS (60 * 1000)

int64
ms_new_transaction_id(void)
{
	static uint64 last;

	if (last == 0 && !pg_strong_random(&last, sizeof(last)))
		ereport(ERROR, errcode(ERRCODE_INTERNAL_ERROR),
				errmsg("could not generate a random transaction name"));
	return (int64) ++last;
}

/* Several clusters and databases may write to one MySQL server. */
static char *
xid_prefix(void)
{
	return psprintf("pg-" UINT64_FORMAT "-%u-", GetSystemIdentifier(), MyDatabaseId);
}

char *
ms_xid_sql(int64 transaction_id, int branch)
{
	return psprintf("'%s%016llx','-%d',%d", xid_prefix(),
					(unsigned long long) transaction_id, branch, XA_FORMAT);
}

char *
ms_owner_lock_sql(int64 transaction_id, int branch)
{
	return psprintf("'mysql_shard_fdw-%016llx-%d'", (unsigned long long) transaction_id,
					branch);
}

/* The columns are the format, the lengths of the two parts, and the parts joined. */
bool
ms_parse_xid(char **values, int64 *transaction_id, int *branch)
{
	const char *prefix = xid_prefix();
	const char *id;
	char *end;

	if (values[0] == NULL || strtol(values[0], NULL, 10) != XA_FORMAT ||
		values[3] == NULL || strncmp(values[3], prefix, strlen(prefix)) != 0)
		return false;
	id = values[3] + strlen(prefix);
	*transaction_id = (int64) strtou64(id, &end, 16);
	if (end != id + ID_DIGITS || *end != '-')
		return false;
	*branch = (int) strtol(end + 1, &end, 10);
	return *end == '\0';
}

List *
ms_read_participants(void)
{
	Relation table = table_open(ms_catalog_relid("xa_participant"), AccessShareLock);
	SysScanDesc scan =
		systable_beginscan(table, InvalidOid, false, SnapshotSelf, 0, NULL);
	List *participants = NIL;
	HeapTuple row;

	while ((row = systable_getnext(scan)) != NULL)
	{
		Participant *participant = palloc(sizeof(Participant));

		participant->server = DatumGetObjectId(ms_catalog_value(table, row, 1));
		participant->userid = DatumGetObjectId(ms_catalog_value(table, row, 2));
		participants = lappend(participants, participant);
	}
	systable_endscan(scan);
	table_close(table, AccessShareLock);
	return participants;
}

void
ms_note_participant(Oid server, Oid userid)
{
	Datum values[] = {ObjectIdGetDatum(server), ObjectIdGetDatum(userid)};
	bool nulls[] = {false, false};
	Relation table;

	foreach_ptr(Participant, participant, ms_read_participants())
	{
		if (participant->server == server && participant->userid == userid)
			return;
	}

	/*
	 * A frozen row is there for all at once, even if this transaction crashes.
	 * The lock hides it until it is on disk.
	 */
	table = table_open(ms_catalog_relid("xa_participant"), AccessExclusiveLock);
	heap_insert(table, heap_form_tuple(RelationGetDescr(table), values, nulls),
				GetCurrentCommandId(true), HEAP_INSERT_FROZEN | HEAP_INSERT_NO_LOGICAL,
				NULL);
	XLogFlush(XactLastRecEnd);
	table_close(table, AccessExclusiveLock);
}

static LOCKTAG
lock_tag(int64 transaction_id)
{
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, (uint32) ((uint64) transaction_id >> 32),
						 (uint32) transaction_id, LOCK_CLASS);
	return tag;
}

static void
insert_decision(int64 transaction_id, TimestampTz keep_until)
{
	Relation table = table_open(ms_catalog_relid("xa_decision"), RowExclusiveLock);
	Datum values[] = {Int64GetDatum(transaction_id), TimestampTzGetDatum(keep_until)};
	bool nulls[] = {false, false};

	CatalogTupleInsert(table, heap_form_tuple(RelationGetDescr(table), values, nulls));
	table_close(table, NoLock);
}

void
ms_keep_decision(int64 transaction_id)
{
	insert_decision(transaction_id, DT_NOEND);
}

void
ms_record_decision(int64 transaction_id)
{
	LOCKTAG tag = lock_tag(transaction_id);

	(void) LockAcquire(&tag, ExclusiveLock, false, false);
	insert_decision(transaction_id, TimestampTzPlusMilliseconds(GetCurrentTimestamp(),
																DECISION_GRACE_MS));

	/* Whatever synchronous_commit says, no shard may commit ahead of the decision. */
	ForceSyncCommit();
}

void
ms_unlock_transaction(int64 transaction_id)
{
	LOCKTAG tag = lock_tag(transaction_id);

	(void) LockRelease(&tag, ExclusiveLock, false);
}

Snapshot
ms_decisions_so_far(void)
{
	return RegisterSnapshot(GetLatestSnapshot());
}

bool
ms_is_decided(Snapshot so_far, int64 transaction_id)
{
	Relation table = table_open(ms_catalog_relid("xa_decision"), AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	bool found;

	ScanKeyInit(&key, 1, BTEqualStrategyNumber, F_INT8EQ,
				Int64GetDatum(transaction_id));
	scan = systable_beginscan(table, ms_catalog_relid("xa_decision_index"), true,
							  so_far, 1, &key);
	found = systable_getnext(scan) != NULL;
	systable_endscan(scan);
	table_close(table, AccessShareLock);
	return found;
}

Outcome
ms_outcome(int64 transaction_id)
{
	LOCKTAG tag = lock_tag(transaction_id);
	Snapshot so_far;
	bool decided;

	if (LockAcquire(&tag, ShareLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
		return OUTCOME_RUNNING;
	(void) LockRelease(&tag, ShareLock, false);

	so_far = ms_decisions_so_far();
	decided = ms_is_decided(so_far, transaction_id);
	UnregisterSnapshot(so_far);
	return decided ? OUTCOME_COMMIT : OUTCOME_ROLLBACK;
}

void
ms_forget_decisions(Snapshot so_far, TimestampTz before)
{
	Relation table = table_open(ms_catalog_relid("xa_decision"), RowExclusiveLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple row;

	ScanKeyInit(&key, 2, BTLessStrategyNumber, F_TIMESTAMPTZ_LT,
				TimestampTzGetDatum(before));
	scan = systable_beginscan(table, InvalidOid, false, so_far, 1, &key);
	while ((row = systable_getnext(scan)) != NULL)
		CatalogTupleDelete(table, &row->t_self);
	systable_endscan(scan);
	table_close(table, NoLock);
}
