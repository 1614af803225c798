/*
 * scan_paths.c
 *		Plans the scan of one logical table, and turns any of our paths into a plan.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/planmain.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/tlist.h"
#include "utils/acl.h"
#include "utils/rel.h"

#include "fdw/compat.h"
#include "fdw/modify/lock.h"
#include "fdw/statistics/measure.h"
#include "merge/rollup/rollup.h"
#include "pushdown/planner.h"
#include "pushdown/ranges.h"

ShardRel *
ms_shard_rel(const RelOptInfo *rel)
{
	if (rel->fdwroutine == NULL || rel->fdwroutine->GetForeignPlan != ms_get_plan)
		return NULL;
	return rel->fdw_private;
}

const ColumnType *
ms_likely_type(const ShardQuery *query, const Var *column)
{
	foreach_ptr(QueryTable, table, query->tables)
	{
		if (table->varno == column->varno)
			return ms_column_variant(ms_logical_table(ms_routing_get(table->relid)),
									 column->varattno, 0);
	}
	elog(ERROR, "column is not of the query's tables");
}

void
ms_note(ShardRel *rel, const char *step, const char *reason)
{
	rel->notes = list_append_unique(
		rel->notes, makeString(psprintf("%s, because %s", step, reason)));
}

/* Vars for the table's columns that occur in some expressions. */
static List *
columns_in(Oid relid, Index varno, List *exprs)
{
	Relation relation = table_open(relid, NoLock);
	Bitmapset *used = NULL;
	List *vars = NIL;

	pull_varattnos((Node *) exprs, varno, &used);
	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(relation), i);

		if (ms_is_stored(column) &&
			(bms_is_member(-FirstLowInvalidHeapAttributeNumber, used) ||
			 bms_is_member(column->attnum - FirstLowInvalidHeapAttributeNumber, used)))
			vars = lappend(vars, makeVar((int) varno, column->attnum, column->atttypid,
										 column->atttypmod, column->attcollation, 0));
	}
	table_close(relation, NoLock);
	return vars;
}

List *
ms_pruning_filters(const Routing *routing, Index varno, List *clauses)
{
	List *filters = NIL;

	foreach_ptr(Node, clause, clauses)
	{
		Bitmapset *used = NULL;

		pull_varattnos(clause, varno, &used);
		if ((bms_is_member(routing->db_key.attnum - FirstLowInvalidHeapAttributeNumber,
						   used) ||
			 bms_is_member(routing->table_key.attnum -
							   FirstLowInvalidHeapAttributeNumber,
						   used)) &&
			!contain_subplans(clause))
			filters = lappend(filters, clause);
	}
	return filters;
}

static bool
has_param(Node *node, void *)
{
	return node != NULL &&
		   (IsA(node, Param) || expression_tree_walker(node, has_param, NULL));
}

static bool
wants_no_rows(const PlannerInfo *root)
{
	for (; root != NULL; root = root->parent_root)
	{
		const Const *limit = (const Const *) root->parse->limitCount;

		if (limit != NULL && IsA(limit, Const) && !limit->constisnull &&
			DatumGetInt64(limit->constvalue) == 0)
			return true;
	}
	return false;
}

/*
 * What can be pushed depends on the remote types.  Those of the shards that the
 * scan will read are learnt now rather than then; if it is not yet clear which
 * those are, one shard stands for all.  Failures are left for the scan to raise.
 * The same goes for the shards' sizes.
 */
