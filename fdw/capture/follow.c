/*
 * follow.c
 *		Turns a stream of events into the changed rows of the captured tables.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/formatting.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "fdw/capture/layout.h"
#include "fdw/capture/source.h"
#include "fdw/compat.h"
#include "fdw/remote/session.h"

/* Every scan names the keys in the window, so there must not be many. */
#define MAX_WINDOW_ROWS 2000

/* Scanning again takes the place of holding more of an XA branch than this. */
#define MAX_BRANCH_BYTES ((Size) 256 * 1024 * 1024)

/* Two names of 64 characters. */
#define NAMES_SIZE (2 * (64 * 3 + 1))

typedef struct NamedTable
{
	char names[NAMES_SIZE]; /* hash key: database, a slash, table */
	List *tables;			/* several, if the names differ in letter case alone */
} NamedTable;

/* What the number in the rows events of this transaction stands for. */
typedef struct TableMap
{
	uint64 number;
	CapturedTable *table;
	int ncolumns; /* -1 if its rows cannot be read */
	StoredColumn *columns;
	Cell *images[2];
} TableMap;

/* An XA branch, whose rows count only once it commits. */
typedef struct Branch
{
	MemoryContext memory;
	LogPosition start;
	char *xid;
	List *events; /* those that concern the captured tables */
	Size size;
} Branch;

typedef struct Follower
{
	Source *source;
	HTAB *tables;
	MemoryContext transaction_memory;
	MemoryContext event_memory;
	List *maps;
	List *uncommitted; /* the tables that this transaction has changed */
	Branch *branch;	   /* the one that is being logged */
	List *prepared;	   /* oldest first */
	bool handed_over;  /* this transaction was, before a restart */
	bool in_window;
} Follower;

static void
lose(const Follower *follower, CapturedTable *table, const char *reason)
{
	if (table->lost == NULL)
		table->lost = reason;
	table->blurred |= follower->in_window;
}

static void
lose_all(const Follower *follower, const char *reason)
{
	foreach_ptr(CapturedTable, table, follower->source->tables)
	{
		lose(follower, table, reason);
		ms_forget_layout(table);
	}
}

static char *
in_utf8(const char *name)
{
	return pg_server_to_any(name, (int) strlen(name), PG_UTF8);
}

static char *
text_of(Bytes bytes)
{
	return pnstrdup((const char *) bytes.data, bytes.length);
}

/* Names beyond ASCII cannot be folded as MySQL would, so these all look alike. */
static char *
table_key(const Source *source, const char *dbname, const char *table_name)
{
	char *key = psprintf("%s/%s", dbname, table_name);

	for (char *c = key; source->folds_names && *c != '\0'; c++)
		*c = (char) (IS_HIGHBIT_SET(*c) ? '?' : pg_ascii_tolower(*c));
	return key;
}

static List *
mapped_tables(const Follower *follower, const BinlogEvent *event)
{
	NamedTable *named = hash_search(
		follower->tables,
		table_key(follower->source, text_of(event->name), text_of(event->table)),
		HASH_FIND, NULL);

	return named != NULL ? named->tables : NIL;
}

static TableMap *
find_map(const Follower *follower, uint64 number)
{
	foreach_ptr(TableMap, map, follower->maps)
	{
		if (map->number == number)
			return map;
	}
	return NULL;
}

/* Each statement repeats its maps.  Returns whether the table is captured. */
static bool
take_table_map(Follower *follower, const BinlogEvent *event)
{
	static StoredColumn columns[BINLOG_MAX_COLUMNS];
	List *tables = mapped_tables(follower, event);
	TableMap *map = find_map(follower, event->number);
	MemoryContext caller;

	if (map != NULL && list_member_ptr(tables, map->table))
		return true;
	follower->maps = list_delete_ptr(follower->maps, map);
	if (list_length(tables) != 1)
	{
		foreach_ptr(CapturedTable, table, tables)
			lose(follower, table, "its name is ambiguous in the binlog");
		return tables != NIL;
	}

	caller = MemoryContextSwitchTo(follower->transaction_memory);
	map = palloc0(sizeof(TableMap));
	map->number = event->number;
	map->table = linitial(tables);
	map->ncolumns = ms_binlog_columns(event->body, columns);
	if (map->ncolumns > 0)
	{
		Size size = map->ncolumns * sizeof(StoredColumn);

		map->columns = memcpy(palloc(size), columns, size);
		map->images[0] = palloc(map->ncolumns * sizeof(Cell));
		map->images[1] = palloc(map->ncolumns * sizeof(Cell));
	}
	follower->maps = lappend(follower->maps, map);
	MemoryContextSwitchTo(caller);
	return true;
}

