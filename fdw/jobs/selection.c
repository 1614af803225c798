/*
 * selection.c
 *		Lets an ordinary statement address the rows that a walk has found.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/namespace.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "fdw/jobs/selection.h"
#include "fdw/jobs/walk.h"

PG_FUNCTION_INFO_V1(ms_is_selected);

typedef struct Selected
{
	Shard shard;
	const char *condition;
} Selected;

/* In TopTransactionContext, as are the routings that they point into. */
static List *selection;
static Oid selected_table;

static void
forget_selection(void *)
{
	selection = NIL;
}

void
ms_select(const LogicalTable *table, List *strides, bool adds)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	MemoryContextCallback *callback = palloc0(sizeof(MemoryContextCallback));

	callback->func = forget_selection;
	MemoryContextRegisterResetCallback(TopTransactionContext, callback);
	if (!adds || selected_table != table->routing->relid)
		selection = NIL;
	selected_table = table->routing->relid;
	foreach_ptr(Stride, stride, strides)
	{
		Selected *selected;

		if (stride->keys == NIL)
			continue;
		selected = palloc(sizeof(Selected));
		selected->shard = table->routing->shards[stride->shard];
		selected->condition =
			ms_keys_condition(ms_layout(table, stride->shard), stride->keys);
		selection = lappend(selection, selected);
	}
	MemoryContextSwitchTo(caller);
}

/* By address, since a live table's shards may have been numbered anew. */
static const char *
condition_for(const Routing *routing, int position)
{
	const Shard *shard = &routing->shards[position];

	foreach_ptr(Selected, selected, routing->relid == selected_table ? selection : NIL)
	{
		if (routing->broadcast ||
			(selected->shard.db->db_index == shard->db->db_index &&
			 strcmp(selected->shard.table_name, shard->table_name) == 0))
			return selected->condition;
	}
	return NULL;
}

bool
ms_is_selection(const Expr *expr)
{
	const FuncExpr *call = (const FuncExpr *) expr;

	return IsA(expr, FuncExpr) && call->funcid >= FirstNormalObjectId &&
		   list_length(call->args) == 1 && IsA(linitial(call->args), Var) &&
		   strcmp(get_func_name(call->funcid), "_is_selected") == 0 &&
		   get_func_namespace(call->funcid) == get_namespace_oid("mysql_shard", false);
}

Fragment *
ms_write_selection(Writer *writer, const FuncExpr *expr)
{
	const WriterTable *table =
		ms_writer_table(writer, linitial_node(Var, expr->args)->varno);
	const char *condition = NULL;

	if (table == NULL || writer->ntables > 1)
		return ms_refuse(writer, "a job addresses its rows by key");
	writer->shard_specific = true;
	if (!writer->planning)
		condition = condition_for(table->table->routing, table->shard);
	return ms_fragment(CLASS_BOOL, condition != NULL ? condition : "FALSE");
}

Bitmapset *
ms_selected_shards(const Routing *routing, Index varno, List *conditions,
				   Bitmapset *shards)
{
	foreach_ptr(FuncExpr, condition, selection != NIL ? conditions : NIL)
	{
		if (!ms_is_selection((Expr *) condition) ||
			linitial_node(Var, condition->args)->varno != varno)
			continue;
		foreach_member(shard, shards)
		{
			if (condition_for(routing, shard) == NULL)
				shards = bms_del_member(shards, shard);
		}
	}
	return shards;
}

Datum
ms_is_selected(PG_FUNCTION_ARGS)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("only the shards can tell which rows a job has selected"));
}
