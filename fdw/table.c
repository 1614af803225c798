/*
 * table.c
 *		Learns and remembers the remote types of a logical table's columns.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "common/string.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "fdw/compat.h"
#include "fdw/remote/quote.h"
#include "fdw/table.h"
#include "routing/move.h"

/* MySQL joins at most 61 tables, and returns at most 4096 columns. */
#define PROBE_MAX_TABLES 32
#define PROBE_MAX_COLUMNS 2048

/* Reads the same columns of consecutive shards of one database. */
typedef struct Probe
{
	LogicalTable *table;
	List *shards;
	const Bitmapset *attnums;
	RemoteResult *result;
} Probe;

typedef struct CachedTable
{
	Oid relid; /* hash key */
	uint64 version;
	LogicalTable *table;
} CachedTable;

static HTAB *cached_tables;
static List *interned_types;

LogicalTable *
ms_private_table(const Routing *routing)
{
	MemoryContext memory = AllocSetContextCreate(
		CurrentMemoryContext, "mysql_shard_fdw table", ALLOCSET_SMALL_SIZES);
	Relation rel = table_open(routing->relid, AccessShareLock);
	MemoryContext outer = MemoryContextSwitchTo(memory);
	LogicalTable *table = palloc0(sizeof(LogicalTable));

	table->routing = routing;
	table->memory = memory;
	table->ncolumns = RelationGetNumberOfAttributes(rel);
	table->columns = palloc0(table->ncolumns * sizeof(LogicalColumn));
	table->types = palloc0(routing->nshards * sizeof(ColumnType **));

	for (int i = 0; i < table->ncolumns; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(rel), i);
		LogicalColumn *column = &table->columns[i];
		StringInfoData quoted;

		if (!ms_is_stored(attribute))
			continue;
		initStringInfo(&quoted);
		ms_append_name(&quoted,
					   ms_remote_column_name(routing->relid, attribute->attnum));
		column->quoted = pstrdup(quoted.data);
		pfree(quoted.data);
		column->name = pstrdup(NameStr(attribute->attname));
		column->typmod = attribute->atttypmod;
		column->length = attribute->attlen;
		column->type = getBaseTypeAndTypmod(attribute->atttypid, &column->typmod);
	}

	MemoryContextSwitchTo(outer);
	table_close(rel, NoLock);
	return table;
}

LogicalTable *
ms_moving_table(LogicalTable *table)
{
	if (table->moving == NULL)
	{
		table->moving = ms_private_table(table->routing->move->both);
		MemoryContextSetParent(table->moving->memory, table->memory);
	}
	return table->moving;
}

LogicalTable *
ms_logical_table(const Routing *routing)
{
	CachedTable *entry;
	bool found;

	if (cached_tables == NULL)
	{
		HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(CachedTable)};

		cached_tables =
			hash_create("mysql_shard_fdw tables", 16, &control, HASH_ELEM | HASH_BLOBS);
	}

	entry = hash_search(cached_tables, &routing->relid, HASH_ENTER, &found);
	if (!found)
		entry->table = NULL;
	if (entry->table != NULL && entry->version != routing->version)
	{
		/* An open scan may still use it. */
		MemoryContextSetParent(entry->table->memory, TopTransactionContext);
		entry->table = NULL;
	}
	if (entry->table == NULL)
	{
		entry->table = ms_private_table(routing);
		MemoryContextSetParent(entry->table->memory, CacheMemoryContext);
		entry->version = routing->version;
	}
	entry->table->routing = routing;
	return entry->table;
}

static bool
same_type(const ColumnType *type, const RemoteColumn *column)
{
	return type->indexed == column->indexed &&
		   memcmp(&type->remote, &column->type, sizeof(RemoteType)) == 0;
}

static const ColumnType *
intern_type(const RemoteColumn *column, RemoteFlavor flavor, const char *collation)
{
	MemoryContext outer;
	ColumnType *type;

	foreach_ptr(ColumnType, known, interned_types)
	{
		if (known->flavor == flavor && same_type(known, column))
			return known;
	}

	outer = MemoryContextSwitchTo(TopMemoryContext);
	type = palloc0(sizeof(ColumnType));
	type->remote = column->type;
	type->indexed = column->indexed;
	type->flavor = flavor;
	if (collation != NULL)
	{
		type->collation = pstrdup(collation);
		type->charset = pnstrdup(collation, strcspn(collation, "_"));
		type->collation_unsure = flavor == FLAVOR_MARIADB && collation[0] == 'u' &&
								 strstr(collation, "_general_") == NULL &&
								 !pg_str_endswith(collation, "_bin");
	}
	interned_types = lappend(interned_types, type);
	MemoryContextSwitchTo(outer);
	return type;
}