/* Does an update leave alone all columns that matter, or all of the key? */
static bool
is_unchanged(const TableMap *map, bool key_only)
{
	foreach_ptr(LayoutColumn, column, map->table->layout->columns)
	{
		const Cell *before = &map->images[0][column->position];
		const Cell *after = &map->images[1][column->position];

		if (key_only && !column->in_key)
			continue;
		if (column->wanted && column->is_virtual)
			return false;
		if (after->present &&
			(!before->present || before->isnull != after->isnull ||
			 before->bytes.length != after->bytes.length ||
			 (after->bytes.length > 0 &&
			  memcmp(before->bytes.data, after->bytes.data, after->bytes.length) != 0)))
			return false;
	}
	return true;
}

/* Returns false, and adds nothing, if a column is missing or cannot be read. */
static bool
add_image(Follower *follower, const TableMap *map, int image, int sign,
		  const char *operation, Tuplestorestate *store)
{
	Capture *capture = follower->source->capture;
	const LogPosition *position = &follower->source->stream->event_start;
	bool with_key = store == capture->window;
	int count = capture->descriptor->natts;
	Datum *values = palloc0(count * sizeof(Datum));
	bool *isnull = memset(palloc(count), true, count);
	int extra = count - CHANGE_EXTRAS;

	foreach_ptr(LayoutColumn, column, map->table->layout->columns)
	{
		const Cell *cell = &map->images[image][column->position];
		int at = column->attnum - 1;

		if (!column->wanted && !(with_key && column->in_key))
			continue;
		if (!cell->present) /* a minimal update has only what it changes */
			cell = &map->images[0][column->position];
		if (!column->readable ||
			!ms_read_cell(capture, map->table, column, &map->columns[column->position],
						  cell, &values[at], &isnull[at]) ||
			(with_key && column->in_key && isnull[at]))
			return false;
	}

	values[extra] = Int64GetDatum(map->table->id);
	values[extra + 1] = Int32GetDatum(sign);
	values[extra + 2] = Int64GetDatum(tuplestore_tuple_count(store));
	memset(isnull + extra, false, operation != NULL ? CHANGE_EXTRAS : 3);
	if (operation != NULL)
	{
		values[extra + 3] = CStringGetTextDatum(operation);
		values[extra + 4] = CStringGetTextDatum(ms_remote_text(
			psprintf("%s:" INT64_FORMAT, position->file, position->offset)));
	}
	tuplestore_putvalues(store, capture->descriptor, values, isnull);
	return true;
}

static void
hand_over(Follower *follower, const TableMap *map, int image, int sign,
		  const char *operation)
{
	Capture *capture = follower->source->capture;
	CapturedTable *table = map->table;

	if (table->lost == NULL &&
		!add_image(follower, map, image, sign, capture->keys_only ? operation : NULL,
				   capture->changes))
		table->lost = "a row image lacks a value that is needed";
	if (follower->in_window && !table->blurred)
		table->blurred = table->layout->key == NIL ||
						 ++table->window_rows > MAX_WINDOW_ROWS ||
						 !add_image(follower, map, image, sign, NULL, capture->window);
}

static void
take_row(Follower *follower, const TableMap *map, EventKind kind)
{
	bool keys_only = follower->source->capture->keys_only;

	follower->source->capture->nchanges++;
	if (kind == EVENT_INSERT)
		hand_over(follower, map, 0, 1, "insert");
	else if (kind == EVENT_DELETE)
		hand_over(follower, map, 0, -1, "delete");
	else if (!is_unchanged(map, keys_only))
	{
		hand_over(follower, map, 0, -1, "delete");
		hand_over(follower, map, 1, 1, "insert");
	}
	else if (keys_only)
		hand_over(follower, map, 0, 0, "update");
}

static void
take_rows(Follower *follower, BinlogEvent *event)
{
	const TableMap *map = find_map(follower, event->number);
	CapturedTable *table;
	MemoryContext caller;

	if (map == NULL)
		return;
	table = map->table;
	caller = MemoryContextSwitchTo(follower->transaction_memory);
	follower->uncommitted = list_append_unique_ptr(follower->uncommitted, table);
	MemoryContextSwitchTo(caller);

	if (table->layout == NULL || event->ncolumns != (size_t) map->ncolumns ||
		!ms_layout_fits(table->layout, map->columns, map->ncolumns))
	{
		lose(follower, table, "its row images do not match its columns");
		ms_forget_layout(table);
		return;
	}
	while (event->body.length > 0 &&
		   (table->lost == NULL || (follower->in_window && !table->blurred)))
	{
		if (ms_binlog_take_image(event, 0, map->columns, map->images[0]) &&
			(event->kind != EVENT_UPDATE ||
			 ms_binlog_take_image(event, 1, map->columns, map->images[1])))
			take_row(follower, map, event->kind);
		else
			lose(follower, table, "a row image is damaged");
	}
}

