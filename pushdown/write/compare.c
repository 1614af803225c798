/*
 * compare.c
 *		Writes comparisons: =, <, IN, IS DISTINCT FROM and those of rows.
 *
 * Each is true, false or NULL exactly where PostgreSQL's is, so that it can
 * stand under NOT; and leaves a column bare where it can, for MySQL's indexes.
 */
#include "postgres.h"

#include "access/transam.h"
#include "common/string.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/uuid.h"

#include "pushdown/write/writer.h"

static const char *const operators[] = {
	[CMP_LT] = "<",	 [CMP_LE] = "<=", [CMP_EQ] = "=",
	[CMP_GE] = ">=", [CMP_GT] = ">",  [CMP_NE] = "<>"};

/* The elements of one IN list, kept while it is written for shard after shard. */
typedef struct Split
{
	const ScalarArrayOpExpr *expr;
	Const *element; /* takes each of the values in turn */
	Datum *values;
	int nvalues;
	bool has_null;
	List **by_shard; /* NULL unless the operand is a sharding key */
} Split;

Comparison
ms_comparison(Oid opno)
{
	const char *name = opno < FirstGenbkiObjectId ? get_opname(opno) : "";

	for (Comparison comparison = CMP_LT; comparison <= CMP_NE; comparison++)
	{
		if (strcmp(operators[comparison], name) == 0)
			return comparison;
	}
	return CMP_NONE;
}

Comparison
ms_commute(Comparison comparison)
{
	return comparison == CMP_NE ? CMP_NE : CMP_LT + CMP_GT - comparison;
}

static bool
is_ordering(Comparison comparison)
{
	return comparison != CMP_EQ && comparison != CMP_NE;
}

static bool
check_comparable(Writer *writer, ValueClass left, ValueClass right, Oid collation,
				 bool ordered)
{
	if (left == CLASS_OTHER || (left == CLASS_BITS && ordered) ||
		(left != right && !(IS_FLOAT_CLASS(left) && IS_FLOAT_CLASS(right)) &&
		 !(IS_MOMENT_CLASS(left) && IS_MOMENT_CLASS(right))))
		ms_refuse(writer, "MySQL cannot compare these types exactly");
	else if (IS_TEXT_CLASS(left))
		ms_check_collation(writer, collation, ordered);
	return writer->refusal == NULL;
}

/* The form of an operand that compares correctly with a literal of its class. */
static const char *
comparable_sql(Writer *writer, const Fragment *operand)
{
	if (IS_TEXT_CLASS(operand->class))
		return ms_text_bytes(writer, operand);
	if (operand->column != NULL && operand->class != CLASS_UUID)
		return operand->column;
	return operand->valid != NULL ? operand->sql : ms_sql(writer, operand);
}

/* Makes a test on an operand's SQL NULL where the operand is an invalid date. */
static const char *
if_valid(Writer *writer, const Fragment *operand, const char *test)
{
	if (operand->valid == NULL)
		return test;
	if (writer->filtering)
		return psprintf("(%s AND %s)", test, operand->valid);
	return psprintf("IF(%s, %s, NULL)", operand->valid, test);
}

/* A comparison that has the same outcome for every value but NULL. */
static const char *
foregone(Writer *writer, const Fragment *operand, bool outcome)
{
	if (!outcome && writer->filtering)
		return "FALSE";
	return psprintf(outcome ? "(NOT %s OR NULL)" : "(%s AND NULL)",
					ms_null_test(operand));
}

static const char *
join_literals(const char *operand, List *literals)
{
	StringInfoData sql;

	if (list_length(literals) == 1)
		return psprintf("(%s = %s)", operand, (char *) linitial(literals));

	initStringInfo(&sql);
	appendStringInfo(&sql, "(%s IN (", operand);
	foreach_ptr(char, literal, literals)
	{
		if (foreach_current_index(literal) > 0)
			appendStringInfoString(&sql, ", ");
		appendStringInfoString(&sql, literal);
	}
	appendStringInfoString(&sql, "))");
	return sql.data;
}

/* MySQL's IN fails to match some TIME values that its = does. */
static const char *
each_literal(const char *operand, List *literals)
{
	StringInfoData sql;

	initStringInfo(&sql);
	foreach_ptr(char, literal, literals)
		appendStringInfo(&sql, "%s%s = %s", sql.len == 0 ? "(" : " OR ", operand,
						 literal);
	appendStringInfoChar(&sql, ')');
	return sql.data;
}

