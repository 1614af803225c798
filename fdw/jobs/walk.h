/*
 * walk.h
 *		Finds the keys of a shard's next rows.
 */
#ifndef MS_WALK_H
#define MS_WALK_H

#include "fdw/jobs/clause.h"
#include "fdw/jobs/key.h"

/* Reads, from the rows of one shard, what a routing needs to place them. */
typedef struct Placer
{
	const Routing *routing; /* of that table, or of one with the same columns */
	int home;				/* the shard's position in it, or -1 */
	const char *sql;		/* to add to a select list */
	int nkeys;
	AttrNumber attnums[2];
	Reader readers[2];
	OutputForm forms[2];
	Datum *values;
	bool *isnull;
} Placer;

#define STAYS (-1)

/* The shard must be open. */
extern Placer *ms_placer_create(LogicalTable *table, int shard, const Routing *routing);

/* Where the result's current row, whose last columns are the placer's, is to go. */
extern int ms_place_row(Placer *placer, const RemoteResult *result);

/* One step along one shard. */
typedef struct Stride
{
	int shard;
	const char *position; /* the last key seen; NULL at the start */
	List *keys;
	int examined;
	bool finished;
} Stride;

/*
 * Looks at up to so many more rows of each stride's shard, or at all for 0.
 * Given a routing, it keeps only the keys of rows that belong elsewhere by that.
 */
extern void ms_walk(RemoteSession *session, Filter *filter, List *strides, int most,
					const Routing *strangers_to);

#endif
