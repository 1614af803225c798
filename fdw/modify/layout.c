/*
 * layout.c
 *		Opens shards for writing, and learns how they are defined.
 *
 * SHOW CREATE TABLE is quick but awkward to read, and information_schema is the
 * opposite.  So the first serves only as a fingerprint, and the second is asked
 * once for each fingerprint that has not been seen before.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "mb/pg_wchar.h"

#include "fdw/compat.h"
#include "fdw/modify/layout.h"
#include "fdw/remote/quote.h"

typedef struct Opening
{
	const Layout *layout;
	uint64 epoch;
} Opening;

typedef struct Layouts
{
	Bitmapset *attnums;
	List *known;
	Opening shards[FLEXIBLE_ARRAY_MEMBER];
} Layouts;

/* The questions about one shard with a new fingerprint. */
typedef struct Inquiry
{
	int shard;
	uint64 fingerprint;
	RemoteResult *engine;
	RemoteResult *columns;
	RemoteResult *indexes;
} Inquiry;

#define INTEGER_TYPES " tinyint smallint mediumint int bigint year "

#define ENGINE_QUERY                                                                   \
	"SELECT t.ENGINE, e.TRANSACTIONS = 'YES' AND e.XA = 'YES' "                        \
	"FROM information_schema.TABLES t "                                                \
	"LEFT JOIN information_schema.ENGINES e ON e.ENGINE = t.ENGINE WHERE %s"

#define COLUMNS_QUERY                                                                  \
	"SELECT COLUMN_NAME, DATA_TYPE, COLUMN_TYPE, IS_NULLABLE, COLUMN_DEFAULT, EXTRA, " \
	"CHARACTER_MAXIMUM_LENGTH, CHARACTER_SET_NAME, COLLATION_NAME "                    \
	"FROM information_schema.COLUMNS WHERE %s ORDER BY ORDINAL_POSITION"

enum
{
	COLUMN_NAME,
	DATA_TYPE,
	COLUMN_TYPE,
	IS_NULLABLE,
	COLUMN_DEFAULT,
	EXTRA,
	CHARACTER_MAXIMUM_LENGTH,
	CHARACTER_SET_NAME,
	COLLATION_NAME
};

#define INDEXES_QUERY                                                                  \
	"SELECT INDEX_NAME, COLUMN_NAME, SUB_PART FROM information_schema.STATISTICS "     \
	"WHERE %s AND NON_UNIQUE = 0 "                                                     \
	"ORDER BY INDEX_NAME <> 'PRIMARY', INDEX_NAME, SEQ_IN_INDEX"

/* A key may come from any database, so MariaDB opens all its tables for this. */
#define CASCADES_QUERY                                                                 \
	"SELECT UNIQUE_CONSTRAINT_SCHEMA, REFERENCED_TABLE_NAME, TABLE_NAME "              \
	"FROM information_schema.REFERENTIAL_CONSTRAINTS "                                 \
	"WHERE DELETE_RULE IN ('CASCADE', 'SET NULL')"

char *
ms_shard_sql(const LogicalTable *table, int shard)
{
	StringInfoData sql;
	char *name;

	initStringInfo(&sql);
	ms_append_table(&sql, table->routing->shards[shard].db,
					table->routing->shards[shard].table_name);
	name = pstrdup(sql.data);
	pfree(sql.data);
	return name;
}

char *
ms_shard_name(const LogicalTable *table, int shard)
{
	return ms_shard_label(table->routing->shards[shard].db,
						  table->routing->shards[shard].table_name);
}

RemoteResult *
ms_ask_shard(RemoteBatch *batch, const LogicalTable *table, int shard, const char *sql)
{
	return ms_batch_add(batch, table->routing->shards[shard].db,
						table->routing->shards[shard].table_name, sql);
}

/* A condition on information_schema's columns for a database and a table. */
static char *
names_shard(const LogicalTable *table, int shard, const char *database,
			const char *name)
{
	const Shard *named = &table->routing->shards[shard];
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfo(&sql, "%s = ", database);
	ms_append_text(&sql, named->db->dbname, (int) strlen(named->db->dbname));
	appendStringInfo(&sql, " AND %s = ", name);
	ms_append_text(&sql, named->table_name, (int) strlen(named->table_name));
	return sql.data;
}

