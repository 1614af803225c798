/*
 * expression.c
 *		The walk over an expression, and the search for a function's rewrite.
 */
#include "postgres.h"

#include <math.h>

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/timestamp.h"

#include "fdw/jobs/selection.h"
#include "pushdown/write/writer.h"

/* Well within what MySQL's parser and its thread stack can take. */
#define MAX_DEPTH 100

/* Some rewrites repeat an argument, which nesting would multiply. */
#define MAX_CALL_LENGTH (512 * 1024)

#define MAX_ARGUMENTS 4

ValueClass
ms_value_class(Oid type)
{
	switch (type < FirstGenbkiObjectId ? type : getBaseType(type))
	{
		case BOOLOID:
			return CLASS_BOOL;
		case INT2OID:
		case INT4OID:
		case INT8OID:
			return CLASS_INTEGER;
		case NUMERICOID:
			return CLASS_NUMERIC;
		case FLOAT4OID:
			return CLASS_REAL;
		case FLOAT8OID:
			return CLASS_DOUBLE;
		case TEXTOID:
		case VARCHAROID:
			return CLASS_TEXT;
		case BPCHAROID:
			return CLASS_PADDED;
		case BYTEAOID:
			return CLASS_BYTES;
		case UUIDOID:
			return CLASS_UUID;
		case BITOID:
		case VARBITOID:
			return CLASS_BITS;
		case DATEOID:
			return CLASS_DATE;
		case TIMESTAMPOID:
			return CLASS_TIMESTAMP;
		case TIMESTAMPTZOID:
			return CLASS_INSTANT;
		case TIMEOID:
			return CLASS_TIME;
		case INTERVALOID:
			return CLASS_INTERVAL;
		default:
			return CLASS_OTHER;
	}
}

Fragment *
ms_fragment(ValueClass class, const char *sql)
{
	Fragment *fragment = palloc0(sizeof(Fragment));

	fragment->class = class;
	fragment->sql = sql;
	return fragment;
}

/* A function of from->sql that is NULL when, and only when, that is. */
Fragment *
ms_derive(const Fragment *from, ValueClass class, const char *sql)
{
	Fragment *fragment = ms_fragment(class, sql);

	fragment->valid = from->valid;
	fragment->not_null = from->not_null;
	fragment->size = from->size;
	fragment->scale = from->scale;
	fragment->scale_sql = class == CLASS_NUMERIC ? from->scale_sql : NULL;
	fragment->recent = from->recent;

	return fragment;
}

Fragment *
ms_refuse(Writer *writer, const char *format, ...)
{
	if (writer->refusal == NULL)
	{
		char reason[256];
		va_list args;

		va_start(args, format);
		vsnprintf(reason, sizeof(reason), format, args);
		va_end(args);
		writer->refusal = pstrdup(reason);
	}
	return ms_fragment(CLASS_OTHER, "NULL");
}

const char *
ms_sql(Writer *writer, const Fragment *fragment)
{
	if (fragment->deferred && !fragment->spellable)
		return ms_refuse(writer, "a parameter might have a value that MySQL lacks")
			->sql;
	if (fragment->sql == NULL)
		return ms_refuse(writer, "a constant has a value that MySQL lacks")->sql;
	if (fragment->valid != NULL)
		return psprintf("IF(%s, %s, NULL)", fragment->valid, fragment->sql);
	return fragment->sql;
}

/* Leaves out the cast that only arithmetic on a number column needs. */
const char *
ms_plain_sql(Writer *writer, const Fragment *fragment)
{
	if (fragment->column != NULL && fragment->valid == NULL &&
		(fragment->class == CLASS_INTEGER || fragment->class == CLASS_NUMERIC))
		return fragment->column;
	return ms_sql(writer, fragment);
}

const char *
ms_null_test(const Fragment *fragment)
{
	const char *value = fragment->column != NULL ? fragment->column : fragment->sql;

	if (fragment->valid != NULL)
		return psprintf("(%s IS NOT TRUE)", fragment->valid);
	return psprintf("(%s IS NULL)", value != NULL ? value : "0");
}

/*
 * NULL where the value is.  MySQL would not compute a value that it knows cannot be
 * NULL just to test it, and so miss its error.
 */
const char *
ms_always_computed(Writer *writer, const Fragment *value)
{
	return psprintf("NULLIF(LENGTH(%s), -1)", ms_sql(writer, value));
}

