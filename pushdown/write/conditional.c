/*
 * conditional.c
 *		Writes CASE, COALESCE, GREATEST, LEAST and NULLIF.
 *
 * MySQL gives such an expression one type and one scale, while in PostgreSQL a
 * numeric keeps the scale of the branch taken.  That scale is written too, as
 * a second expression, for aggregates to report.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/regproc.h"

#include "pushdown/write/writer.h"

/*
 * Brings branches to a common form, and returns a fragment that bounds them
 * all.  The caller gives it its SQL, by way of with_sql().
 */
static Fragment *
unify(Writer *writer, Oid type, List *branches)
{
	Fragment *result = ms_fragment(ms_value_class(type), NULL);
	ListCell *cell;

	if (strchr("binftcyudsz", result->class) == NULL)
		ms_refuse(writer, "MySQL cannot choose among values of this type");

	foreach_ptr(Fragment, branch, branches)
	{
		result->size = Max(result->size, branch->size);
		result->scale = Max(result->scale, branch->scale);

		result->ticks |= branch->ticks;
	}
	if (result->ticks)
	{
		foreach(cell, branches)
			lfirst(cell) = ms_in_ticks(writer, lfirst(cell));
	}
	return result;
}

static Fragment *
with_sql(Writer *writer, Fragment *result, const char *sql)
{
	result->sql = IS_TEXT_CLASS(result->class) ? ms_collate_exactly(writer, sql) : sql;
	return result->class == CLASS_NUMERIC ? ms_checked_decimal(writer, result) : result;
}

static bool
scales_differ(const Fragment *result, List *branches)
{
	if (result->class != CLASS_NUMERIC)
		return false;
	foreach_ptr(Fragment, branch, branches)
	{
		bool is_null = branch->constant != NULL && branch->constant->constisnull;

		if (branch->scale_sql != NULL || (branch->scale != result->scale && !is_null))
			return true;
	}
	return false;
}

/* There is one more branch than there are conditions. */
static const char *
case_sql(Writer *writer, List *conditions, List *branches, bool of_scales)
{
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfoString(&sql, "(CASE");
	foreach_ptr(Fragment, branch, branches)
	{
		const char *value = of_scales ? ms_scale_sql(branch) : ms_sql(writer, branch);
		int n = foreach_current_index(branch);

		if (n < list_length(conditions))
			appendStringInfo(&sql, " WHEN %s THEN %s", (char *) list_nth(conditions, n),
							 value);
		else
			appendStringInfo(&sql, " ELSE %s END)", value);
	}
	return sql.data;
}

Fragment *
ms_write_case(Writer *writer, CaseExpr *expr)
{
	Fragment *outer_operand = writer->case_operand;
	Fragment *operand = expr->arg != NULL ? ms_write(writer, expr->arg) : outer_operand;
	List *conditions = NIL;
	List *branches = NIL;
	Fragment *result;

	/* The executor would otherwise meet conditions that have no column. */
	if (expr->arg != NULL && (operand->constant != NULL || operand->deferred))
		return ms_refuse(writer, "CASE tests a constant");

	foreach_node(CaseWhen, when, expr->args)
	{
		writer->case_operand = operand;
		conditions = lappend(
			conditions,
			unconstify(char *, ms_write_filter(writer, list_make1(when->expr))));
		writer->case_operand = outer_operand;
		branches = lappend(branches, ms_write(writer, when->result));
	}
	branches = lappend(branches, ms_write(writer, expr->defresult));

	result = unify(writer, expr->casetype, branches);
	if (scales_differ(result, branches))
		result->scale_sql = case_sql(writer, conditions, branches, true);
	return with_sql(writer, result, case_sql(writer, conditions, branches, false));
}

static List *
write_each(Writer *writer, List *exprs)
{
	List *fragments = NIL;

	foreach_ptr(Expr, expr, exprs)
		fragments = lappend(fragments, ms_write(writer, expr));
	return fragments;
}

/* COALESCE of all the branches, starting from the nth and going round. */
static const char *
coalesce_sql(Writer *writer, List *branches, int first)
{
	int count = list_length(branches);
	StringInfoData sql;

	initStringInfo(&sql);
	for (int i = 0; i < count; i++)
		appendStringInfo(&sql, "%s%s", i == 0 ? "COALESCE(" : ", ",
						 ms_sql(writer, list_nth(branches, (first + i) % count)));
	appendStringInfoChar(&sql, ')');
	return sql.data;
}

Fragment *
ms_write_coalesce(Writer *writer, CoalesceExpr *expr)
{
	List *branches = write_each(writer, expr->args);
	Fragment *result = unify(writer, expr->coalescetype, branches);

	if (scales_differ(result, branches))
	{
		List *conditions = NIL;

		foreach_ptr(Fragment, branch, branches)
			conditions = lappend(conditions, psprintf("NOT %s", ms_null_test(branch)));
		result->scale_sql =
			case_sql(writer, list_delete_last(conditions), branches, true);
	}
	result->not_null = ((Fragment *) llast(branches))->not_null;
	return with_sql(writer, result, coalesce_sql(writer, branches, 0));
}

/* PostgreSQL skips NULL arguments and, of equal ones, keeps the first. */
Fragment *
ms_write_extreme(Writer *writer, MinMaxExpr *expr)
{
	List *branches = write_each(writer, expr->args);
	Fragment *result = unify(writer, expr->minmaxtype, branches);
	StringInfoData sql;

	if (strchr("infdsz", result->class) == NULL || list_length(branches) < 2 ||
		list_length(branches) > 8)
		return ms_refuse(writer, "this GREATEST or LEAST has no exact equivalent");

	initStringInfo(&sql);
	appendStringInfoString(&sql, expr->op == IS_GREATEST ? "GREATEST(" : "LEAST(");
	for (int i = 0; i < list_length(branches); i++)
		appendStringInfo(&sql, "%s%s", i == 0 ? "" : ", ",
						 coalesce_sql(writer, branches, i));
	appendStringInfoChar(&sql, ')');

	if (scales_differ(result, branches))
	{
		List *conditions = NIL;

		foreach_ptr(Fragment, branch, branches)
			conditions = lappend(conditions,
								 psprintf("%s = %s", ms_sql(writer, branch), sql.data));
		result->scale_sql =
			case_sql(writer, list_delete_last(conditions), branches, true);
	}
	return with_sql(writer, result, sql.data);
}

/* The value where the condition is true, and elsewhere NULL. */
Fragment *
ms_only_when(Writer *writer, const char *condition, Fragment *value)
{
	Fragment *result =
		ms_derive(value, value->class,
				  psprintf("IF(%s, %s, NULL)", condition, ms_sql(writer, value)));

	result->ticks = value->ticks;
	result->valid = NULL;
	result->not_null = false;
	if (IS_TEXT_CLASS(result->class))
		result->sql = ms_collate_exactly(writer, result->sql);
	return result;
}

Fragment *
ms_write_nullif(Writer *writer, NullIfExpr *expr)
{
	Fragment *value = ms_write(writer, linitial(expr->args));
	Fragment *other = ms_write(writer, lsecond(expr->args));
	Fragment *same;

	if (ms_comparison(expr->opno) != CMP_EQ)
		return ms_refuse(writer, "operator %s has no exact equivalent",
						 format_operator(expr->opno));
	same = ms_compare(writer, CMP_EQ, expr->inputcollid, value, other);
	return ms_only_when(writer, psprintf("%s IS NOT TRUE", same->sql), value);
}
