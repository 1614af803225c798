/*
 * eager.c
 *		Moves grouping below joins that stay in PostgreSQL.
 *
 * Rows that agree on every column that a join uses meet the same partners.  So
 * the shards can send one row for all of them, with their sums and count; each
 * partner repeats that row just as it would have repeated them.  This holds as
 * long as no join on the way up fills the scan's columns with NULLs.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/tlist.h"

#include "pushdown/eager.h"

static bool
is_join(const Path *path)
{
	return (IsA(path, HashPath) || IsA(path, NestPath) || IsA(path, MergePath)) &&
		   path->param_info == NULL;
}

Path *
ms_skip_wrappers(Path *path)
{
	while (IsA(path, ProjectionPath) || IsA(path, MaterialPath))
		path = IsA(path, ProjectionPath) ? ((ProjectionPath *) path)->subpath :
										   ((MaterialPath *) path)->subpath;
	return path;
}

static List *
collect_scans(List *scans, Path *path)
{
	const JoinPath *join;

	path = ms_skip_wrappers(path);
	if (!is_join(path))
		return ms_path_query(path) != NULL && path->param_info == NULL &&
					   path->pathkeys == NIL ?
				   lappend(scans, path) :
				   scans;

	join = (const JoinPath *) path;
	if (contain_volatile_functions((Node *) join->joinrestrictinfo))
		return scans;

	/* A merge join relies on the order of an input that it does not sort. */
	if ((join->jointype == JOIN_INNER || join->jointype == JOIN_LEFT ||
		 join->jointype == JOIN_SEMI || join->jointype == JOIN_ANTI) &&
		(!IsA(path, MergePath) || ((MergePath *) path)->outersortkeys != NIL))
		scans = collect_scans(scans, join->outerjoinpath);
	if ((join->jointype == JOIN_INNER || join->jointype == JOIN_RIGHT) &&
		(!IsA(path, MergePath) || ((MergePath *) path)->innersortkeys != NIL))
		scans = collect_scans(scans, join->innerjoinpath);
	return scans;
}

static int
larger_first(const ListCell *a, const ListCell *b)
{
	double x = ((const Path *) lfirst(a))->rows;
	double y = ((const Path *) lfirst(b))->rows;

	return (x < y) - (x > y);
}

List *
ms_groupable_scans(PlannerInfo *root, Path *join)
{
	List *scans;

	if (root->placeholder_list != NIL || root->hasLateralRTEs ||
		!is_join(ms_skip_wrappers(join)))
		return NIL;
	scans = collect_scans(NIL, join);
	list_sort(scans, larger_first);
	return scans;
}

/* Which input of the join holds the scan. */
static Path **
side_of(JoinPath *join, const Path *scan)
{
	return bms_is_subset(scan->parent->relids, join->outerjoinpath->parent->relids) ?
			   &join->outerjoinpath :
			   &join->innerjoinpath;
}

List *
ms_join_columns(Path *join, Path *scan)
{
	List *clauses = NIL;
	List *columns = NIL;

	for (Path *path = ms_skip_wrappers(join); path != scan;
		 path = ms_skip_wrappers(*side_of((JoinPath *) path, scan)))
	{
		const ParamPathInfo *lookup = ((JoinPath *) path)->innerjoinpath->param_info;

		clauses = list_concat(clauses, ((JoinPath *) path)->joinrestrictinfo);
		if (lookup != NULL)
			clauses = list_concat(clauses, lookup->ppi_clauses);
	}
	foreach_node(Var, var,
				 pull_var_clause((Node *) extract_actual_clauses(clauses, false), 0))
	{
		if (bms_is_member(var->varno, scan->parent->relids))
			columns = lappend(columns, var);
	}
	return columns;
}

Path *
ms_replace_scan(PlannerInfo *root, Path *join, Path *scan, Path *groups)
{
	PathTarget *target = create_empty_pathtarget();
	List *needed = pull_var_clause((Node *) join->pathtarget->exprs, 0);
	Path *original = ms_skip_wrappers(join);
	size_t size = IsA(original, HashPath) ? sizeof(HashPath) :
				  IsA(original, NestPath) ? sizeof(NestPath) :
											sizeof(MergePath);
	JoinPath *copy;
	Path **side;
	const Path *old_side;

	if (original == scan)
		return groups;

	copy = memcpy(palloc(size), original, size);
	side = side_of(copy, scan);
	old_side = *side;
	*side = ms_replace_scan(root, *side, scan, groups);
	if (IsA(old_side, MaterialPath))
		*side = (Path *) create_material_path((*side)->parent, *side);

	foreach_node(Var, var, needed)
	{
		if (!bms_is_member(var->varno, scan->parent->relids))
			add_new_column_to_pathtarget(target, (Expr *) var);
	}
	add_new_columns_to_pathtarget(target, groups->pathtarget->exprs);
	target->width = original->pathtarget->width;

	copy->path.pathtarget = target;
	copy->path.pathkeys = NIL;
	copy->path.rows = clamp_row_est(original->rows * (*side)->rows / old_side->rows);
	copy->path.total_cost =
		Max(copy->path.total_cost + (*side)->total_cost - old_side->total_cost,
			(*side)->total_cost);
	copy->path.startup_cost =
		Min(copy->path.startup_cost + (*side)->startup_cost, copy->path.total_cost);
	return &copy->path;
}
