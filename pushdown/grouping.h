/*
 * grouping.h
 *		Splits grouping and aggregates between the shards and PostgreSQL.
 */
#ifndef MS_GROUPING_H
#define MS_GROUPING_H

#include "pushdown/planner.h"

typedef struct Grouping
{
	PlannerInfo *root;
	ShardQuery *query; /* gains group keys and outputs */
	Relids relids;	   /* that it covers; other relations are joined to it later */
	bool finer;		   /* the shards' groups are not the query's */
	bool distinct_on_shards; /* count(DISTINCT) may be summed, where the rules allow */
	const char *refusal;
} Grouping;

/* Makes the expression computable from the shards' groups, and constant in each. */
extern void ms_add_group_key(Grouping *grouping, Expr *expr);

/* An expression of the aggregate's value, from aggregates over the shards' groups. */
extern Expr *ms_split_aggregate(Grouping *grouping, Aggref *aggref);

/* Do the rows of each group lie this close?  If so, makes the executor check it too. */
extern bool ms_groups_are_whole(Grouping *grouping, Expr *extra_key, Locality within);

extern double ms_estimate_groups(PlannerInfo *root, List *exprs, double rows);

/* Would the shards' groups be fewer enough than these rows?  Some columns are taken to
 * repeat. */
extern bool ms_grouping_pays(const Grouping *grouping, List *repeating, double rows,
							 int nshards);

extern Aggref *ms_count_rows(void);

#endif