/* Literals that the bare column equals at least where a uuid is among these. */
static List *
uuid_spellings(const Fragment *operand, List *literals)
{
	const ColumnType *source = operand->source;
	bool native = source->remote.kind == REMOTE_NATIVE_TEXT;
	List *spellings = NIL;

	/* Under any other collation the letters could be in either case. */
	if (!native && (source->remote.kind != REMOTE_TEXT || source->collation_unsure ||
					!pg_str_endswith(source->collation, "_ci")))
		return NIL;

	foreach_ptr(char, literal, literals)
	{
		const char *hex = literal + strlen("x'");

		spellings = lappend(spellings, psprintf("'%.8s-%.4s-%.4s-%.4s-%.12s'", hex,
												hex + 8, hex + 12, hex + 16, hex + 20));
		if (!native)
			spellings = lappend(spellings, psprintf("'%.32s'", hex));
	}
	return spellings;
}

static const char *
equals_any(Writer *writer, const Fragment *operand, List *literals)
{
	List *candidates = NIL;
	const char *test;

	if (literals == NIL)
		return foregone(writer, operand, false);
	ms_note_bound(writer, operand, CMP_EQ, NULL);
	if (operand->class == CLASS_TIME || operand->class == CLASS_INTERVAL)
		return if_valid(writer, operand,
						each_literal(comparable_sql(writer, operand), literals));
	test = join_literals(comparable_sql(writer, operand), literals);

	/* The column's own comparison is looser, but can use its index. */
	if (operand->column != NULL && IS_TEXT_CLASS(operand->class))
		candidates = ms_text_spellings(writer, operand, literals);
	else if (operand->column != NULL && operand->class == CLASS_UUID)
		candidates = uuid_spellings(operand, literals);
	if (candidates != NIL)
		test =
			psprintf("(%s AND %s)", join_literals(operand->column, candidates), test);
	return if_valid(writer, operand, test);
}

static const char *
compare_with_constant(Writer *writer, Comparison comparison, const Fragment *operand,
					  const Fragment *constant)
{
	bool less = comparison == CMP_LT || comparison == CMP_LE;
	const char *literal = "?";
	Fit fit = FIT_EXACT;

	if (!constant->deferred)
	{
		if (constant->constant->constisnull)
			return "NULL";
		fit = ms_fit_constant(operand, constant->constant, &literal);
	}

	if (fit != FIT_EXACT && !is_ordering(comparison))
		return foregone(writer, operand, comparison == CMP_NE);
	if (fit == FIT_ABOVE_ALL || fit == FIT_BELOW_ALL)
		return foregone(writer, operand, less == (fit == FIT_ABOVE_ALL));
	if (fit == FIT_ROUNDED_DOWN)
		comparison = less ? CMP_LE : CMP_GT;

	if (comparison == CMP_EQ && !constant->deferred)
		return equals_any(writer, operand, list_make1(unconstify(char *, literal)));
	ms_note_bound(writer, operand, comparison, literal);
	return if_valid(writer, operand,
					psprintf("(%s %s %s)", comparable_sql(writer, operand),
							 operators[comparison], literal));
}

static bool
are_alike(const Fragment *a, const Fragment *b)
{
	if (a->column == NULL || b->column == NULL)
		return false;
	if (IS_TEXT_CLASS(a->class))
		return ms_collates_exactly(a->source) == ms_collates_exactly(b->source);
	return a->source->remote.kind == b->source->remote.kind &&
		   a->source->remote.scale == b->source->remote.scale;
}

static const char *
compare_operands(Writer *writer, Comparison comparison, Fragment *left, Fragment *right)
{
	const char *pattern = "(%s %s %s)";
	const char *test;

	if (left->ticks != right->ticks)
	{
		left = ms_in_ticks(writer, left);
		right = ms_in_ticks(writer, right);
	}

	/* A join must not look a value up in an index that would round or convert it. */
	if (left->class != CLASS_INTEGER &&
		(left->column != NULL || right->column != NULL) && !are_alike(left, right))
		pattern = "(COALESCE(%s) %s COALESCE(%s))";

	if (comparison == CMP_EQ && left->column != NULL && right->column != NULL)
		writer->equated =
			list_concat(writer->equated, list_make2(unconstify(Var *, left->var),
													unconstify(Var *, right->var)));

	test = psprintf(pattern, comparable_sql(writer, left), operators[comparison],
					comparable_sql(writer, right));
	if (comparison == CMP_EQ && IS_TEXT_CLASS(left->class) &&
		ms_text_columns_match(left, right))
		test = psprintf("(%s = %s AND %s)", left->column, right->column, test);
	return if_valid(writer, left, if_valid(writer, right, test));
}