static void
learn_types(PlannerInfo *root, RelOptInfo *rel, const Routing *routing,
			Bitmapset *shards, List *vars, bool shards_are_final)
{
	LogicalTable *table = ms_logical_table(routing);
	Bitmapset *attnums = NULL;
	Bitmapset *unmeasured = NULL;
	RemoteSession *session;
	Oid userid;

	foreach_node(Var, var, vars)
	{
		if (shards_are_final || table->columns[var->varattno - 1].variants == NIL)
			attnums = bms_add_member(attnums, var->varattno);
	}
	if (!bms_is_empty(shards) &&
		(!shards_are_final || (routing->broadcast && root->simple_rel_array_size <= 2)))
		shards = bms_make_singleton(bms_next_member(shards, -1));
	if (!ms_is_analyzed(rel))
		unmeasured = ms_unmeasured_shards(
			table, shards,
			shards_are_final &&
					(bms_membership(shards) == BMS_MULTIPLE ||
					 root->simple_rel_array_size > 2 || root->parent_root != NULL) ?
				MEASURE_IF_FEW :
				MEASURE_IF_NONE);
	shards = ms_unknown_shards(table, shards, attnums);
	if ((bms_is_empty(shards) && bms_is_empty(unmeasured)) || wants_no_rows(root))
		return;

	/* Reading a rollup must send nothing; its fallback is planned by guessing. */
	if (ms_is_rollup_fallback(root))
		return;

	/* The executor checks privileges, and has yet to do so. */
	userid = OidIsValid(rel->userid) ? rel->userid : GetUserId();
	if (pg_attribute_aclcheck_all(routing->relid, userid, ACL_SELECT, ACLMASK_ANY) !=
			ACLCHECK_OK &&
		pg_class_aclcheck(routing->relid, userid, ACL_SELECT) != ACLCHECK_OK)
		return;

	session = ms_session_open(routing->server, userid, NULL);
	if (!bms_is_empty(shards))
		ms_learn_types(session, table, shards, attnums, BATCH_MAY_FAIL);

	/* A shard that has just failed is not waited for again. */
	ms_measure_shards(
		session, table,
		bms_difference(unmeasured, ms_unknown_shards(table, shards, attnums)));
	ms_session_close(session);
}

/* As much of a local filter as the shards can sieve by, or NULL. */
static Expr *
sieve_of(const ShardQuery *query, Expr *filter)
{
	List *parts = NIL;

	check_stack_depth();
	if (!is_andclause(filter) && !is_orclause(filter))
		return ms_refusal(query, USE_SIEVE, filter) == NULL ? filter : NULL;

	foreach_ptr(Expr, argument, ((BoolExpr *) filter)->args)
	{
		Expr *part = sieve_of(query, argument);

		if (part != NULL)
			parts = lappend(parts, part);
		else if (is_orclause(filter))
			return NULL;
	}
	if (parts == NIL)
		return NULL;
	return is_orclause(filter) ? make_orclause(parts) : make_ands_explicit(parts);
}

static void
keep_local(ShardRel *rel, RestrictInfo *restriction, const char *reason)
{
	Expr *sieve = sieve_of(rel->query, restriction->clause);

	ms_note(rel, "filter", reason);
	rel->local_conditions = lappend(rel->local_conditions, restriction);

	/* Its parts have passed, but together they may be nested too deep. */
	if (sieve != NULL && ms_refusal(rel->query, USE_SIEVE, sieve) == NULL)
		rel->query->sieves = lappend(rel->query->sieves, sieve);
}