const char *
ms_expand(Writer *writer, const char *pattern, const Call *call)
{
	StringInfoData sql;

	initStringInfo(&sql);
	for (const char *c = pattern; *c != '\0'; c++)
	{
		if (*c == '$')
			appendStringInfoString(&sql, ms_sql(writer, call->arg[*++c - '1']));
		else
			appendStringInfoChar(&sql, *c);
	}
	return sql.data;
}

/* An argument that decides what is written, so that the planner must know it. */
const Const *
ms_fixed_argument(Writer *writer, const Call *call, int n)
{
	if (call->arg[n]->constant == NULL)
		ms_refuse(writer, "argument %d of %s is not a constant", n + 1,
				  call->rewrite->name);
	return call->arg[n]->constant;
}

/* A cast that changes nothing in MySQL. */
Fragment *
ms_write_relabel(Writer *writer, const Call *call)
{
	Fragment *fragment = palloc(sizeof(Fragment));

	*fragment = *call->arg[0];
	fragment->class = ms_value_class(call->type);
	return fragment;
}

/* The name and arguments of a call to one of PostgreSQL's own, or NULL. */
const char *
ms_builtin_call(Expr *expr, List **args)
{
	if (IsA(expr, FuncExpr) && ((FuncExpr *) expr)->funcid < FirstGenbkiObjectId)
	{
		*args = ((FuncExpr *) expr)->args;
		return get_func_name(((FuncExpr *) expr)->funcid);
	}
	if (IsA(expr, OpExpr) && ((OpExpr *) expr)->opno < FirstGenbkiObjectId)
	{
		*args = ((OpExpr *) expr)->args;
		return get_opname(((OpExpr *) expr)->opno);
	}
	return NULL;
}

/* The names end in NULL. */
bool
ms_is_one_of(const char *name, const char *const *names)
{
	while (*names != NULL && strcmp(*names, name) != 0)
		names++;
	return *names != NULL;
}

static const Rewrite *
find_rewrite(const char *name, List *args)
{
	static const Rewrite *const tables[] = {ms_number_rewrites, ms_text_rewrites,
											ms_datetime_rewrites, ms_duration_rewrites};
	char signature[MAX_ARGUMENTS + 1] = {};

	if (name == NULL || list_length(args) > MAX_ARGUMENTS)
		return NULL;
	foreach_ptr(Node, arg, args)
		signature[foreach_current_index(arg)] = ms_value_class(exprType(arg));

	for (int i = 0; i < lengthof(tables); i++)
	{
		for (const Rewrite *rewrite = tables[i]; rewrite->name != NULL; rewrite++)
		{
			if (strcmp(rewrite->name, name) == 0 &&
				strcmp(rewrite->signature, signature) == 0)
				return rewrite;
		}
	}
	return NULL;
}

static Fragment *
write_call(Writer *writer, Expr *expr)
{
	Fragment *arg[MAX_ARGUMENTS];
	Call call = {.type = exprType((Node *) expr),
				 .collation = exprInputCollation((Node *) expr),
				 .arg = arg};
	const char *name = ms_builtin_call(expr, &call.args);
	bool null_argument = false;

	call.rewrite = find_rewrite(name, call.args);
	if (call.rewrite == NULL)
		return IsA(expr, OpExpr) ?
				   ms_refuse(writer, "operator %s has no exact equivalent",
							 format_operator(((OpExpr *) expr)->opno)) :
				   ms_refuse(writer, "function %s has no exact equivalent",
							 format_procedure(((FuncExpr *) expr)->funcid));

	foreach_ptr(Expr, argument, call.args)
	{
		Fragment *fragment = ms_write(writer, argument);

		arg[foreach_current_index(argument)] = fragment;
		null_argument |= fragment->constant != NULL && fragment->constant->constisnull;
	}
	if (writer->refusal != NULL)
		return arg[0];

	/* Every function that has a rewrite is strict. */
	if (null_argument)
		return ms_write_constant(makeNullConst(call.type, -1, InvalidOid));
	return call.rewrite->write(writer, &call);
}

static Fragment *
write_operator(Writer *writer, OpExpr *expr)
{
	Comparison comparison = ms_comparison(expr->opno);
	Fragment *left;

	if (comparison == CMP_NONE)
		return write_call(writer, (Expr *) expr);
	left = ms_write(writer, linitial(expr->args));
	return ms_compare(writer, comparison, expr->inputcollid, left,
					  ms_write(writer, lsecond(expr->args)));
}

static Fragment *write_in_context(Writer *writer, Expr *expr, bool filtering);

