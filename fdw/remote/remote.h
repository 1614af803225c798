/*
 * remote.h
 *		Runs statements on many MySQL databases at once.
 *
 * A session stands for one PostgreSQL statement's view of a fleet.  A batch is
 * a set of MySQL statements sent together, in one round trip per connection.
 * Callers never see connections: any number of batches may be open, and read
 * in any order.
 *
 * SQL is UTF-8 and names each table with its database.  Text arrives in its
 * column's own character set, so that headers show the true collations.
 */
#ifndef MS_REMOTE_H
#define MS_REMOTE_H

#include "fdw/options.h"
#include "fdw/remote/column.h"
#include "routing/routing.h"

typedef struct RemoteSession RemoteSession;
typedef struct RemoteBatch RemoteBatch;

/* One statement of a batch, and its current row.  Lives as long as the batch. */
typedef struct RemoteResult
{
	const ShardDb *db;
	const char *table_name; /* for messages; may be NULL */
	const char *sql;
	void *owner; /* the caller's, untouched */

	/* Set once the header has arrived. */
	int ncolumns;
	const RemoteColumn *columns;

	/*
	 * Values are NUL-terminated, or NULL.  They last until the next call that
	 * reads from or sends to any batch.
	 */
	char **values;
	unsigned long *lengths;

	uint64 rows;
	uint64 bytes;
	double elapsed_ms;	  /* from sending to the last row; needs BATCH_TIMED */
	uint64 affected_rows; /* by a statement without columns; matched, not changed */
	int warnings;		  /* how many it left; notes are switched off */

	/* Only under BATCH_MAY_FAIL or BATCH_ON_TRIAL. */
	bool failed;
	int error_number; /* MySQL's; 2000 to 2999 concern the connection */
	const char *error_message;
} RemoteResult;

/* Flags of ms_batch_send(). */
#define BATCH_LAST 0x01		/* the session will send nothing more */
#define BATCH_TIMED 0x02	/* measure elapsed_ms */
#define BATCH_MAY_FAIL 0x04 /* mark results as failed and empty; do not raise */
#define BATCH_METADATA 0x08 /* reads no rows: needs no snapshot, and leaves none */
#define BATCH_WRITE 0x10	/* changes or locks rows, until the transaction ends */
#define BATCH_DDL 0x20 /* with BATCH_METADATA: on the primaries, in no transaction */

#define BATCH_ON_TRIAL 0x40 /* see ms_batch_end_trial() */

/* MySQL orders strings by no more than this many bytes: max_sort_length. */
#define REMOTE_SORT_LENGTH 65536

typedef enum RemoteFlavor
{
	FLAVOR_MARIADB,
	FLAVOR_MYSQL
} RemoteFlavor;

extern const OptionSpec ms_remote_options[];

/* Changes whenever the locks that BATCH_WRITE has taken may have been released. */
extern uint64 ms_lock_epoch;

extern void ms_remote_init(void);

/*
 * Opening contacts nothing.  Sessions opened for the same non-NULL statement,
 * any pointer that identifies it, share one snapshot per database; under
 * REPEATABLE READ all of a transaction's do.  An aborted (sub)transaction
 * closes the sessions and batches that it leaves behind.
 */
extern RemoteSession *ms_session_open(Oid server, Oid userid, const void *statement);
extern void ms_session_close(RemoteSession *session);

/* While this session is open, all that are opened share its snapshots. */
extern void ms_session_gather(RemoteSession *session);

/* What serves this database's reads; connects if it must. */
extern RemoteFlavor ms_session_flavor(RemoteSession *session, const ShardDb *db);

/* The longest statement that it accepts, in bytes; connects if it must. */
extern int ms_session_max_statement(RemoteSession *session, const ShardDb *db);

/*
 * A statement must see what its transaction wrote before it began, and nothing since.
 * The check raises if a batch with these flags would not, for the writes noted.
 */
extern void ms_session_note_write(RemoteSession *session, const Shard *shard);
extern void ms_session_check_writes(RemoteSession *session, const Shard *shard,
									int flags);

/* Might it read in a snapshot that MySQL took before this time? */
extern bool ms_session_predates(const RemoteSession *session, TimestampTz time);

/* The batch keeps the pointers that it is given; it copies nothing. */
extern RemoteBatch *ms_batch_create(RemoteSession *session);
extern RemoteResult *ms_batch_add(RemoteBatch *batch, const ShardDb *db,
								  const char *table_name, const char *sql);

/* Statements that share a connection run in the order in which they were added. */
extern void ms_batch_send(RemoteBatch *batch, int flags);

/* Fetches a row from whichever result has one first; NULL when all have ended. */
extern RemoteResult *ms_batch_next(RemoteBatch *batch);

/*
 * Wait for one result's header, or next row.  Rows that stand before it on its
 * connection are set aside, in memory up to a limit and then on disk.
 */
extern void ms_result_header(RemoteResult *result);
extern bool ms_result_next(RemoteResult *result);

/*
 * SQL that was written for other types than a table now has can fail for that.  On
 * trial, such a statement is only marked as failed, so that the caller can look at
 * the types first.  This raises the error after all, and any that follow.
 */
extern void ms_batch_end_trial(RemoteBatch *batch);

/* Waits until every statement has ended, and sets their rows aside. */
extern void ms_batch_finish(RemoteBatch *batch);

/* Frees the batch, and stops on MySQL what has not been read. */
extern void ms_batch_close(RemoteBatch *batch);

/* Raises a warning that a statement left as the error that it would have been. */
extern void ms_raise_warning(const RemoteResult *result, int number,
							 const char *message);

/* Names a shard in messages and EXPLAIN: shop_0.order_1 (db_index 0). */
extern char *ms_shard_label(const ShardDb *db, const char *table_name);

#endif