/* Stands in for the truth where no shard has been asked; never executed. */
static const ColumnType *
likely_type(const LogicalColumn *column)
{
	static const struct
	{
		Oid declared;
		RemoteType remote;
	} usual[] = {
		{BOOLOID, {.kind = REMOTE_INTEGER, .length = 8}},
		{INT2OID, {.kind = REMOTE_INTEGER, .length = 16}},
		{INT4OID, {.kind = REMOTE_INTEGER, .length = 32}},
		{INT8OID, {.kind = REMOTE_INTEGER, .length = 64}},
		{NUMERICOID, {.kind = REMOTE_DECIMAL, .length = 20, .scale = 2}},
		{FLOAT4OID, {.kind = REMOTE_FLOAT, .scale = REMOTE_FREE_SCALE}},
		{FLOAT8OID, {.kind = REMOTE_DOUBLE, .scale = REMOTE_FREE_SCALE}},
		{DATEOID, {.kind = REMOTE_DATE}},
		{TIMESTAMPOID, {.kind = REMOTE_DATETIME}},
		{TIMESTAMPTZOID, {.kind = REMOTE_TIMESTAMP}},
		{TIMEOID, {.kind = REMOTE_TIME}},
		{INTERVALOID, {.kind = REMOTE_TIME}},
		{BYTEAOID, {.kind = REMOTE_BINARY, .length = 255}},
	};
	RemoteColumn guess = {
		.type = {.kind = REMOTE_TEXT, .length = 1020, .collation = 45}};

	for (int i = 0; i < lengthof(usual); i++)
	{
		if (usual[i].declared == column->type)
			guess.type = usual[i].remote;
	}
	return intern_type(&guess, FLAVOR_MARIADB,
					   guess.type.collation != 0 ? "utf8mb4_general_ci" : NULL);
}

static const ColumnType *
known_type(const LogicalTable *table, int shard, int attnum)
{
	return table->types[shard] != NULL ? table->types[shard][attnum - 1] : NULL;
}

const ColumnType *
ms_column_variant(LogicalTable *table, AttrNumber attnum, int n)
{
	const LogicalColumn *column = &table->columns[attnum - 1];

	if (column->variants == NIL)
		return likely_type(column);
	return list_nth(column->variants, Min(n, list_length(column->variants) - 1));
}

const ColumnType *
ms_column_type(LogicalTable *table, int shard, AttrNumber attnum)
{
	const ColumnType *type = known_type(table, shard, attnum);

	return type != NULL ? type : ms_column_variant(table, attnum, 0);
}

bool
ms_same_types(LogicalTable *table, int a, int b, const Bitmapset *attnums)
{
	foreach_member(attnum, attnums)
	{
		if (ms_column_type(table, a, (AttrNumber) attnum) !=
			ms_column_type(table, b, (AttrNumber) attnum))
			return false;
	}
	return true;
}

Bitmapset *
ms_unknown_shards(LogicalTable *table, const Bitmapset *shards,
				  const Bitmapset *attnums)
{
	Bitmapset *unknown = NULL;

	foreach_member(shard, shards)
	{
		foreach_member(attnum, attnums)
		{
			if (known_type(table, shard, attnum) == NULL)
			{
				unknown = bms_add_member(unknown, shard);
				break;
			}
		}
	}
	return unknown;
}

static void
add_probe(RemoteBatch *batch, Probe *probe)
{
	const Shard *shards = probe->table->routing->shards;
	const Shard *first = &shards[linitial_int(probe->shards)];
	const char *separator = "SELECT ";
	StringInfoData sql;

	initStringInfo(&sql);
	foreach_int(shard, probe->shards)
	{
		foreach_member(attnum, probe->attnums)
		{
			appendStringInfoString(&sql, separator);
			ms_append_name(&sql, shards[shard].table_name);
			appendStringInfoChar(&sql, '.');
			appendStringInfoString(&sql, probe->table->columns[attnum - 1].quoted);
			separator = ", ";
		}
	}
	separator = " FROM ";
	foreach_int(shard, probe->shards)
	{
		appendStringInfoString(&sql, separator);
		ms_append_table(&sql, shards[shard].db, shards[shard].table_name);
		separator = ", ";
	}
	appendStringInfoString(&sql, " LIMIT 0");

	probe->result = ms_batch_add(batch, first->db, NULL, sql.data);
}

List *
ms_add_probes(RemoteBatch *batch, LogicalTable *table, const Bitmapset *shards,
			  const Bitmapset *attnums)
{
	const Shard *all = table->routing->shards;
	List *probes = NIL;
	Probe *last = NULL;
	int capacity;

	if (bms_is_empty(attnums))
		return NIL;
	capacity = Min(PROBE_MAX_TABLES, PROBE_MAX_COLUMNS / bms_num_members(attnums));

	foreach_member(shard, shards)
	{
		if (last == NULL || list_length(last->shards) == capacity ||
			all[linitial_int(last->shards)].db != all[shard].db)
		{
			last = palloc0(sizeof(Probe));
			last->table = table;
			last->attnums = attnums;
			probes = lappend(probes, last);
		}
		last->shards = lappend_int(last->shards, shard);
	}
	foreach_ptr(Probe, probe, probes)
		add_probe(batch, probe);
	return probes;
}

