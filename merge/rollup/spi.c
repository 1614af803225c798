/*
 * spi.c
 *		Runs the SQL of rollups and feeds.
 */
#include "postgres.h"

#include "access/table.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "merge/rollup/spi.h"
#include "routing/catalog.h"

static uint64 execute(const char *format, va_list arguments) pg_attribute_printf(1, 0);

static uint64
execute(const char *format, va_list arguments)
{
	StringInfoData sql;
	int needed;
	int status;

	initStringInfo(&sql);
	do
	{
		va_list copy;

		va_copy(copy, arguments);
		needed = appendStringInfoVA(&sql, format, copy);
		va_end(copy);
		enlargeStringInfo(&sql, needed);
	} while (needed > 0);

	status = SPI_execute(sql.data, false, 0);
	if (status < 0)
		elog(ERROR, "%s: %s", SPI_result_code_string(status), sql.data);
	pfree(sql.data);
	return SPI_processed;
}

uint64
ms_spi(const char *format, ...)
{
	va_list arguments;
	uint64 rows;

	va_start(arguments, format);
	rows = execute(format, arguments);
	va_end(arguments);
	return rows;
}

uint64
ms_catalog_spi(const char *format, ...)
{
	Relation catalog = table_open(ms_catalog_relid("capture_state"), AccessShareLock);
	int level = ms_spi_standardize();
	va_list arguments;
	uint64 rows;
	Oid user;
	int context;

	GetUserIdAndSecContext(&user, &context);
	SetUserIdAndSecContext(catalog->rd_rel->relowner,
						   context | SECURITY_LOCAL_USERID_CHANGE);
	table_close(catalog, NoLock);

	va_start(arguments, format);
	rows = execute(format, arguments);
	va_end(arguments);

	SetUserIdAndSecContext(user, context);
	AtEOXact_GUC(false, level);
	return rows;
}

char *
ms_spi_text(uint64 row, int column)
{
	return SPI_getvalue(SPI_tuptable->vals[row], SPI_tuptable->tupdesc, column);
}

int64
ms_spi_integer(uint64 row, int column)
{
	const char *digits = ms_spi_text(row, column);

	return digits != NULL ? pg_strtoint64(digits) : 0;
}

void
ms_spi_name_rows(char *name, TupleDesc descriptor, Tuplestorestate *rows)
{
	EphemeralNamedRelation relation = palloc0(sizeof(EphemeralNamedRelationData));

	relation->md.name = name;
	relation->md.tupdesc = descriptor;
	relation->md.enrtype = ENR_NAMED_TUPLESTORE;
	relation->md.enrtuples = (double) tuplestore_tuple_count(rows);
	relation->reldata = rows;
	(void) SPI_unregister_relation(name);
	(void) SPI_register_relation(relation);
}

void
ms_spi_set(const char *name, const char *value)
{
	(void) set_config_option(name, value, PGC_SUSET, PGC_S_SESSION, GUC_ACTION_SAVE,
							 true, 0, false);
}

int
ms_spi_standardize(void)
{
	int level = NewGUCNestLevel();

	ms_spi_set("search_path", "pg_catalog, pg_temp");
	ms_spi_set("datestyle", "ISO, MDY");
	ms_spi_set("intervalstyle", "postgres");
	ms_spi_set("extra_float_digits", "1");
	ms_spi_set("array_nulls", "on");
	ms_spi_set("transform_null_equals", "off");
	return level;
}

char *
ms_spi_relation(Oid relid)
{
	const char *name = get_rel_name(relid);

	if (name == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", relid));
	return quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)),
									  name);
}

char *
ms_spi_literal(const char *string_or_null)
{
	return string_or_null != NULL ? quote_literal_cstr(string_or_null) : "NULL";
}

char *
ms_spi_interval(FunctionCallInfo fcinfo, int argument)
{
	int level;
	char *text;

	if (PG_ARGISNULL(argument))
		return "NULL";
	level = ms_spi_standardize();
	text =
		DatumGetCString(DirectFunctionCall1(interval_out, PG_GETARG_DATUM(argument)));
	AtEOXact_GUC(false, level);
	return quote_literal_cstr(text);
}