static const char *
join_conditions(Writer *writer, List *conditions, const char *separator, bool filtering)
{
	StringInfoData sql;

	initStringInfo(&sql);
	foreach_ptr(Expr, condition, conditions)
	{
		if (sql.len > 0)
			appendStringInfoString(&sql, separator);
		appendStringInfoString(
			&sql, ms_sql(writer, write_in_context(writer, condition, filtering)));
	}
	return sql.data;
}

/* True where all the conditions are; elsewhere either false or NULL. */
const char *
ms_write_filter(Writer *writer, List *conditions)
{
	return conditions == NIL ? "TRUE" :
							   join_conditions(writer, conditions, " AND ", true);
}

static Fragment *
write_logic(Writer *writer, BoolExpr *expr)
{
	const char *operands =
		join_conditions(writer, expr->args, expr->boolop == OR_EXPR ? " OR " : " AND ",
						writer->filtering && expr->boolop != NOT_EXPR);

	return ms_fragment(
		CLASS_BOOL,
		psprintf("(%s%s)", expr->boolop == NOT_EXPR ? "NOT " : "", operands));
}

/* Like ms_write(), for callers that ask only whether the value is NULL. */
Fragment *
ms_write_operand(Writer *writer, Expr *expr)
{
	if (IsA(expr, Var) && !IS_MOMENT_CLASS(ms_value_class(exprType((Node *) expr))))
		return ms_column_identity(writer, (Var *) expr);
	return ms_write(writer, expr);
}

static Fragment *
write_null_test(Writer *writer, NullTest *test)
{
	Fragment *value;
	Fragment *result;

	if (test->argisrow)
		return ms_refuse(writer, "a row is tested for NULL");
	value = ms_write_operand(writer, test->arg);
	if (writer->may_raise && value->var == NULL && value->column == NULL &&
		value->constant == NULL)
		value = ms_fragment(CLASS_INTEGER, ms_always_computed(writer, value));
	if (test->nulltesttype == IS_NULL)
		ms_note_bound(writer, value, CMP_EQ, NULL);
	if (test->nulltesttype == IS_NULL)
		result =
			ms_fragment(CLASS_BOOL, writer->filtering ? ms_null_search(writer, value) :
														ms_null_test(value));
	else
		result = ms_fragment(CLASS_BOOL, psprintf("(NOT %s)", ms_null_test(value)));
	result->not_null = true;
	return result;
}

static Fragment *
write_boolean_test(Writer *writer, BooleanTest *test)
{
	static const char *const tests[] = {
		[IS_TRUE] = "TRUE",	   [IS_NOT_TRUE] = "NOT TRUE",
		[IS_FALSE] = "FALSE",  [IS_NOT_FALSE] = "NOT FALSE",
		[IS_UNKNOWN] = "NULL", [IS_NOT_UNKNOWN] = "NOT NULL"};
	Fragment *result = ms_fragment(
		CLASS_BOOL, psprintf("(%s IS %s)", ms_sql(writer, ms_write(writer, test->arg)),
							 tests[test->booltesttype]));

	result->not_null = true;
	return result;
}

static Fragment *
write_relabel(Writer *writer, RelabelType *expr)
{
	Fragment *value = ms_write(writer, expr->arg);

	if (value->class != ms_value_class(expr->resulttype))
		return ms_refuse(writer, "a cast to %s has no exact equivalent",
						 format_type_be(expr->resulttype));
	return value;
}

static Fragment *
write_printed(Writer *writer, CoerceViaIO *expr)
{
	Fragment *value = ms_write(writer, expr->arg);
	Fragment *text;

	if (value->class != CLASS_INTEGER || ms_value_class(expr->resulttype) != CLASS_TEXT)
		return ms_refuse(writer, "a cast from %s to %s has no exact equivalent",
						 format_type_be(exprType((Node *) expr->arg)),
						 format_type_be(expr->resulttype));
	text = ms_derive(
		value, CLASS_TEXT,
		ms_collate_exactly(writer, psprintf("CAST(%s + 0 AS CHAR)", value->sql)));
	text->size = MAXINT8LEN;
	return text;
}

/* now() or one of its kin, perhaps cast or truncated. */
static bool
is_present_moment(Expr *expr)
{
	static const char *const clocks[] = {"now", "transaction_timestamp",
										 "statement_timestamp", NULL};
	static const char *const casts[] = {"date",		"timestamp",  "timestamptz",
										"timezone", "date_trunc", NULL};
	List *args = NIL;
	const char *name = ms_builtin_call(expr, &args);

	if (!IS_MOMENT_CLASS(ms_value_class(exprType((Node *) expr))))
		return false;
	if (name == NULL)
		return IsA(expr, SQLValueFunction);
	return args == NIL ? ms_is_one_of(name, clocks) :
						 ms_is_one_of(name, casts) && is_present_moment(llast(args));
}

