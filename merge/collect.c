/*
 * collect.c
 *		The plan node that reads one side of a join ahead, for its keys.
 *
 * The scan on the other side asks for the keys before it sends anything.  The
 * rows read for that are stored and then given to the join, so the input runs
 * once, and the keys are those of the very rows that are joined.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "executor/executor.h"
#include "lib/qunique.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/sortsupport.h"
#include "utils/tuplestore.h"
#include "utils/typcache.h"

#include "fdw/compat.h"
#include "merge/collect.h"
#include "merge/relay.h"

#define NODE_NAME "Collect Keys"

/* Long keys count as too many sooner. */
#define MAX_KEY_MEMORY (32 * 1024 * 1024)

#define INITIAL_CAPACITY 1024

typedef struct Key
{
	KeyValues collected;
	int capacity;
	ExprState *expr;
	SortSupportData order;
} Key;

typedef struct CollectState
{
	CustomScanState node;
	int limit;
	List *keys;
	MemoryContext key_memory;

	Tuplestorestate *store; /* NULL until the input has been read ahead */
	TupleTableSlot *stored_row;
	bool complete; /* all rows are in the store, and all their keys known */
} CollectState;

static int
compare_values(const void *a, const void *b, void *order)
{
	return ApplySortComparator(*(const Datum *) a, false, *(const Datum *) b, false,
							   order);
}

static void
remove_repeats(Key *key)
{
	KeyValues *collected = &key->collected;

	qsort_interruptible(collected->values, collected->count, sizeof(Datum),
						compare_values, &key->order);
	collected->count = (int) qunique_arg(collected->values, collected->count,
										 sizeof(Datum), compare_values, &key->order);
}

/* Returns false once there are too many. */
static bool
add_value(CollectState *state, Key *key)
{
	KeyValues *collected = &key->collected;
	MemoryContext outer;
	bool isnull;
	Datum value =
		ExecEvalExprSwitchContext(key->expr, state->node.ss.ps.ps_ExprContext, &isnull);

	if (isnull)
		return true;
	if (collected->count == key->capacity)
	{
		remove_repeats(key);
		if (collected->count > state->limit)
			return false;
		key->capacity = Max(key->capacity, 2 * collected->count);
		collected->values = repalloc(collected->values, key->capacity * sizeof(Datum));
	}

	outer = MemoryContextSwitchTo(state->key_memory);
	collected->values[collected->count++] =
		collected->length == -1 ?
			PointerGetDatum(PG_DETOAST_DATUM_COPY(value)) :
			datumCopy(value, collected->by_value, collected->length);
	MemoryContextSwitchTo(outer);
	return MemoryContextMemAllocated(state->key_memory, false) < MAX_KEY_MEMORY;
}

/* Expressions expect the scan's own, virtual, slot. */
static TupleTableSlot *
as_scan_row(CollectState *state, TupleTableSlot *row)
{
	TupleTableSlot *slot = ExecClearTuple(state->node.ss.ss_ScanTupleSlot);
	int ncolumns = slot->tts_tupleDescriptor->natts;

	if (TupIsNull(row))
		return NULL;
	slot_getallattrs(row);
	memcpy(slot->tts_values, row->tts_values, ncolumns * sizeof(Datum));
	memcpy(slot->tts_isnull, row->tts_isnull, ncolumns * sizeof(bool));
	return ExecStoreVirtualTuple(slot);
}

static bool
read_ahead(CollectState *state)
{
	ExprContext *context = state->node.ss.ps.ps_ExprContext;
	bool few = true;

	state->store = tuplestore_begin_heap(false, false, work_mem);
	while (few && (context->ecxt_scantuple = as_scan_row(
					   state, ExecProcNode(linitial(state->node.custom_ps)))) != NULL)
	{
		tuplestore_puttupleslot(state->store, context->ecxt_scantuple);
		foreach_ptr(Key, key, state->keys)
			few = few && add_value(state, key);
		ResetExprContext(context);
	}
	foreach_ptr(Key, key, state->keys)
		remove_repeats(key);
	return few;
}

static void
ensure_read_ahead(CollectState *state)
{
	MemoryContext outer;

	if (state->store != NULL)
		return;
	outer = MemoryContextSwitchTo(state->node.ss.ps.state->es_query_cxt);
	state->complete = read_ahead(state);
	MemoryContextSwitchTo(outer);
}

List *
ms_collected_keys(EState *estate, int channel)
{
	CollectState *state =
		(CollectState *) DatumGetPointer(estate->es_param_exec_vals[channel].value);
	List *keys = NIL;

	ensure_read_ahead(state);
	foreach_ptr(Key, key, state->keys)
	{
		if (!state->complete || key->collected.count > state->limit)
			return NIL;
		keys = lappend(keys, &key->collected);
	}
	return keys;
}