void
ms_get_rel_size(PlannerInfo *root, RelOptInfo *rel, Oid relid)
{
	const Routing *routing = ms_routing_get(relid);
	List *clauses = extract_actual_clauses(rel->baserestrictinfo, false);
	ShardRel *shard_rel = palloc0(sizeof(ShardRel));
	ShardQuery *query = palloc0(sizeof(ShardQuery));
	QueryTable *table = palloc0(sizeof(QueryTable));
	RangeTblRef *from = makeNode(RangeTblRef);
	List *needed = list_copy(rel->reltarget->exprs);
	Node *filters;
	Bitmapset *shards;

	ms_refuse_draft(routing);

	/* columns_in() fills in their types. */
	foreach_member(attnum, ms_hides_rows(routing) ? routing->move->keys : NULL)
		needed = lappend(needed, makeVar((int) rel->relid, (AttrNumber) attnum,
										 InvalidOid, -1, InvalidOid, 0));

	table->varno = rel->relid;
	table->relid = relid;
	table->filters = ms_pruning_filters(routing, rel->relid, clauses);
	from->rtindex = (int) rel->relid;
	query->tables = list_make1(table);
	query->from = (Node *) from;
	query->userid = rel->userid;
	query->hides_rows = ms_hides_rows(routing);
	ms_plan_locking(root, rel, query);
	shard_rel->query = query;
	rel->fdw_private = shard_rel;

	filters =
		ms_time_ranges(estimate_expression_value(root, (Node *) table->filters), NULL);
	shards = ms_prune(routing, rel->relid, (List *) filters);
	learn_types(root, rel, routing, shards,
				columns_in(relid, rel->relid, list_concat_copy(needed, clauses)),
				!has_param(filters, NULL) &&
					(root->limit_tuples < 0 || root->parse->sortClause != NIL ||
					 clauses != NIL));

	foreach_node(RestrictInfo, restriction, rel->baserestrictinfo)
	{
		const char *refusal;

		/* Core puts a Result above the scan for these. */
		if (restriction->pseudoconstant)
			continue;
		refusal = ms_refusal(query, USE_FILTER, restriction->clause);
		if (refusal == NULL)
			query->conditions = lappend(query->conditions, restriction->clause);
		else
		{
			keep_local(shard_rel, restriction, refusal);
			needed = lappend(needed, restriction->clause);
		}
	}

	query->outputs = columns_in(relid, rel->relid, needed);
	query->nreturned = list_length(query->outputs);
	ms_estimate_rel(root, rel, routing, shards);
}

Path *
ms_make_path(PlannerInfo *root, RelOptInfo *rel, ShardQuery *query, double rows,
			 List *pathkeys)
{
	const ShardRel *shard_rel = rel->fdw_private;
	ForeignPath *path = makeNode(ForeignPath);

	query->examines_many = query->conditions == NIL ||
						   shard_rel->examined > (double) shard_rel->nshards * FEW_ROWS;
	query->rows_per_shard = rows / Max(shard_rel->nshards, 1);
	if (query->limit != NULL && root->limit_tuples > 0)
		rows = Min(rows,
				   root->limit_tuples * (query->order != NIL ? shard_rel->nshards : 1));

	path->path.pathtype = T_ForeignScan;
	path->path.parent = rel;
	path->path.pathtarget = rel->reltarget;
	if (IS_SIMPLE_REL(rel))
		path->path.param_info =
			get_baserel_parampathinfo(root, rel, rel->lateral_relids);
	path->path.rows = clamp_row_est(rows);
	path->path.pathkeys = pathkeys;
	path->fdw_private = ms_query_pack(query);
	ms_cost_path(&path->path, shard_rel, query);
	return &path->path;
}

ShardQuery *
ms_path_query(const Path *path)
{
	if (!IsA(path, ForeignPath) || ms_shard_rel(path->parent) == NULL)
		return NULL;
	return ms_query_unpack(((const ForeignPath *) path)->fdw_private);
}

static void
try_limit(PlannerInfo *root, ShardRel *rel, ShardQuery *query)
{
	const char *refusal;

	if (root->parse->limitCount == NULL && rel->local_conditions == NIL)
		ms_push_outer_limit(root, query);
	if (root->parse->limitCount == NULL)
		return;
	refusal = rel->local_conditions != NIL ? "a filter is kept local" :
											 ms_push_limit(root, query);
	if (refusal != NULL)
		ms_note(rel, "limit", refusal);
}

