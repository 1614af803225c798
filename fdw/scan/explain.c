/*
 * explain.c
 *		What EXPLAIN shows for a Foreign Scan.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "fdw/modify/lock.h"
#include "fdw/scan/scan.h"
#include "pushdown/planner.h"

/* A fleet can have thousands of shards. */
#define MAX_SHARDS_SHOWN 64
#define MAX_STATEMENTS_SHOWN 16

static bool
needs_execution(Node *node, void *es)
{
	if (node != NULL && IsA(node, Param))
		return ((Param *) node)->paramkind != PARAM_EXTERN ||
			   ms_explains_generic_plan((ExplainState *) es);
	return node != NULL && expression_tree_walker(node, needs_execution, es);
}

/* What a run would send, as far as that can be known without one. */
static Fanout *
rehearse(ShardScan *scan, ExplainState *es, bool *prunes_later)
{
	CmdType command = ((ForeignScan *) scan->node->ss.ps.plan)->operation;
	List *values = NIL;
	ShardQuery *query;
	Fanout *fanout;

	foreach_ptr(ExprState, parameter, scan->parameters)
		values = lappend(values, needs_execution((Node *) parameter->expr, es) ?
									 NULL :
									 ms_parameter_value(scan, parameter));
	query = ms_query_bind(scan->query, values);
	*prunes_later =
		needs_execution((Node *) ((QueryTable *) linitial(query->tables))->filters, es);

	/* A parameter stands in for the keys of a join. */
	foreach_node(ScalarArrayOpExpr, test, query->key_tests)
	{
		const QueryTable *driver = linitial(query->tables);
		Param *keys = makeNode(Param);

		keys->paramtype = exprType(lsecond(test->args));
		lsecond(test->args) = keys;
		query->conditions = lappend(query->conditions, test);
		*prunes_later |= ms_pruning_filters(ms_routing_get(driver->relid),
											driver->varno, list_make1(test)) != NIL;
	}

	fanout = ms_fanout_create(scan->session, query);
	if (command != CMD_SELECT)
		fanout->statements = ms_write_whole(fanout, command);
	else if (es->verbose)
		fanout->statements =
			ms_searches_for_page(fanout) ?
				ms_rehearse_search(scan, fanout) :
				ms_fanout_write(fanout, fanout->units, ms_rows_wanted(query));
	return fanout;
}

static const char *
merge_method(const ShardQuery *query)
{
	if (query->order != NIL)
		return "priority queue";
	return query->limit != NULL ? "append until the limit is reached" : "append";
}

static const char *
offset_method(const ShardQuery *query, bool searches, const ExplainState *es)
{
	if (searches)
		return "found by keys and counts";
	return es->analyze || IsA(query->offset, Const) ?
			   "rows are discarded" :
			   "found by keys and counts if deep";
}

static void
explain_shards(const Routing *routing, const Bitmapset *shards, bool prunes_later,
			   ExplainState *es)
{
	List *names = NIL;

	if (es->format == EXPLAIN_FORMAT_TEXT)
		ExplainPropertyText(
			"Shards",
			psprintf(prunes_later ? "up to %d of %d, pruned at run time" : "%d of %d",
					 bms_num_members(shards), routing->nshards),
			es);
	else
	{
		ExplainPropertyInteger("Shards Read", NULL, bms_num_members(shards), es);
		ExplainPropertyInteger("Shards Total", NULL, routing->nshards, es);
		ExplainPropertyBool("Pruned At Run Time", prunes_later, es);
	}

	foreach_member(shard, shards)
	{
		if (list_length(names) == MAX_SHARDS_SHOWN)
		{
			names = lappend(names, "...");
			break;
		}
		names = lappend(names, psprintf("%s.%s", routing->shards[shard].db->dbname,
										routing->shards[shard].table_name));
	}
	if (es->verbose && names != NIL)
		ExplainPropertyList("Shard Tables", names, es);
}

/* Text gets a line for each item, since items can hold commas. */
static void
explain_each(const char *label, List *items, ExplainState *es)
{
	if (es->format != EXPLAIN_FORMAT_TEXT && items != NIL)
		ExplainPropertyList(label, items, es);
	else
	{
		foreach_ptr(char, item, items)
			ExplainPropertyText(label, item, es);
	}
}

/* Of the statements that differ only in their tables' names, the first. */
static void
explain_statements(List *statements, ExplainState *es)
{
	List *shown = NIL;
	List *texts = NIL;

	foreach_ptr(Statement, statement, statements)
	{
		String *select = makeString(unconstify(char *, statement->select->sql));

		if (list_member(shown, select))
			continue;
		if (list_length(shown) == MAX_STATEMENTS_SHOWN)
		{
			texts = lappend(texts, "...");
			break;
		}
		shown = lappend(shown, select);
		texts = lappend(texts, pg_any_to_server(statement->sql,
												(int) strlen(statement->sql), PG_UTF8));
	}
	explain_each("Remote SQL", texts, es);
}

static void
explain_totals(const ScanTotals *totals, ExplainState *es)
{
	if (totals->too_many_keys)
		ExplainPropertyText("Keys Sent", "none, as they were too many", es);
	else if (totals->keys > 0)
		ExplainPropertyUInteger("Keys Sent", NULL, totals->keys, es);
	ExplainPropertyUInteger("Remote Batches", NULL, totals->round_trips, es);
	ExplainPropertyUInteger("Remote Rows", NULL, totals->rows, es);
	ExplainPropertyUInteger("Remote Bytes", NULL, totals->bytes, es);
	if (es->timing && totals->slowest != NULL)
	{
		ExplainPropertyFloat("Remote Time", "ms", totals->elapsed_ms, 3, es);
		ExplainPropertyText("Slowest Shard", totals->slowest, es);
		ExplainPropertyFloat("Slowest Shard Time", "ms", totals->slowest_ms, 3, es);
	}
}

void
ms_explain_scan(ForeignScanState *node, ExplainState *es)
{
	ShardScan *scan = node->fdw_state;
	const ShardQuery *query = scan->query;
	Bitmapset *shards = NULL;
	bool prunes_later = false;
	bool searches = scan->totals.searched;
	List *relations = NIL;
	List *notes = NIL;
	List *statements;

	if (es->analyze)
	{
		ms_finish_batch(scan);
		shards = scan->totals.shards;
		statements = scan->totals.statements;
	}
	else
	{
		Fanout *fanout = rehearse(scan, es, &prunes_later);

		foreach_ptr(Unit, unit, fanout->units)
			shards = bms_add_members(shards, unit->shards[0]);
		statements = fanout->statements;
		foreach_ptr(Statement, statement, statements)
			shards = bms_add_members(shards, statement->unit->shards[0]);
		searches = ms_searches_for_page(fanout);
	}

	foreach_ptr(QueryTable, table, query->tables)
		relations = lappend(relations, get_rel_name(table->relid));
	if (((Scan *) node->ss.ps.plan)->scanrelid == 0)
		ExplainPropertyList("Relations", relations, es);
	explain_shards(ms_routing_get(((QueryTable *) linitial(query->tables))->relid),
				   shards, prunes_later, es);
	if (((ForeignScan *) node->ss.ps.plan)->operation == CMD_SELECT)
		ExplainPropertyText("Merge", merge_method(query), es);
	if (query->skips_offset)
		ExplainPropertyText("Offset", offset_method(query, searches, es), es);

	foreach_node(String, note, query->notes)
		notes = lappend(notes, strVal(note));
	explain_each("Kept Local", notes, es);
	if (es->verbose)
		explain_statements(statements, es);
	if (es->analyze)
		explain_totals(&scan->totals, es);
}
