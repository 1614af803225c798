/*
 * aggregates.c
 *		Splits each aggregate into what the shards compute and how it is finished.
 *
 * The shards return ordinary sums, counts, minimums and maximums.  A second
 * level of PostgreSQL's own aggregates combines them, with the arithmetic of
 * PostgreSQL's final functions, so that the digits are the same.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_func.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/syscache.h"

#include "pushdown/grouping.h"

/*
 * How much of an aggregate the shards compute.  What they do not becomes a group
 * key, so that PostgreSQL can compute it once for all of a group's rows.
 */
typedef enum Share
{
	SHARE_ALL,
	SHARE_UNFILTERED, /* PostgreSQL applies FILTER */
	SHARE_COUNT /* it computes the argument too, and weighs it by the count of rows */
} Share;

/* One aggregate being split. */
typedef struct Split
{
	const Grouping *grouping;
	const Aggref *aggref;
	Share share;
	const char *name;
	Expr *argument; /* NULL for count(*) */
	List *partials; /* Aggrefs for the shards */
	const char *refusal;
} Split;

static Expr *
call(Oid function, List *args)
{
	return (Expr *) makeFuncExpr(function, get_func_rettype(function), args, InvalidOid,
								 InvalidOid, COERCE_EXPLICIT_CALL);
}

static Expr *
cast(Expr *expr, Oid type)
{
	return (Expr *) coerce_to_target_type(NULL, (Node *) expr, exprType((Node *) expr),
										  type, -1, COERCION_EXPLICIT,
										  COERCE_EXPLICIT_CAST, -1);
}

static Oid
own_function(char *name)
{
	return LookupFuncName(list_make2(makeString("mysql_shard"), makeString(name)), -1,
						  NULL, false);
}

static Aggref *
aggregate(Oid function, Expr *argument)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(function));
	Aggref *aggref = makeNode(Aggref);

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", function);
	aggref->aggtranstype = ((Form_pg_aggregate) GETSTRUCT(tuple))->aggtranstype;
	ReleaseSysCache(tuple);

	aggref->aggfnoid = function;
	aggref->aggtype = get_func_rettype(function);
	aggref->aggkind = AGGKIND_NORMAL;
	aggref->aggsplit = AGGSPLIT_SIMPLE;
	aggref->aggno = aggref->aggtransno = -1;
	aggref->location = -1;
	aggref->aggstar = argument == NULL;
	if (argument != NULL)
	{
		aggref->args = list_make1(makeTargetEntry(argument, 1, NULL, false));
		aggref->aggargtypes = list_make1_oid(exprType((Node *) argument));
		aggref->inputcollid = exprCollation((Node *) argument);
	}
	return aggref;
}

Aggref *
ms_count_rows(void)
{
	return aggregate(F_COUNT_, NULL);
}

/* Has the shards compute an aggregate over the rows that the original sees. */
static Expr *
on_shards(Split *split, Aggref *partial)
{
	if (split->share == SHARE_ALL)
		partial->aggfilter = split->aggref->aggfilter;
	if (split->refusal == NULL)
		split->refusal = ms_grouping_refusal(
			split->grouping, USE_OUTPUT, (Expr *) partial, split->share != SHARE_ALL);
	split->partials = lappend(split->partials, partial);
	return (Expr *) partial;
}

/* An aggregate of the second level. */
static Expr *
total(const Split *split, Oid function, Expr *argument)
{
	Aggref *aggref = aggregate(function, argument);

	if (split->share != SHARE_ALL)
		aggref->aggfilter = split->aggref->aggfilter;
	return (Expr *) aggref;
}

/* The sum of a value that PostgreSQL computes, as a numeric or a double. */
static Expr *
weighted_sum(Split *split, Expr *value)
{
	bool exact = !IS_FLOAT_CLASS(ms_value_class(exprType((Node *) value)));
	Oid type = exact ? NUMERICOID : FLOAT8OID;

	return total(split, exact ? F_SUM_NUMERIC : F_SUM_FLOAT8,
				 call(exact ? F_NUMERIC_MUL : F_FLOAT8MUL,
					  list_make2(cast(value, type),
								 cast(on_shards(split, ms_count_rows()), type))));
}

