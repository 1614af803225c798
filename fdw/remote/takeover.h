/*
 * takeover.h
 *		A connection whose transaction another module controls.
 *
 * From the takeover until it is handed back, the batches for its host go to
 * this connection, with no START TRANSACTION or COMMIT of their own, and its
 * databases' replicas are passed over.
 */
#ifndef MS_REMOTE_TAKEOVER_H
#define MS_REMOTE_TAKEOVER_H

#include "fdw/remote/connection.h"

typedef struct Takeover
{
	Connection *connection;
	uint64 epoch;
	bool begun;	  /* something was sent; before that, a reconnect loses nothing */
	bool writes;  /* it has been sent a batch with BATCH_WRITE */
	bool changed; /* some statement has affected a row */
	uint64 newest_group; /* when it was made; see SessionGroup */
	List *commands;		 /* waiting for the next batch */
	void *owner;		 /* the controlling module's; starts as NULL */
} Takeover;

/* Takes over a connection to a database's primary, once.   Contacts nothing. */
extern Takeover *ms_session_take_over(RemoteSession *session, const ShardDb *db);

/* Would the session's batch with these flags go to the host's takeover? */
extern bool ms_session_joins_takeover(const RemoteSession *session, Host *host,
									  int flags);

/* Has a command ride in front of the next batch; if it fails, the takeover is lost. */
extern void ms_takeover_prepend(Takeover *takeover, const char *command);

/* Frees the takeover, whose transaction must be over or have its end queued. */
extern void ms_takeover_hand_back(Takeover *takeover);

/* The connection may since have gone to other uses. */
static inline bool
ms_takeover_is_lost(const Takeover *takeover)
{
	return takeover->epoch != takeover->connection->epoch;
}

#endif
