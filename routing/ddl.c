/*
 * ddl.c
 *		Keeps routing in step with commands that create, alter and rename.
 *
 * The option validator sees neither the table nor its rules, so options are
 * checked against those here, at the end of the command.
 */
#include "postgres.h"

#include "catalog/pg_foreign_server.h"
#include "catalog/pg_inherits.h"
#include "commands/event_trigger.h"
#include "executor/spi.h"
#include "foreign/foreign.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "fdw/compat.h"
#include "routing/access.h"
#include "routing/catalog.h"
#include "routing/move.h"
#include "routing/scheme.h"

PG_FUNCTION_INFO_V1(ms_follow_ddl);

static const char *const key_options[] = {"db_key", "table_key"};

/* Our foreign tables among the command's relations and their children. */
static List *
affected_tables(void)
{
	List *tables = NIL;

	if (SPI_execute("SELECT objid FROM pg_catalog.pg_event_trigger_ddl_commands() "
					"WHERE classid OPERATOR(pg_catalog.=) "
					"'pg_catalog.pg_class'::pg_catalog.regclass::pg_catalog.oid",
					true, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not list the objects of the command");
	for (uint64 i = 0; i < SPI_processed; i++)
	{
		bool isnull;
		Datum relid =
			SPI_getbinval(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, 1, &isnull);
		ListCell *cell;

		foreach(cell, find_all_inheritors(DatumGetObjectId(relid), NoLock, NULL))
		{
			if (ms_is_shard_table(lfirst_oid(cell)))
				tables = list_append_unique_oid(tables, lfirst_oid(cell));
		}
	}
	return tables;
}

static char *
set_clause(const char *option, const char *value)
{
	return psprintf("SET %s %s", option, quote_literal_cstr(value));
}

/* This fires the trigger again, which then checks the table. */
static void
alter_options(Oid relid, List *clauses)
{
	const char *name = quote_qualified_identifier(
		get_namespace_name(get_rel_namespace(relid)), get_rel_name(relid));

	if (SPI_execute(psprintf("ALTER FOREIGN TABLE %s OPTIONS (%s)", name,
							 ms_join_words(clauses)),
					false, 0) != SPI_OK_UTILITY)
		elog(ERROR, "could not alter the options of %s", name);
}

static void
rename_key(Oid relid, const RenameStmt *rename)
{
	List *options = GetForeignTable(relid)->options;
	List *clauses = NIL;

	for (size_t i = 0; i < lengthof(key_options); i++)
	{
		const char *value = ms_option(options, key_options[i]);
		const char *name = value ? ms_key_column_name(value) : NULL;

		if (name != NULL && pg_strcasecmp(name, rename->subname) == 0 &&
			get_attnum(relid, name) == InvalidAttrNumber)
			clauses = lappend(clauses, set_clause(key_options[i], rename->newname));
	}
	if (clauses != NIL)
		alter_options(relid, clauses);
}

/* Stores a function's name with its schema, so that no search_path changes it. */
static List *
qualify_function(const RoutingKey *key, const char *option, List *clauses)
{
	Oid function;
	const char *name;

	if (!ms_has_key(key) || key->algorithm->function == NULL)
		return clauses;
	function = key->algorithm->function->call.fn_oid;
	name = quote_qualified_identifier(get_namespace_name(get_func_namespace(function)),
									  get_func_name(function));
	if (strcmp(name, key->algorithm->function_name) == 0)
		return clauses;
	return lappend(clauses, set_clause(option, name));
}

static void
check_table(Oid relid)
{
	Routing *scheme = ms_scheme_read(relid, GetForeignTable(relid)->options);
	List *clauses;

	ms_check_stored_rules(scheme);

	/* While a dump is restored, the function or its grants may be yet to come. */
	if (!check_function_bodies)
		return;
	ms_scheme_bind(scheme);
	clauses = qualify_function(&scheme->db_key, "db_algorithm", NIL);
	clauses = qualify_function(&scheme->table_key, "table_algorithm", clauses);
	if (clauses != NIL)
		alter_options(relid, clauses);
}

static void
rename_server(const RenameStmt *rename)
{
	Oid server = get_foreign_server_oid(rename->newname, false);

	if (!ms_is_shard_server(server))
		return;

	/* Wait for those who are adding rows under the old name. */
	LockDatabaseObject(ForeignServerRelationId, server, 0, AccessExclusiveLock);
	ms_catalog_rename_server(strVal(rename->object), rename->newname);
}

/* Is it a command by which a resharding notes its progress, and no more? */
static bool
alters_only_move(const Node *command)
{
	if (!IsA(command, AlterTableStmt))
		return false;
	foreach_node(AlterTableCmd, part, ((const AlterTableStmt *) command)->cmds)
	{
		if (part->subtype != AT_GenericOptions)
			return false;
		foreach_node(DefElem, option, (List *) part->def)
		{
			if (strncmp(option->defname, "move", strlen("move")) != 0)
				return false;
		}
	}
	return true;
}

Datum
ms_follow_ddl(PG_FUNCTION_ARGS)
{
	const RenameStmt *rename;
	const Node *command;
	ListCell *cell;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		elog(ERROR, "not called as an event trigger");
	command = ((EventTriggerData *) fcinfo->context)->parsetree;
	rename = IsA(command, RenameStmt) ? (const RenameStmt *) command : NULL;

	if (rename != NULL && rename->renameType == OBJECT_FOREIGN_SERVER)
	{
		rename_server(rename);
		PG_RETURN_VOID();
	}

	SPI_connect();
	foreach(cell, affected_tables())
	{
		if (!alters_only_move(command))
			ms_refuse_moving(lfirst_oid(cell));
		if (rename == NULL)
			check_table(lfirst_oid(cell));
		else if (rename->renameType == OBJECT_COLUMN)
			rename_key(lfirst_oid(cell), rename);
	}
	SPI_finish();
	PG_RETURN_VOID();
}
