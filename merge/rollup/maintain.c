/*
 * maintain.c
 *		One round of a rollup: applies changes, scans what it must, stores the answer.
 */
#include "postgres.h"

#include "access/table.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "fdw/compat.h"
#include "fdw/remote/connection.h"
#include "merge/rollup/spi.h"
#include "merge/rollup/subscription.h"
#include "routing/access.h"

/* No further table is scanned after so long, so that other rollups get their turn. */
#define SCAN_TIME (1 * SECOND)

/* With more groups in doubt than about a thousand, a table is scanned as a whole. */
#define MAX_DOUBT_LENGTH 20000

typedef struct Rollup
{
	Storage storage;
	Oid query;
	char *time_zone;
	Micros freshness;
	char *poll_column; /* NULL unless it polls */
} Rollup;

static CapturedTable *
find_table(Capture *capture, int64 id)
{
	for (int i = 0; i < capture->ntables; i++)
	{
		if (capture->tables[i].id == id)
			return &capture->tables[i];
	}
	elog(ERROR, "rollup has parts of an unknown shard");
}

static bool
has_lost_tables(const Capture *capture)
{
	for (int i = 0; i < capture->ntables; i++)
	{
		if (capture->tables[i].lost != NULL)
			return true;
	}
	return false;
}

/* Afterwards, only the tables that are not lost have parts. */
static void
apply_changes(const Storage *storage, Capture *capture, char **followed_before)
{
	char *followed = ms_followed_tables(capture);

	if (*followed_before == NULL || strcmp(followed, *followed_before) != 0)
		ms_remove_parts(storage, psprintf("shard <> ALL (%s)", followed));
	*followed_before = followed;
	if (tuplestore_tuple_count(capture->changes) == 0)
		return;

	ms_spi_name_rows("changes", capture->descriptor, capture->changes);
	ms_add_changes(storage,
				   psprintf("(SELECT * FROM changes WHERE " CHANGE_SHARD
							" = ANY (%s)) r",
							followed),
				   NULL);
	tuplestore_clear(capture->changes);
}

static char *
key_columns(const Capture *capture, const CapturedTable *table)
{
	List *names = NIL;

	foreach_int(attnum, ms_capture_key(table))
		names = lappend(names, pstrdup(quote_identifier(get_attname(
								   capture->relid, (AttrNumber) attnum, false))));
	return ms_join_words(names);
}

/* A condition that leaves out the rows of which a snapshot's version is not known. */
static char *
outside_window(const Capture *capture, const CapturedTable *table)
{
	StringInfo formats = makeStringInfo();
	char *key = key_columns(capture, table);
	bool composite = list_length(ms_capture_key(table)) > 1;

	for (int i = 0; i < list_length(ms_capture_key(table)); i++)
		appendStringInfoString(formats, i > 0 ? ", %L" : "%L");
	ms_spi("SELECT string_agg(DISTINCT format('(%s)', %s), %s) FROM unsure"
		   " WHERE " CHANGE_SHARD " = '" INT64_FORMAT "'",
		   formats->data, key,
		   quote_literal_cstr(composite ? psprintf(" AND (%s) <> ", key) : ", "),
		   table->id);
	return psprintf(composite ? "(%s) <> %s" : "%s NOT IN (%s)", key,
					ms_spi_text(0, 1));
}

/* Those rows, as they are at the end of the window. */
static char *
inside_window(const Capture *capture, const CapturedTable *table)
{
	char *key = key_columns(capture, table);

	return psprintf("(SELECT * FROM (SELECT DISTINCT ON (%s) * FROM unsure"
					" WHERE " CHANGE_SHARD " = '" INT64_FORMAT "'"
					" ORDER BY %s, " CHANGE_NUMBER " DESC) r WHERE " CHANGE_SIGN
					" > 0) r",
					key, table->id, key);
}

/* Reads a table's parts as of the last mark: those in doubt, or with NULL all. */
static void
scan_table(const Storage *storage, Capture *capture, CapturedTable *table,
		   const Doubt *doubt)
{
	char *condition = table->window_rows > 0 ? outside_window(capture, table) : "true";

	ms_confine_to(capture, table);
	if (doubt != NULL)
		ms_rescan_parts(storage, doubt, condition);
	else
		ms_add_scan(storage, table->id, condition, false);
	ms_confine_to(capture, NULL);

	if (table->window_rows > 0)
		ms_add_changes(storage, inside_window(capture, table),
					   doubt != NULL ? doubt->buckets : NULL);
}

/* Returns whether it ran out of time. */
static bool
scan_lost_tables(Subscription *subscription, const Storage *storage)
{
	Capture *capture = subscription->capture;
	Micros until = ms_now() + SCAN_TIME;

	for (int i = 0; i < capture->ntables; i++)
	{
		CapturedTable *table = &capture->tables[i];

		if (table->lost == NULL || table->blurred)
			continue;
		if (ms_now() > until)
			return true;
		scan_table(storage, capture, table, NULL);
		ms_catalog_spi(
			"UPDATE mysql_shard.capture_state SET scans = scans + 1, last_scan = %s"
			" WHERE id = " INT64_FORMAT,
			quote_literal_cstr(psprintf(
				"%s: %s", ms_shard_label(table->shard.db, table->shard.table_name),
				table->lost)),
			subscription->id);
		table->lost = NULL;
		subscription->has_scanned = true;
	}
	return false;
}

