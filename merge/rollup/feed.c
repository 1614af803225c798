/*
 * feed.c
 *		Queues the keys of a logical table's changed rows for a consumer.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/tstoreReceiver.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "fdw/compat.h"
#include "merge/rollup/spi.h"
#include "merge/rollup/subscription.h"
#include "routing/access.h"

#define ADD_CHANGES                                                                    \
	"INSERT INTO mysql_shard.feed_change (feed, operation, key, shard, position, reason) "

PG_FUNCTION_INFO_V1(ms_create_feed);
PG_FUNCTION_INFO_V1(ms_drop_feed);

static char *
label_of(const CapturedTable *table)
{
	return quote_literal_cstr(
		psprintf("%s.%s", table->shard.db->dbname, table->shard.table_name));
}

/* Physical tables may differ in their keys; the columns of other keys are NULL. */
static char *
key_object(const Capture *capture, const Bitmapset *attnums)
{
	List *pairs = NIL;

	foreach_member(attnum, attnums)
	{
		char *name = get_attname(capture->relid, (AttrNumber) attnum, false);

		pairs = lappend(pairs, psprintf("%s, %s", quote_literal_cstr(name),
										quote_identifier(name)));
	}
	return psprintf("jsonb_strip_nulls(jsonb_build_object(%s))", ms_join_words(pairs));
}

/* The query may call the owner's functions, so it runs apart from the INSERT. */
static void
queue(const Subscription *feed, const char *query)
{
	static const Oid types[] = {TEXTOID, JSONBOID, TEXTOID, TEXTOID};
	TupleDesc descriptor = CreateTemplateTupleDesc(lengthof(types));
	Tuplestorestate *rows = tuplestore_begin_heap(false, false, work_mem);
	SPIExecuteOptions options = {.dest = CreateTuplestoreDestReceiver()};

	for (int i = 0; i < (int) lengthof(types); i++)
		TupleDescInitEntry(descriptor, (AttrNumber) (i + 1), psprintf("c%d", i),
						   types[i], -1, 0);
	SetTuplestoreDestReceiverParams(options.dest, rows, CurrentMemoryContext, false,
									descriptor, "unexpected type of a feed's column");
	if (SPI_execute_extended(query, &options) < 0)
		elog(ERROR, "could not run %s", query);
	ms_spi_name_rows("queued", descriptor, rows);
	ms_catalog_spi(ADD_CHANGES "SELECT " INT64_FORMAT ", *, NULL FROM queued",
				   feed->id);
	tuplestore_end(rows);
}

static void
queue_changes(const Subscription *feed)
{
	const Capture *capture = feed->capture;
	List *labels = NIL;

	for (int i = 0; i < capture->ntables; i++)
	{
		const CapturedTable *table = &capture->tables[i];

		if (table->lost == NULL)
			labels = lappend(labels, psprintf("('" INT64_FORMAT "'::int8, %s)",
											  table->id, label_of(table)));
	}
	if (labels == NIL || tuplestore_tuple_count(capture->changes) == 0)
		return;
	ms_spi_name_rows("changes", capture->descriptor, capture->changes);
	queue(feed,
		  psprintf("SELECT operation, key, label, position FROM (SELECT " CHANGE_SHARD
				   ", " CHANGE_NUMBER ", " CHANGE_OPERATION ", %s, " CHANGE_POSITION
				   " FROM changes) c (shard, number, operation, key, position)"
				   " JOIN (VALUES %s) t (shard, label) USING (shard) ORDER BY number",
				   key_object(capture, capture->key_attnums), ms_join_words(labels)));
}

/* Its rows may be older than the round that found it.  Some may come twice. */
static void
queue_new_table(const Subscription *feed, CapturedTable *table)
{
	Capture *capture = feed->capture;

	ms_capture_await_commits(capture);
	ms_confine_to(capture, table);
	queue(feed, psprintf("SELECT 'insert', %s, %s, NULL FROM ONLY %s",
						 key_object(capture, table->key_attnums), label_of(table),
						 ms_spi_relation(capture->relid)));
	ms_confine_to(capture, NULL);
}

static void
queue_resync(const Subscription *feed, const char *label, const char *reason)
{
	ms_catalog_spi(ADD_CHANGES "VALUES (" INT64_FORMAT
							   ", 'resync', NULL, %s, NULL, %s)",
				   feed->id, label, quote_literal_cstr(reason));
}

/* Accounts for each lost table, unless one notice stands for all. */
static void
queue_losses(const Subscription *feed, bool is_new)
{
	Capture *capture = feed->capture;
	bool all = feed->is_fresh_start || feed->lacks_tables;

	if (all && !is_new)
		queue_resync(feed, "NULL",
					 feed->is_fresh_start ? "the feed had to start afresh" :
											"a shard has left the rules");
	for (int i = 0; i < capture->ntables; i++)
	{
		CapturedTable *table = &capture->tables[i];

		if (!all && table->lost == ms_not_followed)
			queue_new_table(feed, table);
		else if (!all && table->lost != NULL)
			queue_resync(feed, label_of(table), table->lost);
		table->lost = NULL;
	}
}

