/*
 * inspect.c
 *		Shows MySQL's tables and columns to the set-up functions written in SQL.
 *
 * A role with USAGE on a server may see all of its databases.  A role that may
 * only select from a foreign table sees the tables named like that one's shards.
 */
#include "postgres.h"

#include "catalog/pg_foreign_server.h"
#include "catalog/pg_proc.h"
#include "foreign/foreign.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/tuplestore.h"

#include "fdw/compat.h"
#include "fdw/remote/quote.h"
#include "fdw/setup/live.h"
#include "routing/access.h"
#include "routing/catalog.h"
#include "routing/pattern.h"

PG_FUNCTION_INFO_V1(ms_remote_tables);
PG_FUNCTION_INFO_V1(ms_remote_columns);
PG_FUNCTION_INFO_V1(ms_current_shards);
PG_FUNCTION_INFO_V1(ms_row_digests);

/* Columns of SHOW TABLE STATUS. */
enum
{
	STATUS_NAME = 0,
	STATUS_ENGINE = 1,
	STATUS_ROWS = 4,
	STATUS_DATA_LENGTH = 6,
	STATUS_INDEX_LENGTH = 8,
	STATUS_COMMENT = 17
};

/* What one call may look at. */
typedef struct Scope
{
	RemoteSession *session;
	List *databases;
	const Routing *routing; /* NULL for a whole server */
	List *stems;			/* of the tables to show, as Strings; NIL for all */
	int flags;				/* for ms_batch_send() */
} Scope;

/* The result of a function, whose rows are put together from C strings. */
typedef struct Output
{
	Tuplestorestate *rows;
	AttInMetadata *columns;
	MemoryContext row_memory;
	MemoryContext caller;
} Output;

static Output
begin_output(FunctionCallInfo fcinfo)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	InitMaterializedSRF(fcinfo, 0);
	return (Output){result->setResult, TupleDescGetAttInMetadata(result->setDesc),
					AllocSetContextCreate(CurrentMemoryContext, "mysql_shard row",
										  ALLOCSET_SMALL_SIZES),
					CurrentMemoryContext};
}

/* Puts out db_index, then these columns of MySQL's row, then one more value. */
static void
put_row(const Output *output, const RemoteResult *result, const int *columns,
		int ncolumns, const char *last)
{
	char **values;

	MemoryContextSwitchTo(output->row_memory);
	values = (char **) palloc(sizeof(char *) * (ncolumns + 2));
	values[0] = psprintf("%d", result->db->db_index);
	for (int i = 0; i < ncolumns; i++)
		values[i + 1] = ms_result_text(result, columns ? columns[i] : i);
	values[ncolumns + 1] = unconstify(char *, last);
	tuplestore_puttuple(output->rows, BuildTupleFromCStrings(output->columns, values));
	MemoryContextSwitchTo(output->caller);
	MemoryContextReset(output->row_memory);
}

static List *
strings_of_array(Datum array)
{
	ArrayIterator iterator = array_create_iterator(DatumGetArrayTypeP(array), 0, NULL);
	List *strings = NIL;
	Datum element;
	bool isnull;

	while (array_iterate(iterator, &element, &isnull))
	{
		if (!isnull)
			strings = lappend(strings, makeString(TextDatumGetCString(element)));
	}
	return strings;
}

static Scope
server_scope(Name name)
{
	Oid server = ms_lock_server(NameStr(*name));

	if (object_aclcheck(ForeignServerRelationId, server, GetUserId(), ACL_USAGE) !=
		ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FOREIGN_SERVER, NameStr(*name));
	return (Scope){ms_session_open(server, GetUserId(), NULL),
				   ms_distinct_databases(ms_read_databases(server)),
				   .flags = BATCH_METADATA};
}

static Scope
table_scope(Oid relid)
{
	Scope scope = {.flags = BATCH_METADATA | BATCH_MAY_FAIL};

	scope.routing = ms_routing_current(relid, CURRENT_TOLERANT, &scope.session);
	if (scope.routing->nshards > 0)
		scope.databases = ms_distinct_databases(scope.routing->rules->databases);
	for (int i = 0; i < scope.routing->nshards; i++)
		scope.stems = list_append_unique(
			scope.stems, makeString(ms_name_stem(scope.routing->shards[i].table_name)));
	return scope;
}

