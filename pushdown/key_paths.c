/*
 * key_paths.c
 *		Plans joins that send the keys of a small side to the shards.
 *
 * The join stays PostgreSQL's own hash join.  Its small side is read ahead by
 * merge/collect.c, and the scan asks only for rows that have one of those keys.
 * As the executor drops that filter if the keys turn out many, this plan is
 * never much worse than the plain one, and is preferred on slight evidence.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/paramassign.h"
#include "optimizer/paths.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"

#include "merge/collect.h"
#include "pushdown/planner.h"

/* However small the table, this many keys are sent; however large, no more than that.
 */
#define MIN_KEY_LIMIT 1000
#define MAX_KEY_LIMIT 500'000

/* Looking a key up in an index takes as long as reading this many rows. */
#define ROWS_PER_LOOKUP 4

/* Keys are expected to select no greater share of the rows. */
#define MAX_SELECTIVITY 0.5

/* Estimates of a small side can be this many times too high. */
#define ESTIMATE_SLACK 10

static set_join_pathlist_hook_type previous_hook;

/* The join's equalities, turned so that the scan's side is on the left. */
typedef struct JoinKeys
{
	List *hash_clauses; /* all of them, as RestrictInfos */
	List *tests;		/* for those that can be sent: key = ANY (NULL) */
	List *sources;		/* and the other side's expression */
} JoinKeys;

static void
add_key(JoinKeys *keys, const ShardQuery *query, const OpExpr *equality,
		bool scan_is_left)
{
	Node *key = list_nth(equality->args, scan_is_left ? 0 : 1);
	Node *source = list_nth(equality->args, scan_is_left ? 1 : 0);
	Oid array_type = get_array_type(getBaseType(exprType(source)));
	ScalarArrayOpExpr *test = makeNode(ScalarArrayOpExpr);

	test->opno = scan_is_left ? equality->opno : get_commutator(equality->opno);
	if (!OidIsValid(array_type) || !OidIsValid(test->opno) || contain_subplans(source))
		return;
	test->opfuncid = get_opcode(test->opno);
	test->useOr = true;
	test->inputcollid = equality->inputcollid;
	test->args = list_make2(key, makeNullConst(array_type, -1, exprCollation(source)));
	test->location = -1;
	if (ms_refusal(query, USE_FILTER, (Expr *) test) != NULL)
		return;
	keys->tests = lappend(keys->tests, test);
	keys->sources = lappend(keys->sources, source);
}

static JoinKeys
find_keys(RelOptInfo *joinrel, RelOptInfo *scan, RelOptInfo *source, JoinType jointype,
		  List *restrictions)
{
	JoinKeys keys = {};

	foreach_node(RestrictInfo, restriction, restrictions)
	{
		bool scan_is_left = bms_is_subset(restriction->left_relids, scan->relids);

		if ((IS_OUTER_JOIN(jointype) &&
			 RINFO_IS_PUSHED_DOWN(restriction, joinrel->relids)) ||
			!restriction->can_join || !OidIsValid(restriction->hashjoinoperator) ||
			!OidIsValid(get_commutator(restriction->hashjoinoperator)) ||
			!bms_is_subset(restriction->left_relids,
						   scan_is_left ? scan->relids : source->relids) ||
			!bms_is_subset(restriction->right_relids,
						   scan_is_left ? source->relids : scan->relids))
			continue;
		keys.hash_clauses = lappend(keys.hash_clauses, restriction);
		add_key(&keys, ms_shard_rel(scan)->query, castNode(OpExpr, restriction->clause),
				scan_is_left);
	}
	return keys;
}

/* The most distinct values that one of the keys is known to have; 0 if unknown. */
static double
known_distinct_values(PlannerInfo *root, List *tests)
{
	double most = 0;

	foreach_node(ScalarArrayOpExpr, test, tests)
	{
		VariableStatData variable;
		bool is_guess;
		double count;

		examine_variable(root, linitial(test->args), 0, &variable);
		count = get_variable_numdistinct(&variable, &is_guess);
		ReleaseVariableStats(variable);
		if (is_guess)
			return 0;
		most = Max(most, count);
	}
	return most;
}

