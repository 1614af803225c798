/*
 * writer.h
 *		A connection whose transaction another module controls.
 *
 * From the takeover until it is handed back, the batches for its host go to
 * this connection, with no START TRANSACTION or COMMIT of their own, and its
 * databases' replicas are passed over.
 */
#ifndef MS_REMOTE_WRITER_H
#define MS_REMOTE_WRITER_H

#include "fdw/remote/connection.h"

typedef struct Writer
{
	Connection *connection;
	uint64 epoch;
	bool begun;		/* something was sent; before that, a reconnect loses nothing */
	List *commands; /* waiting for the next batch */
	void *owner;	/* the controlling module's; starts as NULL */
} Writer;

/* The writer of a database's primary, made if need be.  Contacts nothing. */
extern Writer *ms_session_take_over(RemoteSession *session, const ShardDb *db);

/* Has a command ride in front of the next batch; if it fails, the writer is lost. */
extern void ms_writer_prepend(Writer *writer, const char *command);

/* Frees the writer, whose transaction must be over or have its end queued. */
extern void ms_writer_hand_back(Writer *writer);

/* The connection may since have gone to other uses. */
static inline bool
ms_writer_is_lost(const Writer *writer)
{
	return writer->epoch != writer->connection->epoch;
}

#endif