/* As a numeric; NULL where no shard returned a row. */
static Expr *
total_count(Split *split)
{
	Aggref *partial = split->argument != NULL ?
						  aggregate(F_COUNT_ANY, split->argument) :
						  ms_count_rows();

	if (split->share == SHARE_COUNT && split->argument != NULL)
	{
		NullTest *counts = makeNode(NullTest);

		counts->arg = split->argument;
		counts->nulltesttype = IS_NOT_NULL;
		counts->location = -1;
		return weighted_sum(split, cast((Expr *) counts, INT4OID));
	}
	if (split->aggref->aggdistinct != NIL)
	{
		partial->args = split->aggref->args;
		partial->aggdistinct = split->aggref->aggdistinct;
	}
	return total(split, F_SUM_INT8, on_shards(split, partial));
}

static bool
is_operator(Node *node, const char *name)
{
	List *args;
	const char *called =
		IsA(node, OpExpr) ? ms_builtin_call((Expr *) node, &args) : NULL;

	return called != NULL && strcmp(called, name) == 0;
}

/* Might the numeric come from a division, or from branches of different scales? */
static bool
scale_may_vary(Node *node, void *)
{
	List *branches = NIL;
	int count = 0;

	if (node == NULL)
		return false;
	if (is_operator(node, "/") && exprType(node) == NUMERICOID)
		return true;
	if (IsA(node, CaseExpr))
	{
		foreach_node(CaseWhen, when, ((CaseExpr *) node)->args)
			branches = lappend(branches, when->result);
		branches = lappend(branches, ((CaseExpr *) node)->defresult);
	}
	else if (IsA(node, CoalesceExpr))
		branches = ((CoalesceExpr *) node)->args;
	else if (IsA(node, MinMaxExpr))
		branches = ((MinMaxExpr *) node)->args;

	foreach_ptr(Node, branch, branches)
		count += exprType(branch) == NUMERICOID &&
				 !(IsA(branch, Const) && ((Const *) branch)->constisnull);
	return count > 1 || expression_tree_walker(node, scale_may_vary, NULL);
}

/* As a numeric, or for floats a double. */
static Expr *
total_sum(Split *split, Expr *value)
{
	Oid type = exprType((Node *) value);
	Expr *partial;

	if (split->share == SHARE_COUNT)
		return weighted_sum(split, value);
	if (type == FLOAT4OID || type == FLOAT8OID)
		return total(split, F_SUM_FLOAT8,
					 on_shards(split, aggregate(F_SUM_FLOAT8, cast(value, FLOAT8OID))));
	if (type == INT2OID || type == INT4OID)
		return total(
			split, F_SUM_INT8,
			on_shards(split,
					  aggregate(type == INT2OID ? F_SUM_INT2 : F_SUM_INT4, value)));

	partial = on_shards(split,
						aggregate(type == INT8OID ? F_SUM_INT8 : F_SUM_NUMERIC, value));

	/* A sum has the greatest scale of its terms; MySQL's has the greatest possible. */
	if (type == NUMERICOID && scale_may_vary((Node *) value, NULL))
		partial = call(
			F_ROUND_NUMERIC_INT4,
			list_make2(partial,
					   on_shards(split, aggregate(F_MAX_INT4,
												  call(F_SCALE, list_make1(value))))));
	return total(split, F_SUM_NUMERIC, partial);
}

static Expr *
finish_count(Split *split)
{
	CoalesceExpr *count = makeNode(CoalesceExpr);

	count->coalescetype = INT8OID;
	count->args = list_make2(cast(total_count(split), INT8OID),
							 makeConst(INT8OID, -1, InvalidOid, sizeof(int64),
									   Int64GetDatum(0), false, FLOAT8PASSBYVAL));
	count->location = -1;
	return (Expr *) count;
}

