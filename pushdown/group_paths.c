/*
 * group_paths.c
 *		Plans GROUP BY, aggregates and DISTINCT over the shards.
 *
 * The plan is a Foreign Scan that returns each shard's groups, an Agg that
 * combines them, and merge/finish.c on top.  Core offers partial aggregation
 * to partitions only, so the whole stack is built here.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "optimizer/planner.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/tlist.h"

#include "merge/finish.h"
#include "pushdown/branches.h"
#include "pushdown/eager.h"

/* The step of the query that is being planned. */
typedef struct Step
{
	PlannerInfo *root;
	RelOptInfo *rel;
	bool is_distinct;
	List *keys;	   /* SortGroupClauses of all that is grouped by, */
	List *clauses; /* and of what the Agg must compare */
	List *having;
	PathTarget *target;
	const GroupingSetsPath *sets; /* core's own plan, if there are grouping sets */
} Step;

/* One way to carry it out. */
typedef struct Stack
{
	const Step *step;
	Grouping grouping;
	PathTarget *input;	/* of the Agg: the keys, then what the shards return */
	PathTarget *output; /* of the Agg */
	List *originals;	/* what each column of output stands for */
	List *aggregates;	/* of the second level */
} Stack;

static create_upper_paths_hook_type previous_hook;

/* Numbers the Agg's aggregates; those within their arguments are the shards'. */
static bool
number_aggregates(Node *node, void *context)
{
	Stack *stack = context;
	Aggref *aggref = (Aggref *) node;

	if (node == NULL || !IsA(node, Aggref))
		return node != NULL && expression_tree_walker(node, number_aggregates, context);

	foreach_node(Aggref, known, stack->aggregates)
	{
		aggref->aggno = aggref->aggtransno = known->aggno;
		if (equal(known, aggref))
			return false;
	}
	aggref->aggno = aggref->aggtransno = list_length(stack->aggregates);
	stack->aggregates = lappend(stack->aggregates, aggref);
	return false;
}

static void
add_output(Stack *stack, Expr *original, Expr *value, Index sortgroupref)
{
	stack->originals = lappend(stack->originals, original);
	add_column_to_pathtarget(stack->output, value, sortgroupref);
}

/* The arguments are never evaluated, but must be found among the Agg's inputs. */
static Expr *
grouping_of_keys(const Stack *stack, GroupingFunc *original)
{
	PlannerInfo *root = stack->step->root;
	GroupingFunc *copy = copyObject(original);

	copy->args = NIL;
	foreach_int(reference, copy->refs)
		copy->args = lappend(
			copy->args,
			ms_without_grouping_marks(
				root, get_sortgroupref_tle(reference, root->processed_tlist)->expr));
	return (Expr *) copy;
}

/* Finds what the target and HAVING need of the Agg, besides the keys. */
static bool
add_outputs(Node *node, void *context)
{
	Stack *stack = context;

	if (node == NULL || list_member(stack->originals, node))
		return false;

	if (IsA(node, Aggref))
	{
		Expr *finished =
			copyObject(ms_split_aggregate(&stack->grouping, (Aggref *) node));

		number_aggregates((Node *) finished, stack);
		add_output(stack, (Expr *) node, finished, 0);
	}
	else if (IsA(node, GroupingFunc))
		add_output(stack, (Expr *) node, grouping_of_keys(stack, (GroupingFunc *) node),
				   0);
	else if (IsA(node, Var) || IsA(node, PlaceHolderVar))
	{
		/* It depends on the keys, or the query would not be valid. */
		ms_add_group_key(&stack->grouping, (Expr *) node);
		add_new_column_to_pathtarget(stack->input, (Expr *) node);
		add_output(stack, (Expr *) node, (Expr *) node, 0);
	}
	else
		return expression_tree_walker(node, add_outputs, context);
	return stack->grouping.refusal != NULL;
}

static void
add_keys(Stack *stack)
{
	const Step *step = stack->step;

	foreach_node(SortGroupClause, clause, step->keys)
	{
		Expr *original =
			(Expr *) get_sortgroupclause_expr(clause, step->root->processed_tlist);
		Expr *key = ms_without_grouping_marks(step->root, original);

		/* Setrefs could not tell which of these a grouping set leaves out. */
		if (step->sets != NULL && (!contain_var_clause((Node *) key) ||
								   list_member(stack->input->exprs, key)))
			stack->grouping.refusal = "a grouping set has a constant or repeated key";

		ms_add_group_key(&stack->grouping, key);
		add_column_to_pathtarget(stack->input, key, clause->tleSortGroupRef);
		add_output(stack, original, key, clause->tleSortGroupRef);
	}
}

