/*
 * grouping.c
 *		Decides what the shards group by.
 *
 * PostgreSQL groups again, so the shards' groups may be finer than the query's
 * but never coarser.  A key that cannot be sent is replaced with its arguments,
 * down to bare columns if need be.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "utils/selfuncs.h"

#include "pushdown/branches.h"

/* Grouping on MySQL is not worth it if it would leave this share of this many rows. */
#define POOR_REDUCTION 0.9
#define MANY_ROWS 100'000

/* A string column of up to 64 characters is likelier a label than free text. */
#define MAX_LABEL_BYTES 256

const char *
ms_grouping_refusal(const Grouping *grouping, Usage usage, Expr *expr, bool speculative)
{
	ShardQuery query = *grouping->query;

	query.speculative |= speculative || grouping->conditional;
	if (grouping->branches != NIL)
		return ms_branches_refusal(grouping, usage, expr, query.speculative);
	return ms_refusal(&query, usage, expr);
}

static bool
send_as_key(Grouping *grouping, Expr *expr)
{
	ShardQuery *query = grouping->query;

	if (ms_grouping_refusal(grouping, USE_GROUP_KEY, expr, false) != NULL)
		return false;
	query->group_keys = list_append_unique(query->group_keys, expr);
	ms_query_output(query, expr);
	return true;
}

static bool
send_as_bucket(Grouping *grouping, Expr *expr)
{
	ShardQuery *query = grouping->query;
	Expr *argument = ms_bucket_argument(expr);

	if (argument == NULL ||
		ms_grouping_refusal(grouping, USE_BUCKET, expr, false) != NULL)
		return false;
	query->buckets = list_append_unique(query->buckets, expr);
	ms_query_output(query, argument);
	grouping->finer = true;
	return true;
}

static bool
try_sending(Grouping *grouping, Expr *expr)
{
	if (ms_bucket_is_quicker(expr))
		return send_as_bucket(grouping, expr) || send_as_key(grouping, expr);
	return send_as_key(grouping, expr) || send_as_bucket(grouping, expr);
}

static bool
add_key(Node *node, void *context)
{
	Grouping *grouping = context;
	bool conditional = grouping->conditional;
	Relids relids;
	bool refused;

	if (node == NULL)
		return false;
	relids = pull_varnos(grouping->root, node);
	if (!bms_overlap(relids, grouping->relids))
		return false;

	if (!IsA(node, List) && !IsA(node, CaseWhen) && !IsA(node, TargetEntry) &&
		bms_is_subset(relids, grouping->relids))
	{
		/* Fetch the column itself, so that an error in reading it can name it. */
		bool relabels_column =
			IsA(node, RelabelType) && IsA(((RelabelType *) node)->arg, Var) &&
			ms_grouping_refusal(grouping, USE_GROUP_KEY, (Expr *) node, false) == NULL;

		if (!relabels_column && try_sending(grouping, (Expr *) node))
			return false;
		grouping->finer |= !relabels_column;
		if (IsA(node, Var) || IsA(node, PlaceHolderVar))
		{
			grouping->refusal =
				ms_grouping_refusal(grouping, USE_GROUP_KEY, (Expr *) node, false);
			return true;
		}
	}
	else
		grouping->finer = true;

	grouping->conditional |= IsA(node, CaseExpr) || IsA(node, CoalesceExpr) ||
							 IsA(node, BoolExpr) || IsA(node, RowCompareExpr);
	refused = expression_tree_walker(node, add_key, context);
	grouping->conditional = conditional;
	return refused;
}

void
ms_add_group_key(Grouping *grouping, Expr *expr)
{
	if (contain_volatile_functions((Node *) expr) || contain_subplans((Node *) expr))
		grouping->refusal = "a volatile function or a subquery is run for each row";
	else if (grouping->refusal == NULL)
		add_key((Node *) expr, grouping);
}

void
ms_add_conditional_key(Grouping *grouping, Expr *expr, bool conditional)
{
	grouping->conditional = conditional;
	ms_add_group_key(grouping, expr);
	grouping->conditional = false;
}

static List *
add_column(List *attnums, Index varno, Node *node)
{
	while (node != NULL && IsA(node, RelabelType))
		node = (Node *) ((RelabelType *) node)->arg;
	if (node != NULL && IsA(node, Var) && ((Var *) node)->varno == varno)
		attnums = list_append_unique_int(attnums, ((Var *) node)->varattno);
	return attnums;
}

