/*
 * column.c
 *		Writes a column so that MySQL sees the value that PostgreSQL reads.
 *
 * This must agree with fdw/convert.c for each pair of declared and remote
 * type.  A pair for which no expression does is refused, and can only be
 * fetched.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "utils/builtins.h"

#include "fdw/remote/quote.h"
#include "pushdown/write/writer.h"

/* The column being written. */
typedef struct Column
{
	const WriterTable *table;
	const LogicalColumn *declared;
	const ColumnType *source;
	const RemoteType *remote;
	const char *name;
} Column;

WriterTable *
ms_writer_table(Writer *writer, Index varno)
{
	for (int i = 0; i < writer->ntables; i++)
	{
		if (writer->tables[i].varno == varno)
			return &writer->tables[i];
	}
	return NULL;
}

static bool
find_column(Writer *writer, const Var *var, Column *column)
{
	const WriterTable *table = ms_writer_table(writer, var->varno);

	if (table == NULL || var->varattno <= 0)
	{
		ms_refuse(writer, table == NULL ? "a column of another table is used" :
										  "a system column or whole row is used");
		return false;
	}

	column->table = table;
	column->declared = &table->table->columns[var->varattno - 1];
	column->source =
		table->shard >= 0 ?
			ms_column_type(table->table, table->shard, var->varattno) :
			ms_column_variant(table->table, var->varattno, writer->variant);
	column->remote = &column->source->remote;
	column->name = table->alias[0] == '\0' ?
					   column->declared->quoted :
					   psprintf("%s%s", table->alias, column->declared->quoted);

	writer->flavor = column->source->flavor;
	writer->nvariants = Max(writer->nvariants, list_length(column->declared->variants));
	return true;
}

static bool
holds_text(const Column *column)
{
	return column->remote->kind == REMOTE_TEXT || column->remote->kind == REMOTE_ENUM ||
		   column->remote->kind == REMOTE_SET;
}

static bool
is_utf8(const Column *column)
{
	return strncmp(column->source->charset, "utf8", 4) == 0;
}

static Fragment *
as_it_is(const Column *column, ValueClass class)
{
	Fragment *fragment = ms_fragment(class, column->name);

	fragment->column = column->name;
	return fragment;
}

/* INTEGER, DECIMAL, YEAR and BIT, as they would be in numeric. */
static Fragment *
exact_number(const Column *column, ValueClass class)
{
	const RemoteType *remote = column->remote;
	Fragment *fragment = as_it_is(column, class);

	switch (remote->kind)
	{
		case REMOTE_DECIMAL:
			fragment->size = pow(10, remote->length - remote->scale);
			fragment->scale = remote->scale;
			return fragment;
		case REMOTE_INTEGER:
			fragment->size = ldexp(1, (int) remote->length - !remote->is_unsigned);
			if (!remote->is_unsigned)
				return fragment;
			break;
		case REMOTE_BIT:
			fragment->size = ldexp(1, (int) remote->length);
			fragment->column = NULL;
			break;
		case REMOTE_YEAR:
			fragment->size = 2155;
			fragment->column = NULL; /* it would take 24 for 2024 */
			break;
		default:
			return NULL;
	}

	/* Under NO_UNSIGNED_SUBTRACTION this is signed, or an error if it cannot be. */
	fragment->sql = psprintf(remote->length == 64 && class != CLASS_INTEGER ?
								 "CAST(%s + 0 AS DECIMAL(20))" :
								 "(%s - 0)",
							 column->name);
	return fragment;
}

static Fragment *
write_integer(const Column *column)
{
	Fragment *fragment = exact_number(column, CLASS_INTEGER);

	if (fragment != NULL && column->remote->kind == REMOTE_DECIMAL)
	{
		if (fragment->scale > 0)
			return NULL;
		fragment->sql = psprintf("(%s DIV 1 - 0)", column->name);
	}
	return fragment;
}

static Fragment *
write_numeric(const Column *column)
{
	Fragment *fragment = exact_number(column, CLASS_NUMERIC);
	int scale;

	if (fragment == NULL || column->declared->typmod < VARHDRSZ)
		return fragment;

	/* The low 11 bits hold a signed scale; a negative one is refused as too large. */
	scale = (column->declared->typmod - VARHDRSZ) & 0x7ff;
	if (scale > DECIMAL_MAX_SCALE)
		return NULL;
	if (scale < fragment->scale)
	{
		fragment->sql = psprintf("ROUND(%s, %d)", column->name, scale);
		fragment->column = NULL;
	}
	fragment->scale = scale;
	return fragment;
}

/* DOUBLE(m,d) keeps -0.3 as -1 + 0.7; rounding gives the number that was meant. */
static char *
as_double(const Column *column)
{
	if (column->remote->kind == REMOTE_DOUBLE &&
		column->remote->scale != REMOTE_FREE_SCALE)
		return psprintf("ROUND(%s, %d) + 0e0", column->name, column->remote->scale);
	return psprintf("%s + 0e0", column->name);
}