/* tests is what the shards' groups are joined or filtered by before the Agg. */
static Stack *
split_step(const Step *step, Grouping start, List *tests)
{
	Stack *stack = palloc0(sizeof(Stack));
	ShardQuery *query = ms_query_copy(start.query);

	query->grouped = true;
	query->outputs = NIL;
	stack->step = step;
	stack->input = create_empty_pathtarget();
	stack->output = create_empty_pathtarget();
	stack->grouping = start;
	stack->grouping.query = query;
	stack->grouping.finer |= step->sets != NULL;

	add_keys(stack);
	ms_add_group_key(&stack->grouping, (Expr *) tests);
	add_outputs((Node *) step->target->exprs, stack);
	add_outputs((Node *) step->having, stack);

	/* A value could be counted in several of a shard's groups. */
	if (start.distinct_on_shards && stack->grouping.finer && query->whole_by != NIL)
	{
		start.distinct_on_shards = false;
		return split_step(step, start, tests);
	}

	ms_close_groups(query, step->keys != NIL || stack->grouping.finer);
	return stack;
}

static bool
has_bare_column(Node *node, void *)
{
	return node != NULL && !IsA(node, Aggref) &&
		   (IsA(node, Var) || expression_tree_walker(node, has_bare_column, NULL));
}

/* Makes each statement's groups whole, if need be by combining a database's tables. */
static bool
make_groups_whole(Grouping *grouping)
{
	ShardQuery *query = grouping->query;

	if (grouping->finer)
		return false;
	if (ms_groups_are_whole(grouping, NULL, LOCALITY_SHARD))
		return true;
	if (list_length(query->tables) > 1 || query->whole_by != NIL)
		return false;

	((QueryTable *) linitial(query->tables))->reach = REACH_ALL;
	foreach_ptr(Expr, output, query->outputs)
	{
		if (!(IsA(output, Var) || IsA(output, Aggref)) ||
			ms_refusal(query, USE_OUTPUT, output) != NULL)
			return false;
	}
	return !ms_shards_differ(query) &&
		   ms_groups_are_whole(grouping, NULL, LOCALITY_DATABASE);
}

/* Given whole groups the shards can apply HAVING, and keep only their best. */
static bool
push_having_and_top(Stack *stack, ShardRel *rel)
{
	const Step *step = stack->step;
	const Query *parse = step->root->parse;
	bool limited = parse->limitCount != NULL &&
				   (step->is_distinct || parse->distinctClause == NIL);
	Grouping whole = stack->grouping;
	ShardQuery *query = whole.query = ms_query_copy(whole.query);
	const char *refusal = NULL;
	ShardQuery *top;

	if ((step->having == NIL && !limited) || query->group_keys == NIL)
		return false;
	if (!make_groups_whole(&whole))
		refusal = "a group can span shards";

	for (int i = 0; i < list_length(step->having) && refusal == NULL; i++)
	{
		Expr *condition = list_nth(step->having, i);

		refusal = has_bare_column((Node *) condition, NULL) ?
					  "it tests a key along with an aggregate" :
					  ms_refusal(query, USE_FILTER, condition);
		if (refusal == NULL)
			query->having = lappend(query->having, condition);
	}
	if (refusal != NULL && step->having != NIL)
		ms_note(rel, "HAVING", refusal);

	top = ms_query_copy(query);
	if (refusal == NULL && limited)
		refusal =
			ms_order_by_clauses(top, parse->sortClause, step->root->processed_tlist);
	if (refusal == NULL && limited &&
		(refusal = ms_push_limit(step->root, top)) == NULL)
		query = top;
	if (refusal != NULL && limited)
		ms_note(rel, "limit", refusal);

	if (query->having == NIL && query->limit == NULL)
		return false;
	stack->grouping.query = query;
	return true;
}

/*
 * If the query wants its groups in the order of their keys, the shards sort
 * them and the Agg streams.  Each of the first n groups is then among the first
 * n of every shard that has it, so that a LIMIT can be sent too.
 */
static bool
stream_groups(Stack *stack, List *pathkeys)
{
	const Step *step = stack->step;
	PlannerInfo *root = step->root;
	bool limited = root->parse->limitCount != NULL && step->having == NIL &&
				   (step->is_distinct || root->parse->distinctClause == NIL);
	ShardQuery *query = ms_query_copy(stack->grouping.query);

	if (stack->grouping.finer || pathkeys == NIL ||
		(root->sort_pathkeys == NIL && !limited) ||
		!pathkeys_contained_in(root->sort_pathkeys, pathkeys) ||
		ms_order_by_clauses(query, step->clauses, root->processed_tlist) != NULL)
		return false;
	if (limited)
		ms_push_limit(root, query);
	stack->grouping.query = query;
	return true;
}