static TupleTableSlot *
next_row(CustomScanState *node)
{
	CollectState *state = (CollectState *) node;

	ensure_read_ahead(state);
	if (tuplestore_gettupleslot(state->store, true, false, state->stored_row))
		return as_scan_row(state, state->stored_row);
	return state->complete ?
			   NULL :
			   as_scan_row(state, ExecProcNode(linitial(node->custom_ps)));
}

static TupleTableSlot *
exec_collect(CustomScanState *node)
{
	return ms_relay_row(node, next_row);
}

static Key *
make_key(Expr *expr, PlanState *parent)
{
	Key *key = palloc0(sizeof(Key));
	KeyValues *collected = &key->collected;

	collected->type = getBaseType(exprType((Node *) expr));
	get_typlenbyvalalign(collected->type, &collected->length, &collected->by_value,
						 &collected->align);
	key->capacity = INITIAL_CAPACITY;
	collected->values = palloc(key->capacity * sizeof(Datum));
	key->expr = ExecInitExpr(expr, parent);

	/* Any order will do to find the repeats. */
	key->order.ssup_cxt = CurrentMemoryContext;
	key->order.ssup_collation = C_COLLATION_OID;
	PrepareSortSupportFromOrderingOp(
		lookup_type_cache(collected->type, TYPECACHE_LT_OPR)->lt_opr, &key->order);
	return key;
}

static void
begin_collect(CustomScanState *node, EState *estate, int eflags)
{
	CollectState *state = (CollectState *) node;
	CustomScan *plan = (CustomScan *) node->ss.ps.plan;

	ms_relay_begin(node, estate, eflags);
	state->limit = linitial_int(plan->custom_private);
	estate->es_param_exec_vals[lsecond_int(plan->custom_private)].value =
		PointerGetDatum(state);
	state->key_memory = AllocSetContextCreate(
		CurrentMemoryContext, "mysql_shard_fdw keys", ALLOCSET_DEFAULT_SIZES);
	state->stored_row = ExecInitExtraTupleSlot(
		estate, node->ss.ss_ScanTupleSlot->tts_tupleDescriptor, &TTSOpsMinimalTuple);
	foreach_ptr(Expr, expr, plan->custom_exprs)
		state->keys = lappend(state->keys, make_key(expr, &node->ss.ps));
}

static void
forget_rows(CollectState *state)
{
	ExecClearTuple(state->stored_row);
	if (state->store != NULL)
		tuplestore_end(state->store);
	state->store = NULL;
	foreach_ptr(Key, key, state->keys)
		key->collected.count = 0;
	MemoryContextReset(state->key_memory);
}

static void
end_collect(CustomScanState *node)
{
	forget_rows((CollectState *) node);
	ms_relay_end(node);
}

/* A scan may be using the keys, so that the rows are kept wherever they can be. */
static void
rescan_collect(CustomScanState *node)
{
	CollectState *state = (CollectState *) node;

	if (state->store != NULL && state->complete && node->ss.ps.chgParam == NULL)
		tuplestore_rescan(state->store);
	else
	{
		forget_rows(state);
		ms_relay_rescan(node);
	}
}

static const CustomExecMethods exec_methods = {.CustomName = NODE_NAME,
											   .BeginCustomScan = begin_collect,
											   .ExecCustomScan = exec_collect,
											   .EndCustomScan = end_collect,
											   .ReScanCustomScan = rescan_collect};

static Node *
create_state(CustomScan *plan)
{
	CollectState *state =
		(CollectState *) newNode(sizeof(CollectState), T_CustomScanState);

	state->node.methods = &exec_methods;
	return (Node *) state;
}

static const CustomScanMethods scan_methods = {.CustomName = NODE_NAME,
											   .CreateCustomScanState = create_state};

static Plan *
plan_collect(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist,
			 List *clauses, List *inputs)
{
	const Path *input = linitial(path->custom_paths);
	CustomScan *plan =
		ms_relay_plan(path, tlist, input->pathtarget->exprs, inputs, &scan_methods);

	plan->custom_exprs = linitial(path->custom_private);
	plan->custom_private = lsecond(path->custom_private);
	return &plan->scan.plan;
}

static const CustomPathMethods path_methods = {.CustomName = NODE_NAME,
											   .PlanCustomPath = plan_collect};

Path *
ms_collect_path(Path *input, List *keys, int limit, int channel)
{
	CustomPath *path = ms_relay_path(input, &path_methods);

	path->path.total_cost += Min(input->rows, limit) * cpu_operator_cost;
	path->custom_private = list_make2(keys, list_make2_int(limit, channel));
	return &path->path;
}

void
ms_collect_init(void)
{
	RegisterCustomScanMethods(&scan_methods);
}
