/*
 * whole.c
 *		An UPDATE, DELETE or TRUNCATE that the shards carry out by themselves.
 *
 * The plan is the scan that would have found the rows, with the new values as
 * its outputs.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/appendinfo.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/rel.h"

#include "fdw/modify/lock.h"
#include "fdw/modify/modify.h"
#include "fdw/modify/value.h"
#include "fdw/scan/scan.h"
#include "fdw/setup/live.h"
#include "pushdown/planner.h"

#define UTF8MB4_MAX_BYTES 4

static bool
holds_any_text(const ColumnType *type)
{
	return type->remote.kind == REMOTE_TEXT && !type->remote.fixed_width &&
		   strcmp(type->charset, "utf8mb4") == 0;
}

/* The operand of a cast to numeric(p,s) or varchar(n) that storing would repeat. */
static Expr *
under_column_cast(Expr *expr, const LogicalColumn *column, const ColumnType *type)
{
	const RemoteType *remote = &type->remote;
	int32 limit = column->typmod - VARHDRSZ;
	List *args;
	const char *name = IsA(expr, FuncExpr) ? ms_builtin_call(expr, &args) : NULL;

	if (name == NULL || column->typmod < 0 ||
		exprTypmod((Node *) expr) != column->typmod)
		return NULL;
	if (strcmp(name, "numeric") == 0 && remote->kind == REMOTE_DECIMAL &&
		limit == (int32) (remote->length << 16 | remote->scale))
		return linitial(args);
	if (strcmp(name, "varchar") == 0 && holds_any_text(type) &&
		!DatumGetBool(lthird_node(Const, args)->constvalue) &&
		remote->length == UTF8MB4_MAX_BYTES * limit)
		return linitial(args);
	return NULL;
}

/* Would MySQL store the value as it is, or else raise an error? */
static bool
is_stored_exactly(const Fragment *value, const ColumnType *type)
{
	const RemoteType *remote = &type->remote;

	/* MariaDB would take NULL for the present time. */
	if (remote->kind == REMOTE_TIMESTAMP && remote->not_null && !value->not_null)
		return false;
	if (value->class == CLASS_BOOL || value->class == CLASS_INTEGER ||
		value->class == CLASS_NUMERIC)
		return (remote->kind == REMOTE_INTEGER || remote->kind == REMOTE_DECIMAL) &&
			   value->scale <= remote->scale;
	if (IS_FLOAT_CLASS(value->class))
		return remote->scale == REMOTE_FREE_SCALE &&
			   remote->kind ==
				   (value->class == CLASS_REAL ? REMOTE_FLOAT : REMOTE_DOUBLE);
	if (value->class == CLASS_TEXT)
		return holds_any_text(type) &&
			   value->size * UTF8MB4_MAX_BYTES <= remote->length;
	if (IS_MOMENT_CLASS(value->class))
		return !value->ticks && value->scale <= remote->scale &&
			   (remote->kind == REMOTE_DATETIME || remote->kind == REMOTE_TIMESTAMP ||
				(remote->kind == REMOTE_DATE && value->class == CLASS_DATE));
	return false;
}

static const char *
write_computed(Writer *writer, Relation rel, AttrNumber attnum, Expr *expr,
			   const ColumnType *type)
{
	const LogicalColumn *column = &writer->tables[0].table->columns[attnum - 1];
	Expr *uncast = under_column_cast(expr, column, type);
	Fragment *value = ms_write(writer, uncast != NULL ? uncast : expr);

	if (uncast == NULL && !is_stored_exactly(value, type))
		ms_refuse(writer, "MySQL might alter the value of column \"%s\"", column->name);
	if (TupleDescAttr(RelationGetDescr(rel), attnum - 1)->attnotnull &&
		!type->remote.not_null && !value->not_null)
		ms_refuse(writer, "MySQL would allow NULL in column \"%s\"", column->name);
	return ms_sql(writer, value);
}

static const char *
value_refusal(const ShardQuery *query, Relation rel, AttrNumber attnum, Expr *expr)
{
	LogicalTable *table;
	Writer writer;
	int n = 0;

	ms_writer_init(&writer, query);
	writer.planning = true;
	table = writer.tables[0].table;
	do
	{
		const ColumnType *type = ms_column_variant(table, attnum, n);

		/* That is an error only if some row matches. */
		if (IsA(expr, Const) && ((Const *) expr)->constisnull &&
			(type->remote.not_null ||
			 TupleDescAttr(RelationGetDescr(rel), attnum - 1)->attnotnull))
			return "a NOT NULL column is set to NULL";
		if (ms_is_scan_constant((Node *) expr))
			continue;
		writer.variant = 0;
		do
			(void) write_computed(&writer, rel, attnum, expr, type);
		while (writer.refusal == NULL && ++writer.variant < writer.nvariants);
	} while (writer.refusal == NULL &&
			 ++n < list_length(table->columns[attnum - 1].variants));
	return writer.refusal;
}