static Layouts *
layouts_of(const LogicalTable *table)
{
	if (table->layouts == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(table->memory);
		Layouts *layouts = palloc0(offsetof(Layouts, shards) +
								   table->routing->nshards * sizeof(Opening));

		for (int attnum = 1; attnum <= table->ncolumns; attnum++)
		{
			if (table->columns[attnum - 1].name != NULL)
				layouts->attnums = bms_add_member(layouts->attnums, attnum);
		}
		unconstify(LogicalTable *, table)->layouts = layouts;
		MemoryContextSwitchTo(caller);
	}
	return table->layouts;
}

Bitmapset *
ms_stored_attnums(const LogicalTable *table)
{
	return layouts_of(table)->attnums;
}

const Layout *
ms_layout(const LogicalTable *table, int shard)
{
	const Opening *opening = &layouts_of(table)->shards[shard];

	return opening->epoch == ms_lock_epoch ? opening->layout : NULL;
}

const Layout *
ms_last_layout(const LogicalTable *table, int shard)
{
	return layouts_of(table)->shards[shard].layout;
}

void
ms_check_unwritten(RemoteSession *session, const LogicalTable *table,
				   const Bitmapset *shards, int flags)
{
	foreach_member(shard, shards)
		ms_session_check_writes(session, &table->routing->shards[shard], flags);
}

char *
ms_copied_literal(const StoredColumn *column, const RemoteResult *result, int position)
{
	const char *value = result->values[position];
	StringInfoData sql;
	char *literal;

	if (value == NULL)
		return pstrdup("NULL");

	/* As an integer, a negative zero would lose its sign. */
	if (column->spelling == SPELL_NUMBER)
		return pstrdup(strcmp(value, "-0") == 0 ? "-0e0" : value);

	initStringInfo(&sql);
	if (column->spelling == SPELL_QUOTED)
		ms_append_text(&sql, value, (int) result->lengths[position]);
	else
	{
		if (column->charset != NULL)
			appendStringInfo(&sql, "_%s ", column->charset);
		ms_append_bytes(&sql, value, (int) result->lengths[position]);
	}
	literal = pstrdup(sql.data);
	pfree(sql.data);
	return literal;
}

/* Leaves out the table's name and its counter, which are no part of the layout. */
static uint64
read_fingerprint(RemoteResult *result)
{
	const char *start;
	const char *options;
	const char *end;
	uint64 hash;

	if (!ms_result_next(result) || result->ncolumns < 2 || result->values[1] == NULL)
		elog(ERROR, "shard %s did not show its definition",
			 ms_shard_label(result->db, result->table_name));
	start = result->values[1] + strcspn(result->values[1], "\n");
	options = strstr(start, "\n) ENGINE=");
	end = result->values[1] + result->lengths[1];
	if (options == NULL || (options = strstr(options, " AUTO_INCREMENT=")) == NULL)
		options = end;

	hash =
		hash_bytes_extended((const unsigned char *) start, (int) (options - start), 0);
	if (options < end)
		options += 1 + strcspn(options + 1, " ");
	return hash_bytes_extended((const unsigned char *) options, (int) (end - options),
							   hash);
}

/* Reads enum('a','b''c'). */
static List *
parse_labels(const char *type)
{
	List *labels = NIL;
	StringInfoData label;

	initStringInfo(&label);
	for (const char *c = strchr(type, '\''); c != NULL; c = strchr(c + 1, '\''))
	{
		resetStringInfo(&label);
		for (c++; *c != '\0' && (*c != '\'' || c[1] == '\''); c++)
		{
			bool escaped = *c == '\\' && c[1] != '\0';

			c += escaped || *c == '\'';
			appendStringInfoChar(&label, (char) (escaped && *c == 'n' ? '\n' :
												 escaped && *c == 'r' ? '\r' :
																		*c));
		}
		labels = lappend(labels, pstrdup(label.data));
		if (*c == '\0')
			break;
	}
	pfree(label.data);
	return labels;
}

