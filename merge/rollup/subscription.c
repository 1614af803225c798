/*
 * subscription.c
 *		Keeps a rollup's or feed's place in the binlogs.
 */
#include "postgres.h"

#include <xxhash.h>

#include "access/table.h"
#include "commands/defrem.h"
#include "common/pg_prng.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "fdw/compat.h"
#include "fdw/setup/live.h"
#include "merge/rollup/spi.h"
#include "merge/rollup/subscription.h"
#include "routing/access.h"

#define THIS_ONE " WHERE id = " INT64_FORMAT

const char ms_not_followed[] = "it was not followed before";

void
ms_forget_subscription(Subscription *subscription)
{
	if (subscription->memory != NULL)
		MemoryContextDelete(subscription->memory);
	*subscription = (Subscription){subscription->id, subscription->is_feed,
								   subscription->due, subscription->failures};
}

void
ms_restart_subscription(int64 id)
{
	ms_catalog_spi("UPDATE mysql_shard.capture_state"
				   " SET writer = NULL, fingerprint = NULL" THIS_ONE,
				   id);
}

bool
ms_lock_subscription(Subscription *subscription)
{
	MemoryContext caller;

	/* A restored one has no state.  One that is being dropped must not get it back. */
	if (subscription->memory == NULL)
		ms_catalog_spi("INSERT INTO mysql_shard.capture_state (id)"
					   " SELECT id FROM mysql_shard._subscription" THIS_ONE
					   " EXCEPT SELECT id FROM mysql_shard.capture_state"
					   " ON CONFLICT DO NOTHING",
					   subscription->id);
	if (ms_catalog_spi("SELECT writer, fingerprint, unstored::int"
					   " FROM mysql_shard.capture_state" THIS_ONE " FOR UPDATE",
					   subscription->id) == 0)
		return false;

	if (subscription->memory == NULL || subscription->writer != ms_spi_integer(0, 1))
	{
		ms_forget_subscription(subscription);
		subscription->writer = pg_prng_int64(&pg_global_prng_state) | 1;
		subscription->fingerprint = ms_spi_integer(0, 2);
		subscription->touched.all = ms_spi_integer(0, 3) != 0;
		subscription->memory = AllocSetContextCreate(
			GetMemoryChunkContext(subscription), "mysql_shard_fdw subscription",
			ALLOCSET_DEFAULT_SIZES);
		caller = MemoryContextSwitchTo(subscription->memory);
		initStringInfo(&subscription->touched.buckets);
		MemoryContextSwitchTo(caller);
	}
	subscription->began = GetCurrentTimestamp();
	subscription->is_fresh_start = subscription->lacks_tables = false;
	return true;
}

bool
ms_is_moving(Oid relid)
{
	return ms_option(GetForeignTable(relid)->options, "move_state") != NULL;
}

static void
close_capture(Subscription *subscription)
{
	if (subscription->capture != NULL)
		MemoryContextDelete(subscription->capture->memory);
	subscription->capture = NULL;
}

void
ms_describe_subscription(Subscription *subscription, Oid relid, const char *wanted)
{
	const char *moves = ms_option(GetForeignTable(relid)->options, "move_count");
	char *description =
		psprintf("%u %d %d %s %s", relid, ms_zero_dates_raise(relid),
				 ms_is_moving(relid), moves != NULL ? moves : "0", wanted);
	int64 fingerprint = (int64) XXH64(description, strlen(description), 0) | 1;

	if (fingerprint == subscription->fingerprint)
		return;
	subscription->fingerprint = fingerprint;
	subscription->is_fresh_start = true;
	subscription->touched.all = true;
	close_capture(subscription);
	ms_catalog_spi(
		"UPDATE mysql_shard.capture_state"
		" SET followed = NULL, bookmarks = NULL, polled_from = NULL" THIS_ONE,
		subscription->id);
}

void
ms_act_as(Oid role)
{
	SetUserIdAndSecContext(role, SECURITY_LOCAL_USERID_CHANGE |
									 SECURITY_RESTRICTED_OPERATION);
}

static LogPosition
position_at(uint64 row, int column)
{
	LogPosition position = {.offset = ms_spi_integer(row, column + 1),
							.stamp = ms_spi_integer(row, column + 2)};

	strlcpy(position.file, ms_spi_text(row, column), sizeof(position.file));
	return position;
}

static List *
read_bookmarks(const Subscription *subscription)
{
	uint64 count = ms_catalog_spi(
		"SELECT b.* FROM mysql_shard.capture_state, unnest(bookmarks) b" THIS_ONE,
		subscription->id);
	List *bookmarks = NIL;

	for (uint64 i = 0; i < count; i++)
	{
		Bookmark *bookmark = palloc(sizeof(Bookmark));

		*bookmark =
			(Bookmark){ms_spi_text(i, 1), ms_spi_text(i, 2), (int) ms_spi_integer(i, 3),
					   position_at(i, 4), position_at(i, 7)};
		bookmarks = lappend(bookmarks, bookmark);
	}
	return bookmarks;
}