bool
ms_groups_are_whole(Grouping *grouping, Expr *extra_key, Locality within)
{
	ShardQuery *query = grouping->query;
	const QueryTable *driver = linitial(query->tables);
	List *attnums = add_column(NIL, driver->varno, (Node *) extra_key);

	foreach_ptr(QueryTable, table, query->tables)
	{
		if (table->reach == REACH_EACH)
			return false;
	}

	foreach_ptr(Node, key, query->group_keys)
		attnums = add_column(attnums, driver->varno, key);
	foreach_ptr(OpExpr, condition, query->conditions)
	{
		if (IsA(condition, OpExpr) && ms_comparison(condition->opno) == CMP_EQ &&
			ms_is_scan_constant(lsecond(condition->args)) &&
			!IS_MOMENT_CLASS(ms_value_class(exprType(lsecond(condition->args)))))
			attnums = add_column(attnums, driver->varno, linitial(condition->args));
	}

	if (ms_columns_locality(ms_routing_get(driver->relid), attnums) < within)
		return false;
	query->whole_by = lappend(list_copy(query->whole_by), attnums);
	return true;
}

double
ms_estimate_groups(PlannerInfo *root, List *exprs, double rows)
{
	return exprs == NIL ? 1 : estimate_num_groups(root, exprs, rows, NULL, NULL);
}

/* Without statistics core expects 200 values of any column; the type tells more. */
static bool
looks_unique(const Grouping *grouping, Var *column)
{
	const RemoteType *type = &ms_likely_type(grouping->query, column)->remote;
	EstimationInfo estimate = {};

	estimate_num_groups(grouping->root, list_make1(column), MANY_ROWS, NULL, &estimate);
	if (!(estimate.flags & SELFLAG_USED_DEFAULT))
		return false;
	if (type->kind == REMOTE_TEXT || type->kind == REMOTE_BINARY)
		return type->length > MAX_LABEL_BYTES;
	return type->kind != REMOTE_INTEGER && type->kind != REMOTE_ENUM &&
		   type->kind != REMOTE_SET && type->kind != REMOTE_BIT &&
		   type->kind != REMOTE_YEAR && type->kind != REMOTE_DATE;
}

static bool
grouping_pays(const Grouping *grouping, List *repeating, double rows, int nshards)
{
	const ShardQuery *query = grouping->query;
	double per_shard = clamp_row_est(rows / Max(nshards, 1));
	List *columns = NIL;

	if (rows <= MANY_ROWS || query->limit != NULL ||
		(query->having != NIL && query->group_keys != NIL))
		return true;

	/* Core takes a function to have as many values as its argument; only columns count.
	 */
	foreach_ptr(Var, key, list_concat_copy(query->group_keys, query->buckets))
	{
		if (!IsA(key, Var))
			continue;

		/* The distinct values of an indexed column cost MySQL nothing extra. */
		if (list_length(query->outputs) == 1 && ms_likely_type(query, key)->indexed)
			return true;
		if (!list_member(repeating, key) && looks_unique(grouping, key))
			return false;
		columns = lappend(columns, key);
	}
	return columns == NIL || ms_estimate_groups(grouping->root, columns, per_shard) <=
								 per_shard * POOR_REDUCTION;
}

void
ms_check_grouping_pays(Grouping *grouping, List *repeating, double rows, int nshards)
{
	/* The scan would need a group for each value of the sharding keys. */
	if (grouping->query->hides_rows)
		grouping->refusal = WHILE_MOVING;
	else if (!grouping_pays(grouping, repeating, rows, nshards))
		grouping->refusal = "the shards would return nearly as many groups as rows";
}

void
ms_close_groups(ShardQuery *query, bool omit_empty)
{
	if (query->group_keys == NIL && query->buckets == NIL &&
		(omit_empty || query->outputs == NIL))
	{
		ms_query_output(query, (Expr *) ms_count_rows());
		query->having = list_make1(
			make_opclause(Int8LessOperator, BOOLOID, false,
						  (Expr *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64),
											 Int64GetDatum(0), false, FLOAT8PASSBYVAL),
						  (Expr *) ms_count_rows(), InvalidOid, InvalidOid));
	}
	query->nreturned = list_length(query->outputs);
}

PathTarget *
ms_target_of(PlannerInfo *root, List *exprs)
{
	PathTarget *target = create_empty_pathtarget();

	target->exprs = exprs;
	return set_pathtarget_cost_width(root, target);
}

RelOptInfo *
ms_groups_rel(const Grouping *grouping, const RelOptInfo *source)
{
	const ShardQuery *query = grouping->query;
	RelOptInfo *rel = memcpy(palloc(sizeof(RelOptInfo)), source, sizeof(RelOptInfo));

	/* It keeps the source's restrictions, for core to find the constant ones. */
	rel->reloptkind = RELOPT_UPPER_REL;
	rel->relid = 0;
	rel->reltarget = ms_target_of(
		grouping->root, list_truncate(list_copy(query->outputs), query->nreturned));
	return rel;
}

Path *
ms_groups_path(const Grouping *grouping, const RelOptInfo *source, double rows,
			   List *pathkeys)
{
	ShardQuery *query = grouping->query;
	int nshards = Max(ms_shard_rel(source)->nshards, 1);
	double each = ms_estimate_groups(
		grouping->root, list_concat_copy(query->group_keys, query->buckets),
		clamp_row_est(rows / nshards));

	return ms_make_path(grouping->root, ms_groups_rel(grouping, source), query,
						nshards * each, pathkeys);
}
