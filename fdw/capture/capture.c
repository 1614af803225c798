/*
 * capture.c
 *		The changes to a logical table, from its servers' binlogs.
 */
#include "postgres.h"

#include <xxhash.h>

#include "access/table.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "fdw/capture/layout.h"
#include "fdw/capture/source.h"
#include "fdw/compat.h"

/* So many XA commits are remembered before it is checked that they are visible. */
#define MAX_XA_COMMITS 256

static char *
primary_address(const ShardDb *db)
{
	return psprintf("%s:%d", db->host, db->port);
}

int64
ms_shard_id(const Shard *shard)
{
	char *name =
		psprintf("%s/%zu/%s/%s", primary_address(shard->db), strlen(shard->db->dbname),
				 shard->db->dbname, shard->table_name);

	return (int64) XXH64(name, strlen(name), 0);
}

/* A dropped column becomes one that is always NULL, so that attnums still hold. */
static void
describe_changes(Capture *capture)
{
	static const struct
	{
		const char *quoted;
		Oid type;
	} extras[CHANGE_EXTRAS] = {{CHANGE_SHARD, INT8OID},
							   {CHANGE_SIGN, INT4OID},
							   {CHANGE_NUMBER, INT8OID},
							   {CHANGE_OPERATION, TEXTOID},
							   {CHANGE_POSITION, TEXTOID}};
	Relation relation = table_open(capture->relid, AccessShareLock);
	int count = RelationGetNumberOfAttributes(relation);
	TupleDesc descriptor = CreateTemplateTupleDesc(count + CHANGE_EXTRAS);

	capture->readers = palloc0(count * sizeof(Reader));
	for (int i = 0; i < count; i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(relation), i);
		Oid type = column->attisdropped ? INT4OID : column->atttypid;
		AttrNumber attnum = (AttrNumber) (i + 1);

		TupleDescInitEntry(descriptor, attnum, NameStr(column->attname), type,
						   column->atttypmod, 0);
		TupleDescInitEntryCollation(descriptor, attnum, column->attcollation);
		ms_reader_init(&capture->readers[i], type, column->atttypmod);
	}
	for (int i = 0; i < CHANGE_EXTRAS; i++)
		TupleDescInitEntry(descriptor, (AttrNumber) (count + i + 1),
						   pnstrdup(extras[i].quoted + 1, strlen(extras[i].quoted) - 2),
						   extras[i].type, -1, 0);
	table_close(relation, NoLock);
	capture->descriptor = descriptor;
}

static bool
has_replica(const ShardDb *db, const char *address)
{
	foreach_ptr(char, replica, db->replicas)
	{
		if (strcmp(replica, address) == 0)
			return true;
	}
	return false;
}

static Source *
source_for(Capture *capture, const ShardDb *db)
{
	char *address = primary_address(db);
	Source *added;

	foreach_ptr(Source, source, capture->sources)
	{
		List *common = NIL;

		if (strcmp(source->address, address) != 0)
			continue;
		foreach_ptr(char, replica, source->primary.replicas)
		{
			if (has_replica(db, replica))
				common = lappend(common, replica);
		}
		source->primary.replicas = common;
		return source;
	}

	added = palloc0(sizeof(Source));
	added->capture = capture;
	added->address = address;
	added->primary = (ShardDb){db->server, db->db_index, pstrdup(db->host), db->port,
							   pstrdup(db->dbname)};
	foreach_ptr(char, replica, db->replicas)
		added->primary.replicas = lappend(added->primary.replicas, pstrdup(replica));
	capture->sources = lappend(capture->sources, added);
	return added;
}

static void
list_tables(Capture *capture, const Routing *routing)
{
	Source *source = NULL;
	ShardDb *db = NULL;

	capture->ntables = routing->broadcast ? 1 : routing->nshards;
	capture->tables = palloc0(capture->ntables * sizeof(CapturedTable));
	for (int i = 0; i < capture->ntables; i++)
	{
		const Shard *shard = &routing->shards[i];
		CapturedTable *table = &capture->tables[i];

		if (i == 0 || shard->db != shard[-1].db)
		{
			source = source_for(capture, shard->db);
			db = palloc(sizeof(ShardDb));
			*db = (ShardDb){.server = shard->db->server,
							.db_index = shard->db->db_index,
							.dbname = pstrdup(shard->db->dbname)};
		}
		table->id = ms_shard_id(shard);
		table->shard = (Shard){db, pstrdup(shard->table_name)};
		source->tables = lappend(source->tables, table);
	}
}

static const Bookmark *
find_bookmark(List *bookmarks, const Source *source)
{
	foreach_ptr(Bookmark, bookmark, bookmarks)
	{
		if (strcmp(bookmark->primary, source->address) == 0)
			return bookmark;
	}
	return NULL;
}

