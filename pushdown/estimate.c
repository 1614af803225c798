/*
 * estimate.c
 *		Estimates rows and costs.
 *
 * Costs are of the time that a query waits.  The shards work at once and on
 * their own processors, so a row that stays there costs far less than one that
 * is sent and converted.
 */
#include "postgres.h"

#include "optimizer/cost.h"
#include "optimizer/optimizer.h"

#include "pushdown/planner.h"

#define ROUND_TRIP_COST 25.0
#define STATEMENT_COST 2.0
#define EXAMINED_ROW_COST 0.001
#define SORTED_ROW_COST 0.002
#define FETCHED_ROW_COST 0.03

#define DEFAULT_ROWS_PER_SHARD 100000.0

void
ms_estimate_rel(PlannerInfo *root, RelOptInfo *rel, const Routing *routing,
				const Bitmapset *shards)
{
	ShardRel *shard_rel = rel->fdw_private;
	int nshards = routing->broadcast ? 1 : routing->nshards;

	if (rel->tuples < 0)
		rel->tuples = nshards * DEFAULT_ROWS_PER_SHARD;
	set_baserel_size_estimates(root, rel);

	shard_rel->nshards = Min(bms_num_members(shards), nshards);
	shard_rel->examined = rel->tuples * shard_rel->nshards / nshards;
	rel->rows = clamp_row_est(Min(rel->rows, shard_rel->examined));
}

void
ms_cost_path(Path *path, const ShardRel *rel, const ShardQuery *query)
{
	Cost examining = rel->examined * EXAMINED_ROW_COST;

	path->startup_cost = ROUND_TRIP_COST + rel->nshards * STATEMENT_COST;
	if (query->order != NIL)
		examining += query->rows_per_shard * rel->nshards * SORTED_ROW_COST;
	path->total_cost = path->startup_cost + examining + path->rows * FETCHED_ROW_COST;
	if (query->order != NIL || query->grouped)
		path->startup_cost += examining;
}
