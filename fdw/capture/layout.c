/*
 * layout.c
 *		Which column of a physical table's row images is which.
 *
 * By default the binlog has neither names nor signs, character sets or labels,
 * so these come from the table's present definition.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/uuid.h"

#include "fdw/capture/layout.h"
#include "fdw/compat.h"
#include "fdw/remote/quote.h"

/* The columns of SHOW FULL COLUMNS. */
enum
{
	SHOWN_NAME,
	SHOWN_TYPE,
	SHOWN_COLLATION,
	SHOWN_KEY = 4,
	SHOWN_EXTRA = 6
};

typedef struct Inquiry
{
	CapturedTable *table;
	RemoteResult *definition;
	RemoteResult *columns;
} Inquiry;

static const struct
{
	const char *name;
	RemoteKind kind;
	StoredType stored;
} known_types[] = {
	{"tinyint", REMOTE_INTEGER, STORED_TINY},
	{"smallint", REMOTE_INTEGER, STORED_SHORT},
	{"mediumint", REMOTE_INTEGER, STORED_INT24},
	{"int", REMOTE_INTEGER, STORED_LONG},
	{"bigint", REMOTE_INTEGER, STORED_LONGLONG},
	{"decimal", REMOTE_DECIMAL, STORED_DECIMAL},
	{"float", REMOTE_FLOAT, STORED_FLOAT},
	{"double", REMOTE_DOUBLE, STORED_DOUBLE},
	{"bit", REMOTE_BIT, STORED_BIT},
	{"year", REMOTE_YEAR, STORED_YEAR},
	{"date", REMOTE_DATE, STORED_DATE},
	{"datetime", REMOTE_DATETIME, STORED_DATETIME},
	{"timestamp", REMOTE_TIMESTAMP, STORED_TIMESTAMP},
	{"time", REMOTE_TIME, STORED_TIME},
	{"char", REMOTE_TEXT, STORED_CHAR},
	{"varchar", REMOTE_TEXT, STORED_VARCHAR},
	{"tinytext", REMOTE_TEXT, STORED_BLOB},
	{"text", REMOTE_TEXT, STORED_BLOB},
	{"mediumtext", REMOTE_TEXT, STORED_BLOB},
	{"longtext", REMOTE_TEXT, STORED_BLOB},
	{"enum", REMOTE_ENUM, STORED_ENUM},
	{"set", REMOTE_SET, STORED_SET},
	{"uuid", REMOTE_NATIVE_TEXT, STORED_CHAR},
	{"binary", REMOTE_BINARY, STORED_CHAR},
	{"varbinary", REMOTE_BINARY, STORED_VARCHAR},
	{"tinyblob", REMOTE_BINARY, STORED_BLOB},
	{"blob", REMOTE_BINARY, STORED_BLOB},
	{"mediumblob", REMOTE_BINARY, STORED_BLOB},
	{"longblob", REMOTE_BINARY, STORED_BLOB},
};

static void
refuse_table(const CapturedTable *table, const char *cause, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot follow the changes of shard %s: %s",
				   ms_shard_label(table->shard.db, table->shard.table_name), cause),
			errhint("%s", hint));
}

/* Goes by SHOW CREATE TABLE, as information_schema hides foreign keys from readers. */
static void
check_definition(const CapturedTable *table, const char *definition)
{
	const char *options = strstr(definition, "\n) ");

	if (options == NULL || (strncmp(options, "\n) ENGINE=InnoDB", 16) != 0 &&
							strncmp(options, "\n) /*!50100 TABLESPACE", 22) != 0))
		refuse_table(table, "it is not an InnoDB table",
					 "Only InnoDB has the snapshots that this takes.");
	if (strstr(options, "WITH SYSTEM VERSIONING"))
		refuse_table(table, "it is system-versioned",
					 "Its binlog does not tell current rows from history.");

	for (const char *line = strstr(definition, "\n  CONSTRAINT "); line != NULL;
		 line = strstr(line + 1, "\n  CONSTRAINT "))
	{
		char *constraint = pnstrdup(line + 1, strcspn(line + 1, "\n"));

		if (strstr(constraint, " FOREIGN KEY ") &&
			(strstr(constraint, "E CASCADE") || strstr(constraint, "E SET NULL")))
			refuse_table(table, "it has a foreign key with CASCADE or SET NULL",
						 "MySQL keeps the changes that these make out of the binlog.");
	}
}