/* The arguments are a foreign table, or else a server and the stems to show. */
static Scope
scope_of_call(FunctionCallInfo fcinfo)
{
	Scope scope;

	if (PG_NARGS() == 1)
		return table_scope(PG_GETARG_OID(0));
	scope = server_scope(PG_GETARG_NAME(0));
	scope.stems = strings_of_array(PG_GETARG_DATUM(1));
	return scope;
}

static bool
in_scope(const Scope *scope, const char *table_name)
{
	const char *stem = ms_name_stem(table_name);

	foreach_node(String, wanted, scope->stems)
	{
		if (pg_strcasecmp(stem, ms_name_stem(wanted->sval)) == 0)
			return true;
	}
	return scope->stems == NIL;
}

/* Spares MySQL from opening tables that in_scope() would turn away. */
static void
append_stem_filter(StringInfo sql, const Scope *scope, const char *column)
{
	appendStringInfoString(sql, scope->stems == NIL ? "(TRUE" : "(FALSE");
	foreach_node(String, wanted, scope->stems)
	{
		const char *stem = ms_name_stem(wanted->sval);

		appendStringInfo(sql, " OR LOCATE(LOWER(");
		ms_append_text(sql, stem, (int) strlen(stem));
		appendStringInfo(sql,
						 "), LOWER(CONVERT(%s USING utf8mb4)) COLLATE utf8mb4_bin) = 1",
						 column);
	}
	appendStringInfoChar(sql, ')');
}

static void
put_rows_in_scope(FunctionCallInfo fcinfo, const Scope *scope, RemoteBatch *batch,
				  const int *columns, int ncolumns)
{
	Output output = begin_output(fcinfo);
	RemoteResult *result;

	ms_batch_send(batch, scope->flags);
	while ((result = ms_batch_next(batch)) != NULL)
	{
		if (in_scope(scope, ms_result_text(result, 0)))
			put_row(&output, result, columns, ncolumns, result->db->dbname);
	}
	ms_batch_close(batch);
	ms_session_close(scope->session);
}

Datum
ms_remote_tables(PG_FUNCTION_ARGS)
{
	static const int columns[] = {STATUS_NAME,		   STATUS_ENGINE,
								  STATUS_ROWS,		   STATUS_DATA_LENGTH,
								  STATUS_INDEX_LENGTH, STATUS_COMMENT};
	Scope scope = scope_of_call(fcinfo);
	RemoteBatch *batch = ms_batch_create(scope.session);

	foreach_ptr(ShardDb, db, scope.databases)
	{
		StringInfo sql = makeStringInfo();

		appendStringInfoString(sql, "SHOW TABLE STATUS FROM ");
		ms_append_name(sql, db->dbname);
		appendStringInfoString(sql, " WHERE ");
		append_stem_filter(sql, &scope, "Name");
		ms_batch_add(batch, db, NULL, sql->data);
	}
	put_rows_in_scope(fcinfo, &scope, batch, columns, lengthof(columns));
	PG_RETURN_VOID();
}

Datum
ms_remote_columns(PG_FUNCTION_ARGS)
{
	Scope scope = scope_of_call(fcinfo);
	RemoteBatch *batch = ms_batch_create(scope.session);

	foreach_ptr(ShardDb, db, scope.databases)
	{
		StringInfo sql = makeStringInfo();

		appendStringInfoString(sql, "SELECT table_name, ordinal_position, column_name, "
									"column_type, is_nullable, column_key = 'PRI', "
									"column_comment FROM information_schema.columns "
									"WHERE table_schema = ");
		ms_append_text(sql, db->dbname, (int) strlen(db->dbname));
		appendStringInfoString(sql, " AND ");
		append_stem_filter(sql, &scope, "table_name");
		ms_batch_add(batch, db, NULL, sql->data);
	}
	put_rows_in_scope(fcinfo, &scope, batch, NULL, 7);
	PG_RETURN_VOID();
}