static bool
is_one_of(const char *word, const char *words)
{
	return strstr(words, psprintf(" %s ", word)) != NULL;
}

static void
choose_spelling(StoredColumn *column, const char *data_type, const char *charset)
{
	column->fetch = column->quoted;
	if (is_one_of(data_type, " float double "))
		column->fetch = psprintf("%s * 1e0", column->quoted);
	else if (strcmp(data_type, "bit") == 0)
		column->fetch = psprintf("%s + 0", column->quoted);
	else if (is_one_of(data_type, " date datetime timestamp time uuid inet4 inet6 "))
		column->spelling = SPELL_QUOTED;
	else if (!is_one_of(data_type, INTEGER_TYPES "decimal "))
	{
		column->spelling = SPELL_HEX;
		column->charset = strcmp(data_type, "json") == 0 ? "utf8mb4" :
						  charset != NULL				 ? pstrdup(charset) :
														   NULL;
	}
}

static char *
read_name(const char *utf8)
{
	return pstrdup(pg_any_to_server(utf8, (int) strlen(utf8), PG_UTF8));
}

/* MariaDB shows an integer's display width and MySQL does not; it changes no value. */
static char *
read_type(const char *data_type, const char *column_type)
{
	const char *width_end = strchr(column_type, ')');

	if (width_end != NULL && is_one_of(data_type, INTEGER_TYPES))
		return psprintf("%s%s", data_type, width_end + 1);
	return pstrdup(column_type);
}

static StoredColumn *
read_column(char **values)
{
	StoredColumn *column = palloc0(sizeof(StoredColumn));
	const char *extra = values[EXTRA] != NULL ? values[EXTRA] : "";
	const char *collation = values[COLLATION_NAME];
	StringInfoData quoted;

	column->name = read_name(values[COLUMN_NAME]);
	initStringInfo(&quoted);
	ms_append_name(&quoted, column->name);
	column->quoted = pstrdup(quoted.data);
	pfree(quoted.data);

	column->type = read_type(values[DATA_TYPE], values[COLUMN_TYPE]);
	column->not_null = strcmp(values[IS_NULLABLE], "NO") == 0;
	column->auto_increment = strstr(extra, "auto_increment") != NULL;
	column->generated = strstr(extra, " GENERATED") != NULL;

	/* MariaDB spells out a default of NULL. */
	column->has_default =
		values[COLUMN_DEFAULT] != NULL &&
		(column->not_null || strcmp(values[COLUMN_DEFAULT], "NULL") != 0);
	if (values[CHARACTER_MAXIMUM_LENGTH] != NULL)
		column->max_length = strtoi64(values[CHARACTER_MAXIMUM_LENGTH], NULL, 10);
	if (is_one_of(values[DATA_TYPE], " enum set "))
		column->labels = parse_labels(column->type);
	else if (collation != NULL)
		column->compares_loosely =
			strstr(collation, "_nopad_bin") == NULL &&
			strstr(collation, "_0900_bin") == NULL &&
			!(strstr(collation, "_bin") && strcmp(values[DATA_TYPE], "char") == 0);
	choose_spelling(column, values[DATA_TYPE], values[CHARACTER_SET_NAME]);
	return column;
}

static void
read_columns(Layout *layout, const LogicalTable *table, const Inquiry *inquiry)
{
	layout->by_attnum = palloc0(table->ncolumns * sizeof(StoredColumn *));
	while (ms_result_next(inquiry->columns))
	{
		StoredColumn *column = read_column(inquiry->columns->values);

		column->position = list_length(layout->columns);
		layout->columns = lappend(layout->columns, column);
		foreach_member(attnum, ms_stored_attnums(table))
		{
			if (pg_strcasecmp(table->columns[attnum - 1].quoted, column->quoted) == 0)
			{
				column->attnum = (AttrNumber) attnum;
				layout->by_attnum[attnum - 1] = column;
			}
		}
	}

	foreach_member(attnum, ms_stored_attnums(table))
	{
		if (layout->by_attnum[attnum - 1] == NULL)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("shard %s lists no column \"%s\"",
						   ms_shard_name(table, inquiry->shard),
						   table->columns[attnum - 1].name),
					errhint("Spell it as MySQL does, with the option column_name."));
	}
}

