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
#include "nodes/extensible.h"
#include "nodes/makefuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"

#include "fdw/compat.h"
#include "merge/finish.h"

#define NODE_NAME "Finish Groups"

static void
begin_finish(CustomScanState *node, EState *estate, int eflags)
{
	CustomScan *plan = (CustomScan *) node->ss.ps.plan;

	node->custom_ps =
		list_make1(ExecInitNode(linitial(plan->custom_plans), estate, eflags));
}

/* An Agg's slot is virtual, as the scan's own would be. */
static TupleTableSlot *
next_group(ScanState *node)
{
	return ExecProcNode(linitial(((CustomScanState *) node)->custom_ps));
}

static bool
recheck_group(ScanState *node, TupleTableSlot *slot)
{
	return true;
}

static TupleTableSlot *
exec_finish(CustomScanState *node)
{
	return ExecScan(&node->ss, next_group, recheck_group);
}

static void
end_finish(CustomScanState *node)
{
	ExecEndNode(linitial(node->custom_ps));
}

static void
rescan_finish(CustomScanState *node)
{
	PlanState *input = linitial(node->custom_ps);

	if (node->ss.ps.chgParam != NULL)
		UpdateChangedParamSet(input, node->ss.ps.chgParam);
	if (input->chgParam == NULL)
		ExecReScan(input);
}

static const CustomExecMethods exec_methods = {.CustomName = NODE_NAME,
											   .BeginCustomScan = begin_finish,
											   .ExecCustomScan = exec_finish,
											   .EndCustomScan = end_finish,
											   .ReScanCustomScan = rescan_finish};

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
	CustomScan *plan = makeNode(CustomScan);

	foreach_ptr(Expr, original, (List *) linitial(path->custom_private))
		plan->custom_scan_tlist =
			lappend(plan->custom_scan_tlist,
					makeTargetEntry(copyObject(original),
									(AttrNumber) (foreach_current_index(original) + 1),
									NULL, false));
	plan->scan.plan.targetlist = tlist;
	plan->scan.plan.qual = lsecond(path->custom_private);
	plan->flags = path->flags;
	plan->custom_plans = inputs;
	plan->methods = &scan_methods;
	return &plan->scan.plan;
}

static const CustomPathMethods path_methods = {.CustomName = NODE_NAME,
											   .PlanCustomPath = plan_finish};

Path *
ms_finish_path(PlannerInfo *root, RelOptInfo *rel, Path *input, List *originals,
			   List *having, PathTarget *target)
{
	CustomPath *path = makeNode(CustomPath);

	path->path = *input;
	path->path.type = T_CustomPath;
	path->path.pathtype = T_CustomScan;
	path->path.parent = rel;
	path->path.pathtarget = target;
	path->path.parallel_safe = false;
	path->path.rows = clamp_row_est(
		input->rows * clauselist_selectivity(root, having, 0, JOIN_INNER, NULL));
	path->path.total_cost += input->rows * (cpu_operator_cost + target->cost.per_tuple);
	path->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	path->custom_paths = list_make1(input);
	path->custom_private = list_make2(originals, having);
	path->methods = &path_methods;
	return &path->path;
}

void
ms_finish_init(void)
{
	RegisterCustomScanMethods(&scan_methods);
}
