/*
 * branches.h
 *		Moves grouping into the branches of a UNION ALL or a partitioned table.
 */
#ifndef MS_BRANCHES_H
#define MS_BRANCHES_H

#include "pushdown/grouping.h"

/* The logical tables that the relation appends; NIL if it appends anything else. */
extern List *ms_branches(PlannerInfo *root, RelOptInfo *rel);

/* Like ms_refusal(), for every branch, of an expression over their union. */
extern const char *ms_branches_refusal(const Grouping *grouping, Usage usage,
									   Expr *expr, bool speculative);

/* Appends the groups of all branches, or sets grouping->refusal and returns NULL. */
extern Path *ms_append_groups(Grouping *grouping, const RelOptInfo *source,
							  List *repeating);

#endif
