/*
 * stats.h
 *		What this backend has asked of each database.
 */
#ifndef MS_REMOTE_STATS_H
#define MS_REMOTE_STATS_H

#include "fdw/remote/settings.h"
#include "routing/routing.h"

typedef struct DatabaseStats
{
	Oid server; /* these two are the key */
	int32 db_index;
	int64 queries; /* batches */
	int64 statements;
	int64 rows;
	int64 bytes;
	int64 errors;
	Micros time;
	uint64 last_batch;
} DatabaseStats;

/* Stays in place for the life of the backend. */
extern DatabaseStats *ms_database_stats(const ShardDb *db);

#endif