static bool
aggregates_sort(const Stack *stack)
{
	foreach_node(Aggref, aggref, stack->aggregates)
	{
		if (aggref->aggdistinct != NIL || aggref->aggorder != NIL)
			return true;
	}
	return false;
}

static Path *
make_agg_path(Stack *stack, Path *input, List *pathkeys, double ngroups)
{
	const Step *step = stack->step;
	PlannerInfo *root = step->root;
	AggClauseCosts costs = {.transCost.per_tuple =
								cpu_operator_cost * list_length(stack->aggregates),
							.transitionSpace = 128 * list_length(stack->aggregates)};
	AggStrategy strategy = AGG_SORTED;
	Path *path;

	foreach_ptr(Expr, column, input->pathtarget->exprs)
		add_new_column_to_pathtarget(stack->input, column);
	path = (Path *) create_projection_path(
		root, input->parent, input, set_pathtarget_cost_width(root, stack->input));

	if (step->sets != NULL)
		strategy = step->sets->aggstrategy;
	else if (step->keys == NIL)
		strategy = AGG_PLAIN;
	else if (step->clauses != NIL && input->pathkeys == NIL &&
			 grouping_is_hashable(step->clauses) && !aggregates_sort(stack) &&
			 (enable_hashagg || !grouping_is_sortable(step->clauses)))
		strategy = AGG_HASHED;
	if (strategy != AGG_HASHED && !pathkeys_contained_in(pathkeys, path->pathkeys))
		path = (Path *) create_sort_path(root, input->parent, path, pathkeys, -1);

	if (step->sets == NULL)
		return (Path *) create_agg_path(
			root, step->rel, path, set_pathtarget_cost_width(root, stack->output),
			strategy, AGGSPLIT_SIMPLE, step->clauses, NIL, &costs, ngroups);
	path = (Path *) ms_create_groupingsets_path(root, step->rel, path, strategy,
												step->sets->rollups, &costs, ngroups);
	path->pathtarget = set_pathtarget_cost_width(root, stack->output);
	return path;
}

/* The columns that the query itself groups or joins by, or wants distinct. */
static List *
expected_to_repeat(const Stack *stack, Path *scan, Path *join)
{
	List *exprs = list_copy(stack->input->exprs);

	foreach_node(Aggref, aggref, stack->aggregates)
	{
		if (aggref->aggdistinct != NIL)
			exprs = list_concat(exprs, aggref->args);
	}
	return list_concat(pull_var_clause((Node *) exprs, PVC_RECURSE_PLACEHOLDERS),
					   scan != NULL ? ms_join_columns(join, scan) : NIL);
}

static List *
key_order(const Step *step)
{
	if (step->sets != NULL)
		return step->root->group_pathkeys;
	if (!grouping_is_sortable(step->clauses))
		return NIL;
	return make_pathkeys_for_sortclauses(step->root, step->clauses,
										 step->root->processed_tlist);
}

/* The estimates are too rough to let core's paths compete with this one. */
static void
replace_paths(Stack *stack, Path *groups)
{
	const Step *step = stack->step;
	PlannerInfo *root = step->root;
	Path *path = make_agg_path(
		stack, groups, key_order(step),
		ms_estimate_groups(
			root, get_sortgrouplist_exprs(step->clauses, root->processed_tlist),
			groups->rows));

	step->rel->pathlist = list_make1(
		ms_finish_path(root, path, stack->originals, step->having, step->target));
}

static bool
is_refused(const Stack *stack, const RelOptInfo *source)
{
	if (stack->grouping.refusal != NULL)
		ms_note(ms_shard_rel(source),
				stack->step->is_distinct ? "DISTINCT" : "aggregation",
				stack->grouping.refusal);
	return stack->grouping.refusal != NULL;
}

/* scan is NULL if source is all that the step reads; else it is a part of join. */
static bool
group_on_shards(const Step *step, RelOptInfo *source, Path *scan, Path *join)
{
	PlannerInfo *root = step->root;
	ShardRel *rel = ms_shard_rel(source);
	double rows = scan != NULL ? scan->rows : source->rows;
	Grouping start = {.root = root,
					  .query = scan != NULL ? ms_path_query(scan) :
											  ms_query_copy(rel->query),
					  .relids = source->relids,
					  .finer = scan != NULL || rel->local_conditions != NIL,
					  .distinct_on_shards = true};
	bool streams = false;
	Stack *stack;
	Path *path;

	start.query->speculative = start.finer;
	stack =
		split_step(step, start,
				   list_concat(scan != NULL ? ms_join_columns(join, scan) : NIL,
							   extract_actual_clauses(rel->local_conditions, false)));
	if (is_refused(stack, source))
		return false;

	if (scan == NULL)
	{
		stack->grouping.query->runs_once = root->parent_root == NULL;
		if (step->having != NIL)
			streams = !push_having_and_top(stack, rel) &&
					  stream_groups(stack, key_order(step));
		else if (!(streams = stream_groups(stack, key_order(step))))
			push_having_and_top(stack, rel);
	}
	ms_check_grouping_pays(&stack->grouping, expected_to_repeat(stack, scan, join),
						   rows, rel->nshards);
	if (is_refused(stack, source))
		return false;

	path =
		ms_groups_path(&stack->grouping, source, rows, streams ? key_order(step) : NIL);
	replace_paths(stack, scan != NULL ? ms_replace_scan(root, join, scan, path) : path);
	return true;
}