/* Makes the new values the query's outputs, or says why not. */
static const char *
plan_assignments(PlannerInfo *root, Index varno, Relation rel, ShardQuery *query)
{
	const TupleConstr *constraints = RelationGetDescr(rel)->constr;
	Bitmapset *keys = ms_sharding_keys(ms_routing_get(RelationGetRelid(rel)));
	Bitmapset *overwritten = NULL;
	List *entries;

	if ((constraints != NULL && constraints->num_check > 0) ||
		rel->rd_rel->relispartition)
		return "new rows have constraints to meet";
	if (root->multiexpr_params != NIL)
		return "a subquery sets several columns";

	get_translated_update_targetlist(root, varno, &entries, &query->assigned);
	foreach_int(attnum, query->assigned)
	{
		Expr *expr =
			list_nth_node(TargetEntry, entries, foreach_current_index(attnum))->expr;
		const char *refusal = value_refusal(query, rel, (AttrNumber) attnum, expr);
		Bitmapset *used = NULL;

		pull_varattnos((Node *) expr, varno, &used);
		if (bms_is_member(attnum, keys))
			return "a sharding key is set";
		if (bms_overlap(used, overwritten))
			return "MySQL would compute one new value from another";
		if (refusal != NULL)
			return refusal;
		overwritten =
			bms_add_member(overwritten, attnum - FirstLowInvalidHeapAttributeNumber);
		query->outputs = lappend(query->outputs, expr);
	}
	return NULL;
}

static ForeignScan *
find_scan(const ModifyTable *plan, Index varno, int subplan)
{
	Plan *source = outerPlan(plan);

	if (IsA(source, Append) && subplan < list_length(((Append *) source)->appendplans))
		source = list_nth(((Append *) source)->appendplans, subplan);
	if (!IsA(source, ForeignScan) || ((Scan *) source)->scanrelid != varno ||
		source->qual != NIL)
		return NULL;
	return (ForeignScan *) source;
}

static bool
plan_whole(PlannerInfo *root, ModifyTable *plan, Index varno, int subplan)
{
	ForeignScan *scan = find_scan(plan, varno, subplan);
	const char *refusal = plan->returningLists != NIL ? "rows are returned" : NULL;
	ShardQuery *query;
	ShardRel *rel;

	if (scan == NULL ||
		(plan->operation != CMD_UPDATE && plan->operation != CMD_DELETE))
		return false;
	rel = ms_shard_rel(find_base_rel(root, (int) varno));
	query = ms_query_copy(rel->query);
	query->outputs = NIL;
	query->nreturned = 0;
	query->counts_rows = plan->canSetTag;

	/* mirror.c must learn which rows change. */
	if (ms_routing_get(planner_rt_fetch(varno, root)->relid)->move != NULL)
		refusal = WHILE_MOVING;
	if (refusal == NULL && plan->operation == CMD_UPDATE)
	{
		Relation relation = table_open(planner_rt_fetch(varno, root)->relid, NoLock);

		refusal = plan_assignments(root, varno, relation, query);
		table_close(relation, NoLock);
	}
	if (refusal != NULL)
	{
		query = ms_query_unpack(scan->fdw_private);
		ms_note(rel, plan->operation == CMD_UPDATE ? "update" : "delete", refusal);
		query->notes = rel->notes;
	}
	else
	{
		scan->fdw_exprs = ms_query_extract_parameters(query);
		scan->operation = plan->operation;
		scan->resultRelation = varno;
	}
	scan->fdw_private = ms_query_pack(query);
	return refusal == NULL;
}

static void
append_assignments(StringInfo sql, Fanout *fanout, Relation rel, int shard)
{
	Writer *writer = &fanout->writer;
	LogicalTable *table = writer->tables[0].table;

	foreach_int(attnum, fanout->query->assigned)
	{
		Expr *expr = list_nth(fanout->query->outputs, foreach_current_index(attnum));
		const Const *constant = IsA(expr, Const) ? (Const *) expr : NULL;

		appendStringInfo(sql,
						 "%s %s = ", foreach_current_index(attnum) == 0 ? " SET" : ",",
						 table->columns[attnum - 1].quoted);
		if (constant == NULL && !IsA(expr, Param))
			appendStringInfoString(
				sql, write_computed(writer, rel, (AttrNumber) attnum, expr,
									ms_column_type(table, shard, (AttrNumber) attnum)));
		else if (constant != NULL && ms_layout(table, shard) != NULL)
		{
			if (constant->constisnull)
				ms_check_not_null(rel, (AttrNumber) attnum);
			ms_append_value(sql, table, shard, (AttrNumber) attnum,
							constant->constvalue, constant->constisnull);
		}
		else
		{
			/* EXPLAIN opens no shard, and may lack a value. */
			const char *shown = ms_write(writer, expr)->sql;

			appendStringInfoString(sql, shown != NULL ? shown : "?");
		}
	}
}

