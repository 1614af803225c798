/*
 * replan.c
 *		Answers a scan's query by a new plan, when the shards have overtaken its own.
 *
 * A column that was altered on MySQL may no longer allow what the plan pushes
 * down, and that shows only when the scan runs.  The ShardQuery is then put to
 * the planner as a query of its own.  The planner knows the new type, and keeps
 * local what it must; and groups over the whole table serve as well as those of
 * each shard.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_class.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parse_clause.h"
#include "utils/lsyscache.h"
#include "utils/plancache.h"
#include "utils/typcache.h"

#include "fdw/compat.h"
#include "fdw/scan/replan.h"

static RangeTblEntry *
add_entry(Query *parse, RTEKind kind)
{
	RangeTblEntry *entry = makeNode(RangeTblEntry);

	entry->rtekind = kind;
	entry->eref = makeAlias("unnamed", NIL);
	parse->rtable = lappend(parse->rtable, entry);
	return entry;
}

/* The tables keep their positions, since the Vars name those. */
static void
add_table(Query *parse, const ShardQuery *query, const QueryTable *table)
{
	RangeTblEntry *entry;
	RelationPermissions *permissions;

	while (list_length(parse->rtable) < table->varno)
		add_entry(parse, RTE_RESULT);

	entry = list_nth(parse->rtable, (int) table->varno - 1);
	entry->rtekind = RTE_RELATION;
	entry->relid = table->relid;
	entry->relkind = RELKIND_FOREIGN_TABLE;
	entry->rellockmode = AccessShareLock;
	entry->eref = makeAlias(get_rel_name(table->relid), NIL);

	permissions = ms_add_permissions(parse, entry);
	permissions->requiredPerms = ACL_SELECT;
	permissions->checkAsUser = query->userid;
	foreach_member(attnum, ms_query_columns(query, table->varno))
		permissions->selectedCols = bms_add_member(
			permissions->selectedCols, attnum - FirstLowInvalidHeapAttributeNumber);
}

static bool
has_table(const Node *from, int varno)
{
	if (IsA(from, RangeTblRef))
		return ((const RangeTblRef *) from)->rtindex == varno;
	return has_table(((const JoinExpr *) from)->larg, varno) ||
		   has_table(((const JoinExpr *) from)->rarg, varno);
}

/* The outer joins in a join tree that can make a table's columns NULL. */
static Relids
nulling_joins(Node *from, int varno)
{
	const JoinExpr *join = (JoinExpr *) from;
	Relids joins;

	if (IsA(from, RangeTblRef))
		return NULL;
	joins =
		bms_join(nulling_joins(join->larg, varno), nulling_joins(join->rarg, varno));
	if (join->jointype == JOIN_LEFT && has_table(join->rarg, varno))
		joins = bms_add_member(joins, join->rtindex);
	return joins;
}

/* Marks the columns as the parser would, for an expression above these join trees. */
static void
mark_nullable(Node *expr, List *below)
{
	foreach_node(Var, column, pull_var_clause(expr, PVC_RECURSE_AGGREGATES))
	{
		Relids joins = NULL;

		foreach_ptr(Node, from, below)
			joins = bms_join(joins, nulling_joins(from, column->varno));
		ms_set_nulling_joins(column, joins);
	}
}

/* Puts the joins in the parser's form. */
static void
restate_joins(Query *parse, Node *from)
{
	JoinExpr *join = (JoinExpr *) from;

	if (IsA(from, RangeTblRef))
		return;
	restate_joins(parse, join->larg);
	restate_joins(parse, join->rarg);
	join->quals = (Node *) make_ands_explicit((List *) join->quals);
	mark_nullable(join->quals, list_make2(join->larg, join->rarg));
	if (join->jointype == JOIN_LEFT)
	{
		add_entry(parse, RTE_JOIN)->jointype = JOIN_LEFT;
		join->rtindex = list_length(parse->rtable);
	}
}

