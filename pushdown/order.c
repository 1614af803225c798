/*
 * order.c
 *		Decides whether the shards can order their rows, and stop early.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/typcache.h"

#include "pushdown/planner.h"

static const char *const unusual_order = "the order is not its type's default";

static const char *
add_sort_key(ShardQuery *query, Expr *expr, bool descending, bool nulls_first)
{
	const char *refusal = ms_refusal(query, USE_ORDER, expr);
	SortKey *key;

	if (refusal != NULL)
		return refusal;

	/* The column is likely to be fetched anyway. */
	while (IsA(expr, RelabelType))
		expr = ((RelabelType *) expr)->arg;
	key = palloc(sizeof(SortKey));
	*key = (SortKey){ms_query_output(query, expr), descending, nulls_first};
	query->order = lappend(query->order, key);
	return NULL;
}

static const char *
add_pathkey(ShardQuery *query, Relids relids, const PathKey *pathkey)
{
	const char *refusal = "it is by a volatile value, or one of another table";

	if (pathkey->pk_eclass->ec_has_volatile)
		return refusal;
	foreach_node(EquivalenceMember, member,
				 ms_eclass_members(pathkey->pk_eclass, relids))
	{
		if (bms_is_empty(member->em_relids) ||
			!bms_is_subset(member->em_relids, relids))
			continue;
		if (pathkey->pk_opfamily !=
			lookup_type_cache(member->em_datatype, TYPECACHE_BTREE_OPFAMILY)->btree_opf)
			return unusual_order;
		refusal = add_sort_key(query, member->em_expr, ms_pathkey_descends(pathkey),
							   pathkey->pk_nulls_first);
		if (refusal == NULL)
			break;
	}
	return refusal;
}

/* The tables that only EXISTS sees, whose columns can yet equal a sort key. */
static Relids
hidden_tables(Node *from, bool hidden)
{
	const JoinExpr *join = (const JoinExpr *) from;

	if (IsA(from, RangeTblRef))
		return hidden ? bms_make_singleton(((RangeTblRef *) from)->rtindex) : NULL;
	return bms_join(hidden_tables(join->larg, hidden),
					hidden_tables(join->rarg, hidden || join->jointype == JOIN_SEMI ||
												  join->jointype == JOIN_ANTI));
}

const char *
ms_order_by_pathkeys(ShardQuery *query, Relids relids, List *pathkeys)
{
	Relids visible = bms_difference(relids, hidden_tables(query->from, false));
	const char *refusal = NULL;

	for (int i = 0; i < list_length(pathkeys) && refusal == NULL; i++)
		refusal = add_pathkey(query, visible, list_nth(pathkeys, i));
	return refusal;
}

const char *
ms_order_by_clauses(ShardQuery *query, List *clauses, List *tlist)
{
	foreach_node(SortGroupClause, clause, clauses)
	{
		Expr *expr = (Expr *) get_sortgroupclause_expr(clause, tlist);
		TypeCacheEntry *type = lookup_type_cache(exprType((Node *) expr),
												 TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
		const char *refusal;

		if (ms_is_scan_constant((Node *) expr))
			continue;
		if (clause->sortop != type->lt_opr && clause->sortop != type->gt_opr)
			return unusual_order;
		refusal = add_sort_key(query, expr, clause->sortop == type->gt_opr,
							   clause->nulls_first);
		if (refusal != NULL)
			return refusal;
	}
	return NULL;
}

/* Does the query return the rows of its one subquery, as they come? */
static bool
passes_rows_on(const Query *parse)
{
	return parse->commandType == CMD_SELECT &&
		   list_length(parse->jointree->fromlist) == 1 &&
		   IsA(linitial(parse->jointree->fromlist), RangeTblRef) &&
		   parse->jointree->quals == NULL && !parse->hasSubLinks &&
		   parse->cteList == NIL && parse->setOperations == NULL && !parse->hasAggs &&
		   parse->groupClause == NIL && parse->groupingSets == NIL &&
		   parse->havingQual == NULL && !parse->hasWindowFuncs &&
		   !parse->hasTargetSRFs && parse->distinctClause == NIL &&
		   parse->sortClause == NIL && parse->rowMarks == NIL;
}

/* A view or subquery with an ORDER BY is planned apart from the LIMIT around it. */
void
ms_push_outer_limit(PlannerInfo *root, ShardQuery *query)
{
	const Query *parse = root->parse;
	const Query *outer = root->parent_root != NULL ? root->parent_root->parse : NULL;
	const RelOptInfo *only;

	if (query->hides_rows || outer == NULL || outer->limitCount == NULL ||
		outer->limitOption == LIMIT_OPTION_WITH_TIES || !passes_rows_on(outer) ||
		root->parent_root->simple_rel_array == NULL || parse->limitOffset != NULL ||
		parse->hasWindowFuncs || parse->hasTargetSRFs || parse->rowMarks != NIL ||
		!IsA(outer->limitCount, Const) ||
		(outer->limitOffset != NULL && !IsA(outer->limitOffset, Const)))
		return;

	/* It may be a UNION ALL, or have the filter of a security policy. */
	only =
		find_base_rel(root->parent_root,
					  linitial_node(RangeTblRef, outer->jointree->fromlist)->rtindex);
	if (only->rtekind == RTE_SUBQUERY && only->baserestrictinfo == NIL &&
		root->parent_root->append_rel_list == NIL && !root->parent_root->hasHavingQual)
	{
		query->limit = (Expr *) outer->limitCount;
		query->offset = (Expr *) outer->limitOffset;
	}
}

/*
 * For a query whose rows, in their order, are those that the LIMIT counts.  The
 * Limit node stays, to cut the page from the merged rows.
 */
const char *
ms_push_limit(PlannerInfo *root, ShardQuery *query)
{
	const Query *parse = root->parse;

	if (query->hides_rows)
		return WHILE_MOVING;
	if (parse->limitOption == LIMIT_OPTION_WITH_TIES)
		return "it is WITH TIES";
	if (parse->hasWindowFuncs || parse->hasTargetSRFs)
		return "a window or set-returning function comes first";
	if (parse->rowMarks != NIL && parse->limitOffset != NULL)
		return "rows are locked";
	if (!ms_is_scan_constant(parse->limitCount) ||
		(parse->limitOffset != NULL && !ms_is_scan_constant(parse->limitOffset)))
		return "it is volatile";

	query->limit = (Expr *) parse->limitCount;
	query->offset = (Expr *) parse->limitOffset;
	return NULL;
}
