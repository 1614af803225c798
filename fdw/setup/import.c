/*
 * import.c
 *		Hands IMPORT FOREIGN SCHEMA to import.sql.
 *
 * PostgreSQL would run only CREATE FOREIGN TABLE for us.  Rules, comments and
 * views are needed too, so the function does everything and we return nothing.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "utils/array.h"
#include "utils/builtins.h"

#include "fdw/compat.h"
#include "fdw/setup/import.h"

const OptionSpec ms_import_options[] = {
	{"tinyint1_as_boolean", IMPORT_OPTIONS, ms_check_bool},
	{"import_not_null", IMPORT_OPTIONS, ms_check_bool},
	{"view_schema", IMPORT_OPTIONS, ms_check_not_empty},
	{NULL}};

static Datum
listed_names(const ImportForeignSchemaStmt *statement)
{
	ArrayBuildState *names = initArrayResult(TEXTOID, CurrentMemoryContext, false);

	foreach_node(RangeVar, table, statement->table_list)
		accumArrayResult(names, CStringGetTextDatum(table->relname), false, TEXTOID,
						 CurrentMemoryContext);
	return makeArrayResult(names, CurrentMemoryContext);
}

static void
run_import(const ImportForeignSchemaStmt *statement)
{
	List *options = statement->options;
	const char *view_schema = ms_option(options, "view_schema");
	Oid types[] = {TEXTOID, TEXTOID, BOOLOID, TEXTARRAYOID, BOOLOID, BOOLOID, TEXTOID};
	Datum values[] = {
		CStringGetTextDatum(statement->server_name),
		CStringGetTextDatum(statement->local_schema),
		BoolGetDatum(statement->list_type == FDW_IMPORT_SCHEMA_LIMIT_TO),
		listed_names(statement),
		BoolGetDatum(ms_option_bool(options, "tinyint1_as_boolean", false)),
		BoolGetDatum(ms_option_bool(options, "import_not_null", true)),
		CStringGetTextDatum(view_schema ? ms_trim(view_schema) : "")};

	SPI_connect();
	if (SPI_execute_with_args("SELECT mysql_shard._import($1, $2, $3, $4, $5, $6, $7)",
							  lengthof(values), types, values, NULL, false,
							  0) != SPI_OK_SELECT)
		elog(ERROR, "could not import the schema");
	SPI_finish();
}

List *
ms_import_schema(ImportForeignSchemaStmt *statement, Oid server)
{
	ms_validate_options(statement->options, IMPORT_OPTIONS);
	run_import(statement);
	return NIL;
}
