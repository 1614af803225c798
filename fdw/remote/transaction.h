/*
 * transaction.h
 *		Makes MySQL's transactions part of PostgreSQL's.
 *
 * Callers need none of this: sending a batch with BATCH_WRITE does it all.
 */
#ifndef MS_REMOTE_TRANSACTION_H
#define MS_REMOTE_TRANSACTION_H

#include "fdw/remote/session.h"

/* Opens a branch on the database's primary, and catches up with savepoints. */
extern void ms_branch_join(RemoteSession *session, const ShardDb *db, bool writes);

/* No batch may be open on a branch for these; only the first one raises. */
extern void ms_branches_prepare(void);
extern void ms_branches_end(bool committed);
extern void ms_branches_end_subtransaction(bool committed);

/* Has this transaction written, or locked rows? */
extern bool ms_branches_write(void);

#endif
