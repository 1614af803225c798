/*
 * aggregate.c
 *		Writes the aggregates that MySQL computes exactly, and values to group by.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"

#include "pushdown/write/writer.h"

/* More rows than any one table has. */
#define MAX_ROWS 1e12

/* MariaDB groups by sorting, and sorts by no more than a prefix. */
#define MAX_GROUPED_BYTES 16384

/* Equal for two rows exactly where the value is. */
const char *
ms_grouping_sql(Writer *writer, const Fragment *value)
{
	bool is_string = IS_TEXT_CLASS(value->class) || value->class == CLASS_BYTES ||
					 value->class == CLASS_OTHER;

	if (is_string && value->size > MAX_GROUPED_BYTES)
		return psprintf("SHA2(%s, 256)", ms_sql(writer, value));

	/* MySQL 9.6 can give each NULL of type TIME a group of its own. */
	if ((value->class == CLASS_TIME || value->class == CLASS_INTERVAL) && !value->ticks)
		return psprintf("(%s + 0)", ms_sql(writer, value));
	return ms_plain_sql(writer, value);
}

static Fragment *
write_count(Writer *writer, const Aggref *aggref, const Fragment *value)
{
	Fragment *result = ms_fragment(CLASS_INTEGER, "COUNT(*)");

	if (aggref->aggdistinct != NIL)
	{
		if (IS_TEXT_CLASS(value->class))
			ms_check_collation(writer, aggref->inputcollid, false);
		result->sql = psprintf("COUNT(DISTINCT %s)", ms_grouping_sql(writer, value));
	}
	else if (writer->may_raise && value->var == NULL && !aggref->aggstar)
		result->sql = psprintf("COUNT(%s)", ms_always_computed(writer, value));
	else if (!value->not_null || !(aggref->aggstar || value->var != NULL))
		result->sql =
			psprintf("COUNT(%s)", value->column != NULL && value->valid == NULL ?
									  value->column :
									  ms_sql(writer, value));
	result->size = MAX_ROWS;
	result->not_null = true;
	return result;
}

static Fragment *
write_sum(Writer *writer, const Aggref *aggref, const Fragment *value)
{
	Fragment *result = ms_fragment(ms_value_class(aggref->aggtype),
								   psprintf("SUM(%s)", ms_plain_sql(writer, value)));

	/* An overflow would be sent as 0; multiplying makes it an error. */
	if (value->class == CLASS_DOUBLE)
		return ms_fragment(CLASS_DOUBLE, psprintf("(%s * 1e0)", result->sql));

	result->size = value->size * MAX_ROWS;
	result->scale = value->scale;
	return ms_checked_decimal(writer, result);
}

static Fragment *
write_min_max(Writer *writer, const Aggref *aggref, const char *function,
			  const Fragment *value)
{
	Fragment *result = ms_derive(
		value, value->class, psprintf("%s(%s)", function, ms_plain_sql(writer, value)));

	if (value->scale_sql != NULL)
		return ms_refuse(writer, "a numeric's scale differs from row to row");

	/* MySQL garbles converted text when it keeps the extreme in a temporary table. */
	if (value->class == CLASS_TEXT &&
		ms_check_collation(writer, aggref->inputcollid, true))
		result->sql = ms_collate_exactly(
			writer, psprintf("CONVERT(%s(%s) USING utf8mb4)", function,
							 ms_text_bytes(writer, value)));

	/* The column may be unsigned. */
	if (value->column != NULL && value->sql != value->column &&
		value->class == CLASS_INTEGER)
		result->sql = psprintf("(%s - 0)", result->sql);
	result->ticks = value->ticks;
	result->valid = NULL;
	result->not_null = false;
	return result;
}

static Fragment *
write_argument(Writer *writer, const Aggref *aggref, bool only_counted)
{
	Expr *argument =
		aggref->aggstar ? NULL : linitial_node(TargetEntry, aggref->args)->expr;
	Fragment *value;

	if (argument == NULL)
	{
		value = ms_fragment(CLASS_INTEGER, "1");
		value->not_null = true;
	}
	else
		value = only_counted ? ms_write_operand(writer, argument) :
							   ms_write(writer, argument);

	/*
	 * MariaDB miscounts a DISTINCT constant.  And it is a column that tells the
	 * writer which server's collations to name.
	 */
	if ((value->constant != NULL || value->deferred) &&
		(aggref->aggdistinct != NIL ||
		 (IS_TEXT_CLASS(value->class) && !(only_counted && aggref->aggfilter == NULL))))
		return ms_refuse(writer, "a constant is aggregated");
	if (aggref->aggfilter == NULL)
		return value;
	return ms_only_when(writer, ms_write_filter(writer, list_make1(aggref->aggfilter)),
						value);
}

static Fragment *
write_aggregate(Writer *writer, const Aggref *aggref)
{
	const char *name =
		aggref->aggfnoid < FirstGenbkiObjectId && aggref->aggkind == AGGKIND_NORMAL ?
			get_func_name(aggref->aggfnoid) :
			"";
	bool counts = strcmp(name, "count") == 0;
	bool distinct = aggref->aggdistinct != NIL;

	if (name[0] != '\0')
	{
		Fragment *value = write_argument(writer, aggref, counts && !distinct);

		if (counts && !(distinct && value->class == CLASS_OTHER))
			return write_count(writer, aggref, value);
		if (strcmp(name, "sum") == 0 && !distinct &&
			strchr("inf", value->class) != NULL)
			return write_sum(writer, aggref, value);
		if (strcmp(name, "var_pop") == 0 && !distinct && value->class == CLASS_DOUBLE)
			return ms_fragment(CLASS_DOUBLE,
							   psprintf("(VAR_POP(%s) * 1e0)", ms_sql(writer, value)));

		if (strchr("binrftdszhv", value->class) != NULL)
		{
			if (strcmp(name, "min") == 0 || strcmp(name, "bool_and") == 0 ||
				strcmp(name, "every") == 0)
				return write_min_max(writer, aggref, "MIN", value);
			if (strcmp(name, "max") == 0 || strcmp(name, "bool_or") == 0)
				return write_min_max(writer, aggref, "MAX", value);
		}
	}
	return ms_refuse(writer, "aggregate %s has no exact equivalent",
					 format_procedure(aggref->aggfnoid));
}

/* Combines an aggregate of each of a database's tables; the nth is named `#n`. */
static Fragment *
write_regrouped(Writer *writer, const Aggref *aggref, Fragment *partial)
{
	const char *name = get_func_name(aggref->aggfnoid);
	bool adds = strcmp(name, "count") == 0 || strcmp(name, "sum") == 0;
	String *sql = makeString(unconstify(char *, partial->sql));
	int n = 0;

	if (aggref->aggdistinct != NIL || strchr("indsz", partial->class) == NULL ||
		(!adds && strcmp(name, "min") != 0 && strcmp(name, "max") != 0))
		return ms_refuse(writer, "a database cannot combine aggregate %s",
						 format_procedure(aggref->aggfnoid));

	writer->partials = list_append_unique(writer->partials, sql);
	while (!equal(list_nth(writer->partials, n), sql))
		n++;
	partial->sql = psprintf("%s(`#%d`)",
							adds		   ? "SUM" :
							name[1] == 'i' ? "MIN" :
											 "MAX",
							n + 1);
	return partial;
}

Fragment *
ms_write_aggregate(Writer *writer, Aggref *aggref)
{
	Fragment *result = write_aggregate(writer, aggref);

	return writer->regroups && writer->refusal == NULL ?
			   write_regrouped(writer, aggref, result) :
			   result;
}