static bool
is_constant(const Fragment *fragment)
{
	return fragment->constant != NULL || fragment->deferred;
}

/* PostgreSQL compares a timestamptz with another moment in the session's zone. */
static Fragment *
as_instant(Writer *writer, Fragment *moment)
{
	Fragment *instant;

	if (moment->class == CLASS_INSTANT)
		return moment;
	if (moment->constant != NULL)
		return ms_write_constant(ms_constant_instant(moment->constant));
	if (!moment->deferred)
		return ms_instant(writer, moment, session_timezone);
	instant = ms_fragment(CLASS_INSTANT, moment->sql);
	instant->deferred = true;
	return instant;
}

Fragment *
ms_compare(Writer *writer, Comparison comparison, Oid collation, Fragment *left,
		   Fragment *right)
{
	if (!check_comparable(writer, left->class, right->class, collation,
						  is_ordering(comparison)))
		return ms_fragment(CLASS_BOOL, "NULL");

	if (left->class == CLASS_INSTANT || right->class == CLASS_INSTANT)
	{
		left = as_instant(writer, left);
		right = as_instant(writer, right);
	}

	if (is_constant(right))
		return ms_fragment(CLASS_BOOL,
						   compare_with_constant(writer, comparison, left, right));
	if (is_constant(left))
		return ms_fragment(
			CLASS_BOOL,
			compare_with_constant(writer, ms_commute(comparison), right, left));
	if (left->class == CLASS_BITS)
		return ms_refuse(writer, "MySQL cannot compare these types exactly");
	return ms_fragment(CLASS_BOOL, compare_operands(writer, comparison, left, right));
}

/* Do all the shards that the statement reads get the same values of the column? */
static bool
may_split(Writer *writer, const Var *column)
{
	const WriterTable *table = ms_writer_table(writer, column->varno);

	return table->one_shard ||
		   (writer->regroups &&
			column->varattno != table->table->routing->table_key.attnum);
}

static Split *
split_list(Writer *writer, const ScalarArrayOpExpr *expr, const Fragment *operand)
{
	ArrayType *array = DatumGetArrayTypeP(lsecond_node(Const, expr->args)->constvalue);
	Node *left = linitial(expr->args);
	Split *split;
	bool *nulls;
	int count;
	int16 length;
	bool by_value;
	char align;

	foreach_ptr(Split, known, writer->splits)
	{
		if (known->expr == expr)
			return known;
	}

	split = palloc0(sizeof(Split));
	split->expr = expr;
	get_typlenbyvalalign(ARR_ELEMTYPE(array), &length, &by_value, &align);
	split->element =
		makeConst(ARR_ELEMTYPE(array), -1, InvalidOid, length, 0, true, by_value);
	split->element->constisnull = false;
	deconstruct_array(array, ARR_ELEMTYPE(array), length, by_value, align,
					  &split->values, &nulls, &count);
	for (int i = 0; i < count; i++)
	{
		if (!nulls[i])
			split->values[split->nvalues++] = split->values[i];
	}
	split->has_null = split->nvalues < count;

	while (IsA(left, RelabelType))
		left = (Node *) ((RelabelType *) left)->arg;
	if (IsA(left, Var) && operand->var != NULL && may_split(writer, operand->var))
		split->by_shard = ms_split_values(
			ms_writer_table(writer, operand->var->varno)->table->routing,
			operand->var->varattno, ARR_ELEMTYPE(array), expr->inputcollid,
			split->values, split->nvalues);

	writer->splits = lappend(writer->splits, split);
	return split;
}

static List *
add_element(List *literals, const Fragment *operand, const Split *split, int position)
{
	const Const *element = split->element;
	const char *literal;

	split->element->constvalue = split->values[position];
	if (operand->class == CLASS_INSTANT)
		element = ms_constant_instant(element);
	if (ms_fit_constant(operand, element, &literal) == FIT_EXACT)
		literals = lappend(literals, unconstify(char *, literal));
	return literals;
}