Capture *
ms_capture_open(const Routing *routing, const Bitmapset *attnums, bool keys_only,
				List *bookmarks, RemoteSession *session)
{
	MemoryContext memory = AllocSetContextCreate(
		CurrentMemoryContext, "mysql_shard_fdw capture", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	Capture *capture = palloc(sizeof(Capture));

	*capture = (Capture){.memory = memory,
						 .relid = routing->relid,
						 .version = routing->version,
						 .attnums = bms_copy(attnums),
						 .keys_only = keys_only,
						 .session = session};
	describe_changes(capture);
	list_tables(capture, routing);
	foreach_ptr(Source, source, capture->sources)
	{
		ms_choose_server(source, find_bookmark(bookmarks, source));
		foreach_ptr(CapturedTable, table, source->tables)
		{
			ShardDb *db = unconstify(ShardDb *, table->shard.db);

			db->host = source->db.host;
			db->port = source->db.port;
		}
	}
	MemoryContextSwitchTo(caller);

	ms_mark_ends(session, capture->sources, false);
	foreach_ptr(Source, source, capture->sources)
	{
		const Bookmark *bookmark = find_bookmark(bookmarks, source);

		if (bookmark != NULL && (strcmp(bookmark->host, source->db.host) != 0 ||
								 bookmark->port != source->db.port))
			bookmark = NULL;
		ms_start_following(source, bookmark);

		/* A missing privilege is to show now, not when the first scan is due. */
		ms_await_commits(source);
	}
	return capture;
}

void
ms_capture_begin_round(Capture *capture, RemoteSession *session)
{
	capture->session = session;
	capture->changes = tuplestore_begin_heap(false, false, work_mem);
	capture->window = tuplestore_begin_heap(false, false, work_mem);
	capture->nchanges = 0;
	for (int i = 0; i < capture->ntables; i++)
	{
		capture->tables[i].blurred = false;
		capture->tables[i].window_rows = 0;
	}
	ms_read_layouts(capture);
}

static char *
cause_of_scans(const Source *source, const CapturedTable *table)
{
	if (source->partial_images != NULL)
		return psprintf("Its server's binlog_row_image is %s.", source->partial_images);
	foreach_ptr(LayoutColumn, column, table->layout->columns)
	{
		if (column->wanted && !column->readable)
			return psprintf("Its column \"%s\" cannot be read from the binlog.",
							column->form.column_name);
	}
	return NULL;
}

void
ms_capture_warn_of_scans(const Capture *capture)
{
	foreach_ptr(Source, source, capture->sources)
	{
		foreach_ptr(CapturedTable, table, source->tables)
		{
			const char *cause = cause_of_scans(source, table);

			if (cause == NULL)
				continue;
			ereport(WARNING,
					errmsg("changes to shard %s will have it scanned again",
						   ms_shard_label(table->shard.db, table->shard.table_name)),
					errdetail_internal("%s", cause),
					errhint("A longer freshness makes the scans rarer."));
			return;
		}
	}
}

static void
follow_to_marks(Capture *capture, bool in_snapshot)
{
	ms_mark_ends(capture->session, capture->sources, in_snapshot);
	capture->as_of = DT_NOEND;
	foreach_ptr(Source, source, capture->sources)
	{
		ms_follow(source, in_snapshot);
		capture->as_of = Min(capture->as_of, source->as_of);
	}
}

void
ms_capture_catch_up(Capture *capture)
{
	follow_to_marks(capture, false);
}

void
ms_capture_await_commits(Capture *capture)
{
	foreach_ptr(Source, source, capture->sources)
		ms_await_commits(source);
}

void
ms_capture_snapshot(Capture *capture)
{
	follow_to_marks(capture, false); /* keeps the window short */
	ms_capture_await_commits(capture);
	follow_to_marks(capture, true);
}

List *
ms_capture_end_round(Capture *capture)
{
	List *bookmarks = NIL;

	foreach_ptr(Source, source, capture->sources)
	{
		Bookmark *bookmark = palloc(sizeof(Bookmark));

		*bookmark = (Bookmark){source->address, source->db.host, source->db.port,
							   source->applied, *ms_restart_position(source)};
		bookmarks = lappend(bookmarks, bookmark);
		if (list_length(source->xa_commits) > MAX_XA_COMMITS)
			ms_await_commits(source);
	}
	tuplestore_end(capture->changes);
	tuplestore_end(capture->window);
	return bookmarks;
}

List *
ms_capture_key(const CapturedTable *table)
{
	return table->layout->key;
}
