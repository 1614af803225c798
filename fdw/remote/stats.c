/*
 * stats.c
 *		The views of this backend's connections and of its work per database.
 */
#include "postgres.h"

#include "fmgr.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/timestamp.h"

#include "fdw/remote/connection.h"
#include "fdw/remote/stats.h"

PG_FUNCTION_INFO_V1(ms_get_connections);
PG_FUNCTION_INFO_V1(ms_get_database_stats);
PG_FUNCTION_INFO_V1(ms_reset_stats);
PG_FUNCTION_INFO_V1(ms_disconnect);

static HTAB *databases;

static HTAB *
database_table(void)
{
	if (databases == NULL)
	{
		HASHCTL control = {.keysize = offsetof(DatabaseStats, queries),
						   .entrysize = sizeof(DatabaseStats)};

		databases = hash_create("mysql_shard_fdw statistics", 64, &control,
								HASH_ELEM | HASH_BLOBS);
	}
	return databases;
}

DatabaseStats *
ms_database_stats(const ShardDb *db)
{
	DatabaseStats fresh = {.server = db->server, .db_index = db->db_index};
	bool found;
	DatabaseStats *stats = hash_search(database_table(), &fresh, HASH_ENTER, &found);

	if (!found)
		*stats = fresh;
	return stats;
}

Datum
ms_get_database_stats(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;
	HASH_SEQ_STATUS scan;
	DatabaseStats *stats;

	InitMaterializedSRF(fcinfo, 0);
	hash_seq_init(&scan, database_table());
	while ((stats = hash_seq_search(&scan)) != NULL)
	{
		Datum values[] = {ObjectIdGetDatum(stats->server),
						  Int32GetDatum(stats->db_index),
						  Int64GetDatum(stats->queries),
						  Int64GetDatum(stats->statements),
						  Int64GetDatum(stats->rows),
						  Int64GetDatum(stats->bytes),
						  Int64GetDatum(stats->errors),
						  Float8GetDatum((double) stats->time / MILLISECOND)};
		bool nulls[lengthof(values)] = {};

		if (stats->queries > 0)
			tuplestore_putvalues(set->setResult, set->setDesc, values, nulls);
	}
	PG_RETURN_VOID();
}

Datum
ms_reset_stats(PG_FUNCTION_ARGS)
{
	HASH_SEQ_STATUS scan;
	DatabaseStats *stats;

	hash_seq_init(&scan, database_table());
	while ((stats = hash_seq_search(&scan)) != NULL)
		*stats = (DatabaseStats){.server = stats->server, .db_index = stats->db_index};
	PG_RETURN_VOID();
}

static const char *
connection_state(const Connection *connection)
{
	if (ms_connection_is_busy(connection))
		return "active";
	return connection->holders > 0 ? "idle in transaction" : "idle";
}

static Datum
wall_clock(Micros instant)
{
	return TimestampTzGetDatum(GetCurrentTimestamp() - (ms_now() - instant));
}

static void
put_connection(ReturnSetInfo *set, const Connection *connection)
{
	const Host *host = connection->host;
	const char *cipher = ms_client_cipher(connection->client);
	Datum values[] = {
		CStringGetTextDatum(cipher ? cipher : ""),
		ObjectIdGetDatum(host->login->server),
		ObjectIdGetDatum(host->login->mapping),
		CStringGetTextDatum(host->name),
		Int32GetDatum(host->port),
		Int64GetDatum((int64) ms_client_connection_id(connection->client)),
		CStringGetTextDatum(
			ms_remote_text(ms_client_server_version(connection->client))),
		CStringGetTextDatum(connection_state(connection)),
		wall_clock(connection->opened_at),
		wall_clock(connection->used_at)};
	bool nulls[lengthof(values)] = {cipher == NULL};

	tuplestore_putvalues(set->setResult, set->setDesc, values, nulls);
}

Datum
ms_get_connections(PG_FUNCTION_ARGS)
{
	dlist_iter iter;

	InitMaterializedSRF(fcinfo, 0);
	dlist_foreach(iter, &ms_connections)
	{
		Connection *connection = dlist_container(Connection, link, iter.cur);

		if (connection->ready && !connection->hung_up)
			put_connection((ReturnSetInfo *) fcinfo->resultinfo, connection);
	}
	PG_RETURN_VOID();
}

Datum
ms_disconnect(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT32(ms_close_free_connections());
}
