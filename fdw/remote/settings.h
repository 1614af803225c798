/*
 * settings.h
 *		What a server's and a user mapping's options say about connections.
 */
#ifndef MS_REMOTE_SETTINGS_H
#define MS_REMOTE_SETTINGS_H

#include "nodes/pg_list.h"

#include "fdw/remote/client.h"

/* Microseconds, as a duration or on the monotonic clock. */
typedef int64 Micros;

#define MILLISECOND INT64CONST(1000)
#define SECOND (1000 * MILLISECOND)
#define NEVER (PG_INT64_MAX / 2)

#define MAX_CONNECTIONS_PER_HOST 64

typedef enum ReadFrom
{
	READ_PREFER_REPLICA,
	READ_REPLICA,
	READ_PRIMARY
} ReadFrom;

/* A timeout that is switched off is NEVER. */
typedef struct RemoteSettings
{
	Credentials credentials;
	bool password_required;
	bool updatable;
	int max_connections;
	Micros connect_timeout;
	Micros silence_timeout;
	Micros lock_timeout;
	Micros hold_timeout;
	Micros idle_timeout;
	ReadFrom read_from;
	Micros max_replica_lag;
	bool lag_must_be_known; /* max_replica_lag was set, not defaulted */
} RemoteSettings;

/* Copies what it keeps into the current memory context. */
extern void ms_read_remote_settings(RemoteSettings *settings, List *server_options,
									List *mapping_options);

#endif
