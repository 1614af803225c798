/*
 * create.c
 *		Creates the physical tables that a logical table's rules name.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "parser/scansup.h"
#include "tcop/utility.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/tuplestore.h"

#include "fdw/modify/modify.h"
#include "fdw/remote/quote.h"
#include "fdw/setup/live.h"
#include "pushdown/write/writer.h"
#include "routing/access.h"
#include "routing/catalog.h"

#define LONGEST_CHAR 255

/* Longer ones would soon fill a MySQL row, which has room for 16,383 in all. */
#define LONGEST_VARCHAR 2048

/* For a string without a length that is part of an index. */
#define INDEXED_LENGTH 255

#define TABLES_QUERY                                                                   \
	"SELECT TABLE_NAME FROM information_schema.TABLES WHERE TABLE_SCHEMA = "
#define SCHEMA_QUERY "SELECT 1 FROM information_schema.SCHEMATA WHERE SCHEMA_NAME = "

PG_FUNCTION_INFO_V1(ms_create_shards);

/* What one database has. */
typedef struct Listing
{
	const ShardDb *db;
	bool exists;
	List *tables;
} Listing;

static int
fraction_digits(int32 typmod)
{
	return typmod >= 0 ? typmod : MAX_TIMESTAMP_PRECISION;
}

static const char *
decimal_type(const LogicalColumn *column)
{
	int precision = (column->typmod - VARHDRSZ) >> 16;
	int scale = (column->typmod - VARHDRSZ) & 0x7ff;

	if (column->typmod < VARHDRSZ || precision > DECIMAL_MAX_DIGITS ||
		scale > Min(precision, DECIMAL_MAX_SCALE))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("MySQL has no type for column \"%s\"", column->name),
				errhint("Declare it as numeric(p,s), with p up to 65 and s up to 30."));
	return psprintf("decimal(%d,%d)", precision, scale);
}

/* One that holds the values of the column, and on which most can be pushed down. */
static const char *
mysql_type(const LogicalColumn *column, bool indexed)
{
	int length = column->typmod - VARHDRSZ;

	switch (column->type)
	{
		case BOOLOID:
			return "tinyint(1)";
		case INT2OID:
			return "smallint";
		case INT4OID:
			return "int";
		case INT8OID:
			return "bigint";
		case NUMERICOID:
			return decimal_type(column);
		case FLOAT4OID:
			return "float";
		case FLOAT8OID:
			return "double";
		case DATEOID:
			return "date";
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return psprintf("datetime(%d)", fraction_digits(column->typmod));
		case TIMEOID:
			return psprintf("time(%d)", fraction_digits(column->typmod));
		case UUIDOID:
			return "binary(16)";
		case BYTEAOID:
			return indexed ? psprintf("varbinary(%d)", INDEXED_LENGTH) : "longblob";
		case JSONBOID:
			return "json";
		case BITOID:
			if (column->typmod > 0 && column->typmod <= 64)
				return psprintf("bit(%d)", column->typmod);
			break;
		case BPCHAROID:
		case VARCHAROID:
			if (column->type == BPCHAROID && length > 0 && length <= LONGEST_CHAR)
				return psprintf("char(%d)", length);
			if (length > 0 && length <= LONGEST_VARCHAR)
				return psprintf("varchar(%d)", length);
			break;
		default:
			break;
	}
	return indexed ? psprintf("varchar(%d)", INDEXED_LENGTH) : "longtext";
}

static List *
read_primary_key(Oid relid, ArrayType *names)
{
	List *attnums = NIL;
	Datum *elements;
	int count;

	deconstruct_array(names, TEXTOID, -1, false, TYPALIGN_INT, &elements, NULL, &count);
	for (int i = 0; i < count; i++)
	{
		const char *name = ms_trim(TextDatumGetCString(elements[i]));
		AttrNumber attnum = get_attnum(relid, name);

		if (attnum <= 0)
			attnum = get_attnum(
				relid, downcase_truncate_identifier(name, (int) strlen(name), false));
		if (attnum <= 0)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("column \"%s\" of relation \"%s\" does not exist", name,
						   get_rel_name(relid)));
		attnums = list_append_unique_int(attnums, attnum);
	}
	return attnums;
}