static Bitmapset *
shards_to_change(const Fanout *fanout)
{
	Bitmapset *shards = NULL;

	foreach_ptr(Unit, unit, fanout->units)
		shards = bms_join(shards, ms_copies(fanout->writer.tables[0].table->routing,
											bms_singleton_member(unit->shards[0])));
	return shards;
}

List *
ms_write_whole(Fanout *fanout, CmdType command)
{
	const LogicalTable *table = fanout->writer.tables[0].table;
	Relation rel = table_open(table->routing->relid, NoLock);
	const Bitmapset *shards = shards_to_change(fanout);
	List *statements = NIL;
	StringInfoData rest;

	fanout->writer.strict = true;
	initStringInfo(&rest);
	foreach_member(shard, shards)
	{
		Statement *statement = palloc0(sizeof(Statement));
		Unit *unit = palloc0(offsetof(Unit, shards) + sizeof(Bitmapset *));
		Select *select = palloc0(sizeof(Select));
		const char *filter;

		resetStringInfo(&rest);
		fanout->writer.tables[0].shard = shard;
		append_assignments(&rest, fanout, rel, shard);
		filter = ms_shard_filter(fanout, shard);
		if (fanout->query->conditions != NIL)
			appendStringInfo(&rest, " WHERE %s", filter);

		unit->driver = &table->routing->shards[shard];
		unit->shards[0] = bms_make_singleton(shard);
		statement->unit = unit;
		statement->select = select;
		statement->sql =
			psprintf("%s %s%s", command == CMD_UPDATE ? "UPDATE" : "DELETE FROM",
					 ms_shard_sql(table, shard), rest.data);
		select->sql = statement->sql + strlen(statement->sql) - rest.len;
		statements = lappend(statements, statement);
	}
	table_close(rel, NoLock);
	return statements;
}

static TupleTableSlot *
run_whole(ForeignScanState *node)
{
	ShardScan *scan = node->fdw_state;
	MemoryContext caller = MemoryContextSwitchTo(scan->run_memory);
	Fanout *fanout = ms_fanout_create(scan->session, ms_bind_parameters(scan));
	Outbox *outbox = ms_outbox_create(scan->session, fanout->writer.tables[0].table);
	Bitmapset *shards = shards_to_change(fanout);

	ms_prepare_locking(fanout, shards);
	scan->totals.statements =
		ms_write_whole(fanout, ((ForeignScan *) node->ss.ps.plan)->operation);
	foreach_ptr(Statement, statement, scan->totals.statements)
		ms_outbox_add_statement(
			outbox, bms_singleton_member(statement->unit->shards[0]), statement->sql);
	ms_outbox_flush(outbox);

	scan->totals.shards = shards;
	scan->totals.rows = outbox->affected;
	scan->totals.round_trips = shards != NULL;
	if (scan->query->counts_rows)
		node->ss.ps.state->es_processed += outbox->affected;
	if (node->ss.ps.instrument != NULL)
		node->ss.ps.instrument->tuplecount += (double) outbox->affected;
	MemoryContextSwitchTo(caller);
	return ExecClearTuple(node->ss.ss_ScanTupleSlot);
}

/* MySQL's own TRUNCATE would commit. */
static void
truncate_tables(List *relations, DropBehavior behavior, bool restart_sequences)
{
	foreach_ptr(RelationData, rel, relations)
	{
		const Routing *routing = ms_routing_get(RelationGetRelid(rel));
		RemoteSession *session = ms_session_open(routing->server, GetUserId(), NULL);
		LogicalTable *table =
			ms_logical_table(ms_routing_refresh(routing, session, 0, NIL));
		Bitmapset *shards = bms_add_range(NULL, 0, table->routing->nshards - 1);
		Outbox *outbox = ms_outbox_create(session, table);

		ms_check_updatable(routing->relid);
		ms_refuse_draft(routing);
		if (routing->move != NULL)
			ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
					errmsg("cannot truncate \"%s\" while it is being resharded",
						   RelationGetRelationName(rel)),
					errhint("Use DELETE."));
		ms_open_shards(session, table, shards);
		if (behavior != DROP_CASCADE)
			(void) ms_check_no_cascade(session, table, shards, "truncate");
		foreach_member(shard, shards)
			ms_outbox_add_statement(
				outbox, shard, psprintf("DELETE FROM %s", ms_shard_sql(table, shard)));
		ms_outbox_flush(outbox);
		ms_session_close(session);
	}
}

void
ms_add_whole_callbacks(FdwRoutine *routine)
{
	routine->PlanDirectModify = plan_whole;
	routine->BeginDirectModify = ms_begin_scan;
	routine->IterateDirectModify = run_whole;
	routine->EndDirectModify = ms_end_scan;
	routine->ExplainDirectModify = ms_explain_scan;
	routine->ExecForeignTruncate = truncate_tables;
}
