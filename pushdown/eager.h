/*
 * eager.h
 *		Moves grouping below joins that stay in PostgreSQL.
 */
#ifndef MS_EAGER_H
#define MS_EAGER_H

#include "pushdown/planner.h"

/* The path below any projection and materialization. */
extern Path *ms_skip_wrappers(Path *path);

/* Our scans within a join path whose rows could be replaced with groups, largest first.
 */
extern List *ms_groupable_scans(PlannerInfo *root, Path *join);

/* The scan's columns that the joins above it use. */
extern List *ms_join_columns(Path *join, Path *scan);

/* A copy of the join path that reads groups in place of scan. */
extern Path *ms_replace_scan(PlannerInfo *root, Path *join, Path *scan, Path *groups);

#endif