static const char *
write_membership(Writer *writer, const ScalarArrayOpExpr *expr, const Fragment *operand)
{
	const Split *split = split_list(writer, expr, operand);
	List *literals = NIL;
	const char *test;

	if (split->nvalues == 0)
		return split->has_null ? "NULL" : "FALSE";

	if (split->by_shard != NULL)
	{
		int shard = ms_writer_table(writer, operand->var->varno)->shard;

		writer->shard_specific = true;
		foreach_int(position, split->by_shard[shard])
			literals = add_element(literals, operand, split, position);
	}
	else
	{
		for (int position = 0; position < split->nvalues; position++)
			literals = add_element(literals, operand, split, position);
	}

	test = equals_any(writer, operand, literals);
	return split->has_null && !writer->filtering ? psprintf("(%s OR NULL)", test) :
												   test;
}

Fragment *
ms_write_in_list(Writer *writer, ScalarArrayOpExpr *expr)
{
	Node *array = lsecond(expr->args);
	ValueClass elements = ms_value_class(get_base_element_type(exprType(array)));
	Fragment *operand;
	const char *test;

	if (ms_comparison(expr->opno) != (expr->useOr ? CMP_EQ : CMP_NE))
		return ms_refuse(writer, "%s of operator %s has no exact equivalent",
						 expr->useOr ? "ANY" : "ALL", format_operator(expr->opno));
	if (!ms_is_scan_constant(array))
		return ms_refuse(writer, "an array differs from row to row");

	operand = ms_write(writer, linitial(expr->args));
	if (!check_comparable(writer, operand->class, elements, expr->inputcollid, false))
		return operand;
	if (elements == CLASS_INSTANT)
		operand = as_instant(writer, operand);

	writer->filtering &= expr->useOr;
	if (writer->planning || !IsA(array, Const))
		test = psprintf("(%s IN (?))", comparable_sql(writer, operand));
	else if (((Const *) array)->constisnull)
		test = "NULL";
	else
		test = write_membership(writer, expr, operand);
	return ms_fragment(CLASS_BOOL, expr->useOr ? test : psprintf("(NOT %s)", test));
}

Fragment *
ms_write_distinct(Writer *writer, DistinctExpr *expr)
{
	Fragment *left = ms_write(writer, linitial(expr->args));
	Fragment *right = ms_write(writer, lsecond(expr->args));
	Fragment *same;

	if (ms_comparison(expr->opno) != CMP_EQ)
		return ms_refuse(writer, "operator %s has no exact equivalent",
						 format_operator(expr->opno));
	writer->filtering = false;
	same = ms_compare(writer, CMP_EQ, expr->inputcollid, left, right);
	return ms_fragment(CLASS_BOOL, psprintf("(NOT COALESCE(%s, %s AND %s))", same->sql,
											ms_null_test(left), ms_null_test(right)));
}

/* (a, b) < (x, y) is a <= x AND (a < x OR b < y), which bounds an index on a. */
static const char *
compare_rows_from(Writer *writer, RowCompareExpr *expr, int n)
{
	Comparison comparison = ms_comparison(list_nth_oid(expr->opnos, n));
	bool less = comparison == CMP_LT || comparison == CMP_LE;
	Oid collation = list_nth_oid(expr->inputcollids, n);
	Fragment *left = ms_write(writer, list_nth(expr->largs, n));
	Fragment *right = ms_write(writer, list_nth(expr->rargs, n));
	const char *loose;
	const char *strict;

	if (comparison == CMP_NONE)
		return ms_refuse(writer, "rows are compared by another operator")->sql;
	if (n == list_length(expr->opnos) - 1)
		return ms_compare(writer, comparison, collation, left, right)->sql;

	loose = ms_compare(writer, less ? CMP_LE : CMP_GE, collation, left, right)->sql;
	strict = ms_compare(writer, less ? CMP_LT : CMP_GT, collation, left, right)->sql;
	return psprintf("(%s AND (%s OR %s))", loose, strict,
					compare_rows_from(writer, expr, n + 1));
}

Fragment *
ms_write_row_compare(Writer *writer, RowCompareExpr *expr)
{
	if (list_length(expr->opnos) > INDEX_MAX_KEYS)
		return ms_refuse(writer, "rows of over %d columns are compared",
						 INDEX_MAX_KEYS);
	return ms_fragment(CLASS_BOOL, compare_rows_from(writer, expr, 0));
}