/* A key goes to every shard, unless it is one that prunes. */
static bool
keys_prune(const ShardQuery *query, List *tests)
{
	const QueryTable *driver = linitial(query->tables);

	return ms_pruning_filters(ms_routing_get(driver->relid), driver->varno, tests) !=
		   NIL;
}

static void
add_keyed_join(PlannerInfo *root, RelOptInfo *joinrel, RelOptInfo *scan,
			   RelOptInfo *source, bool scan_is_outer, JoinType jointype,
			   JoinPathExtraData *extra)
{
	const ShardRel *rel = ms_shard_rel(scan);
	JoinCostWorkspace costs;
	JoinKeys keys;
	ShardQuery *query;
	double distinct;
	double limit;
	Path *sides[2];

	if (rel == NULL || !bms_is_empty(scan->lateral_relids) ||
		source->cheapest_total_path->param_info != NULL)
		return;
	keys = find_keys(joinrel, scan, source, jointype, extra->restrictlist);
	if (keys.tests == NIL)
		return;

	distinct = known_distinct_values(root, keys.tests);
	limit = scan->rows / ROWS_PER_LOOKUP /
			(keys_prune(rel->query, keys.tests) ? 1 : Max(rel->nshards, 1));
	if (distinct > 0)
		limit = Min(limit, distinct / ROWS_PER_LOOKUP);
	limit = Min(Max(limit, MIN_KEY_LIMIT), MAX_KEY_LIMIT);
	if (source->rows > limit * ESTIMATE_SLACK ||
		(ms_shard_rel(source) != NULL && source->rows > scan->rows))
		return;

	query = ms_query_copy(rel->query);
	query->key_tests = keys.tests;
	query->key_channel = assign_special_exec_param(root);
	sides[0] =
		ms_make_path(root, scan, query,
					 scan->rows * Min(source->rows / (distinct > 0 ? distinct : limit),
									  MAX_SELECTIVITY),
					 NIL);
	sides[1] = ms_collect_path(source->cheapest_total_path, keys.sources, (int) limit,
							   query->key_channel);

	initial_cost_hashjoin(root, &costs, jointype, keys.hash_clauses,
						  sides[!scan_is_outer], sides[scan_is_outer], extra, false);
	add_path(joinrel, (Path *) create_hashjoin_path(
						  root, joinrel, jointype, &costs, extra, sides[!scan_is_outer],
						  sides[scan_is_outer], false, extra->restrictlist, NULL,
						  keys.hash_clauses));
}

/* The keys could then change without the scan's being run again. */
static bool
depends_on_outer_query(const PlannerInfo *root)
{
	for (root = root->parent_root; root != NULL; root = root->parent_root)
	{
		if (root->plan_params != NIL || root->hasRecursion)
			return true;
	}
	return false;
}

static void
add_join_paths(PlannerInfo *root, RelOptInfo *joinrel, RelOptInfo *outerrel,
			   RelOptInfo *innerrel, JoinType jointype, JoinPathExtraData *extra)
{
	if (previous_hook != NULL)
		previous_hook(root, joinrel, outerrel, innerrel, jointype, extra);
	if ((ms_shard_rel(outerrel) == NULL && ms_shard_rel(innerrel) == NULL) ||
		ms_shard_rel(joinrel) != NULL || joinrel->reloptkind != RELOPT_JOINREL ||
		!bms_is_empty(joinrel->lateral_relids) || depends_on_outer_query(root))
		return;

	/* Only a side whose unmatched rows do not count can be filtered. */
	if (jointype == JOIN_INNER || jointype == JOIN_SEMI || jointype == JOIN_RIGHT)
		add_keyed_join(root, joinrel, outerrel, innerrel, true, jointype, extra);
	if (jointype == JOIN_INNER || jointype == JOIN_SEMI || jointype == JOIN_LEFT ||
		jointype == JOIN_ANTI)
		add_keyed_join(root, joinrel, innerrel, outerrel, false, jointype, extra);
}

void
ms_key_paths_init(void)
{
	ms_collect_init();
	previous_hook = set_join_pathlist_hook;
	set_join_pathlist_hook = add_join_paths;
}