/* Returns false if some must wait for another snapshot. */
static bool
settle_doubts(const Storage *storage, Capture *capture)
{
	const char *buckets = ms_touched_buckets(storage->touched);
	List *doubts;

	/* With one part settled, another may have the best bound. */
	while ((doubts = ms_find_doubts(storage, buckets)) != NIL)
	{
		List *settled = NIL;

		foreach_ptr(Doubt, doubt, doubts)
		{
			CapturedTable *table = find_table(capture, doubt->shard);
			bool whole = strlen(doubt->buckets) > MAX_DOUBT_LENGTH;

			if (table->blurred)
				return false;
			if (whole)
				ms_remove_parts(storage,
								psprintf("shard = '" INT64_FORMAT "'", table->id));
			scan_table(storage, capture, table, whole ? NULL : doubt);
			settled = lappend(settled, doubt->buckets);
		}
		buckets = ms_join_words(settled);
	}
	return true;
}

static Micros
follow_binlog(Subscription *subscription, const Rollup *rollup)
{
	const Storage *storage = &rollup->storage;
	Capture *capture = ms_begin_following(subscription, storage->definition->relid,
										  storage->definition->attnums);
	char *followed = subscription->followed;
	bool scanned_before = subscription->has_scanned;
	bool interrupted = false;
	bool whole = true;

	subscription->has_scanned = false;
	ms_capture_catch_up(capture);
	apply_changes(storage, capture, &followed);
	if (has_lost_tables(capture) ||
		ms_find_doubts(storage, ms_touched_buckets(storage->touched)) != NIL)
	{
		ms_capture_snapshot(capture);
		apply_changes(storage, capture, &followed);
		ms_spi_name_rows("unsure", capture->descriptor, capture->window);
		interrupted = scan_lost_tables(subscription, storage);
		whole = !has_lost_tables(capture) && settle_doubts(storage, capture);
	}
	ms_end_following(subscription);

	if (whole)
		ms_store_answer(storage);
	ms_store_progress(subscription, whole ? capture->as_of : 0);

	if (interrupted)
		subscription->has_scanned = false;
	else if (whole && subscription->has_scanned && scanned_before)
		return rollup->freshness / 2; /* the binlog is of no use, so spare the shards */
	else
		return Min(capture->nchanges > 0 || !whole ? BUSY_PAUSE : IDLE_PAUSE,
				   rollup->freshness / 4);
	return 0;
}

/* A dump's rows are restored before its indexes, and must not be added to ours. */
static Oid
lock_storage(Oid relid)
{
	Relation relation = try_table_open(relid, RowExclusiveLock);

	if (relation == NULL || RelationGetIndexList(relation) == NIL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("a table of this rollup, or its index, is missing"),
				errhint("Unless a dump is being restored, create the rollup again."));
	table_close(relation, NoLock);
	return relid;
}

static char *
describe(const Rollup *rollup)
{
	const Definition *definition = rollup->storage.definition;
	StringInfo description = makeStringInfo();

	appendStringInfo(description, "%s %s", ms_parts_query(definition),
					 rollup->poll_column != NULL ? rollup->poll_column : "");
	foreach_member(attnum, definition->attnums)
		appendStringInfo(description, " %s",
						 ms_remote_column_name(definition->relid, (AttrNumber) attnum));
	return description->data;
}

Micros
ms_rollup_round(Subscription *subscription)
{
	Rollup rollup = {.storage.touched = &subscription->touched};
	Oid owner;
	Oid relid;

	if (ms_catalog_spi(
			"SELECT query::oid, parts::oid, stored::oid, time_zone,"
			" (extract(epoch FROM freshness) * 1e6)::int8,"
			" CASE WHEN polls THEN poll_column END, relowner"
			" FROM mysql_shard.rollup_definition JOIN pg_class c ON c.oid = query"
			" WHERE id = " INT64_FORMAT,
			subscription->id) == 0)
		return IDLE_PAUSE;
	rollup.query = (Oid) ms_spi_integer(0, 1);
	rollup.storage.parts = lock_storage((Oid) ms_spi_integer(0, 2));
	rollup.storage.stored = lock_storage((Oid) ms_spi_integer(0, 3));
	rollup.time_zone = ms_spi_text(0, 4);
	rollup.freshness = ms_spi_integer(0, 5);
	rollup.poll_column = ms_spi_text(0, 6);
	owner = (Oid) ms_spi_integer(0, 7);

	ms_act_as(owner);
	ms_spi_set("timezone", rollup.time_zone);
	rollup.storage.definition = ms_read_definition(rollup.query);
	relid = rollup.storage.definition->relid;
	ms_describe_subscription(subscription, relid, describe(&rollup));
	if (subscription->is_fresh_start) /* a dump has no such ties */
		ms_tie_storage(&rollup.storage, rollup.query);

	if (ms_is_moving(relid))
	{
		ms_store_progress(subscription, 0);
		return IDLE_PAUSE;
	}
	if (rollup.poll_column == NULL)
		return follow_binlog(subscription, &rollup);
	ms_poll(subscription, &rollup.storage, rollup.poll_column);
	return rollup.freshness / 2;
}
