/*
 * finish.c
 *		The plan node that presents combined aggregates as the query's own.
 *
 * The Agg below computes avg(x) as sum(sum(x)) / sum(count(x)), but the nodes
 * above look for avg(x).  This Custom Scan passes each row on unchanged, and
 * declares in its scan target list what the columns stand for.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"

#include "merge/finish.h"
#include "merge/relay.h"

#define NODE_NAME "Finish Groups"

static TupleTableSlot *
next_group(CustomScanState *node)
{
	return ExecProcNode(linitial(node->custom_ps));
}

static TupleTableSlot *
exec_finish(CustomScanState *node)
{
	return ms_relay_row(node, next_group);
}

static const CustomExecMethods exec_methods = {.CustomName = NODE_NAME,
											   .BeginCustomScan = ms_relay_begin,
											   .ExecCustomScan = exec_finish,
											   .EndCustomScan = ms_relay_end,
											   .ReScanCustomScan = ms_relay_rescan};

static Node *
create_state(CustomScan *plan)
{
	CustomScanState *state = makeNode(CustomScanState);

	state->methods = &exec_methods;
	return (Node *) state;
}

static const CustomScanMethods scan_methods = {.CustomName = NODE_NAME,
											   .CreateCustomScanState = create_state};

static Plan *
plan_finish(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist,
			List *clauses, List *inputs)
{
	CustomScan *plan = ms_relay_plan(path, tlist, linitial(path->custom_private),
									 inputs, &scan_methods);

	plan->scan.plan.qual = lsecond(path->custom_private);
	return &plan->scan.plan;
}

static const CustomPathMethods path_methods = {.CustomName = NODE_NAME,
											   .PlanCustomPath = plan_finish};

Path *
ms_finish_path(PlannerInfo *root, Path *input, List *originals, List *having,
			   PathTarget *target)
{
	CustomPath *path = ms_relay_path(input, &path_methods);

	path->path.pathtarget = target;
	path->path.rows = clamp_row_est(
		input->rows * clauselist_selectivity(root, having, 0, JOIN_INNER, NULL));
	path->path.total_cost += input->rows * (cpu_operator_cost + target->cost.per_tuple);
	path->custom_private = list_make2(originals, having);
	return &path->path;
}

void
ms_finish_init(void)
{
	RegisterCustomScanMethods(&scan_methods);
}