static char *
spell_position(const LogPosition *position)
{
	return psprintf("%s, '" INT64_FORMAT "', '" INT64_FORMAT "'",
					quote_literal_cstr(position->file), position->offset,
					position->stamp);
}

static char *
spell_bookmarks(List *bookmarks)
{
	StringInfo sql = makeStringInfo();

	foreach_ptr(Bookmark, bookmark, bookmarks)
		appendStringInfo(sql, ", (%s, %s, %d, %s, %s)::mysql_shard._bookmark",
						 quote_literal_cstr(bookmark->primary),
						 quote_literal_cstr(bookmark->host), bookmark->port,
						 spell_position(&bookmark->applied),
						 spell_position(&bookmark->restart));
	return psprintf("ARRAY[%s]", sql->data + 1);
}

static char *
list_tables(const Capture *capture, bool with_lost)
{
	StringInfo ids = makeStringInfo();

	for (int i = 0; i < capture->ntables; i++)
	{
		if (with_lost || capture->tables[i].lost == NULL)
			appendStringInfo(ids, "%s" INT64_FORMAT, ids->len > 0 ? "," : "",
							 capture->tables[i].id);
	}
	return psprintf("'{%s}'::int8[]", ids->data);
}

char *
ms_followed_tables(const Capture *capture)
{
	return list_tables(capture, false);
}

static void
compare_with_followed(Subscription *subscription)
{
	Capture *capture = subscription->capture;
	char *tables = list_tables(capture, true);
	uint64 count = ms_catalog_spi(
		"SELECT t.number - 1 FROM unnest(%s) WITH ORDINALITY t (shard, number)"
		" WHERE shard NOT IN (SELECT unnest(followed)"
		" FROM mysql_shard.capture_state" THIS_ONE ")",
		tables, subscription->id);

	for (uint64 i = 0; i < count; i++)
		capture->tables[ms_spi_integer(i, 1)].lost = ms_not_followed;
	ms_catalog_spi(
		"SELECT cardinality(followed) FROM mysql_shard.capture_state" THIS_ONE,
		subscription->id);
	subscription->lacks_tables =
		ms_spi_integer(0, 1) > capture->ntables - (int64) count;
}

Capture *
ms_begin_following(Subscription *subscription, Oid relid, const Bitmapset *attnums)
{
	const Routing *routing;

	ms_lock_for_reading(relid);
	routing = ms_routing_get(relid);
	subscription->session = ms_session_open(routing->server, GetUserId(), NULL);
	ms_session_gather(subscription->session);
	routing = ms_routing_refresh(routing, subscription->session, 0, NIL);

	if (subscription->capture == NULL ||
		subscription->capture->version != routing->version)
	{
		close_capture(subscription);
		subscription->followed = subscription->bookmarks = NULL;
		subscription->capture =
			ms_capture_open(routing, attnums, subscription->is_feed,
							read_bookmarks(subscription), subscription->session);
		MemoryContextSetParent(subscription->capture->memory, subscription->memory);
		compare_with_followed(subscription);
	}
	ms_capture_begin_round(subscription->capture, subscription->session);
	return subscription->capture;
}

static void
store_if_changed(const Subscription *subscription, const char *column, char **stored,
				 const char *value)
{
	if (*stored != NULL && strcmp(*stored, value) == 0)
		return;
	ms_catalog_spi("UPDATE mysql_shard.capture_state SET %s = %s, shards = %d" THIS_ONE,
				   column, value, subscription->capture->ntables, subscription->id);
	if (*stored != NULL)
		pfree(*stored);
	*stored = MemoryContextStrdup(subscription->capture->memory, value);
}

void
ms_end_following(Subscription *subscription)
{
	Capture *capture = subscription->capture;

	store_if_changed(subscription, "bookmarks", &subscription->bookmarks,
					 spell_bookmarks(ms_capture_end_round(capture)));
	store_if_changed(subscription, "followed", &subscription->followed,
					 ms_followed_tables(capture));
	ms_session_close(subscription->session);
}

void
ms_confine_to(const Capture *capture, CapturedTable *table)
{
	ms_routing_confine(NULL, NULL);
	if (table != NULL)
		ms_routing_confine(ms_routing_get(capture->relid), &table->shard);
}

void
ms_store_progress(const Subscription *subscription, TimestampTz as_of)
{
	const Touched *touched = &subscription->touched;

	/* The rules were read, and new tables looked for, only when the round began. */
	ms_catalog_spi("UPDATE mysql_shard.capture_state SET writer = '" INT64_FORMAT "',"
				   " fingerprint = '" INT64_FORMAT "', unstored = %s, failing = false,"
				   " as_of = coalesce('2000-01-01 00:00Z'::timestamptz"
				   " + nullif(" INT64_FORMAT
				   ", 0) * interval '1 microsecond', as_of)" THIS_ONE,
				   subscription->writer, subscription->fingerprint,
				   touched->all || touched->buckets.len > 0 ? "true" : "false",
				   Min(as_of, subscription->began), subscription->id);
}
