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
	List *branches;	   /* if set, these logical tables stand in for the query's */
	bool finer;		   /* the shards' groups are not the query's */
	bool distinct_on_shards; /* count(DISTINCT) may be summed, where the rules allow */
	bool conditional;		 /* the key being added is computed for some rows only */
	const char *refusal;
} Grouping;

/* Like ms_refusal(), but sees through a union. */
extern const char *ms_grouping_refusal(const Grouping *grouping, Usage usage,
									   Expr *expr, bool speculative);

/* Makes the expression computable from the shards' groups, and constant in each. */
extern void ms_add_group_key(Grouping *grouping, Expr *expr);

/* The same, for an expression that must not fail on the rows that skip it. */
extern void ms_add_conditional_key(Grouping *grouping, Expr *expr, bool conditional);

/* An expression of the aggregate's value, from aggregates over the shards' groups. */
extern Expr *ms_split_aggregate(Grouping *grouping, Aggref *aggref);

/* Do the rows of each group lie this close?  If so, makes the executor check it too. */
extern bool ms_groups_are_whole(Grouping *grouping, Expr *extra_key, Locality within);

extern double ms_estimate_groups(PlannerInfo *root, List *exprs, double rows);

/* Refuses groups that are hardly fewer than these rows; some columns are known to
 * repeat. */
extern void ms_check_grouping_pays(Grouping *grouping, List *repeating, double rows,
								   int nshards);

/* Completes the query's outputs.  Without keys, MySQL has a group even of no rows. */
extern void ms_close_groups(ShardQuery *query, bool omit_empty);

/* The relation and path of the shards' groups, which they make from this many rows. */
extern PathTarget *ms_target_of(PlannerInfo *root, List *exprs);
extern RelOptInfo *ms_groups_rel(const Grouping *grouping, const RelOptInfo *source);
extern Path *ms_groups_path(const Grouping *grouping, const RelOptInfo *source,
							double rows, List *pathkeys);

extern Aggref *ms_count_rows(void);

#endif