bool
ms_header_confirms(LogicalTable *table, int shard, AttrNumber attnum,
				   const RemoteColumn *column)
{
	const ColumnType *type = known_type(table, shard, attnum);

	return type != NULL && same_type(type, column);
}

bool
ms_probes_confirm(List *probes)
{
	bool confirmed = true;

	foreach_ptr(Probe, probe, probes)
	{
		const RemoteColumn *column;

		ms_result_header(probe->result);
		column = probe->result->columns;
		foreach_int(shard, probe->shards)
		{
			foreach_member(attnum, probe->attnums)
			{
				if (!ms_header_confirms(probe->table, shard, (AttrNumber) attnum,
										column++))
				{
					if (probe->table->types[shard] != NULL)
						probe->table->types[shard][attnum - 1] = NULL;
					confirmed = false;
				}
			}
		}
	}
	return confirmed;
}

/* A header gives only the collation's number; its name is asked for once. */
static const char *
collation_name(RemoteSession *session, RemoteFlavor flavor, const Shard *shard,
			   const char *quoted_column, uint16 number)
{
	RemoteBatch *batch;
	RemoteResult *result;
	StringInfoData sql;
	char *name;

	if (number == 0)
		return NULL;
	foreach_ptr(ColumnType, known, interned_types)
	{
		if (known->flavor == flavor && known->remote.collation == number)
			return known->collation;
	}

	initStringInfo(&sql);
	appendStringInfo(&sql, "SELECT COLLATION(t.%s) FROM (SELECT 1) one LEFT JOIN ",
					 quoted_column);
	ms_append_table(&sql, shard->db, shard->table_name);
	appendStringInfoString(&sql, " t ON FALSE");

	batch = ms_batch_create(session);
	result = ms_batch_add(batch, shard->db, shard->table_name, sql.data);
	ms_batch_send(batch, BATCH_METADATA);
	if (!ms_result_next(result) || result->values[0] == NULL)
		elog(ERROR, "shard %s did not name a collation",
			 ms_shard_label(shard->db, shard->table_name));
	name = pstrdup(result->values[0]);
	ms_batch_close(batch);
	return name;
}

static void
learn_from_probe(RemoteSession *session, const Probe *probe)
{
	LogicalTable *table = probe->table;
	const RemoteColumn *column = probe->result->columns;
	RemoteFlavor flavor = ms_session_flavor(session, probe->result->db);

	foreach_int(shard, probe->shards)
	{
		if (table->types[shard] == NULL)
			table->types[shard] = MemoryContextAllocZero(
				table->memory, table->ncolumns * sizeof(ColumnType *));

		foreach_member(attnum, probe->attnums)
		{
			const char *collation = collation_name(
				session, flavor, &table->routing->shards[shard],
				table->columns[attnum - 1].quoted, column->type.collation);

			table->types[shard][attnum - 1] = intern_type(column++, flavor, collation);
		}
	}
}

static int
compare_width(const ListCell *a, const ListCell *b)
{
	const RemoteType *x = &((const ColumnType *) lfirst(a))->remote;
	const RemoteType *y = &((const ColumnType *) lfirst(b))->remote;

	if (x->scale != y->scale)
		return x->scale - y->scale;
	return (x->length > y->length) - (x->length < y->length);
}

static void
collect_variants(LogicalTable *table, int attnum)
{
	MemoryContext outer = MemoryContextSwitchTo(table->memory);
	List *variants = NIL;

	for (int shard = 0; shard < table->routing->nshards; shard++)
	{
		const ColumnType *type = known_type(table, shard, attnum);

		if (type != NULL)
			variants = list_append_unique_ptr(variants, unconstify(ColumnType *, type));
	}
	list_sort(variants, compare_width);
	list_free(table->columns[attnum - 1].variants);
	table->columns[attnum - 1].variants = variants;
	MemoryContextSwitchTo(outer);
}

void
ms_learn_types(RemoteSession *session, LogicalTable *table, const Bitmapset *shards,
			   const Bitmapset *attnums, int flags)
{
	RemoteBatch *batch = ms_batch_create(session);
	List *probes = ms_add_probes(batch, table, shards, attnums);

	ms_batch_send(batch, flags | BATCH_METADATA);
	while (ms_batch_next(batch) != NULL)
		;
	foreach_ptr(Probe, probe, probes)
	{
		if (!probe->result->failed)
			learn_from_probe(session, probe);
	}
	ms_batch_close(batch);

	foreach_member(attnum, attnums)
		collect_variants(table, attnum);
}

void
ms_require_types(RemoteSession *session, LogicalTable *table, const Bitmapset *shards,
				 const Bitmapset *attnums)
{
	Bitmapset *unknown = ms_unknown_shards(table, shards, attnums);

	if (unknown != NULL)
		ms_learn_types(session, table, unknown, attnums, 0);
}
