/*
 * page.c
 *		Plans deep pages, and turns a place in an order into conditions.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "pushdown/page.h"

/*
 * Without an index a search reads the table a few times over.  That takes as long
 * as fetching one in this many of its rows.
 */
#define SEARCH_BREAK_EVEN 16

/* A table is small if this many times its rows fall short of the setting. */
#define SMALL_TABLE_FACTOR 4

/* Filters are often estimated too low, and a search that expects few rows reads all. */
#define LEAST_SELECTIVITY 0.125

int ms_deep_page_offset;

void
ms_page_init(void)
{
	DefineCustomIntVariable(
		"mysql_shard.deep_page_offset",
		"Sets the least OFFSET from which a page is found by keys and counts.",
		"Below it, each shard sends all rows up to the page's end.  -1 never searches.",
		&ms_deep_page_offset, 1000, -1, INT_MAX, PGC_USERSET, 0, NULL, NULL, NULL);
}

bool
ms_page_is_deep(const ShardQuery *query, int64 offset, int nstatements)
{
	double rows = query->rows_per_shard;

	if (nstatements == 0 || ms_deep_page_offset < 0 ||
		offset < Max(ms_deep_page_offset, 1))
		return false;

	/* An offset beyond the expected rows says that the estimate is not to be trusted.
	 */
	if ((double) offset > rows * nstatements)
		return true;

	/* Small tables are sooner sent whole than asked again and again. */
	return rows * SMALL_TABLE_FACTOR >= ms_deep_page_offset &&
		   (ms_order_is_indexed(query) || (double) offset * SEARCH_BREAK_EVEN >= rows);
}

static Expr *
null_test(Expr *expr, NullTestType type)
{
	NullTest *test = makeNode(NullTest);

	test->arg = expr;
	test->nulltesttype = type;
	test->location = -1;
	return (Expr *) test;
}

