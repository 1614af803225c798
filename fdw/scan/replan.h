/*
 * replan.h
 *		Answers a scan's query by a new plan, when the shards have overtaken its own.
 */
#ifndef MS_REPLAN_H
#define MS_REPLAN_H

#include "executor/execdesc.h"

#include "pushdown/query.h"

/* Starts the executor on a bound query, in the current memory context; NULL if it
 * cannot. */
extern QueryDesc *ms_replan(const ShardQuery *query, int64 limit, Snapshot snapshot);

/* A row of the query's returned outputs, and perhaps more; NULL at the end. */
extern TupleTableSlot *ms_replanned_row(QueryDesc *replanned);
extern void ms_replan_end(QueryDesc *replanned);

#endif