static Fragment *
write_float(const Column *column, ValueClass class)
{
	RemoteKind kind = column->remote->kind;
	Fragment *fragment = ms_fragment(class, psprintf("(%s)", as_double(column)));

	if (kind == REMOTE_FLOAT || (kind == REMOTE_DOUBLE && class == CLASS_DOUBLE))
	{
		/* DOUBLE(m,d) compares within a tolerance. */
		if (column->remote->scale == REMOTE_FREE_SCALE)
			fragment->column = column->name;
		if (fragment->column != NULL && kind == REMOTE_DOUBLE)
			fragment->sql = column->name;
		return fragment;
	}
	if (class == CLASS_DOUBLE && (kind == REMOTE_INTEGER || kind == REMOTE_DECIMAL))
		return fragment;
	return NULL;
}

static Fragment *
write_bool(const Column *column)
{
	if (exact_number(column, CLASS_BOOL) == NULL || column->remote->kind == REMOTE_YEAR)
		return NULL;
	return ms_fragment(CLASS_BOOL, psprintf("(%s <> 0)", column->name));
}

static Fragment *
write_text(Writer *writer, const Column *column, ValueClass class)
{
	const char *sql = column->name;
	Fragment *fragment = as_it_is(column, class);

	fragment->size = column->remote->length;
	if (!holds_text(column))
	{
		/* Bytes that are no UTF-8 must be an error, which only reading them gives. */
		if ((column->remote->kind != REMOTE_INTEGER || column->remote->zerofill) &&
			column->remote->kind != REMOTE_NATIVE_TEXT)
			return NULL;
		fragment->column = NULL;
		fragment->size = 64;
		sql = psprintf("CAST(%s AS CHAR)", sql);
	}
	else if (strcmp(column->source->charset, "utf8mb4") != 0)
	{
		sql = psprintf("CONVERT(%s USING utf8mb4)", sql);
		fragment->size *= is_utf8(column) ? 1 : 3;
	}

	if (class == CLASS_PADDED)
	{
		/* Without a length the spaces are kept, yet ignored in comparisons. */
		if (column->declared->typmod < VARHDRSZ)
			return NULL;
		if (!column->remote->fixed_width)
		{
			sql = psprintf("RTRIM(%s)", sql);
			fragment->column = NULL;
		}
	}

	fragment->sql = fragment->column != NULL && ms_collates_exactly(column->source) ?
						sql :
						ms_collate_exactly(writer, sql);
	return fragment;
}

static Fragment *
write_bytes(const Column *column)
{
	Fragment *fragment;

	if (column->remote->kind == REMOTE_BINARY)
		fragment = as_it_is(column, CLASS_BYTES);
	else if (holds_text(column))
		fragment =
			ms_fragment(CLASS_BYTES, psprintf("CAST(%s AS BINARY)", column->name));
	else
		return NULL;
	fragment->size = column->remote->length;
	return fragment;
}

static Fragment *
write_uuid(const Column *column)
{
	Fragment *fragment = as_it_is(column, CLASS_UUID);

	fragment->size = 16;
	if (column->remote->kind == REMOTE_BINARY && column->remote->length == 16)
		return fragment;
	if (column->remote->kind != REMOTE_TEXT &&
		column->remote->kind != REMOTE_NATIVE_TEXT)
		return NULL;
	fragment->sql =
		psprintf("UNHEX(REPLACE(CONVERT(%s USING utf8mb4), '-', ''))", column->name);
	return fragment;
}

static Fragment *
write_bits(const Column *column)
{
	Fragment *fragment;

	if (column->remote->kind != REMOTE_BIT)
		return NULL;
	fragment = ms_fragment(CLASS_BITS, psprintf("(%s + 0)", column->name));
	fragment->size = column->remote->length;
	return fragment;
}

/* Would reading round the seconds?  PostgreSQL breaks ties otherwise than MySQL. */
static bool
loses_fraction(const Column *column)
{
	return column->declared->typmod >= 0 &&
		   (column->declared->type == INTERVALOID ||
			column->declared->typmod < column->remote->scale);
}

static Fragment *
write_moment(const Column *column, ValueClass class)
{
	RemoteKind kind = column->remote->kind;
	const char *name = column->name;
	Fragment *fragment = as_it_is(column, class);

	if ((kind != REMOTE_DATE && kind != REMOTE_DATETIME && kind != REMOTE_TIMESTAMP) ||
		loses_fraction(column))
		return NULL;

	fragment->scale = column->remote->scale;
	fragment->recent = kind == REMOTE_TIMESTAMP;
	if (kind == REMOTE_TIMESTAMP)
		fragment->valid = psprintf("(UNIX_TIMESTAMP(%s) > 0)", name);
	else
		fragment->valid =
			psprintf("(TO_DAYS(%1$s) BETWEEN 366 AND TO_DAYS(LAST_DAY(%1$s)))", name);

	if (ms_zero_dates_raise(column->table->table->routing->relid))
	{
		fragment->sql =
			psprintf("IF(%1$s IS TRUE OR %2$s <=> NULL OR " RAISE_INVALID_DATE(
						 "%2$s") ", %2$s, NULL)",
					 fragment->valid, name);
		fragment->valid = psprintf("(%s IS NOT NULL OR NULL)", fragment->sql);
	}

	if (class == CLASS_DATE && kind != REMOTE_DATE)
	{
		fragment->sql = psprintf("DATE(%s)", fragment->sql);
		fragment->column = NULL;
		fragment->scale = 0;
	}
	return fragment;
}

