/*
 * lock.h
 *		What a scan does besides reading if its rows are to be locked or changed.
 */
#ifndef MS_LOCK_H
#define MS_LOCK_H

#include "nodes/execnodes.h"
#include "nodes/pathnodes.h"

#include "fdw/scan/fanout.h"

/* lock.c */
extern void ms_plan_locking(PlannerInfo *root, const RelOptInfo *rel,
							ShardQuery *query);

/* Opens the shards, which confirms their types, and enforces REPEATABLE READ. */
extern void ms_prepare_locking(Fanout *fanout, const Bitmapset *shards);
extern const char *ms_locking_clause(const Fanout *fanout);

/* The query's conditions, for one shard. */
extern const char *ms_shard_filter(Fanout *fanout, int shard);

/* modify.c; NULL unless the scan finds the rows for an UPDATE or DELETE. */
extern struct Modify *ms_modify_of_scan(const ForeignScanState *node);

/* keyed.c: what a statement selects after its outputs, and the ctid for that. */
extern void ms_append_identity(StringInfo sql, const Fanout *fanout, int shard);
extern void ms_identify_row(const Fanout *fanout, const RemoteResult *result,
							ItemPointer ctid);

/* whole.c: the Statements of an UPDATE or DELETE that the shards do by themselves. */
extern List *ms_write_whole(Fanout *fanout, CmdType command);

#endif
