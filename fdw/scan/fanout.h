/*
 * fanout.h
 *		Spreads one run of a ShardQuery over the shards.
 */
#ifndef MS_FANOUT_H
#define MS_FANOUT_H

#include "pushdown/write/select.h"

/* The shards that one statement reads: for each table of the query, a set. */
typedef struct Unit
{
	const Shard *driver;
	int64 offset; /* rows that its statement skips */
	int64 limit;  /* if not 0, in place of the one that all statements have */
	Bitmapset *shards[FLEXIBLE_ARRAY_MEMBER];
} Unit;

typedef struct Statement
{
	const Unit *unit;
	const Select *select;
	char *sql;
	RemoteResult *result; /* whose owner is this */
} Statement;

typedef struct Fanout
{
	RemoteSession *session;
	const ShardQuery *query; /* with its parameters bound */
	Writer writer;
	Bitmapset **columns; /* for each table, the attnums that the statements name */
	List *units;		 /* of the shards that survive pruning */

	struct Modify *modify; /* set if the rows are to be changed by their keys */

	RemoteBatch *batch;
	List *statements; /* of that batch */

	/* If this is set, types that the query does not suit are no error, but set
	 * overtaken. */
	bool may_be_overtaken;
	bool overtaken;
} Fanout;

#define NO_LIMIT (-1)

/* Prunes.  Everything is allocated in the current memory context. */
extern Fanout *ms_fanout_create(RemoteSession *session, const ShardQuery *query);

/* The Statements for some units, by the types that are known; sends nothing. */
extern List *ms_fanout_write(Fanout *fanout, List *units, int64 limit);

/*
 * Sends those statements, with ms_batch_send()'s flags, in place of any earlier
 * ones.  On return the types that they were written for are confirmed.
 */
extern void ms_fanout_send(Fanout *fanout, List *units, int64 limit, int flags);
extern void ms_fanout_close(Fanout *fanout);

/* units.c */
extern List *ms_choose_units(const ShardQuery *query, const Writer *writer);

/* Raises the error for types that the query does not suit. */
[[noreturn]] extern void ms_fanout_raise_overtaken(const Fanout *fanout);

/* For a plan that the shards have overtaken. */
[[noreturn]] extern void ms_raise_stale_plan(Oid relid, const char *change);

#endif
