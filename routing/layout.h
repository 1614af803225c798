/*
 * layout.h
 *		The usual ways of giving periods to a set of shards, going by their names.
 */
#ifndef MS_LAYOUT_H
#define MS_LAYOUT_H

#include "routing/algorithm.h"

typedef struct Numbering
{
	Span *periods; /* by shard; NULL if the shards cannot be numbered this way */
	int count;	   /* of different periods; 0 if the names give them */
	bool whole;	   /* no two shards have the same */
} Numbering;

typedef struct Layout
{
	const Routing *routing;
	int ndatabases;
	int nnames;
	int *name_ranks; /* by shard: its name's place among all, with t_9 before t_10 */

	Numbering by_database; /* the db_index */
	List *numberings;	   /* ways to count the tables from 0 */
} Layout;

extern const Layout *ms_layout_of(const Routing *routing);

/* Equal parts of a hash's range, in the order of a numbering. */
extern Numbering ms_number_by_arcs(const Layout *layout, const Numbering *order,
								   int bits);

/* The years, months or days in the names, and the pattern that they follow. */
extern Numbering ms_number_by_date(const Layout *layout, const Method *method,
								   const char **pattern);

/* Ranges that hold what was seen on each shard: of one round width, or of any. */
extern Numbering ms_number_by_width(const Layout *layout, const Span *seen,
									int64 *width, int64 *origin);
extern Numbering ms_number_by_ranges(const Layout *layout, const Method *method,
									 const Span *seen, bool by_name);

#endif
