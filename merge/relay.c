/*
 * relay.c
 *		What our plan nodes share: each has one input, and passes its rows on.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"

#include "fdw/compat.h"
#include "merge/relay.h"

CustomPath *
ms_relay_path(Path *input, const CustomPathMethods *methods)
{
	CustomPath *path = makeNode(CustomPath);

	path->path = *input;
	path->path.type = T_CustomPath;
	path->path.pathtype = T_CustomScan;
	path->path.parallel_aware = path->path.parallel_safe = false;
	path->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	path->custom_paths = list_make1(input);
	path->methods = methods;
	return path;
}

CustomScan *
ms_relay_plan(const CustomPath *path, List *tlist, List *columns, List *inputs,
			  const CustomScanMethods *methods)
{
	CustomScan *plan = makeNode(CustomScan);

	foreach_ptr(Expr, column, columns)
		plan->custom_scan_tlist =
			lappend(plan->custom_scan_tlist,
					makeTargetEntry(copyObject(column),
									(AttrNumber) (foreach_current_index(column) + 1),
									NULL, false));
	plan->scan.plan.targetlist = tlist;
	plan->flags = path->flags;
	plan->custom_plans = inputs;
	plan->methods = methods;
	return plan;
}

void
ms_relay_begin(CustomScanState *node, EState *estate, int eflags)
{
	CustomScan *plan = (CustomScan *) node->ss.ps.plan;

	node->custom_ps =
		list_make1(ExecInitNode(linitial(plan->custom_plans), estate, eflags));
}

void
ms_relay_end(CustomScanState *node)
{
	ExecEndNode(linitial(node->custom_ps));
}

void
ms_relay_rescan(CustomScanState *node)
{
	PlanState *input = linitial(node->custom_ps);

	if (node->ss.ps.chgParam != NULL)
		UpdateChangedParamSet(input, node->ss.ps.chgParam);
	if (input->chgParam == NULL)
		ExecReScan(input);
}

/* Not ExecScan(), which in an EvalPlanQual recheck would take this for a table. */
TupleTableSlot *
ms_relay_row(CustomScanState *node, TupleTableSlot *(*next)(CustomScanState *node))
{
	PlanState *state = &node->ss.ps;
	ExprContext *context = state->ps_ExprContext;

	for (;;)
	{
		CHECK_FOR_INTERRUPTS();
		ResetExprContext(context);
		context->ecxt_scantuple = next(node);
		if (TupIsNull(context->ecxt_scantuple))
			return NULL;
		if (ExecQual(state->qual, context))
			return state->ps_ProjInfo != NULL ? ExecProject(state->ps_ProjInfo) :
												context->ecxt_scantuple;
		InstrCountFiltered1(node, 1);
	}
}