static Expr *
finish_sum(Split *split)
{
	if (split->aggref->aggtype == FLOAT4OID)
		split->refusal = "MySQL cannot add in single precision";
	return cast(total_sum(split, split->argument), split->aggref->aggtype);
}

static Expr *
finish_average(Split *split)
{
	Expr *sum = total_sum(split, split->argument);
	Oid type = split->aggref->aggtype;

	return call(type == FLOAT8OID ? F_FLOAT8DIV : F_NUMERIC_DIV,
				list_make2(sum, cast(total_count(split), type)));
}

static Expr *
total_field(Split *split, const char *unit)
{
	Const *name = makeConst(TEXTOID, -1, DEFAULT_COLLATION_OID, -1,
							CStringGetTextDatum(unit), false, false);

	return total_sum(split,
					 call(F_EXTRACT_TEXT_INTERVAL, list_make2(name, split->argument)));
}

/* Only what the shards can take apart is sure to have no months, and to be finite. */
static Expr *
finish_duration(Split *split)
{
	Expr *days = total_field(split, "day");
	Expr *sum = call(own_function("finish_duration"),
					 list_make2(days, total_field(split, "epoch")));

	if (split->share == SHARE_COUNT)
		split->refusal = "MySQL cannot add these intervals";
	if (strcmp(split->name, "sum") == 0)
		return sum;
	return call(F_INTERVAL_DIV, list_make2(sum, cast(total_count(split), FLOAT8OID)));
}

/* The minimum of minimums, and the like. */
static Expr *
finish_by_repeating(Split *split)
{
	Aggref *partial = aggregate(split->aggref->aggfnoid, split->argument);
	Expr *repeated;

	partial->aggtype = split->aggref->aggtype;
	partial->aggcollid = split->aggref->aggcollid;
	repeated = total(split, split->aggref->aggfnoid, on_shards(split, partial));
	exprSetCollation((Node *) repeated, split->aggref->aggcollid);
	return repeated;
}

/* Builds float8_accum's state, {N, sum, N * variance}, for float8_combine. */
static Expr *
finish_float_variance(Split *split, bool sample, bool root)
{
	Expr *value = cast(split->argument, FLOAT8OID);
	Expr *count = cast(on_shards(split, aggregate(F_COUNT_ANY, value)), FLOAT8OID);
	Expr *sum = on_shards(split, aggregate(F_SUM_FLOAT8, value));
	Expr *variance = on_shards(split, aggregate(F_VAR_POP_FLOAT8, value));
	Expr *state = call(own_function("float_moments"), list_make3(count, sum, variance));
	Oid final = root ? (sample ? F_FLOAT8_STDDEV_SAMP : F_FLOAT8_STDDEV_POP) :
					   (sample ? F_FLOAT8_VAR_SAMP : F_FLOAT8_VAR_POP);

	return call(final,
				list_make1(total(split, own_function("combine_moments"), state)));
}

static Expr *
finish_variance(Split *split)
{
	bool sample = strstr(split->name, "_pop") == NULL;
	bool root = split->name[0] == 's';
	Expr *value;
	Expr *count;
	Expr *sum;

	if (split->aggref->aggtype == FLOAT8OID)
		return finish_float_variance(split, sample, root);

	value = cast(split->argument, NUMERICOID);
	count = total_count(split);
	sum = total_sum(split, value);
	return call(
		own_function("finish_variance"),
		list_make5(count, sum,
				   total_sum(split, call(F_NUMERIC_MUL, list_make2(value, value))),
				   makeBoolConst(sample, false), makeBoolConst(root, false)));
}

static Expr *
finish_unknown(Split *split)
{
	split->refusal = psprintf("aggregate %s cannot be computed in parts",
							  format_procedure(split->aggref->aggfnoid));
	return NULL;
}