/* Lists a table's shards as they are now, and on request counts their rows. */
Datum
ms_current_shards(PG_FUNCTION_ARGS)
{
	Scope scope = table_scope(PG_GETARG_OID(0));
	Output output = begin_output(fcinfo);
	RemoteBatch *batch = ms_batch_create(scope.session);
	List *results = NIL;

	for (int i = 0; PG_GETARG_BOOL(1) && i < scope.routing->nshards; i++)
	{
		const Shard *shard = &scope.routing->shards[i];
		StringInfo sql = makeStringInfo();

		appendStringInfoString(sql, "SELECT count(*) FROM ");
		ms_append_table(sql, shard->db, shard->table_name);
		results = lappend(results,
						  ms_batch_add(batch, shard->db, shard->table_name, sql->data));
	}
	ms_batch_send(batch, BATCH_MAY_FAIL | BATCH_LAST);
	for (int i = 0; i < scope.routing->nshards; i++)
	{
		const Shard *shard = &scope.routing->shards[i];
		RemoteResult *result = results ? list_nth(results, i) : NULL;
		char *values[] = {psprintf("%d", shard->db->db_index),
						  unconstify(char *, shard->table_name),
						  result && ms_result_next(result) ? result->values[0] : NULL};

		tuplestore_puttuple(output.rows,
							BuildTupleFromCStrings(output.columns, values));
	}
	ms_batch_finish(batch);
	ms_batch_close(batch);
	ms_session_close(scope.session);
	PG_RETURN_VOID();
}

static char *
row_digest(List *columns)
{
	StringInfo sql = makeStringInfo();

	appendStringInfoString(sql, "CAST(CONV(LEFT(SHA2(CONCAT_WS(','");
	foreach_node(String, column, columns)
	{
		appendStringInfoString(sql, ", COALESCE(CRC32(CONCAT(");
		ms_append_name(sql, column->sval);
		appendStringInfoString(sql, ")), '')");
	}
	appendStringInfoString(sql, "), 256), 15), 16, 10) AS UNSIGNED)");
	return sql->data;
}

/*
 * Tells copies of a table from parts of one.  Gives a digest of each of its first
 * rows in a database or, without a limit, one of all of them.
 */
Datum
ms_row_digests(PG_FUNCTION_ARGS)
{
	Scope scope = server_scope(PG_GETARG_NAME(0));
	const char *table_name = TextDatumGetCString(PG_GETARG_DATUM(1));
	const char *digest = row_digest(strings_of_array(PG_GETARG_DATUM(2)));
	List *order = strings_of_array(PG_GETARG_DATUM(3));
	int32 limit = PG_GETARG_INT32(4);
	RemoteBatch *batch = ms_batch_create(scope.session);
	Output output = begin_output(fcinfo);
	RemoteResult *result;

	foreach_node(String, db_index, strings_of_array(PG_GETARG_DATUM(5)))
	{
		const ShardDb *db =
			ms_find_database(scope.databases, pg_strtoint32(db_index->sval));
		StringInfo sql = makeStringInfo();

		if (db == NULL)
			continue;
		appendStringInfo(sql, limit > 0 ? "SELECT %s FROM " : "SELECT SUM(%s) FROM ",
						 digest);
		ms_append_table(sql, db, table_name);
		foreach_node(String, column, order)
		{
			appendStringInfoString(sql,
								   foreach_current_index(column) ? ", " : " ORDER BY ");
			ms_append_name(sql, column->sval);
		}
		if (limit > 0)
			appendStringInfo(sql, " LIMIT %d", limit);
		ms_batch_add(batch, db, table_name, sql->data);
	}
	ms_batch_send(batch, BATCH_LAST);
	while ((result = ms_batch_next(batch)) != NULL)
		put_row(&output, result, NULL, 1, NULL);
	ms_batch_close(batch);
	ms_session_close(scope.session);
	PG_RETURN_VOID();
}