static void
group_in_branches(const Step *step, RelOptInfo *source, List *branches)
{
	Grouping start = {.root = step->root,
					  .query = palloc0(sizeof(ShardQuery)),
					  .relids = source->relids,
					  .branches = branches};
	Stack *stack = split_step(step, start, NIL);
	Path *path = NULL;

	if (stack->grouping.refusal == NULL)
		path = ms_append_groups(&stack->grouping, source,
								expected_to_repeat(stack, NULL, NULL));
	if (!is_refused(stack, linitial(branches)))
		replace_paths(stack, path);
}

/* An index gives the least valid date at once, but MIN() would have to test them all.
 */
static bool
reads_dates_by_index(const Path *path)
{
	if (!IsA(path, MinMaxAggPath))
		return false;
	foreach_node(MinMaxAggInfo, aggregate, ((const MinMaxAggPath *) path)->mmaggregates)
	{
		const ShardQuery *query = ms_path_query(ms_skip_wrappers(aggregate->path));
		const Var *var = (const Var *) aggregate->target;

		if (query == NULL || query->limit == NULL || !IsA(var, Var) ||
			!ms_likely_type(query, var)->indexed)
			return false;
		if (IS_MOMENT_CLASS(ms_value_class(var->vartype)))
			return true;
	}
	return false;
}

static void
plan_step(Step *step, RelOptInfo *input)
{
	List *branches;

	foreach_ptr(Path, path, step->rel->pathlist)
	{
		if (reads_dates_by_index(path))
		{
			step->rel->pathlist = list_make1(path);
			return;
		}
		if (IsA(path, GroupingSetsPath) && step->sets == NULL)
			step->sets = (GroupingSetsPath *) path;
	}
	if (step->root->parse->groupingSets != NIL && step->sets == NULL)
		return;

	if ((branches = ms_branches(step->root, input)) != NIL)
	{
		group_in_branches(step, input, branches);
		return;
	}
	if (ms_shard_rel(input) != NULL && group_on_shards(step, input, NULL, NULL))
		return;
	foreach_ptr(Path, scan, ms_groupable_scans(step->root, input->cheapest_total_path))
	{
		if (group_on_shards(step, scan->parent, scan, input->cheapest_total_path))
			return;
	}
}

static bool
reads_shards(const PlannerInfo *root)
{
	for (int i = 1; i < root->simple_rel_array_size; i++)
	{
		if (root->simple_rel_array[i] != NULL &&
			ms_shard_rel(root->simple_rel_array[i]) != NULL)
			return true;
	}
	return false;
}

static void
create_upper_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input,
				   RelOptInfo *output, void *extra)
{
	const Query *parse = root->parse;
	Step step = {.root = root, .rel = output};

	if (previous_hook != NULL)
		previous_hook(root, stage, input, output, extra);
	if ((stage != UPPERREL_GROUP_AGG && stage != UPPERREL_DISTINCT) ||
		(input->reloptkind != RELOPT_BASEREL && input->reloptkind != RELOPT_JOINREL) ||
		!reads_shards(root) || IS_DUMMY_REL(input))
		return;

	if (stage == UPPERREL_GROUP_AGG)
	{
		step.keys = parse->groupClause;
		step.clauses = ms_group_clauses(root);
		step.having = (List *) ((GroupPathExtraData *) extra)->havingQual;
		step.target = output->reltarget;
	}
	else if (!parse->hasDistinctOn && !parse->hasTargetSRFs)
	{
		step.is_distinct = true;
		step.keys = step.clauses = parse->distinctClause;
		step.target = root->upper_targets[UPPERREL_DISTINCT];
	}
	else
		return;
	plan_step(&step, input);
}

void
ms_group_paths_init(void)
{
	ms_finish_init();
	previous_hook = create_upper_paths_hook;
	create_upper_paths_hook = create_upper_paths;
}