/* Parses ('a','b''c').  NIL if a label may have been mangled on its way here. */
static List *
parse_labels(const char *text)
{
	List *labels = NIL;

	if (strpbrk(text, "?\\") != NULL)
		return NIL;
	while (*text != ')' && *text != '\0' && text[1] == '\'')
	{
		StringInfoData label;

		initStringInfo(&label);
		for (text += 2; *text != '\0' && (*text != '\'' || *++text == '\''); text++)
			appendStringInfoChar(&label, *text);
		labels = lappend(labels, pstrdup(label.data));
		pfree(label.data);
	}
	return labels;
}

/* Does our spelling of a value give what the server's own would? */
static bool
is_readable(const LayoutColumn *column, Oid declared)
{
	const RemoteType *remote = &column->type.remote;
	bool as_float = declared == FLOAT4OID || declared == FLOAT8OID;

	switch ((RemoteKind) remote->kind)
	{
		case REMOTE_NULL:
			return false;
		case REMOTE_FLOAT:
			return as_float || declared == NUMERICOID;
		case REMOTE_DOUBLE:
			return as_float;
		case REMOTE_ENUM:
		case REMOTE_SET:
			return column->labels != NIL && declared != BYTEAOID;
		default:
			return !remote->zerofill || as_float || declared == NUMERICOID ||
				   declared == INT2OID || declared == INT4OID || declared == INT8OID;
	}
}

/* Do values that differ in MySQL also differ once they are read? */
static bool
keeps_apart(const LayoutColumn *column, const Reader *reader)
{
	Oid type = reader->type;

	switch ((RemoteKind) column->type.remote.kind)
	{
		case REMOTE_INTEGER:
			return type == INT2OID || type == INT4OID || type == INT8OID ||
				   (type == NUMERICOID &&
					(reader->typmod < 0 || (uint16) (reader->typmod - VARHDRSZ) == 0));
		case REMOTE_TEXT:
		case REMOTE_ENUM:
			return type == TEXTOID || type == VARCHAROID;
		case REMOTE_NATIVE_TEXT:
			return type == UUIDOID || type == TEXTOID || type == VARCHAROID;
		case REMOTE_BINARY:
			return type == BYTEAOID || type == UUIDOID;
		case REMOTE_DATE:
			return type == DATEOID;
		case REMOTE_DATETIME:
		case REMOTE_TIMESTAMP:
			return (type == TIMESTAMPOID || type == TIMESTAMPTZOID) &&
				   (reader->typmod < 0 ||
					(uint32) reader->typmod >= column->type.remote.length);
		default:
			return false;
	}
}

