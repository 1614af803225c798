/*
 * row.c
 *		Checks a row before it is stored, and reads it back afterwards.
 *
 * PostgreSQL enforces no constraint on a foreign table, yet its planner relies
 * on them; so rows written from here are held to them.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "utils/rel.h"

#include "fdw/convert.h"
#include "fdw/modify/modify.h"
#include "pushdown/write/writer.h"

void
ms_prepare_checks(Modify *modify)
{
	const TupleConstr *constraints =
		RelationGetDescr(modify->relation->ri_RelationDesc)->constr;

	for (int i = 0; constraints != NULL && i < constraints->num_check; i++)
		modify->checks =
			lappend(modify->checks,
					ExecPrepareExpr(ms_enforced_check(modify->relation->ri_RelationDesc,
													  &constraints->check[i]),
									modify->estate));
}

void
ms_check_row(Modify *modify, TupleTableSlot *slot)
{
	Relation rel = modify->relation->ri_RelationDesc;

	foreach_ptr(ExprState, check, modify->checks)
	{
		ExprContext *context = GetPerTupleExprContext(modify->estate);
		const char *name =
			RelationGetDescr(rel)->constr->check[foreach_current_index(check)].ccname;

		context->ecxt_scantuple = slot;
		if (!ExecCheck(check, context))
			ereport(
				ERROR, errcode(ERRCODE_CHECK_VIOLATION),
				errmsg("new row for relation \"%s\" violates check constraint \"%s\"",
					   RelationGetRelationName(rel), name),
				errtableconstraint(rel, name));
	}
	if (rel->rd_rel->relispartition)
		(void) ExecPartitionCheck(modify->relation, slot, modify->estate, true);
}

void
ms_check_not_null(Relation rel, AttrNumber attnum)
{
	Form_pg_attribute column = TupleDescAttr(RelationGetDescr(rel), attnum - 1);

	if (column->attnotnull)
		ereport(ERROR, errcode(ERRCODE_NOT_NULL_VIOLATION),
				errmsg("null value in column \"%s\" of relation \"%s\" violates "
					   "not-null constraint",
					   NameStr(column->attname), RelationGetRelationName(rel)),
				errtablecol(rel, attnum));
}

char *
ms_key_condition(const Layout *layout, char *const *literals)
{
	StringInfoData sql;

	initStringInfo(&sql);
	foreach_ptr(StoredColumn, column, layout->key)
		appendStringInfo(&sql, "%s%s = %s", sql.len > 0 ? " AND " : "", column->quoted,
						 literals[column->position]);
	return sql.data;
}

static char *
select_row(Modify *modify, int shard, char *const *literals, OutputForm *forms)
{
	WriterTable table = {
		.varno = 1, .table = modify->table, .shard = shard, .alias = ""};
	Writer writer = {.ntables = 1, .tables = &table};
	const char *keyword = "SELECT";
	StringInfoData sql;

	initStringInfo(&sql);
	foreach_member(attnum, ms_stored_attnums(modify->table))
	{
		const Var column = {.varno = 1, .varattno = (AttrNumber) attnum};

		appendStringInfo(&sql, "%s %s", keyword,
						 ms_fetch_column(&writer, &column, &forms[attnum - 1]));
		keyword = ",";
	}

	/* A plain read would miss a row that the snapshot lacks. */
	appendStringInfo(&sql, " FROM %s WHERE %s FOR UPDATE",
					 ms_shard_sql(modify->table, shard),
					 ms_key_condition(ms_layout(modify->table, shard), literals));
	return sql.data;
}

static void
read_back(Modify *modify, int shard, char *const *literals, TupleTableSlot *slot)
{
	OutputForm *forms = palloc(modify->table->ncolumns * sizeof(OutputForm));
	uint64 skipped = modify->outbox->skipped;
	RemoteResult *result;
	RemoteBatch *batch = ms_outbox_flush_and_ask(
		modify->outbox, shard, select_row(modify, shard, literals, forms), &result);
	int position = 0;

	if (modify->outbox->skipped == skipped)
	{
		if (!ms_result_next(result))
			ereport(ERROR, errcode(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION),
					errmsg("cannot find the row that was just written to shard %s",
						   ms_shard_name(modify->table, shard)),
					errdetail("MySQL has changed its key."),
					errhint("Leave out RETURNING."));

		ExecClearTuple(slot);
		memset(slot->tts_isnull, true, slot->tts_tupleDescriptor->natts);
		foreach_member(attnum, ms_stored_attnums(modify->table))
			slot->tts_values[attnum - 1] =
				ms_read_value(&modify->readers[attnum - 1], &forms[attnum - 1], result,
							  position++, &slot->tts_isnull[attnum - 1]);
		ExecMaterializeSlot(ExecStoreVirtualTuple(slot));
	}
	ms_batch_close(batch);
}

bool
ms_complete_key(const Layout *layout, char **literals)
{
	foreach_ptr(StoredColumn, column, layout->key)
	{
		if (literals[column->position] == NULL && column->auto_increment)
			literals[column->position] = "LAST_INSERT_ID()";
		if (literals[column->position] == NULL)
			return false;
	}
	return layout->key != NIL;
}

/* Without a key, the row that was sent has to stand for the row that was stored. */
static void
check_all_were_given(const Modify *modify, int shard, char *const *literals)
{
	foreach_ptr(StoredColumn, column, ms_layout(modify->table, shard)->columns)
	{
		if (column->attnum != InvalidAttrNumber && literals[column->position] == NULL)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot return the value that shard %s gives column \"%s\"",
						   ms_shard_name(modify->table, shard), column->name),
					errdetail("There is no key by which to find the row."),
					errhint("Give the column a value, or the table a primary key."));
	}
}

void
ms_return_row(Modify *modify, int shard, char **literals, TupleTableSlot *slot)
{
	if (ms_complete_key(ms_layout(modify->table, shard), literals))
		read_back(modify, shard, literals, slot);
	else
	{
		check_all_were_given(modify, shard, literals);
		ms_outbox_flush(modify->outbox);
	}
}
