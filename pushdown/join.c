/*
 * join.c
 *		Plans joins that the shards can do, because matching rows lie together.
 *
 * A join's first table drives it: there is a statement for each of its shards.
 * Every other table is placed by an equality with a table before it, which the
 * rules show to mean the same shard, or at least the same database.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/restrictinfo.h"

#include "pushdown/planner.h"

/* MySQL's own limit. */
#define MAX_JOINED_TABLES 61

/* Without an index MariaDB compares every pair; this many per shard take a second. */
#define MAX_COMPARED_PAIRS 1e7

/* The plain column that an expression is, or NULL. */
static const Var *
as_column(Node *node)
{
	while (IsA(node, RelabelType))
		node = (Node *) ((RelabelType *) node)->arg;
	return IsA(node, Var) ? (const Var *) node : NULL;
}

/* If the clause equates a column of the table with something, gives both. */
static const Var *
equated_column(Node *clause, Index varno, Node **other)
{
	const OpExpr *op = (const OpExpr *) clause;

	if (!IsA(clause, OpExpr) || ms_comparison(op->opno) != CMP_EQ)
		return NULL;
	for (int side = 0; side < 2; side++)
	{
		const Var *var = as_column(list_nth(op->args, side));

		*other = list_nth(op->args, 1 - side);
		if (var != NULL && var->varno == varno)
			return var;
	}
	return NULL;
}

static void
add_pair(QueryTable *placed, const Var *anchor_column, const Var *column)
{
	placed->anchor_attnums =
		lappend_int(placed->anchor_attnums, anchor_column->varattno);
	placed->attnums = lappend_int(placed->attnums, column->varattno);
}

static void
find_equal_columns(QueryTable *placed, const QueryTable *anchor, List *clauses)
{
	const Var *column;
	const Var *anchor_column;
	Node *value;
	Node *anchor_value;

	placed->anchor = anchor->varno;
	placed->anchor_attnums = placed->attnums = NIL;
	foreach_ptr(Node, clause, clauses)
	{
		if ((column = equated_column(clause, placed->varno, &value)) != NULL &&
			(anchor_column = as_column(value)) != NULL &&
			anchor_column->varno == anchor->varno)
			add_pair(placed, anchor_column, column);
	}

	/* Of a = b AND a = 5, the planner leaves only a = 5 and b = 5. */
	foreach_ptr(Node, filter, placed->filters)
	{
		if ((column = equated_column(filter, placed->varno, &value)) == NULL ||
			!ms_is_scan_constant(value))
			continue;
		foreach_ptr(Node, anchor_filter, anchor->filters)
		{
			if ((anchor_column = equated_column(anchor_filter, anchor->varno,
												&anchor_value)) != NULL &&
				equal(value, anchor_value))
				add_pair(placed, anchor_column, column);
		}
	}
}

/* Places the right side's driver by the left table that narrows it most. */
static bool
place_driver(QueryTable *driver, List *left_tables, List *clauses, JoinType jointype)
{
	Locality best = LOCALITY_NONE;
	QueryTable candidate = *driver;

	foreach_ptr(QueryTable, anchor, left_tables)
	{
		Locality locality;
		int *partners;

		find_equal_columns(&candidate, anchor, clauses);
		locality = ms_join_locality(
			ms_routing_get(anchor->relid), candidate.anchor_attnums,
			ms_routing_get(driver->relid), candidate.attnums, &partners);
		if (anchor->reach == REACH_ALL)
			locality = Min(locality, LOCALITY_DATABASE);
		if (locality > best)
		{
			best = locality;
			*driver = candidate;
		}
	}
	driver->reach = best == LOCALITY_SHARD ? REACH_PARTNER :
					jointype == JOIN_INNER ? REACH_EACH :
											 REACH_ALL;
	return best != LOCALITY_NONE;
}

