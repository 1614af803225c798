/*
 * planner.h
 *		What the planner knows of a relation that the shards can produce.
 */
#ifndef MS_PLANNER_H
#define MS_PLANNER_H

#include "foreign/fdwapi.h"
#include "nodes/pathnodes.h"

#include "pushdown/write/select.h"
#include "routing/move.h"

/* The fdw_private of a logical table, or of a join that the shards can do. */
typedef struct ShardRel
{
	ShardQuery *query;		/* for its rows, in no order */
	List *local_conditions; /* RestrictInfos that the shards cannot apply */
	List *notes;			/* see ms_note() */
	int nshards;			/* expected to survive pruning */
	double examined;		/* rows that the shards are expected to look at */
	LogicalTable *measured; /* set if MySQL's statistics stand in for ANALYZE */
} ShardRel;

/* scan_paths.c */
extern void ms_get_rel_size(PlannerInfo *root, RelOptInfo *rel, Oid relid);
extern void ms_get_paths(PlannerInfo *root, RelOptInfo *rel, Oid relid);
extern ForeignScan *ms_get_plan(PlannerInfo *root, RelOptInfo *rel, Oid relid,
								ForeignPath *path, List *tlist, List *scan_clauses,
								Plan *outer_plan);

/* NULL unless the relation is ours. */
extern ShardRel *ms_shard_rel(const RelOptInfo *rel);

/* The clauses that might prune, and can be evaluated before the scan. */
extern List *ms_pruning_filters(const Routing *routing, Index varno, List *clauses);

/* The remote type that a column of one of the query's tables probably has. */
extern const ColumnType *ms_likely_type(const ShardQuery *query, const Var *column);

/* Records, for EXPLAIN, why a step stays in PostgreSQL. */
extern void ms_note(ShardRel *rel, const char *step, const char *reason);

/* A costed path that returns this many rows; ms_path_query() is its inverse. */
extern Path *ms_make_path(PlannerInfo *root, RelOptInfo *rel, ShardQuery *query,
						  double rows, List *pathkeys);
extern ShardQuery *ms_path_query(const Path *path);
extern void ms_add_scan_paths(PlannerInfo *root, RelOptInfo *rel);

/* order.c; each returns why not, or NULL. */
extern const char *ms_order_by_pathkeys(ShardQuery *query, Relids relids,
										List *pathkeys);
extern const char *ms_order_by_clauses(ShardQuery *query, List *clauses, List *tlist);
extern const char *ms_push_limit(PlannerInfo *root, ShardQuery *query);

extern void ms_push_outer_limit(PlannerInfo *root, ShardQuery *query);

/* estimate.c */
extern void ms_estimate_init(void);
extern bool ms_is_analyzed(const RelOptInfo *rel);
extern bool ms_order_is_indexed(const ShardQuery *query);
extern void ms_estimate_rel(PlannerInfo *root, RelOptInfo *rel, const Routing *routing,
							const Bitmapset *shards);
extern void ms_cost_path(Path *path, const ShardRel *rel, const ShardQuery *query);
extern void ms_cost_page(Path *path, const ShardRel *rel, const ShardQuery *query,
						 double offset);

/* join.c */
extern bool ms_shards_differ(const ShardQuery *query);
extern void ms_get_join_paths(PlannerInfo *root, RelOptInfo *joinrel,
							  RelOptInfo *outerrel, RelOptInfo *innerrel,
							  JoinType jointype, JoinPathExtraData *extra);

/* group_paths.c and key_paths.c install the planner's hooks. */
extern void ms_group_paths_init(void);
extern void ms_key_paths_init(void);

#endif
