/*
 * poll.c
 *		One round of a rollup that polls recent rows, for want of a binlog.
 *
 * It has parts of two made-up shards: the rows before a time, which are taken to
 * be final, and the rest, which are read anew each round.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "fdw/remote/quote.h"
#include "merge/rollup/spi.h"
#include "merge/rollup/subscription.h"
#include "routing/access.h"

#define FINAL_ROWS 0
#define RECENT_ROWS 1

/* The column of SHOW COLUMNS that has "on update". */
#define SHOWN_EXTRA 5

/* A row whose time moves on would count as both final and recent. */
static bool
changes_on_update(Oid relid, const char *name)
{
	const Routing *routing = ms_routing_get(relid);
	const Shard *shard = &routing->shards[0];
	RemoteSession *session = ms_session_open(routing->server, GetUserId(), NULL);
	RemoteBatch *batch = ms_batch_create(session);
	StringInfo sql = makeStringInfo();
	RemoteResult *result;
	bool changes = false;

	appendStringInfoString(sql, "SHOW COLUMNS FROM ");
	ms_append_table(sql, shard->db, shard->table_name);
	result = ms_batch_add(batch, shard->db, shard->table_name, sql->data);
	ms_batch_send(batch, BATCH_METADATA);
	while (ms_result_next(result))
		changes |= pg_strcasecmp(result->values[0], name) == 0 &&
				   strstr(result->values[SHOWN_EXTRA], "on update") != NULL;
	ms_session_close(session);
	return changes;
}

void
ms_check_poll_column(Oid relid, const char *column)
{
	AttrNumber attnum = get_attnum(relid, column);
	Oid type;

	ms_lock_for_reading(relid);
	if (attnum <= 0)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("foreign table \"%s\" has no column \"%s\" to poll by",
					   get_rel_name(relid), column));
	type = getBaseType(get_atttype(relid, attnum));
	if (type != DATEOID && type != TIMESTAMPOID && type != TIMESTAMPTZOID)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("cannot poll by column \"%s\" of type %s", column,
					   format_type_be(type)),
				errhint("Name a date or timestamp that tells when a row was created."));
	if (changes_on_update(relid, ms_remote_column_name(relid, attnum)))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("cannot poll by column \"%s\", which every update changes", column),
			errhint("Name a date or timestamp that tells when a row was created."));
}

void
ms_poll(Subscription *subscription, const Storage *storage, const char *column)
{
	const char *table = ms_spi_relation(storage->definition->relid);
	const char *time = quote_identifier(column);
	char *window;
	char *from;
	char *until;

	ms_catalog_spi("SELECT CASE WHEN scanned_at > now() - rescan_every"
				   " THEN quote_literal(polled_from) END, quote_literal(poll_window)"
				   " FROM mysql_shard.capture_state JOIN mysql_shard.rollup_definition"
				   " USING (id) WHERE id = " INT64_FORMAT,
				   subscription->id);
	from = ms_spi_text(0, 1);
	window = ms_spi_text(0, 2);

	/* The newest row has a say, as the application's clock may be in another zone. */
	ms_spi("SELECT quote_literal(CASE WHEN max(%s) IS NULL THEN %s"
		   " ELSE greatest(%s, least(max(%s), now()) - %s::interval) END::timestamptz)"
		   " FROM ONLY %s WHERE %s >= %s::timestamptz",
		   time, from ? from : "'-infinity'", from ? from : "NULL", time, window, table,
		   time, from ? from : "'-infinity'");
	until = ms_spi_text(0, 1);

	if (from == NULL)
	{
		storage->touched->all = true;
		ms_remove_parts(storage, "true");
		ms_add_scan(storage, FINAL_ROWS,
					psprintf("(%s < %s::timestamptz OR %s IS NULL)", time, until, time),
					false);
		ms_catalog_spi("UPDATE mysql_shard.capture_state SET scanned_at = now(),"
					   " scans = scans + 1, last_scan = 'all shards: it polls'"
					   " WHERE id = " INT64_FORMAT,
					   subscription->id);
	}
	else
	{
		ms_remove_parts(storage, psprintf("shard = %d", RECENT_ROWS));
		if (strcmp(from, until) != 0)
			ms_add_scan(storage, FINAL_ROWS,
						psprintf("%s >= %s::timestamptz AND %s < %s::timestamptz", time,
								 from, time, until),
						true);
	}
	ms_add_scan(storage, RECENT_ROWS, psprintf("%s >= %s::timestamptz", time, until),
				false);
	ms_store_answer(storage);
	ms_catalog_spi("UPDATE mysql_shard.capture_state SET polled_from = %s"
				   " WHERE id = " INT64_FORMAT,
				   until, subscription->id);
	ms_store_progress(subscription, subscription->began);
}