static void
lose_named_tables(Follower *follower, const BinlogEvent *event, LoggedKind kind)
{
	const ShardDb *db = NULL;
	bool in_database = false;

	foreach_ptr(CapturedTable, table, follower->source->tables)
	{
		if (table->shard.db != db)
		{
			const char *dbname = in_utf8((db = table->shard.db)->dbname);

			in_database = ms_binlog_mentions(event->body, dbname) ||
						  (kind != LOGGED_DROP_DATABASE &&
						   ms_binlog_mentions(event->name, dbname));
		}
		if (!in_database ||
			((kind == LOGGED_DDL || kind == LOGGED_TRUNCATE) &&
			 !ms_binlog_mentions(event->body, in_utf8(table->shard.table_name))))
			continue;
		lose(follower, table,
			 kind == LOGGED_TRUNCATE ? "it was truncated" :
			 kind == LOGGED_OTHER	 ? "a statement was logged in place of its rows" :
									   "it was altered");
		ms_forget_layout(table);
	}
}

static void
lose_uncommitted(Follower *follower)
{
	foreach_ptr(CapturedTable, table, follower->uncommitted)
		lose(follower, table, "rows in the binlog were rolled back");
}

/* Acts on an event of a transaction that commits here. */
static void
apply(Follower *follower, BinlogEvent *event)
{
	LoggedKind kind;
	Bytes rest;

	switch (event->kind)
	{
		case EVENT_TABLE_MAP:
			(void) take_table_map(follower, event);
			break;
		case EVENT_INSERT:
		case EVENT_UPDATE:
		case EVENT_DELETE:
			take_rows(follower, event);
			break;
		case EVENT_COMMIT:
			follower->uncommitted = NIL;
			break;
		case EVENT_STATEMENT:
			kind = ms_binlog_classify(event->body, &rest);
			if (kind == LOGGED_COMMIT)
				follower->uncommitted = NIL;
			else if (kind == LOGGED_ROLLBACK)
				lose_uncommitted(follower);
			else if (kind >= LOGGED_DROP_DATABASE)
				lose_named_tables(follower, event, kind);
			break;
		case EVENT_UNKNOWN:
			lose_all(follower, "the binlog has an incident, or an unknown event");
			break;
		default:
			break;
	}
}

static void
open_branch(Follower *follower)
{
	MemoryContext memory =
		AllocSetContextCreate(follower->transaction_memory, "mysql_shard_fdw branch",
							  ALLOCSET_START_SMALL_SIZES);

	follower->branch = MemoryContextAllocZero(memory, sizeof(Branch));
	follower->branch->memory = memory;
	follower->branch->start = follower->source->stream->event_start;
}

static Bytes
copy_bytes(Bytes bytes)
{
	if (bytes.length > 0)
		bytes.data = memcpy(palloc(bytes.length), bytes.data, bytes.length);
	return bytes;
}

static void
hold_back(Follower *follower, const BinlogEvent *event)
{
	Branch *branch = follower->branch;
	MemoryContext caller;
	BinlogEvent *copy;

	if (event->kind == EVENT_TABLE_MAP ?
			!take_table_map(follower, event) :
			event->kind != EVENT_STATEMENT && event->kind != EVENT_UNKNOWN &&
				(event->ncolumns == 0 || find_map(follower, event->number) == NULL))
		return;
	branch->size += sizeof(BinlogEvent) + event->body.length;
	if (branch->size > MAX_BRANCH_BYTES)
		return;

	caller = MemoryContextSwitchTo(branch->memory);
	copy = memcpy(palloc(sizeof(BinlogEvent)), event, sizeof(BinlogEvent));
	copy->name = copy_bytes(event->name);
	copy->table = copy_bytes(event->table);
	copy->body = copy_bytes(event->body);
	copy->present[0] = copy_bytes(event->present[0]);
	copy->present[1] = copy_bytes(event->present[1]);
	branch->events = lappend(branch->events, copy);
	MemoryContextSwitchTo(caller);
}