static LayoutColumn *
describe_column(const Capture *capture, char **shown, int position, AttrNumber attnum)
{
	LayoutColumn *column = palloc0(sizeof(LayoutColumn));
	RemoteType *remote = &column->type.remote;
	const char *type = shown[SHOWN_TYPE];
	size_t name_length = strcspn(type, "( ");
	const char *details = type + name_length;
	const char *collation = shown[SHOWN_COLLATION];

	column->position = position;
	column->attnum = attnum;
	column->in_key = strcmp(shown[SHOWN_KEY], "PRI") == 0;
	column->wanted =
		capture->keys_only ? column->in_key : bms_is_member(attnum, capture->attnums);
	if (attnum == InvalidAttrNumber)
		return column;

	for (size_t i = 0; i < lengthof(known_types); i++)
	{
		if (strlen(known_types[i].name) == name_length &&
			strncmp(known_types[i].name, type, name_length) == 0)
		{
			remote->kind = known_types[i].kind;
			column->stored = known_types[i].stored;
		}
	}
	if (remote->kind == REMOTE_ENUM || remote->kind == REMOTE_SET)
		column->labels = parse_labels(details);
	else
	{
		const char *comma = strchr(details, ',');

		remote->length = *details == '(' ? strtoul(details + 1, NULL, 10) : 0;
		remote->scale =
			comma ? (uint8) strtoul(comma + 1, NULL, 10) : REMOTE_FREE_SCALE;
		remote->is_unsigned = strstr(details, "unsigned") != NULL;
		remote->zerofill = strstr(details, "zerofill") != NULL;
	}
	if (collation != NULL)
		column->type.charset = pnstrdup(collation, strcspn(collation, "_"));

	column->form =
		(OutputForm){.source = &column->type,
					 .column_name = get_attname(capture->relid, attnum, false),
					 .zero_dates_raise = ms_zero_dates_raise(capture->relid)};

	/* What an image has for a virtual column need not be what a query computes. */
	column->is_virtual = strstr(shown[SHOWN_EXTRA], "VIRTUAL") != NULL;
	column->readable = is_readable(column, capture->readers[attnum - 1].type) &&
					   !column->is_virtual && !strstr(details, "COMPRESSED");
	return column;
}

static void
check_columns(const Capture *capture, const CapturedTable *table, Layout *layout)
{
	Bitmapset *missing = bms_copy(capture->attnums);
	bool usable = true;

	foreach_ptr(LayoutColumn, column, layout->columns)
	{
		missing = bms_del_member(missing, column->attnum);
		if (!column->in_key)
			continue;
		if (capture->keys_only && !column->readable)
			refuse_table(table,
						 column->attnum == InvalidAttrNumber ?
							 "the foreign table lacks a column of its primary key" :
							 psprintf("the type of key column \"%s\" is not supported",
									  column->form.column_name),
						 "A feed names each row by its primary key.");
		layout->key = lappend_int(layout->key, column->attnum);
		usable = usable && column->readable &&
				 keeps_apart(column, &capture->readers[column->attnum - 1]);
	}
	if (capture->keys_only && layout->key == NIL)
		refuse_table(table, "it has no primary key",
					 "A feed names each row by its primary key.");
	if (!bms_is_empty(missing))
		refuse_table(
			table,
			psprintf("it has no column \"%s\"",
					 ms_remote_column_name(capture->relid,
										   (AttrNumber) bms_next_member(missing, -1))),
			"Correct the foreign table, or give the column the option "
			"column_name.");
	if (!usable)
		layout->key = NIL;
}

static void
note_key(Capture *capture, CapturedTable *table, const Layout *layout)
{
	MemoryContext caller = MemoryContextSwitchTo(capture->memory);

	bms_free(table->key_attnums);
	table->key_attnums = NULL;
	foreach_ptr(LayoutColumn, column, layout->columns)
		table->key_attnums = bms_add_member(table->key_attnums, column->attnum);
	capture->key_attnums = bms_add_members(capture->key_attnums, table->key_attnums);
	MemoryContextSwitchTo(caller);
}

/* names has the remote name for each attnum - 1, or NULL. */
static void
read_layout(Capture *capture, const Inquiry *inquiry, List *names)
{
	MemoryContext memory = AllocSetContextCreate(
		capture->memory, "mysql_shard_fdw layout", ALLOCSET_SMALL_SIZES);
	Layout *layout = MemoryContextAllocZero(memory, sizeof(Layout));
	MemoryContext caller;

	while (ms_result_next(inquiry->definition))
		check_definition(inquiry->table, inquiry->definition->values[1]);

	layout->memory = memory;
	for (; ms_result_next(inquiry->columns); layout->width++)
	{
		char **shown = inquiry->columns->values;
		bool in_key = strcmp(shown[SHOWN_KEY], "PRI") == 0;
		bool declared = false;

		/* Several columns of the foreign table may read the same one. */
		caller = MemoryContextSwitchTo(memory);
		for (int attnum = 1; attnum <= list_length(names); attnum++)
		{
			const char *name = list_nth(names, attnum - 1);

			if (name == NULL || pg_strcasecmp(name, shown[SHOWN_NAME]) != 0 ||
				!(in_key || bms_is_member(attnum, capture->attnums)))
				continue;
			layout->columns =
				lappend(layout->columns, describe_column(capture, shown, layout->width,
														 (AttrNumber) attnum));
			declared = true;
		}
		if (in_key && !declared)
			layout->columns =
				lappend(layout->columns, describe_column(capture, shown, layout->width,
														 InvalidAttrNumber));
		MemoryContextSwitchTo(caller);
	}
	caller = MemoryContextSwitchTo(memory);
	check_columns(capture, inquiry->table, layout);
	if (capture->keys_only)
		note_key(capture, inquiry->table, layout);
	MemoryContextSwitchTo(caller);
	inquiry->table->layout = layout;
}

