/*
 * decision.h
 *		What PostgreSQL remembers of two-phase commits.
 *
 * A transaction is known by a random number.  It holds a lock on that number
 * from before its first XA PREPARE until it has ended; so whoever gets the lock
 * and only then looks for a decision learns the final outcome.
 */
#ifndef MS_REMOTE_DECISION_H
#define MS_REMOTE_DECISION_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"
#include "utils/snapshot.h"

/* A server on which branches have been prepared, and by whose user mapping. */
typedef struct Participant
{
	Oid server;
	Oid userid;
} Participant;

typedef enum Outcome
{
	OUTCOME_RUNNING,
	OUTCOME_COMMIT,
	OUTCOME_ROLLBACK
} Outcome;

extern int64 ms_new_transaction_id(void);

/* A branch's name, as XA statements take it. */
extern char *ms_xid_sql(int64 transaction_id, int branch);

/*
 * The name of a MySQL lock that a branch's connection holds while it is prepared.
 * It keeps off the resolver of a copy of this cluster, which cannot see our lock.
 */
extern char *ms_owner_lock_sql(int64 transaction_id, int branch);

/* Reads a row of XA RECOVER; false unless the branch is this database's. */
extern bool ms_parse_xid(char **values, int64 *transaction_id, int *branch);

/* This is on disk when it returns, and stays whatever becomes of the transaction. */
extern void ms_note_participant(Oid server, Oid userid);
extern List *ms_read_participants(void);

/* Takes the lock, and adds the row that the transaction's commit will publish. */
extern void ms_record_decision(int64 transaction_id);
extern void ms_unlock_transaction(int64 transaction_id);

/* For good: a branch that was once in doubt may be back after its server restarts. */
extern void ms_keep_decision(int64 transaction_id);

extern Outcome ms_outcome(int64 transaction_id);

/*
 * A registered snapshot of the decisions, to be passed to ms_forget_decisions() once
 * every participant has been found, after this call, to have no use for them.
 */
extern Snapshot ms_decisions_so_far(void);
extern bool ms_is_decided(Snapshot so_far, int64 transaction_id);
extern void ms_forget_decisions(Snapshot so_far, TimestampTz before);

#endif
