/*
 * reconcile.h
 *		Brings moving rows and their twins into the state that the move calls for.
 */
#ifndef MS_RECONCILE_H
#define MS_RECONCILE_H

#include "storage/lockdefs.h"

#include "fdw/jobs/key.h"
#include "routing/move.h"

/* A row that may or may not exist, in a shard of Move.both. */
typedef struct Address
{
	int shard;
	const char *key;
} Address;

typedef struct Reconciled
{
	int64 written;	/* rows that were copied, or whose twin was deleted */
	int64 orphaned; /* copies whose original vanished after the switch */
} Reconciled;

extern List *ms_add_address(List *addresses, int shard, const char *key);

/* table is the moving table itself. */
extern Reconciled ms_reconcile(RemoteSession *session, LogicalTable *table,
							   List *addresses);

/*
 * No MySQL server can see a deadlock between a row and its twin on another, so
 * those who might cause one take turns, until their transactions end.
 */
typedef enum Turn
{
	TURN_WRITER = RowExclusiveLock, /* locks a row before its twin */
	TURN_JOB = ShareLock,			/* locks many, but none that other jobs do */
	TURN_ALONE = ExclusiveLock		/* may come upon the twin first */
} Turn;

extern void ms_take_turn(Oid relid, Turn turn);

#endif