static List *
remote_names(Oid relid)
{
	Relation relation = table_open(relid, AccessShareLock);
	List *names = NIL;

	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
	{
		const char *name = !ms_is_stored(TupleDescAttr(RelationGetDescr(relation), i)) ?
							   NULL :
							   ms_remote_column_name(relid, (AttrNumber) (i + 1));

		names = lappend(
			names, name ? pg_server_to_any(name, (int) strlen(name), PG_UTF8) : NULL);
	}
	table_close(relation, NoLock);
	return names;
}

static RemoteResult *
ask_about(RemoteBatch *batch, const Shard *shard, const char *before, const char *after)
{
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfoString(&sql, before);
	ms_append_table(&sql, shard->db, shard->table_name);
	appendStringInfoString(&sql, after);
	return ms_batch_add(batch, shard->db, shard->table_name, sql.data);
}

void
ms_read_layouts(Capture *capture)
{
	RemoteBatch *batch = NULL;
	List *inquiries = NIL;
	List *names;

	for (int i = 0; i < capture->ntables; i++)
	{
		CapturedTable *table = &capture->tables[i];
		Inquiry *inquiry;

		if (table->layout != NULL)
			continue;
		if (batch == NULL)
			batch = ms_batch_create(capture->session);

		/* Column privileges would hide columns, and shift the others. */
		(void) ask_about(batch, &table->shard, "SELECT * FROM ", " LIMIT 0");
		inquiry = palloc(sizeof(Inquiry));
		inquiry->table = table;
		inquiry->definition = ask_about(batch, &table->shard, "SHOW CREATE TABLE ", "");
		inquiry->columns =
			ask_about(batch, &table->shard, "SHOW FULL COLUMNS FROM ", "");
		inquiries = lappend(inquiries, inquiry);
	}
	if (batch == NULL)
		return;

	names = remote_names(capture->relid);
	ms_batch_send(batch, BATCH_METADATA);
	ms_batch_finish(batch);
	foreach_ptr(Inquiry, inquiry, inquiries)
		read_layout(capture, inquiry, names);
	ms_batch_close(batch);
}

void
ms_forget_layout(CapturedTable *table)
{
	if (table->layout != NULL)
		MemoryContextDelete(table->layout->memory);
	table->layout = NULL;
}

bool
ms_layout_fits(const Layout *layout, const StoredColumn *columns, int ncolumns)
{
	if (ncolumns < layout->width)
		return false;
	foreach_ptr(LayoutColumn, column, layout->columns)
	{
		if (column->readable && columns[column->position].type != column->stored)
			return false;
	}
	return true;
}

static char *
spell_labels(const LayoutColumn *column, uint64 number)
{
	List *labels = column->labels;
	StringInfoData text;
	const char *separator = "";

	if (column->type.remote.kind == REMOTE_ENUM)
		return number == 0 ? pstrdup("") :
			   number <= (uint64) list_length(labels) ?
							 list_nth(labels, (int) number - 1) :
							 NULL;

	initStringInfo(&text);
	for (int i = 0; number != 0; i++, number >>= 1)
	{
		if (i >= list_length(labels))
			return NULL;
		if (number & 1)
			appendStringInfo(&text, "%s%s", separator, (char *) list_nth(labels, i));
		if (text.len > 0)
			separator = ",";
	}
	return text.data;
}

