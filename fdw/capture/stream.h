/*
 * stream.h
 *		A connection that receives a server's binlog.
 */
#ifndef MS_CAPTURE_STREAM_H
#define MS_CAPTURE_STREAM_H

#include "fdw/capture/binlog.h"
#include "fdw/capture/capture.h"
#include "fdw/remote/settings.h"

typedef struct Stream
{
	LogPosition position; /* just after the last event */
	LogPosition event_start;
	uint32 server_id;
	bool stopped; /* the last event was the end of a clean shutdown */
	bool crashed; /* the last event leads out of a file that has no end */

	MemoryContext memory; /* deleting this closes the connection */
	MemoryContextCallback closer;
	const ShardDb *db;
	Credentials credentials;
	Client *client;
	BinlogParser parser;
	Micros patience;
	Micros silent_since; /* 0 unless it is waiting */
} Stream;

/* NULL if the server no longer has that position. */
extern Stream *ms_stream_open(const ShardDb *db, const RemoteSettings *settings,
							  const LogPosition *start);

/* Waits for an event.  Returns false if the log cannot be read on from here. */
extern bool ms_stream_next(Stream *stream, BinlogEvent *event);

/* Is the rest of a compressed transaction still to come? */
static inline bool
ms_stream_is_in_payload(const Stream *stream)
{
	return stream->parser.payload_left > 0;
}

extern int ms_compare_positions(const LogPosition *a, const LogPosition *b);

#endif
