/*
 * branches.c
 *		Moves grouping into the branches of a UNION ALL or a partitioned table.
 *
 * To the Agg, further branches are just further shards.  So the work is split
 * once, in the columns of the union, and then put in each branch's own.
 */
#include "postgres.h"

#include "optimizer/appendinfo.h"
#include "optimizer/pathnode.h"
#include "optimizer/restrictinfo.h"

#include "pushdown/branches.h"

static bool
add_branches(PlannerInfo *root, RelOptInfo *rel, List **branches)
{
	if (IS_DUMMY_REL(rel))
		return true;
	if (!root->simple_rte_array[rel->relid]->inh)
	{
		*branches = lappend(*branches, rel);
		return ms_shard_rel(rel) != NULL;
	}
	foreach_node(AppendRelInfo, link, root->append_rel_list)
	{
		if (link->parent_relid == rel->relid &&
			!add_branches(root, find_base_rel(root, (int) link->child_relid), branches))
			return false;
	}
	return true;
}

List *
ms_branches(PlannerInfo *root, RelOptInfo *rel)
{
	List *branches = NIL;

	if (rel->reloptkind != RELOPT_BASEREL || !root->simple_rte_array[rel->relid]->inh ||
		root->placeholder_list != NIL || root->hasLateralRTEs)
		return NIL;
	return add_branches(root, rel, &branches) ? branches : NIL;
}

static void *
in_branch(PlannerInfo *root, Index branch, void *expr)
{
	AppendRelInfo *link = root->append_rel_array[branch];

	if (link == NULL)
		return expr;
	return adjust_appendrel_attrs(root, in_branch(root, link->parent_relid, expr), 1,
								  &link);
}

const char *
ms_branches_refusal(const Grouping *grouping, Usage usage, Expr *expr, bool speculative)
{
	PlannerInfo *root = grouping->root;

	foreach_node(RelOptInfo, branch, grouping->branches)
	{
		ShardQuery query = *ms_shard_rel(branch)->query;
		Expr *own = in_branch(root, branch->relid, expr);
		const char *refusal;

		if (ms_is_scan_constant((Node *) own))
			continue;
		if (usage == USE_BUCKET && ms_bucket_argument(own) == NULL)
			return "a branch computes a column in a way that MySQL cannot";

		query.speculative =
			speculative || ms_shard_rel(branch)->local_conditions != NIL;
		refusal = ms_refusal(&query, usage, own);

		/* The branch returns the union's argument, which may be more than its own. */
		if (refusal == NULL && usage == USE_BUCKET)
			refusal =
				ms_refusal(&query, USE_OUTPUT,
						   in_branch(root, branch->relid, ms_bucket_argument(expr)));
		if (refusal != NULL)
			return refusal;
	}
	return NULL;
}

/* A branch may fill a column with a constant, or two with the same value. */
static List *
for_shards(PlannerInfo *root, const RelOptInfo *branch, List *exprs)
{
	List *distinct = NIL;

	foreach_ptr(Node, expr, (List *) in_branch(root, branch->relid, exprs))
	{
		if (!ms_is_scan_constant(expr))
			distinct = list_append_unique(distinct, expr);
	}
	return distinct;
}

static Path *
group_branch(Grouping *whole, RelOptInfo *branch, List *repeating)
{
	PlannerInfo *root = whole->root;
	const ShardRel *rel = ms_shard_rel(branch);
	ShardQuery *query = ms_query_copy(rel->query);
	Grouping part = {.root = root, .query = query, .relids = branch->relids};
	Path *path;

	query->grouped = true;
	query->speculative = rel->local_conditions != NIL;
	query->group_keys = for_shards(root, branch, whole->query->group_keys);
	query->buckets = for_shards(root, branch, whole->query->buckets);
	query->outputs = for_shards(root, branch, whole->query->outputs);
	ms_add_group_key(&part,
					 (Expr *) extract_actual_clauses(rel->local_conditions, false));
	ms_close_groups(query, true);

	if (part.refusal == NULL)
		ms_check_grouping_pays(&part, for_shards(root, branch, repeating), branch->rows,
							   rel->nshards);
	if ((whole->refusal = part.refusal) != NULL)
		return NULL;

	path = ms_groups_path(&part, branch, branch->rows, NIL);
	return (Path *) create_projection_path(
		root, path->parent, path,
		ms_target_of(root, in_branch(root, branch->relid, whole->query->outputs)));
}

Path *
ms_append_groups(Grouping *grouping, const RelOptInfo *source, List *repeating)
{
	RelOptInfo *rel = ms_groups_rel(grouping, source);
	List *paths = NIL;

	foreach_node(RelOptInfo, branch, grouping->branches)
	{
		paths = lappend(paths, group_branch(grouping, branch, repeating));
		if (grouping->refusal != NULL)
			return NULL;
	}

	/* The branches have these. */
	rel->baserestrictinfo = NIL;
	return (Path *) create_append_path(grouping->root, rel, paths, NIL, NIL, NULL, 0,
									   false, -1);
}