static Fragment *
write_clock(const Column *column, ValueClass class)
{
	Fragment *fragment;

	if (column->remote->kind != REMOTE_TIME || loses_fraction(column))
		return NULL;
	fragment = as_it_is(column, class);
	fragment->scale = column->remote->scale;
	return fragment;
}

static Fragment *
finish_column(Fragment *fragment, const Column *column, const Var *var)
{
	fragment->source = column->source;
	fragment->var = var;
	fragment->not_null =
		column->remote->not_null && !column->table->nullable && fragment->valid == NULL;
	return fragment;
}

Fragment *
ms_write_column(Writer *writer, const Var *var)
{
	ValueClass class = ms_value_class(var->vartype);
	Fragment *fragment = NULL;
	Column column;

	if (!find_column(writer, var, &column))
		return ms_fragment(CLASS_OTHER, "NULL");

	if (class == CLASS_INTEGER)
		fragment = write_integer(&column);
	else if (class == CLASS_NUMERIC)
		fragment = write_numeric(&column);
	else if (IS_TEXT_CLASS(class))
		fragment = write_text(writer, &column, class);
	else if (IS_MOMENT_CLASS(class))
		fragment = write_moment(&column, class);
	else if (IS_FLOAT_CLASS(class))
		fragment = write_float(&column, class);
	else if (class == CLASS_BOOL)
		fragment = write_bool(&column);
	else if (class == CLASS_BYTES)
		fragment = write_bytes(&column);
	else if (class == CLASS_UUID)
		fragment = write_uuid(&column);
	else if (class == CLASS_BITS)
		fragment = write_bits(&column);
	else if (class == CLASS_TIME || class == CLASS_INTERVAL)
		fragment = write_clock(&column, class);

	if (fragment == NULL)
		return ms_refuse(writer, "MySQL does not see column \"%s\" as %s",
						 column.declared->name,
						 format_type_with_typemod(var->vartype, var->vartypmod));
	finish_column(fragment, &column, var);

	foreach_node(Var, present, writer->present)
	{
		if (present->varno == var->varno && present->varattno == var->varattno)
		{
			fragment->not_null = true;
			fragment->valid = NULL;
		}
	}
	return fragment;
}

/* What to select in order to read the column; see fdw/convert.c. */
const char *
ms_fetch_column(Writer *writer, const Var *var, OutputForm *form)
{
	Column column;

	if (!find_column(writer, var, &column))
		return "NULL";
	*form = (OutputForm){.source = column.source,
						 .column_name = column.declared->name,
						 .outer_joined = column.table->nullable};
	if (IS_MOMENT_CLASS(ms_value_class(column.declared->type)))
		form->zero_dates_raise =
			ms_zero_dates_raise(column.table->table->routing->relid);

	if (column.remote->kind == REMOTE_FLOAT ||
		(column.remote->kind == REMOTE_DOUBLE &&
		 column.remote->scale != REMOTE_FREE_SCALE &&
		 IS_FLOAT_CLASS(ms_value_class(column.declared->type))))
		return as_double(&column);
	if (column.remote->kind == REMOTE_BIT)
		return psprintf("%s + 0", column.name);
	if (holds_text(&column) && !is_utf8(&column) && column.declared->type != BYTEAOID)
		return psprintf("CONVERT(%s USING utf8mb4)", column.name);
	form->bare = true;
	return column.name;
}

/*
 * An expression that differs wherever the stored values do, whatever type is
 * declared: enough to group by, if PostgreSQL groups again.
 */
Fragment *
ms_column_identity(Writer *writer, const Var *var)
{
	Fragment *fragment;
	Column column;

	if (!find_column(writer, var, &column))
		return ms_fragment(CLASS_OTHER, "NULL");

	fragment = as_it_is(&column, CLASS_OTHER);
	if (holds_text(&column) || column.remote->kind == REMOTE_BINARY ||
		column.remote->kind == REMOTE_JSON || column.remote->kind == REMOTE_GEOMETRY)
	{
		fragment->sql = psprintf("CAST(%s AS BINARY)", column.name);
		fragment->size = column.remote->length;
	}
	else if (column.remote->kind == REMOTE_DATE ||
			 column.remote->kind == REMOTE_DATETIME)
	{
		/* Bare, a zero date would pass for NULL. */
		fragment->sql = psprintf("CONCAT(%s)", column.name);
		fragment->column = NULL;
	}
	return finish_column(fragment, &column, var);
}