static Fragment *
write_deferred(Expr *expr)
{
	Fragment *fragment = ms_fragment(ms_value_class(exprType((Node *) expr)), "?");

	fragment->deferred = true;
	fragment->spellable =
		strchr("bitcyu", fragment->class) != NULL || is_present_moment(expr);
	if (fragment->class == CLASS_TIMESTAMP || fragment->class == CLASS_INSTANT)
		fragment->scale = MAX_TIMESTAMP_PRECISION;
	if (fragment->class == CLASS_INTEGER)
		fragment->size =
			ldexp(1, get_typlen(exprType((Node *) expr)) * BITS_PER_BYTE - 1);
	return fragment;
}

static Fragment *
write_node(Writer *writer, Expr *expr)
{
	if (IsA(expr, Const))
		return ms_write_constant((Const *) expr);
	if (IsA(expr, Param) || (writer->planning && ms_is_scan_constant((Node *) expr)))
		return write_deferred(expr);

	switch (nodeTag(expr))
	{
		case T_Var:
			return ms_write_column(writer, (Var *) expr);
		case T_OpExpr:
			return write_operator(writer, (OpExpr *) expr);
		case T_FuncExpr:
			if (ms_is_selection(expr))
				return ms_write_selection(writer, (FuncExpr *) expr);
			return write_call(writer, expr);
		case T_BoolExpr:
			return write_logic(writer, (BoolExpr *) expr);
		case T_ScalarArrayOpExpr:
			return ms_write_in_list(writer, (ScalarArrayOpExpr *) expr);
		case T_DistinctExpr:
			return ms_write_distinct(writer, (DistinctExpr *) expr);
		case T_RowCompareExpr:
			return ms_write_row_compare(writer, (RowCompareExpr *) expr);
		case T_NullTest:
			return write_null_test(writer, (NullTest *) expr);
		case T_BooleanTest:
			return write_boolean_test(writer, (BooleanTest *) expr);
		case T_RelabelType:
			return write_relabel(writer, (RelabelType *) expr);
		case T_CoerceViaIO:
			return write_printed(writer, (CoerceViaIO *) expr);
		case T_CaseExpr:
			return ms_write_case(writer, (CaseExpr *) expr);
		case T_CaseTestExpr:
			if (writer->case_operand != NULL)
				return writer->case_operand;
			break;
		case T_CoalesceExpr:
			return ms_write_coalesce(writer, (CoalesceExpr *) expr);
		case T_MinMaxExpr:
			return ms_write_extreme(writer, (MinMaxExpr *) expr);
		case T_NullIfExpr:
			return ms_write_nullif(writer, (NullIfExpr *) expr);
		case T_Aggref:
			return ms_write_aggregate(writer, (Aggref *) expr);
		case T_SubPlan:
		case T_AlternativeSubPlan:
			return ms_refuse(writer, "a subquery is run for each row");
		default:
			break;
	}
	return ms_refuse(writer, "this kind of expression has no exact equivalent");
}

/* How long the executor's SQL can be, given the planner's. */
size_t
ms_written_length(const char *sql)
{
	size_t length = 0;

	for (; *sql != '\0'; sql++)
		length += *sql == ZONE_MARK ? MAX_ZONE_LOOKUP_LENGTH : 1;
	return length;
}

static Fragment *
write_in_context(Writer *writer, Expr *expr, bool filtering)
{
	bool outer_filtering = writer->filtering;
	Fragment *fragment;

	if (writer->refusal != NULL)
		return ms_fragment(CLASS_OTHER, "NULL");

	/* The executor's trees are a little deeper: see ranges.c. */
	if (writer->planning && writer->depth >= MAX_DEPTH)
		return ms_refuse(writer, "an expression is nested over %d deep", MAX_DEPTH);

	writer->depth++;
	writer->filtering = filtering;
	fragment = write_node(writer, expr);
	writer->filtering = outer_filtering;
	writer->depth--;

	if (writer->planning && fragment->sql != NULL && fragment->constant == NULL &&
		!IsA(expr, BoolExpr) && ms_written_length(fragment->sql) > MAX_CALL_LENGTH)
		return ms_refuse(writer, "an expression is too long");
	return fragment;
}

Fragment *
ms_write(Writer *writer, Expr *expr)
{
	return write_in_context(writer, expr, false);
}