static Branch *
take_prepared(Follower *follower, const char *xid)
{
	foreach_ptr(Branch, branch, follower->prepared)
	{
		if (strcmp(branch->xid, xid) != 0)
			continue;
		follower->prepared = list_delete_ptr(follower->prepared, branch);
		MemoryContextSetParent(branch->memory, follower->transaction_memory);
		return branch;
	}
	return NULL;
}

/* branch is NULL if it was prepared before the stream began. */
static void
commit_branch(Follower *follower, const Branch *branch)
{
	MemoryContext scratch;
	MemoryContext caller;

	if (follower->handed_over)
		return;
	if (branch == NULL || branch->size > MAX_BRANCH_BYTES)
	{
		lose_all(follower, "an XA transaction was too old or too large to follow");
		return;
	}

	scratch = AllocSetContextCreate(CurrentMemoryContext, "mysql_shard_fdw held event",
									ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(scratch);
	foreach_ptr(BinlogEvent, event, branch->events)
	{
		apply(follower, event);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	follower->uncommitted = NIL;
}

static void
prepare_branch(Follower *follower, const BinlogEvent *event)
{
	MemoryContext lasting = follower->source->stream->memory;
	char *xid = ms_spell_xid((int64) event->number, event->body, event->gtrid_length);
	Branch *branch = follower->branch;
	MemoryContext caller;

	follower->branch = NULL;
	if (event->one_phase)
		commit_branch(follower, branch);
	if (event->one_phase || branch == NULL)
		return;

	(void) take_prepared(follower, xid); /* a crash may have undone an earlier one */
	branch->xid = MemoryContextStrdup(branch->memory, xid);
	MemoryContextSetParent(branch->memory, lasting);
	caller = MemoryContextSwitchTo(lasting);
	follower->prepared = lappend(follower->prepared, branch);
	MemoryContextSwitchTo(caller);
}

/* Returns false for any other statement. */
static bool
take_xa_statement(Follower *follower, const BinlogEvent *event, bool in_window)
{
	Source *source = follower->source;
	Bytes rest;
	LoggedKind kind = ms_binlog_classify(event->body, &rest);
	Branch *branch;
	char *xid;

	if (kind == LOGGED_XA_START)
		open_branch(follower);
	if (kind != LOGGED_XA_COMMIT && kind != LOGGED_XA_ROLLBACK)
		return kind == LOGGED_XA_START;

	xid = asc_tolower((const char *) rest.data, rest.length);
	branch = take_prepared(follower, xid);
	follower->branch = NULL;
	if (kind == LOGGED_XA_ROLLBACK && branch != NULL)
		return true;

	/*
	 * MariaDB's snapshots know their position, but not of these commits.  An unknown
	 * branch loses all either way, as its commit may be in the log before a crash.
	 */
	follower->in_window = in_window;
	commit_branch(follower, branch);
	if (source->flavor == FLAVOR_MARIADB)
	{
		MemoryContext caller = MemoryContextSwitchTo(source->capture->memory);

		source->xa_commits = lappend(source->xa_commits, makeString(pstrdup(xid)));
		MemoryContextSwitchTo(caller);
	}
	return true;
}

/* A crash may leave half a transaction at the end of a file. */
static void
begin_transaction(Follower *follower, bool in_window)
{
	const Source *source = follower->source;

	lose_uncommitted(follower);
	MemoryContextReset(follower->transaction_memory);
	follower->maps = follower->uncommitted = NIL;
	follower->branch = NULL;

	/* Whatever follows an XA commit in the window may change its rows again. */
	follower->in_window =
		in_window && (source->flavor == FLAVOR_MYSQL || source->xa_commits != NIL);
	follower->handed_over =
		ms_compare_positions(&source->stream->position, &source->applied) <= 0;
}

/*
 * A crash can part the log from the tables unless both are synced at each commit,
 * and for XA even then.  Branches that are still prepared count as unknown.
 */
static void
take_crash(Follower *follower, bool in_window)
{
	const Source *source = follower->source;

	begin_transaction(follower, in_window);
	follower->in_window = in_window;
	if (!follower->handed_over && (!source->durable || follower->prepared != NIL))
		lose_all(follower, "its server crashed");
	foreach_ptr(Branch, branch, follower->prepared)
		MemoryContextDelete(branch->memory);
	list_free(follower->prepared);
	follower->prepared = NIL;
}

static void
take_event(Follower *follower, BinlogEvent *event, bool in_window)
{
	if (event->kind == EVENT_BEGIN || event->kind == EVENT_FORMAT)
	{
		begin_transaction(follower, in_window);
		if (event->starts_xa)
			open_branch(follower);
	}
	else if (event->kind == EVENT_XA_PREPARE)
		prepare_branch(follower, event);
	else if (event->kind == EVENT_STATEMENT &&
			 take_xa_statement(follower, event, in_window))
		return;
	else if (follower->branch != NULL)
		hold_back(follower, event);
	else if (!follower->handed_over)
		apply(follower, event);
}

static Follower *
make_follower(Source *source)
{
	MemoryContext memory = source->stream->memory;
	MemoryContext caller = MemoryContextSwitchTo(memory);
	Follower *follower = palloc0(sizeof(Follower));
	HASHCTL control = {
		.keysize = NAMES_SIZE, .entrysize = sizeof(NamedTable), .hcxt = memory};

	follower->source = source;
	follower->transaction_memory = AllocSetContextCreate(
		memory, "mysql_shard_fdw logged transaction", ALLOCSET_DEFAULT_SIZES);
	follower->event_memory =
		AllocSetContextCreate(memory, "mysql_shard_fdw event", ALLOCSET_DEFAULT_SIZES);
	follower->tables = hash_create("mysql_shard_fdw captured tables", 16, &control,
								   HASH_ELEM | HASH_STRINGS | HASH_CONTEXT);
	foreach_ptr(CapturedTable, table, source->tables)
	{
		char *key = table_key(source, in_utf8(table->shard.db->dbname),
							  in_utf8(table->shard.table_name));
		bool found;
		NamedTable *named = hash_search(follower->tables, key, HASH_ENTER, &found);

		named->tables = lappend(found ? named->tables : NIL, table);
	}
	MemoryContextSwitchTo(caller);
	return follower;
}

void
ms_start_following(Source *source, const Bookmark *bookmark)
{
	const RemoteSettings *settings = &source->capture->session->login->settings;
	MemoryContext caller = MemoryContextSwitchTo(source->capture->memory);

	if (source->stream != NULL)
		MemoryContextDelete(source->stream->memory);
	source->stream =
		bookmark ? ms_stream_open(&source->db, settings, &bookmark->restart) : NULL;
	if (source->stream != NULL)
		source->applied = bookmark->applied;
	else
	{
		bookmark = NULL;
		source->stream = ms_stream_open(&source->db, settings, &source->end);
		if (source->stream == NULL)
			ereport(ERROR, errcode(ERRCODE_FDW_ERROR),
					errmsg("shard %s does not send its current binlog",
						   ms_shard_label(&source->db, NULL)));
		source->applied = source->stream->position;
	}
	MemoryContextSwitchTo(caller);

	source->follower = make_follower(source);
	if (bookmark == NULL)
		lose_all(source->follower, "the binlog does not reach back far enough");
}

/* Returns false if the stream does not lead to the mark. */
static bool
read_to_end(Source *source, bool in_window)
{
	Follower *follower = source->follower;
	Stream *stream = source->stream;
	MemoryContext caller = MemoryContextSwitchTo(follower->event_memory);
	BinlogEvent event;

	while ((ms_stream_is_in_payload(stream) ||
			ms_compare_positions(&stream->position, &source->end) < 0) &&
		   ms_stream_next(stream, &event))
	{
		if (stream->crashed)
			take_crash(follower, in_window);
		take_event(follower, &event, in_window);
		MemoryContextReset(follower->event_memory);
	}
	MemoryContextSwitchTo(caller);
	return !ms_stream_is_in_payload(stream) && follower->branch == NULL &&
		   follower->uncommitted == NIL &&
		   ms_compare_positions(&stream->position, &source->end) == 0;
}

void
ms_follow(Source *source, bool in_window)
{
	/* The log may have been reset, or another server may have the address now. */
	if (source->server_id != source->stream->server_id ||
		ms_compare_positions(&source->end, &source->applied) < 0 ||
		!read_to_end(source, in_window))
	{
		ereport(LOG,
				errmsg("lost the place in the binlog of %s:%d at %s:" INT64_FORMAT,
					   source->db.host, source->db.port, source->stream->position.file,
					   source->stream->position.offset));
		ms_start_following(source, NULL);
		foreach_ptr(CapturedTable, table, source->tables)
			table->blurred |= in_window;
	}
	source->applied = source->stream->position;
}

const LogPosition *
ms_restart_position(const Source *source)
{
	List *prepared = source->follower->prepared;

	return prepared != NIL ? &((Branch *) linitial(prepared))->start : &source->applied;
}