/* The last of the changes that are too old stays, as a mark of the loss. */
static void
expire_changes(const Subscription *feed)
{
	int64 last;

	ms_catalog_spi(
		"SELECT CASE WHEN (SELECT captured_at FROM mysql_shard.feed_change"
		" WHERE feed = f.id AND operation <> 'expired' ORDER BY id LIMIT 1)"
		" < now() - retention THEN (SELECT max(id) FROM mysql_shard.feed_change"
		" WHERE feed = f.id AND id < coalesce((SELECT min(id)"
		" FROM mysql_shard.feed_change WHERE feed = f.id"
		" AND captured_at >= now() - retention), 9e18::int8)) END"
		" FROM mysql_shard.feed_definition f WHERE id = " INT64_FORMAT,
		feed->id);
	last = ms_spi_integer(0, 1);
	if (last != 0)
		ms_catalog_spi(
			"WITH dropped AS (DELETE FROM mysql_shard.feed_change"
			" WHERE feed = " INT64_FORMAT " AND id < " INT64_FORMAT ")"
			" UPDATE mysql_shard.feed_change SET operation = 'expired', key = NULL"
			" WHERE feed = " INT64_FORMAT " AND id = " INT64_FORMAT,
			feed->id, last, feed->id, last);
}

static Micros
follow_table(Subscription *feed, Oid relid, bool is_new)
{
	Capture *capture;

	ms_lock_for_reading(relid);
	ms_describe_subscription(feed, relid, "");
	if (ms_is_moving(relid))
	{
		ms_store_progress(feed, 0);
		return IDLE_PAUSE;
	}
	capture = ms_begin_following(feed, relid, NULL);
	ms_capture_catch_up(capture);
	queue_changes(feed);
	queue_losses(feed, is_new);
	ms_end_following(feed);
	ms_store_progress(feed, capture->as_of);
	return capture->nchanges > 0 ? BUSY_PAUSE : IDLE_PAUSE;
}

Micros
ms_feed_round(Subscription *feed)
{
	Oid relid;
	Oid owner;

	if (ms_catalog_spi("SELECT logical_table::oid, owner::oid"
					   " FROM mysql_shard.feed_definition WHERE id = " INT64_FORMAT,
					   feed->id) == 0)
		return IDLE_PAUSE;
	relid = (Oid) ms_spi_integer(0, 1);
	owner = (Oid) ms_spi_integer(0, 2);
	if (GetUserNameFromId(owner, true) == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("the owner of this feed has been dropped"),
				errhint("Call mysql_shard.drop_feed() as a superuser."));
	ms_act_as(owner);
	expire_changes(feed);
	return follow_table(feed, relid, false);
}

/* Takes the first round itself, so that the feed has all that commits after it. */
Datum
ms_create_feed(PG_FUNCTION_ARGS)
{
	Subscription *feed;
	const char *name =
		PG_ARGISNULL(0) ? "" : ms_trim(TextDatumGetCString(PG_GETARG_DATUM(0)));

	if (name[0] == '\0' || PG_ARGISNULL(1) || PG_ARGISNULL(2))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("a feed needs a name, a logical table and a retention"));
	ms_lock_for_reading(PG_GETARG_OID(1));

	SPI_connect();
	if (ms_catalog_spi(
			"INSERT INTO mysql_shard.feed_definition"
			" (name, logical_table, owner, retention)"
			" VALUES (lower(%s), %u, %u, mysql_shard._positive('retention', %s))"
			" ON CONFLICT DO NOTHING RETURNING id",
			quote_literal_cstr(name), PG_GETARG_OID(1), GetUserId(),
			ms_spi_interval(fcinfo, 2)) == 0)
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
				errmsg("feed \"%s\" already exists", name));
	feed = palloc(sizeof(Subscription));
	*feed = (Subscription){.id = ms_spi_integer(0, 1), .is_feed = true};
	(void) ms_lock_subscription(feed);
	(void) follow_table(feed, PG_GETARG_OID(1), true);
	SPI_finish();
	ms_call_worker_on_commit();
	PG_RETURN_VOID();
}

Datum
ms_drop_feed(PG_FUNCTION_ARGS)
{
	SPI_connect();
	ms_spi("SELECT mysql_shard._feed_id(%s)",
		   quote_literal_cstr(TextDatumGetCString(PG_GETARG_DATUM(0))));
	ms_catalog_spi("SELECT mysql_shard._unsubscribe(" INT64_FORMAT ")",
				   ms_spi_integer(0, 1));
	SPI_finish();
	PG_RETURN_VOID();
}