/* What follows the table's name in CREATE TABLE, but for the collation. */
static char *
define_from_columns(const LogicalTable *table, List *primary_key)
{
	Relation rel = table_open(table->routing->relid, NoLock);
	Bitmapset *keys = ms_sharding_keys(table->routing);
	StringInfoData sql;

	initStringInfo(&sql);
	foreach_member(attnum, ms_stored_attnums(table))
	{
		bool indexed =
			bms_is_member(attnum, keys) || list_member_int(primary_key, attnum);

		appendStringInfo(
			&sql, "%s%s %s%s", sql.len > 0 ? ", " : "(",
			table->columns[attnum - 1].quoted,
			mysql_type(&table->columns[attnum - 1], indexed),
			indexed || TupleDescAttr(RelationGetDescr(rel), attnum - 1)->attnotnull ?
				" NOT NULL" :
				"");
	}
	foreach_int(attnum, primary_key)
		appendStringInfo(&sql, "%s%s",
						 foreach_current_index(attnum) == 0 ? ", PRIMARY KEY (" : ", ",
						 table->columns[attnum - 1].quoted);
	if (primary_key != NIL)
	{
		appendStringInfoChar(&sql, ')');
		keys = bms_del_member(keys, linitial_int(primary_key));
	}
	foreach_member(attnum, keys)
		appendStringInfo(&sql, ", KEY (%s)", table->columns[attnum - 1].quoted);
	appendStringInfo(&sql, ") ENGINE = InnoDB CHARSET = utf8mb4 COLLATE = %s",
					 ms_exact_collation(FLAVOR_MYSQL));
	table_close(rel, NoLock);
	return sql.data;
}

/* Skips a name or a string, as SHOW CREATE TABLE writes them. */
static const char *
after_quoted(const char *c)
{
	char quote = *c++;

	for (; *c != '\0'; c++)
	{
		if (*c == '\\' && quote == '\'' && c[1] != '\0')
			c++;
		else if (*c == quote && *++c != quote)
			break;
	}
	return c;
}

/* A database has each constraint name once, and a new table counts from 1. */
static char *
define_like(const char *definition)
{
	static const char constraint[] = "\n  CONSTRAINT `";
	static const char counter[] = " AUTO_INCREMENT=";
	const char *c = definition + strcspn(definition, "\n");
	const char *options = strstr(c, "\n) ENGINE=");
	const char *count = options != NULL ? strstr(options, counter) : NULL;
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfoChar(&sql, '(');
	while (*c != '\0')
	{
		if (strncmp(c, constraint, strlen(constraint)) == 0)
			c = after_quoted(c + strlen(constraint) - 1);
		else if (c == count)
			c += 1 + strcspn(c + 1, " ");
		else
			appendStringInfoChar(&sql, *c++);
	}
	return sql.data;
}

static bool
lists_table(const Listing *listing, const char *name)
{
	foreach_ptr(char, table, listing->tables)
	{
		if (strcmp(table, name) == 0)
			return true;
	}
	return false;
}

static char *
about_database(const char *query, const ShardDb *db)
{
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfoString(&sql, query);
	ms_append_text(&sql, db->dbname, (int) strlen(db->dbname));
	return sql.data;
}

static List *
list_databases(RemoteSession *session, List *databases)
{
	RemoteBatch *batch = ms_batch_create(session);
	List *listings = NIL;
	RemoteResult *result;

	foreach_ptr(ShardDb, db, databases)
	{
		Listing *listing = palloc0(sizeof(Listing));

		listing->db = db;
		listings = lappend(listings, listing);
		ms_batch_add(batch, db, NULL, about_database(SCHEMA_QUERY, db))->owner =
			listing;
		ms_batch_add(batch, db, NULL, about_database(TABLES_QUERY, db))->owner =
			listing;
	}
	ms_batch_send(batch, BATCH_METADATA | BATCH_DDL);
	while ((result = ms_batch_next(batch)) != NULL)
	{
		Listing *listing = result->owner;

		listing->exists = true;
		if (strncmp(result->sql, TABLES_QUERY, strlen(TABLES_QUERY)) == 0)
			listing->tables = lappend(listing->tables, ms_result_text(result, 0));
	}
	ms_batch_close(batch);
	return listings;
}

/* The name is a table's, with or without that of one of the server's databases. */
static char *
define_from_template(RemoteSession *session, Oid server, const char *name)
{
	foreach_ptr(Listing, listing, list_databases(session, ms_read_databases(server)))
	{
		size_t length = strlen(listing->db->dbname);
		bool qualified =
			strncmp(name, listing->db->dbname, length) == 0 && name[length] == '.';
		const char *table_name = qualified ? name + length + 1 : name;
		RemoteBatch *batch;
		RemoteResult *result;
		StringInfoData sql;
		char *definition;

		if (!lists_table(listing, table_name))
			continue;
		initStringInfo(&sql);
		appendStringInfoString(&sql, "SHOW CREATE TABLE ");
		ms_append_table(&sql, listing->db, table_name);
		batch = ms_batch_create(session);
		result = ms_batch_add(batch, listing->db, table_name, sql.data);
		ms_batch_send(batch, BATCH_METADATA | BATCH_DDL);
		if (!ms_result_next(result) || result->ncolumns != 2)
			ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
					errmsg("template \"%s\" is not a table", name));
		definition = define_like(result->values[1]);
		ms_batch_close(batch);
		return definition;
	}
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
			errmsg("template \"%s\" is in none of the server's databases", name),
			errhint("Name a MySQL table, as in 'order_0' or 'shop_0.order_0'."));
	pg_unreachable();
}