static StoredColumn *
column_named(const Layout *layout, const char *utf8)
{
	foreach_ptr(StoredColumn, column, layout->columns)
	{
		if (utf8 != NULL && strcmp(column->name, read_name(utf8)) == 0)
			return column;
	}
	return NULL;
}

/* The key is the first unique index whose parts are all columns without NULLs. */
static void
read_indexes(Layout *layout, RemoteResult *result)
{
	const char *name = "";
	List *parts = NIL;
	bool usable = false;

	for (;;)
	{
		bool more = ms_result_next(result);
		StoredColumn *column;

		if (!more || strcmp(read_name(result->values[0]), name) != 0)
		{
			if (usable && layout->key == NIL)
				layout->key = parts;
			if (!more)
				return;
			name = read_name(result->values[0]);
			parts = NIL;
			usable = true;
		}
		column = column_named(layout, result->values[1]);
		parts = lappend(parts, column);
		usable &= column != NULL && column->not_null;
		if (result->values[2] != NULL || (column != NULL && column->compares_loosely))
			layout->loose_index = name;
	}
}

static void
read_layout(LogicalTable *table, const Inquiry *inquiry)
{
	MemoryContext memory = AllocSetContextCreate(
		CurrentMemoryContext, "mysql_shard_fdw layout", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	Layout *layout = palloc0(sizeof(Layout));
	RemoteResult *engine = inquiry->engine;

	layout->fingerprint = inquiry->fingerprint;
	if (!ms_result_next(engine) || engine->values[0] == NULL)
		layout->unsafe_engine = "it is a view";
	else if (engine->values[1] == NULL || engine->values[1][0] != '1')
		layout->unsafe_engine =
			psprintf("engine %s has no transactions", read_name(engine->values[0]));
	read_columns(layout, table, inquiry);
	read_indexes(layout, inquiry->indexes);

	MemoryContextSetParent(memory, table->memory);
	MemoryContextSwitchTo(table->memory);
	table->layouts->known = lappend(table->layouts->known, layout);
	MemoryContextSwitchTo(caller);
}

static const Layout *
known_layout(const LogicalTable *table, uint64 fingerprint)
{
	foreach_ptr(Layout, layout, table->layouts->known)
	{
		if (layout->fingerprint == fingerprint)
			return layout;
	}
	return NULL;
}

static List *
add_inquiry(List *inquiries, int shard, uint64 fingerprint)
{
	Inquiry *added;

	foreach_ptr(Inquiry, inquiry, inquiries)
	{
		if (inquiry->fingerprint == fingerprint)
			return inquiries;
	}
	added = palloc(sizeof(Inquiry));
	*added = (Inquiry){shard, fingerprint};
	return lappend(inquiries, added);
}

static void
inquire(RemoteSession *session, LogicalTable *table, List *inquiries)
{
	RemoteBatch *batch = ms_batch_create(session);

	foreach_ptr(Inquiry, inquiry, inquiries)
	{
		int shard = inquiry->shard;
		const char *which = names_shard(table, shard, "TABLE_SCHEMA", "TABLE_NAME");

		inquiry->engine =
			ms_ask_shard(batch, table, shard, psprintf(ENGINE_QUERY, which));
		inquiry->columns =
			ms_ask_shard(batch, table, shard, psprintf(COLUMNS_QUERY, which));
		inquiry->indexes =
			ms_ask_shard(batch, table, shard, psprintf(INDEXES_QUERY, which));
	}
	ms_batch_send(batch, BATCH_WRITE);
	foreach_ptr(Inquiry, inquiry, inquiries)
		read_layout(table, inquiry);
	ms_batch_close(batch);
}

static void
open_shard(LogicalTable *table, int shard, const Layout *layout)
{
	if (layout->unsafe_engine != NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot write to shard %s: %s", ms_shard_name(table, shard),
					   layout->unsafe_engine),
				errdetail("There is no knowing that a change could be rolled back."),
				errhint("Keep the rows in an InnoDB table."));
	table->layouts->shards[shard].layout = layout;
	table->layouts->shards[shard].epoch = ms_lock_epoch;
}