/* Without a value, a parameter stands for any. */
static Expr *
compare_key(Expr *key, bool greater, bool or_equal, const Datum *value)
{
	TypeCacheEntry *type = lookup_type_cache(getBaseType(exprType((Node *) key)),
											 TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	Oid strict = greater != or_equal ? type->gt_opr : type->lt_opr;

	/* As in the merge: text is ordered on the shards only where that is as in C. */
	Oid collation = OidIsValid(type->typcollation) ? C_COLLATION_OID : InvalidOid;
	Param any = {.xpr.type = T_Param, .paramtype = type->type_id, .paramtypmod = -1};
	Expr *operand = value == NULL ?
						(Expr *) copyObject(&any) :
						(Expr *) makeConst(type->type_id, -1, collation, type->typlen,
										   *value, false, type->typbyval);
	OpExpr *test;

	test = (OpExpr *) make_opclause(or_equal ? get_negator(strict) : strict, BOOLOID,
									false, key, operand, InvalidOid, collation);
	set_opfuncid(test);
	return (Expr *) test;
}

/* One side of a cut: the rows that follow it, or those that precede it. */
typedef struct Side
{
	const ShardQuery *query;
	const Cut *cut;
	bool following;
	bool has_first_key; /* other conditions leave no row whose first key is NULL */
} Side;

static bool
holds_nulls(const Side *side, int n)
{
	return ((SortKey *) list_nth(side->query->order, n))->nulls_first !=
		   side->following;
}

static bool
holds_ties(const Side *side)
{
	return side->cut->after != side->following;
}

/* Is the nth key on this side of the cut's, or, if or_equal, the same? */
static Expr *
key_is_on_side(const Side *side, int n, bool or_equal)
{
	const SortKey *key = list_nth(side->query->order, n);
	Expr *expr = list_nth(side->query->outputs, key->output);
	Expr *test;

	if (side->cut->isnull[n] && holds_nulls(side, n))
		return or_equal ? null_test(expr, IS_NULL) :
						  (Expr *) makeBoolConst(false, false);
	if (side->cut->isnull[n])
		return or_equal ? (Expr *) makeBoolConst(true, false) :
						  null_test(expr, IS_NOT_NULL);

	test = compare_key(expr, key->descending != side->following, or_equal,
					   &side->cut->values[n]);
	if (!holds_nulls(side, n) || (n == 0 && side->has_first_key))
		return test;
	return make_orclause(list_make2(test, null_test(expr, IS_NULL)));
}

/* a >= x AND (a > x OR b >= y), which bounds an index on a. */
static List *
side_conditions(const Side *side, int n)
{
	if (n >= side->cut->nkeys)
		return NIL;
	if (n == side->cut->nkeys - 1)
		return list_make1(key_is_on_side(side, n, holds_ties(side)));
	return list_make2(
		key_is_on_side(side, n, true),
		make_orclause(list_make2(key_is_on_side(side, n, false),
								 make_ands_explicit(side_conditions(side, n + 1)))));
}

static bool
rejects_null_first_key(const Side *side)
{
	const Cut *cut = side->cut;

	return cut->nkeys > 0 && !holds_nulls(side, 0) &&
		   (!cut->isnull[0] || (cut->nkeys == 1 && !holds_ties(side)));
}

ShardQuery *
ms_query_between(const ShardQuery *query, const Cut *from, const Cut *to)
{
	ShardQuery *between = ms_query_copy(query);
	Side lower = {query, from, true};
	Side upper = {query, to, false};

	lower.has_first_key = rejects_null_first_key(&upper);
	upper.has_first_key = rejects_null_first_key(&lower);
	between->conditions =
		list_concat(list_concat(side_conditions(&lower, 0), side_conditions(&upper, 0)),
					query->conditions);
	return between;
}

static const char *
refuse_search(PlannerInfo *root, const ShardQuery *query)
{
	if (query->hides_rows)
		return WHILE_MOVING;
	if (!ms_is_scan_constant(root->parse->limitOffset))
		return "it is volatile";
	if (contain_volatile_functions((Node *) root->processed_tlist))
		return "a volatile function is to see the skipped rows";
	foreach_ptr(SortKey, key, query->order)
	{
		const char *refusal = ms_refusal(
			query, USE_CUT,
			compare_key(list_nth(query->outputs, key->output), true, false, NULL));

		if (refusal != NULL)
			return refusal;
	}
	return NULL;
}

/* Skips nothing, yet lets the Limit raise its error for a negative offset. */
static Node *
offset_check(Node *offset)
{
	MinMaxExpr *least = makeNode(MinMaxExpr);

	least->minmaxtype = INT8OID;
	least->op = IS_LEAST;
	least->args = list_make2(copyObject(offset),
							 makeConst(INT8OID, -1, InvalidOid, sizeof(int64),
									   Int64GetDatum(0), false, FLOAT8PASSBYVAL));
	least->location = -1;
	return (Node *) least;
}

static void
copy_estimates(Path *to, const Path *from)
{
	to->rows = from->rows;
	to->startup_cost = from->startup_cost;
	to->total_cost = from->total_cost;
}

static void
move_offset(PlannerInfo *root, LimitPath *limit, int64 offset)
{
	Path **below = &limit->subpath;
	const char *refusal;
	ShardQuery *query;
	ForeignPath *scan;
	ShardRel *rel;

	/* These paths may be shared with other relations. */
	if (IsA(*below, ProjectionPath))
	{
		*below = memcpy(palloc(sizeof(ProjectionPath)), *below, sizeof(ProjectionPath));
		below = &((ProjectionPath *) *below)->subpath;
	}
	query = ms_path_query(*below);
	if (query == NULL || query->order == NIL || query->grouped ||
		query->key_tests != NIL)
		return;
	rel = ms_shard_rel((*below)->parent);
	query->rows_per_shard =
		Max(query->rows_per_shard,
			rel->examined / Max(rel->nshards, 1) * LEAST_SELECTIVITY);
	if (rel->local_conditions != NIL || (IsA(limit->limitOffset, Const) &&
										 !ms_page_is_deep(query, offset, rel->nshards)))
		return;
	refusal = refuse_search(root, query);
	if (refusal != NULL)
	{
		ms_note(rel, "offset", refusal);
		return;
	}

	query->offset = (Expr *) limit->limitOffset;
	query->skips_offset = true;
	limit->limitOffset = offset_check(limit->limitOffset);

	scan = memcpy(palloc(sizeof(ForeignPath)), *below, sizeof(ForeignPath));
	scan->fdw_private = ms_query_pack(query);
	*below = &scan->path;
	if (!ms_page_is_deep(query, offset, rel->nshards))
		return;
	scan->path.rows = limit->path.rows;
	ms_cost_page(&scan->path, rel, query, (double) offset);
	copy_estimates(limit->subpath, &scan->path);
	copy_estimates(&limit->path, &scan->path);
}

void
ms_get_page_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input,
				  RelOptInfo *output, void *extra)
{
	if (stage != UPPERREL_FINAL || root->parse->limitOffset == NULL ||
		ms_deep_page_offset < 0)
		return;
	foreach_ptr(Path, path, output->pathlist)
	{
		if (IsA(path, LimitPath))
			move_offset(root, (LimitPath *) path,
						((FinalPathExtraData *) extra)->offset_est);
	}
}