typedef struct Recipe
{
	const char *name;
	Expr *(*finish)(Split *split);
	const char *classes; /* of the argument; NULL for any */
	bool ignores_repeats;
} Recipe;

static const Recipe recipes[] = {
	{"count", finish_count},
	{"sum", finish_sum, "inrf"},
	{"avg", finish_average, "inrf"},
	{"sum", finish_duration, "v"},
	{"avg", finish_duration, "v"},
	{"min", finish_by_repeating, NULL, true},
	{"max", finish_by_repeating, NULL, true},
	{"bool_and", finish_by_repeating, NULL, true},
	{"bool_or", finish_by_repeating, NULL, true},
	{"every", finish_by_repeating, NULL, true},
	{"bit_and", finish_unknown, NULL, true},
	{"bit_or", finish_unknown, NULL, true},
	{"variance", finish_variance},
	{"var_samp", finish_variance},
	{"var_pop", finish_variance},
	{"stddev", finish_variance},
	{"stddev_samp", finish_variance},
	{"stddev_pop", finish_variance},
};

static const Recipe *
find_recipe(const Split *split)
{
	static const Recipe unknown = {.finish = finish_unknown};

	for (int i = 0;
		 i < lengthof(recipes) && split->aggref->aggfnoid < FirstGenbkiObjectId; i++)
	{
		if (strcmp(recipes[i].name, split->name) == 0 &&
			(recipes[i].classes == NULL ||
			 strchr(recipes[i].classes,
					ms_value_class(exprType((Node *) split->argument))) != NULL))
			return &recipes[i];
	}
	return &unknown;
}

/* An aggregate that repeats do not sway can run as it is, over each distinct input. */
static Expr *
over_distinct_inputs(Grouping *grouping, const Aggref *aggref)
{
	Aggref *copy = copyObject(unconstify(Aggref *, aggref));

	ms_add_conditional_key(grouping, (Expr *) copy->args, copy->aggfilter != NULL);
	ms_add_group_key(grouping, copy->aggfilter);
	grouping->finer = true;
	copy->aggno = copy->aggtransno = -1;
	ms_forget_presorting(copy);
	return (Expr *) copy;
}

static void
adopt(Grouping *grouping, const Split *split)
{
	foreach_ptr(Expr, partial, split->partials)
		ms_query_output(grouping->query, partial);
	if (split->share != SHARE_ALL)
	{
		ms_add_group_key(grouping, split->aggref->aggfilter);
		grouping->finer = true;
	}
	if (split->share == SHARE_COUNT)
		ms_add_conditional_key(grouping, split->argument,
							   split->aggref->aggfilter != NULL);
}

Expr *
ms_split_aggregate(Grouping *grouping, Aggref *aggref)
{
	Split split = {.grouping = grouping,
				   .aggref = aggref,
				   .name = get_func_name(aggref->aggfnoid)};
	bool distinct = aggref->aggdistinct != NIL;
	const Recipe *recipe;

	if (aggref->args != NIL)
		split.argument = linitial_node(TargetEntry, aggref->args)->expr;
	recipe = find_recipe(&split);

	if (distinct && !recipe->ignores_repeats &&
		!(recipe->finish == finish_count && grouping->distinct_on_shards &&
		  ms_groups_are_whole(grouping, split.argument, LOCALITY_SHARD)))
		return over_distinct_inputs(grouping, aggref);

	for (split.share = SHARE_ALL; split.share <= (distinct ? SHARE_ALL : SHARE_COUNT);
		 split.share++)
	{
		Expr *finished;

		split.partials = NIL;
		split.refusal = NULL;
		finished = recipe->finish(&split);
		if (split.refusal == NULL)
		{
			adopt(grouping, &split);
			return finished;
		}
	}

	if (distinct || recipe->ignores_repeats)
		return over_distinct_inputs(grouping, aggref);
	if (grouping->refusal == NULL)
		grouping->refusal = split.refusal;
	return NULL;
}