void
ms_open_shards(RemoteSession *session, LogicalTable *table, const Bitmapset *shards)
{
	const Bitmapset *attnums = ms_stored_attnums(table);
	Bitmapset *closed = NULL;
	List *definitions = NIL;
	List *inquiries = NIL;
	RemoteBatch *batch;
	uint64 *fingerprints;
	List *probes;
	int n = 0;

	/* Types can be forgotten, if a replica contradicts them. */
	foreach_member(shard, shards)
	{
		if (ms_layout(table, shard) == NULL)
			closed = bms_add_member(closed, shard);
	}
	closed = bms_join(closed, ms_unknown_shards(table, shards, attnums));
	if (closed == NULL)
		return;

	/* The probes take the metadata locks. */
	batch = ms_batch_create(session);
	probes = ms_add_probes(batch, table, closed, attnums);
	foreach_member(shard, closed)
		definitions = lappend(
			definitions,
			ms_ask_shard(batch, table, shard,
						 psprintf("SHOW CREATE TABLE %s", ms_shard_sql(table, shard))));
	ms_batch_send(batch, BATCH_WRITE);

	fingerprints = palloc(list_length(definitions) * sizeof(uint64));
	foreach_member(shard, closed)
	{
		fingerprints[n] = read_fingerprint(list_nth(definitions, n));
		if (known_layout(table, fingerprints[n]) == NULL)
			inquiries = add_inquiry(inquiries, shard, fingerprints[n]);
		n++;
	}
	ms_batch_finish(batch);
	if (!ms_probes_confirm(probes))
		ms_learn_types(session, table, closed, attnums, BATCH_WRITE);
	ms_batch_close(batch);
	if (inquiries != NIL)
		inquire(session, table, inquiries);

	n = 0;
	foreach_member(shard, closed)
		open_shard(table, shard, known_layout(table, fingerprints[n++]));
}

static Bitmapset *
shards_on_server(const Routing *routing, const ShardDb *db)
{
	Bitmapset *shards = NULL;

	for (int i = 0; i < routing->nshards; i++)
	{
		if (routing->shards[i].db->port == db->port &&
			strcmp(routing->shards[i].db->host, db->host) == 0)
			shards = bms_add_member(shards, i);
	}
	return shards;
}

Bitmapset *
ms_check_no_cascade(RemoteSession *session, const LogicalTable *table,
					const Bitmapset *shards, const char *action)
{
	const Shard *all = table->routing->shards;
	RemoteBatch *batch = ms_batch_create(session);
	Bitmapset *harmless = NULL;
	RemoteResult *result;

	foreach_member(shard, shards)
	{
		if (bms_is_member(shard, harmless))
			continue;
		result = ms_batch_add(batch, all[shard].db, NULL, CASCADES_QUERY);
		result->owner = shards_on_server(table->routing, result->db);
		harmless = bms_add_members(harmless, result->owner);
	}
	ms_batch_send(batch, BATCH_WRITE);
	while ((result = ms_batch_next(batch)) != NULL)
	{
		const char *dbname = read_name(result->values[0]);
		const char *parent = read_name(result->values[1]);

		foreach_member(shard, result->owner)
		{
			if (pg_strcasecmp(all[shard].table_name, parent) != 0 ||
				pg_strcasecmp(all[shard].db->dbname, dbname) != 0)
				continue;
			if (bms_is_member(shard, shards))
				ereport(
					ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot %s shard %s", action, ms_shard_name(table, shard)),
					errdetail("MySQL would change table \"%s\" too, whose foreign key "
							  "has an ON DELETE action.",
							  read_name(result->values[2])),
					errhint("Use DELETE, or TRUNCATE ... CASCADE, if that is meant."));
			harmless = bms_del_member(harmless, shard);
		}
	}
	ms_batch_close(batch);
	return harmless;
}