/* Whether a row has no match can be told only from all of its candidates at once. */
static void
widen_reach(List *tables, JoinType jointype)
{
	Relids together = NULL;

	foreach_ptr(QueryTable, table, tables)
	{
		if (table->reach == REACH_EACH ?
				jointype != JOIN_INNER :
				table->reach == REACH_PARTNER &&
					bms_is_member((int) table->anchor, together))
			table->reach = REACH_ALL;
		if (table->reach == REACH_ALL)
			together = bms_add_member(together, (int) table->varno);
	}
}

/* Can MySQL find the rows of one of these tables that match, short of trying all? */
static bool
finds_matches(const ShardQuery *query, List *tables, List *clauses)
{
	foreach_ptr(QueryTable, table, tables)
	{
		foreach_ptr(Node, clause, clauses)
		{
			Node *other;
			const Var *column = equated_column(clause, table->varno, &other);
			const ColumnType *type =
				column != NULL ? ms_likely_type(query, column) : NULL;

			if (type != NULL && (type->flavor == FLAVOR_MYSQL ||
								 (type->indexed && !type->collation_unsure)))
				return true;
		}
	}
	return false;
}

/* A UNION would bring the differing types of a database's shards to a common one. */
bool
ms_shards_differ(const ShardQuery *query)
{
	foreach_ptr(QueryTable, table, query->tables)
	{
		LogicalTable *logical = ms_logical_table(ms_routing_get(table->relid));
		const Routing *routing = logical->routing;
		const Bitmapset *columns =
			table->reach == REACH_ALL ? ms_query_columns(query, table->varno) : NULL;

		for (int shard = 1; shard < routing->nshards && columns != NULL; shard++)
		{
			if (routing->shards[shard].db == routing->shards[shard - 1].db &&
				!ms_same_types(logical, shard, shard - 1, columns))
				return true;
		}
	}
	return false;
}

static bool
has_pseudoconstant(List *restrictions)
{
	foreach_node(RestrictInfo, restriction, restrictions)
	{
		if (restriction->pseudoconstant &&
			!equal(restriction->clause, makeBoolConst(true, false)))
			return true;
	}
	return false;
}

static const char *
add_outputs(ShardQuery *query, List *exprs, Relids hidden)
{
	foreach_ptr(Expr, expr, pull_var_clause((Node *) exprs, PVC_INCLUDE_PLACEHOLDERS))
	{
		if (!IsA(expr, Var) || bms_is_member(((Var *) expr)->varno, hidden))
			return "a value is needed that only PostgreSQL's join gives";
		if (((Var *) expr)->varattno <= 0)
			return "a system column or whole row is used";
		ms_query_output(query, expr);
	}
	query->nreturned = list_length(query->outputs);
	return NULL;
}

/* Shares the join's clauses out among ON, WHERE and PostgreSQL. */
static const char *
add_clauses(ShardRel *joined, JoinExpr *join, Relids relids, List *restrictions)
{
	foreach_node(RestrictInfo, restriction, restrictions)
	{
		const char *refusal =
			ms_refusal(joined->query, USE_FILTER, restriction->clause);
		bool after_join =
			IS_OUTER_JOIN(join->jointype) && RINFO_IS_PUSHED_DOWN(restriction, relids);

		if (restriction->pseudoconstant)
			continue;
		if (after_join && join->jointype == JOIN_ANTI)
			return "a filter follows an anti join";
		if (refusal != NULL && !after_join && join->jointype != JOIN_INNER)
			return refusal;

		if (refusal != NULL)
		{
			ms_note(joined, "filter", refusal);
			joined->local_conditions = lappend(joined->local_conditions, restriction);
		}
		else if (after_join)
			joined->query->conditions =
				lappend(joined->query->conditions, restriction->clause);
		else
			join->quals = (Node *) lappend((List *) join->quals, restriction->clause);
	}
	return NULL;
}

