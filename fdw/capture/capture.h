/*
 * capture.h
 *		The changes to a logical table, from its servers' binlogs.
 *
 * Work goes in rounds of one transaction each.  After an error the capture must
 * be thrown away, and opened again from the bookmarks that were committed.
 * README.md has the invariants.
 */
#ifndef MS_CAPTURE_H
#define MS_CAPTURE_H

#include "datatype/timestamp.h"
#include "utils/tuplestore.h"

#include "fdw/remote/remote.h"

/* An error that means that a server may be making changes which it does not log. */
#define ERRCODE_UNSUITABLE_BINLOG ERRCODE_CONFIG_FILE_ERROR

typedef struct LogPosition
{
	char file[512];
	int64 offset;
	int64 stamp; /* tells files of one name apart; 0 until it is known */
} LogPosition;

typedef struct Bookmark
{
	const char *primary; /* as host:port */
	const char *host;	 /* the server that is followed */
	int port;
	LogPosition applied;
	LogPosition restart;
} Bookmark;

typedef struct CapturedTable
{
	int64 id;	 /* see ms_shard_id() */
	Shard shard; /* on the server that is followed */

	/* Why its rows in Capture.changes do not tell all; the caller may set this too. */
	const char *lost;

	/* Its rows in Capture.window do not tell what the snapshot might lack. */
	bool blurred;
	int window_rows;

	struct Layout *layout;	/* NULL if it may have changed */
	Bitmapset *key_attnums; /* under keys_only, as its last layout had them */
} CapturedTable;

/* Rows of changes have the logical table's columns, and then these. */
#define CHANGE_SHARD "\"mysql_shard.shard\""
#define CHANGE_SIGN "\"mysql_shard.sign\"" /* 1 for a row that came, -1 if it went */
#define CHANGE_NUMBER "\"mysql_shard.number\""
#define CHANGE_OPERATION "\"mysql_shard.operation\""
#define CHANGE_POSITION "\"mysql_shard.position\""
#define CHANGE_EXTRAS 5

typedef struct Capture
{
	MemoryContext memory;
	Oid relid;
	uint64 version;			/* of the routing */
	Bitmapset *attnums;		/* the columns that are wanted */
	bool keys_only;			/* instead, one row a change, with its primary key */
	Bitmapset *key_attnums; /* those of all tables */
	int ntables;
	CapturedTable *tables;
	List *sources;
	struct Reader *readers; /* by attnum - 1 */
	TupleDesc descriptor;

	/* Of the current round. */
	RemoteSession *session;
	Tuplestorestate *changes;
	Tuplestorestate *window; /* these rows have their keys too */
	int64 nchanges;
	TimestampTz as_of; /* no change before this time is missing */
} Capture;

/* The same for the same table on the same primary, in every release. */
extern int64 ms_shard_id(const Shard *shard);

/*
 * Lives in a context of its own, below the current one.  Servers without a
 * usable Bookmark are followed from now on, and their tables are lost.
 */
extern Capture *ms_capture_open(const Routing *routing, const Bitmapset *attnums,
								bool keys_only, List *bookmarks,
								RemoteSession *session);

extern void ms_capture_begin_round(Capture *capture, RemoteSession *session);

/* Warns of the first table that ordinary changes would lose, again and again. */
extern void ms_capture_warn_of_scans(const Capture *capture);

/* Adds to changes all that has been committed so far. */
extern void ms_capture_catch_up(Capture *capture);

/* Waits until all those changes are visible to a query. */
extern void ms_capture_await_commits(Capture *capture);

/* Catches up to snapshots that it opens in the session; fills the window. */
extern void ms_capture_snapshot(Capture *capture);

/* Returns the Bookmarks to be committed with what was made of the changes. */
extern List *ms_capture_end_round(Capture *capture);

/* The attnums of the primary key, for a table with rows in the window. */
extern List *ms_capture_key(const CapturedTable *table);

#endif
