/*
 * subscription.h
 *		What rollups and feeds have in common: rounds, and a place in the binlogs.
 *
 * A round is one transaction.  All that is kept in memory between rounds is a
 * cache of mysql_shard.capture_state, and is forgotten after an error.
 */
#ifndef MS_ROLLUP_SUBSCRIPTION_H
#define MS_ROLLUP_SUBSCRIPTION_H

#include "fdw/capture/capture.h"
#include "fdw/remote/settings.h"
#include "merge/rollup/storage.h"

/* Rounds follow each other so soon while rows change, and while none do. */
#define BUSY_PAUSE (200 * MILLISECOND)
#define IDLE_PAUSE (500 * MILLISECOND)

/* Why a table is lost that the last round did not follow. */
extern const char ms_not_followed[];

typedef struct Subscription
{
	int64 id;
	bool is_feed;

	/* The worker's. */
	Micros due;
	int failures;

	/* Forgotten with this context, which is NULL between an error and a round. */
	MemoryContext memory;
	int64 writer; /* tells whether anyone else has changed the state */
	int64 fingerprint;
	Capture *capture;
	char *followed;	 /* as stored: the ids of the tables that are not lost */
	char *bookmarks; /* as stored */
	Touched touched;
	bool has_scanned; /* in the last round */

	/* Of the current round. */
	RemoteSession *session;
	TimestampTz began;
	bool is_fresh_start; /* nothing is known of any table */
	bool lacks_tables;	 /* some that were followed are no longer in the rules */
} Subscription;

/* subscription.c */

/* Locks its state.  Returns false if it has been dropped. */
extern bool ms_lock_subscription(Subscription *subscription);

/* Starts afresh unless the table, and this account of what is wanted, are as before. */
extern void ms_describe_subscription(Subscription *subscription, Oid relid,
									 const char *wanted);

/* While a table is resharded, rows lie in two shards and nothing is followed. */
extern bool ms_is_moving(Oid relid);

/* Runs what follows with a role's privileges alone, until the transaction ends. */
extern void ms_act_as(Oid role);

/* Opens a session, and begins a round of the capture, which it opens if need be. */
extern Capture *ms_begin_following(Subscription *subscription, Oid relid,
								   const Bitmapset *attnums);

/* Stores the place that the capture has reached, and closes the session. */
extern void ms_end_following(Subscription *subscription);

/* The ids of the tables that are not lost, as an SQL array. */
extern char *ms_followed_tables(const Capture *capture);

/* Until the next call, which may have NULL, the logical table is this one alone. */
extern void ms_confine_to(const Capture *capture, CapturedTable *table);

/* Ends a round.  as_of is 0 unless all changes before then have been passed on. */
extern void ms_store_progress(const Subscription *subscription, TimestampTz as_of);

extern void ms_forget_subscription(Subscription *subscription);

/* Makes the next round of the one with this id start afresh. */
extern void ms_restart_subscription(int64 id);

/* maintain.c and feed.c; these return how long to wait for the next round. */
extern Micros ms_rollup_round(Subscription *subscription);
extern Micros ms_feed_round(Subscription *feed);

/* poll.c */
extern void ms_check_poll_column(Oid relid, const char *column);
extern void ms_poll(Subscription *subscription, const Storage *storage,
					const char *column);

/* worker.c */
extern void ms_call_worker_on_commit(void);

#endif