static const char *
build_join(ShardRel *joined, RelOptInfo *joinrel, RelOptInfo *outerrel,
		   RelOptInfo *innerrel, JoinType jointype, List *restrictions)
{
	const ShardRel *left = ms_shard_rel(outerrel);
	const ShardRel *right = ms_shard_rel(innerrel);
	ShardQuery *query = ms_query_copy(left->query);
	List *right_tables = ms_query_copy(right->query)->tables;
	JoinExpr *join = makeNode(JoinExpr);
	const char *refusal;

	if (left->query->hides_rows || right->query->hides_rows)
		return WHILE_MOVING;
	if (left->local_conditions != NIL || right->local_conditions != NIL)
		return "a filter is kept local";
	if (list_length(query->tables) + list_length(right_tables) > MAX_JOINED_TABLES)
		return "it has too many tables";
	if (has_pseudoconstant(restrictions) ||
		has_pseudoconstant(outerrel->baserestrictinfo) ||
		has_pseudoconstant(innerrel->baserestrictinfo))
		return "a condition depends on no table";

	join->jointype = jointype;
	join->larg = query->from;
	join->rarg = right->query->from;
	query->from = (Node *) join;
	query->tables = list_concat(query->tables, right_tables);
	query->outputs = NIL;
	joined->query = query;
	if ((refusal = add_clauses(joined, join, joinrel->relids, restrictions)) != NULL)
		return refusal;

	if (!place_driver(linitial(right_tables), left->query->tables, (List *) join->quals,
					  jointype))
		return "matching rows can lie in different databases";
	widen_reach(right_tables, jointype);

	if (outerrel->rows / Max(left->nshards, 1) * innerrel->rows /
				Max(right->nshards, 1) >
			MAX_COMPARED_PAIRS &&
		!finds_matches(query, jointype == JOIN_INNER ? query->tables : right_tables,
					   (List *) join->quals))
		return "MariaDB has no index to join by";

	join->quals = (Node *) list_concat((List *) join->quals, right->query->conditions);
	refusal = add_outputs(
		query,
		list_concat_copy(joinrel->reltarget->exprs,
						 extract_actual_clauses(joined->local_conditions, false)),
		jointype == JOIN_SEMI || jointype == JOIN_ANTI ? innerrel->relids : NULL);
	if (refusal == NULL && ms_shards_differ(query))
		return "the shards to be read together differ in their types";
	return refusal;
}

void
ms_get_join_paths(PlannerInfo *root, RelOptInfo *joinrel, RelOptInfo *outerrel,
				  RelOptInfo *innerrel, JoinType jointype, JoinPathExtraData *extra)
{
	ShardRel *left = ms_shard_rel(outerrel);
	ShardRel *right = ms_shard_rel(innerrel);
	ShardRel *joined;
	const char *refusal;

	/* Rows that are locked or changed must be rechecked table by table. */
	if (joinrel->fdw_private != NULL || left == NULL || right == NULL ||
		joinrel->reloptkind != RELOPT_JOINREL ||
		!bms_is_empty(joinrel->lateral_relids) ||
		!bms_is_empty(outerrel->lateral_relids) ||
		!bms_is_empty(innerrel->lateral_relids) || root->rowMarks != NIL ||
		(root->parse->commandType != CMD_SELECT &&
		 root->parse->commandType != CMD_INSERT))
		return;
	if (jointype != JOIN_INNER && jointype != JOIN_LEFT && jointype != JOIN_SEMI &&
		jointype != JOIN_ANTI)
		return;

	joined = palloc0(sizeof(ShardRel));
	refusal =
		build_join(joined, joinrel, outerrel, innerrel, jointype, extra->restrictlist);
	if (refusal != NULL)
	{
		ms_note(left, "join", refusal);
		return;
	}

	/*
	 * Core knows no keys of these tables, and can overestimate a join by far.
	 * One along the sharding keys most often matches each row at most once.
	 */
	joinrel->rows = Min(joinrel->rows, Max(outerrel->rows, innerrel->rows));
	joined->nshards = left->nshards;
	joined->examined =
		jointype == JOIN_INNER ? Min(left->examined, right->examined) : left->examined;
	joinrel->fdw_private = joined;
	ms_add_scan_paths(root, joinrel);
}