/* Adds the statements for one shard, and returns whether it is new. */
static bool
add_creation(RemoteBatch *batch, Listing *listing, const char *table_name,
			 const char *definition)
{
	StringInfoData sql;

	if (lists_table(listing, table_name))
		return false;
	if (!listing->exists)
	{
		initStringInfo(&sql);
		appendStringInfoString(&sql, "CREATE DATABASE IF NOT EXISTS ");
		ms_append_name(&sql, listing->db->dbname);
		(void) ms_batch_add(batch, listing->db, NULL, sql.data);
		listing->exists = true;
	}
	initStringInfo(&sql);
	appendStringInfoString(&sql, "CREATE TABLE IF NOT EXISTS ");
	ms_append_table(&sql, listing->db, table_name);
	appendStringInfo(&sql, " %s", definition);
	(void) ms_batch_add(batch, listing->db, table_name, sql.data);
	return true;
}

/* MariaDB and MySQL each have their own name for the exact collation. */
static char *
in_dialect(const char *definition, RemoteFlavor flavor)
{
	const char *foreign =
		ms_exact_collation(flavor == FLAVOR_MYSQL ? FLAVOR_MARIADB : FLAVOR_MYSQL);
	const char *next;
	StringInfoData sql;

	initStringInfo(&sql);
	for (const char *c = definition; *c != '\0'; c = next)
	{
		if (strncmp(c, foreign, strlen(foreign)) == 0)
		{
			next = c + strlen(foreign);
			appendStringInfoString(&sql, ms_exact_collation(flavor));
		}
		else
		{
			next = *c == '`' || *c == '\'' ? after_quoted(c) : c + 1;
			appendBinaryStringInfo(&sql, c, (int) (next - c));
		}
	}
	return sql.data;
}

static void
create_tables(RemoteSession *session, const Routing *routing, const char *definition,
			  const ReturnSetInfo *result)
{
	List *databases = NIL;
	RemoteBatch *batch;
	int shard = 0;

	for (int i = 0; i < routing->nshards; i++)
	{
		if (i == 0 || routing->shards[i].db != routing->shards[i - 1].db)
			databases =
				lappend(databases, unconstify(ShardDb *, routing->shards[i].db));
	}

	batch = ms_batch_create(session);
	foreach_ptr(Listing, listing, list_databases(session, databases))
	{
		const ShardDb *db = listing->db;
		const char *whole = in_dialect(definition, ms_session_flavor(session, db));

		for (; shard < routing->nshards && routing->shards[shard].db == db; shard++)
		{
			const char *name = routing->shards[shard].table_name;
			Datum values[] = {Int32GetDatum(db->db_index),
							  CStringGetTextDatum(db->dbname),
							  CStringGetTextDatum(name),
							  BoolGetDatum(add_creation(batch, listing, name, whole))};
			bool nulls[lengthof(values)] = {false};

			tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
		}
	}
	ms_batch_send(batch, BATCH_METADATA | BATCH_DDL);
	ms_batch_finish(batch);
	ms_batch_close(batch);
}

Datum
ms_create_shards(PG_FUNCTION_ARGS)
{
	const Routing *routing;
	RemoteSession *session;
	const char *definition;

	PreventCommandIfReadOnly("mysql_shard.create_shards()");
	if (PG_ARGISNULL(0))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("logical_table must not be null"));
	if (!PG_ARGISNULL(1) && !PG_ARGISNULL(2))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("give either primary_key or template"),
				errdetail("A template brings its own keys."));
	InitMaterializedSRF(fcinfo, 0);
	ms_lock_for_editing(PG_GETARG_OID(0));
	ms_check_updatable(PG_GETARG_OID(0));
	routing = ms_routing_get(PG_GETARG_OID(0));
	session = ms_session_open(routing->server, GetUserId(), NULL);

	if (!PG_ARGISNULL(2))
		definition = define_from_template(
			session, routing->server, ms_trim(text_to_cstring(PG_GETARG_TEXT_PP(2))));
	else
		definition = define_from_columns(
			ms_logical_table(routing),
			PG_ARGISNULL(1) ?
				NIL :
				read_primary_key(routing->relid, PG_GETARG_ARRAYTYPE_P(1)));
	create_tables(session, routing, definition, (ReturnSetInfo *) fcinfo->resultinfo);
	ms_session_close(session);
	PG_RETURN_VOID();
}