/* NULL if only MySQL can convert it. */
static char *
to_utf8(const char *charset, char *text, unsigned long *length)
{
	/* The ones that do not agree with ASCII. */
	static const char *const alien[] = {"ucs2",	 "utf16", "utf16le",
										"utf32", "swe7",  "sjis"};
	bool ascii = true;

	if (strncmp(charset, "utf8", 4) == 0)
		return text;
	for (size_t i = 0; i < lengthof(alien); i++)
	{
		if (strcmp(charset, alien[i]) == 0)
			return NULL;
	}
	for (unsigned long i = 0; i < *length; i++)
		ascii &= !IS_HIGHBIT_SET(text[i]);
	if (ascii)
		return text;

	/* MySQL's latin1 is this code page, with its five gaps filled. */
	if (strcmp(charset, "latin1") != 0 ||
		strcspn(text, "\x81\x8d\x8f\x90\x9d") < *length)
		return NULL;
	text = (char *) pg_do_encoding_conversion((unsigned char *) text, (int) *length,
											  PG_WIN1252, PG_UTF8);
	*length = strlen(text);
	return text;
}

static char *
spell_string(const LayoutColumn *column, const StoredColumn *stored, Bytes bytes,
			 Oid declared, unsigned long *length)
{
	bool binary = column->type.remote.kind == REMOTE_BINARY;
	char *text;

	/* The log leaves out the zeros that pad a BINARY. */
	*length = binary && stored->type == STORED_CHAR ? Max(stored->size, bytes.length) :
													  bytes.length;
	text = palloc0(*length + 1);
	memcpy(text, bytes.data, bytes.length);
	return binary || declared == BYTEAOID ? text :
											to_utf8(column->type.charset, text, length);
}

/* MariaDB logs a UUID like a BINARY(16). */
static char *
spell_uuid(Bytes bytes)
{
	pg_uuid_t uuid = {};

	if (bytes.length > UUID_LEN)
		return NULL;
	memcpy(uuid.data, bytes.data, bytes.length);
	return DatumGetCString(DirectFunctionCall1(uuid_out, UUIDPGetDatum(&uuid)));
}

bool
ms_read_cell(Capture *capture, const CapturedTable *table, const LayoutColumn *column,
			 const StoredColumn *stored, const Cell *cell, Datum *value, bool *isnull)
{
	const RemoteType *remote = &column->type.remote;
	char buffer[BINLOG_TEXT_SIZE];
	char *text = buffer;
	unsigned long length = 0;
	RemoteResult row = {.db = table->shard.db,
						.table_name = table->shard.table_name,
						.values = &text,
						.lengths = &length};
	Reader *reader;

	*isnull = cell->isnull;
	if (!cell->present || !column->readable)
		return false;
	if (cell->isnull)
		return true;

	reader = &capture->readers[column->attnum - 1];
	if (remote->kind == REMOTE_TEXT || remote->kind == REMOTE_BINARY)
		text = spell_string(column, stored, cell->bytes, reader->type, &length);
	else if (remote->kind == REMOTE_NATIVE_TEXT)
		length = (text = spell_uuid(cell->bytes)) != NULL ? strlen(text) : 0;
	else
	{
		if (!ms_binlog_spell(stored, remote->is_unsigned, cell->bytes, buffer))
			return false;
		if (column->labels != NIL)
			text = spell_labels(column, strtou64(buffer, NULL, 10));
		if (remote->kind == REMOTE_DOUBLE && remote->scale != REMOTE_FREE_SCALE)
			snprintf(buffer, sizeof(buffer), "%.17g",
					 ms_round_double(strtod(buffer, NULL), remote->scale));
		length = text != NULL ? strlen(text) : 0;
	}
	if (text == NULL)
		return false;
	*value = ms_read_value(reader, &column->form, &row, 0, isnull);
	return true;
}