/* NULL if the type cannot be compared. */
static SortGroupClause *
clause_for(Query *parse, int output, bool descending, bool nulls_first)
{
	TargetEntry *entry = list_nth(parse->targetList, output);
	TypeCacheEntry *type =
		lookup_type_cache(exprType((Node *) entry->expr),
						  TYPECACHE_EQ_OPR | TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	SortGroupClause *clause = makeNode(SortGroupClause);

	clause->tleSortGroupRef = assignSortGroupRef(entry, parse->targetList);
	clause->eqop = type->eq_opr;
	clause->sortop = descending ? type->gt_opr : type->lt_opr;
	clause->nulls_first = nulls_first;
	ms_set_reverse_sort(clause, descending);
	if (!OidIsValid(clause->eqop) || !OidIsValid(clause->sortop))
		return NULL;
	clause->hashable = op_hashjoinable(clause->eqop, exprType((Node *) entry->expr));
	return clause;
}

static Query *
restate(const ShardQuery *query, int64 limit)
{
	Query *parse = makeNode(Query);
	Node *from = copyObject(query->from);

	parse->commandType = CMD_SELECT;
	foreach_ptr(QueryTable, table, query->tables)
		add_table(parse, query, table);
	restate_joins(parse, from);
	parse->jointree = makeFromExpr(
		list_make1(from), (Node *) make_ands_explicit(copyObject(query->conditions)));

	foreach_ptr(Expr, output, copyObject(query->outputs))
	{
		Node *node = (Node *) output;
		int n = foreach_current_index(output);

		/* The shards group and order text by its bytes. */
		if (OidIsValid(exprCollation(node)))
			node = (Node *) makeRelabelType(output, exprType(node), exprTypmod(node),
											C_COLLATION_OID, COERCE_IMPLICIT_CAST);
		parse->targetList =
			lappend(parse->targetList,
					makeTargetEntry((Expr *) node, (AttrNumber) (n + 1), NULL, false));
		if (contain_agg_clause(node))
			parse->hasAggs = true;
		else if (query->grouped)
			parse->groupClause =
				lappend(parse->groupClause, clause_for(parse, n, false, false));
	}
	foreach_ptr(SortKey, key, query->order)
		parse->sortClause =
			lappend(parse->sortClause,
					clause_for(parse, key->output, key->descending, key->nulls_first));
	if (list_member_ptr(parse->groupClause, NULL))
		return NULL;

	if (query->having != NIL)
	{
		parse->havingQual = (Node *) make_ands_explicit(copyObject(query->having));
		parse->hasAggs = true;
	}
	mark_nullable((Node *) list_make3(parse->targetList, parse->jointree->quals,
									  parse->havingQual),
				  list_make1(from));

	if (query->skips_offset)
	{
		parse->limitCount = (Node *) copyObject(query->limit);
		parse->limitOffset = (Node *) copyObject(query->offset);
	}
	else if (limit >= 0)
		parse->limitCount =
			(Node *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64),
							   Int64GetDatum(limit), false, FLOAT8PASSBYVAL);
	return parse;
}

QueryDesc *
ms_replan(const ShardQuery *query, int64 limit, Snapshot snapshot)
{
	Query *parse = restate(query, limit);
	QueryDesc *replanned;

	if (parse == NULL)
		return NULL;
	ResetPlanCache();
	replanned = CreateQueryDesc(planner(parse, "", 0, NULL), "", snapshot,
								InvalidSnapshot, None_Receiver, NULL, NULL, 0);
	standard_ExecutorStart(replanned, EXEC_FLAG_SKIP_TRIGGERS);
	return replanned;
}

TupleTableSlot *
ms_replanned_row(QueryDesc *replanned)
{
	MemoryContext outer = MemoryContextSwitchTo(replanned->estate->es_query_cxt);
	TupleTableSlot *row = ExecProcNode(replanned->planstate);

	MemoryContextSwitchTo(outer);
	if (TupIsNull(row))
		return NULL;
	slot_getallattrs(row);
	return row;
}

void
ms_replan_end(QueryDesc *replanned)
{
	standard_ExecutorFinish(replanned);
	standard_ExecutorEnd(replanned);
	FreeQueryDesc(replanned);
}