/* Adds a path in no order, and one in the order that the query wants. */
void
ms_add_scan_paths(PlannerInfo *root, RelOptInfo *rel)
{
	const Query *parse = root->parse;
	ShardRel *shard_rel = rel->fdw_private;
	bool groups = parse->hasAggs || parse->groupClause != NIL ||
				  parse->groupingSets != NIL || root->hasHavingQual ||
				  (parse->distinctClause != NIL && !parse->hasDistinctOn);

	/* Each branch of a UNION ALL can be ordered and limited like the whole. */
	bool is_whole_from = bms_is_subset(
		root->all_baserels, IS_OTHER_REL(rel) ? rel->top_parent_relids : rel->relids);
	bool feeds_limit = is_whole_from && !groups && parse->distinctClause == NIL;
	ShardQuery *unordered = ms_query_copy(shard_rel->query);

	unordered->runs_once = is_whole_from && !IS_OTHER_REL(rel) &&
						   root->parent_root == NULL &&
						   parse->commandType == CMD_SELECT;

	if (root->query_pathkeys != NIL && !groups)
	{
		ShardQuery *ordered = ms_query_copy(unordered);
		const char *refusal;

		ordered->speculative = !is_whole_from || shard_rel->local_conditions != NIL;
		refusal = ms_order_by_pathkeys(ordered, rel->relids, root->query_pathkeys);

		if (refusal == NULL && feeds_limit)
			try_limit(root, shard_rel, ordered);
		if (refusal == NULL)
			add_path(rel,
					 ms_make_path(root, rel, ordered, rel->rows, root->query_pathkeys));
		else if (is_whole_from)
			ms_note(shard_rel, "order", refusal);

		/* However few the rows, the order is then the shards' to make. */
		if (refusal == NULL && is_whole_from)
			return;
	}
	else if (feeds_limit)
		try_limit(root, shard_rel, unordered);
	add_path(rel, ms_make_path(root, rel, unordered, rel->rows, NIL));
}

void
ms_get_paths(PlannerInfo *root, RelOptInfo *rel, Oid relid)
{
	ms_add_scan_paths(root, rel);
}

/*
 * To save a projection, core may list all of a table's columns.  A Unique above
 * would then take any of them that equals its key, also one that is not fetched.
 */
static void
hide_unfetched_columns(List *tlist, const ShardQuery *query)
{
	Bitmapset *fetched = NULL;

	foreach_ptr(Var, output, query->outputs)
	{
		if (foreach_current_index(output) < query->nreturned && IsA(output, Var) &&
			output->varattno > 0)
			fetched = bms_add_member(fetched, output->varattno);
	}
	foreach_node(TargetEntry, entry, tlist)
	{
		const Var *column = (const Var *) entry->expr;

		if (IsA(column, Var) && column->varattno > 0 &&
			!bms_is_member(column->varattno, fetched))
			entry->expr = (Expr *) makeNullConst(column->vartype, column->vartypmod,
												 column->varcollid);
	}
}

ForeignScan *
ms_get_plan(PlannerInfo *root, RelOptInfo *rel, Oid relid, ForeignPath *path,
			List *tlist, List *scan_clauses, Plan *outer_plan)
{
	ShardQuery *query = ms_query_unpack(path->fdw_private);
	List *scan_tlist = NIL;
	List *local = NIL;
	List *recheck = NIL;
	List *parameters;

	if (IS_SIMPLE_REL(rel))
	{
		local = list_difference_ptr(extract_actual_clauses(scan_clauses, false),
									query->conditions);
		if (root->parse->commandType != CMD_SELECT || root->rowMarks != NIL)
			recheck = query->conditions;
		if (path->path.pathkeys != NIL)
			hide_unfetched_columns(tlist, query);
	}
	else
	{
		local = extract_actual_clauses(ms_shard_rel(rel)->local_conditions, false);
		for (int i = 0; i < query->nreturned; i++)
			scan_tlist = lappend(
				scan_tlist,
				makeTargetEntry(copyObject((Expr *) list_nth(query->outputs, i)),
								(AttrNumber) (i + 1), NULL, false));
	}

	query->notes = ms_shard_rel(rel)->notes;
	parameters = ms_query_extract_parameters(query);
	return make_foreignscan(tlist, local, IS_SIMPLE_REL(rel) ? rel->relid : 0,
							parameters, ms_query_pack(query), scan_tlist, recheck,
							outer_plan);
}
