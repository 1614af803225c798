/*
 * source.h
 *		A MySQL server whose binlog is followed.
 */
#ifndef MS_CAPTURE_SOURCE_H
#define MS_CAPTURE_SOURCE_H

#include "fdw/capture/stream.h"

typedef struct Source
{
	Capture *capture;
	ShardDb primary; /* one of its databases, with the replicas that all of them have */
	const char *address;
	List *tables; /* CapturedTables */

	/* The server that is followed. */
	ShardDb db;
	bool is_replica;
	RemoteFlavor flavor;
	bool folds_names;
	bool durable; /* after a crash, its tables have just what its log has */
	const char *partial_images; /* its binlog_row_image, unless that is FULL */
	const char *status_command;

	/* The last mark. */
	LogPosition end;
	uint32 server_id;
	TimestampTz as_of;

	Stream *stream;
	LogPosition applied; /* the stream is behind this while it looks for XA branches */
	struct Follower *follower;
	List
		*xa_commits; /* XIDs that are committed in the log, but maybe not yet visible */
} Source;

/* source.c */

/* Picks the server to follow, and raises if its settings do not allow that. */
extern void ms_choose_server(Source *source, const Bookmark *bookmark);

/* Asks where the logs end; if in_snapshot, just after opening one on each. */
extern void ms_mark_ends(RemoteSession *session, List *sources, bool in_snapshot);

/* Waits until all that the streams have brought is visible to a new snapshot. */
extern void ms_await_commits(Source *source);

/* As the binlog spells it; data is the gtrid and then the branch qualifier. */
extern char *ms_spell_xid(int64 format, Bytes data, size_t gtrid_length);

/* follow.c */

/* Opens the stream at a bookmark; failing that, or without one, at the last mark. */
extern void ms_start_following(Source *source, const Bookmark *bookmark);

/* Reads on to the last mark. */
extern void ms_follow(Source *source, bool in_window);

extern const LogPosition *ms_restart_position(const Source *source);

#endif
