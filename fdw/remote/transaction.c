/*
 * transaction.c
 *		Makes MySQL's transactions part of PostgreSQL's.
 *
 * Each MySQL server that a transaction writes to gets a branch: an XA
 * transaction, as a plain one could not become that later.  If one branch holds
 * all the changes, it simply commits.  Otherwise the branches are prepared, and
 * PostgreSQL's own commit, which carries a row in mysql_shard.xa_decision,
 * decides for all.  What cannot be told the outcome is left to resolver.c.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "fdw/compat.h"
#include "fdw/remote/decision.h"
#include "fdw/remote/resolver.h"
#include "fdw/remote/takeover.h"
#include "fdw/remote/transaction.h"

/* The longest wait for a commit, which nothing may interrupt. */
#define COMMIT_PATIENCE (60 * SECOND)

#define ER_XAER_RMERR 1401

typedef enum BranchState
{
	BRANCH_OPEN,
	BRANCH_PREPARING, /* for all we know, it is prepared */
	BRANCH_ENDED
} BranchState;

typedef struct Branch
{
	Takeover *takeover;
	BranchState state;
	ShardDb db; /* the first that it served, for messages */
	Oid userid;
	int number;
	char *xid;
	int level;		  /* the subtransaction that all its work belongs to */
	List *savepoints; /* the nesting level that each one stands for */
	HTAB *written;	  /* the Writes that it has been sent; may be NULL */
} Branch;

/* When a physical table was written, by ms_newest_group. */
typedef struct Writes
{
	uint64 name_hash;
	uint64 first;
	uint64 last;
} Writes;

/* All of these live in TopTransactionContext. */
static List *branches;
static int64 transaction_id;
static int branches_opened;

uint64 ms_lock_epoch = 1;

static void
prepend(Branch *branch, const char *command, const char *argument)
{
	ms_takeover_prepend(branch->takeover, psprintf("%s %s", command, argument));
}

static void
open_branch(RemoteSession *session, const ShardDb *db, Takeover *takeover)
{
	Branch *branch = palloc0(sizeof(Branch));

	if (branches_opened == 0)
		transaction_id = ms_new_transaction_id();
	branch->takeover = takeover;
	branch->db = (ShardDb){
		.server = db->server, .db_index = db->db_index, .dbname = pstrdup(db->dbname)};
	branch->userid = session->userid;
	branch->number = ++branches_opened;
	branch->xid = ms_xid_sql(transaction_id, branch->number);
	branch->level = GetCurrentTransactionNestLevel();
	branches = lappend(branches, branch);
	takeover->owner = branch;

	/* Each statement is to see what was committed before it, and lock no gaps. */
	if (!IsolationUsesXactSnapshot())
		prepend(branch, "SET TRANSACTION ISOLATION LEVEL", "READ COMMITTED");
	prepend(branch, "XA START", branch->xid);
}

static char *
last_savepoint(const Branch *branch)
{
	return psprintf("s%d", list_length(branch->savepoints));
}

/* The innermost level whose work the branch can undo as it stands. */
static int
protected_level(const Branch *branch)
{
	if (branch->savepoints != NIL)
		return llast_int(branch->savepoints);

	/* A snapshot must outlast the subtransaction that took it. */
	return IsolationUsesXactSnapshot() ? 1 : branch->level;
}

void
ms_branch_join(RemoteSession *session, const ShardDb *db, bool writes)
{
	Takeover *takeover = ms_session_take_over(session, db);
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	int level = GetCurrentTransactionNestLevel();
	Branch *branch;

	if (takeover->owner == NULL)
		open_branch(session, db, takeover);
	branch = takeover->owner;
	takeover->writes |= writes;
	if (writes && protected_level(branch) < level)
	{
		branch->savepoints = lappend_int(branch->savepoints, level);
		MemoryContextSwitchTo(caller);
		prepend(branch, "SAVEPOINT", last_savepoint(branch));
	}
	MemoryContextSwitchTo(caller);
}

bool
ms_branches_write(void)
{
	foreach_ptr(Branch, branch, branches)
	{
		if (branch->takeover->writes)
			return true;
	}
	return false;
}

static Writes *
find_writes(const Branch *branch, const Shard *shard, HASHACTION action, bool *found)
{
	uint64 hash = hash_bytes_extended((const unsigned char *) shard->db->dbname,
									  (int) strlen(shard->db->dbname), 0);

	hash = hash_bytes_extended((const unsigned char *) shard->table_name,
							   (int) strlen(shard->table_name), hash);
	return hash_search(branch->written, &hash, action, found);
}

void
ms_session_note_write(RemoteSession *session, const Shard *shard)
{
	Branch *branch;
	Writes *writes;
	bool found;

	ms_branch_join(session, shard->db, true);
	branch = ms_session_take_over(session, shard->db)->owner;
	if (branch->written == NULL)
	{
		HASHCTL control = {.keysize = sizeof(uint64),
						   .entrysize = sizeof(Writes),
						   .hcxt = TopTransactionContext};

		branch->written = hash_create("mysql_shard_fdw writes", 4, &control,
									  HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	}
	writes = find_writes(branch, shard, HASH_ENTER, &found);
	if (!found)
		writes->first = ms_newest_group;
	writes->last = ms_newest_group;
}

void
ms_session_check_writes(RemoteSession *session, const Shard *shard, int flags)
{
	foreach_ptr(Branch, branch, branches)
	{
		Host *host = branch->takeover->connection->host;
		const Writes *writes;

		if (branch->written == NULL ||
			!ms_host_is_at(host, shard->db->host, shard->db->port) ||
			(writes = find_writes(branch, shard, HASH_FIND, NULL)) == NULL)
			continue;
		if (host->login != session->login && writes->first < session->group->number)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot read shard %s after writing to it through another "
						   "user mapping",
						   ms_shard_label(shard->db, shard->table_name)),
					errdetail("Each user mapping has its own MySQL transaction, which "
							  "would not see those writes."),
					errhint("Commit first, or let both roles use one mapping.  A view "
							"uses its owner's, unless it has security_invoker."));
		if (host->login == session->login && writes->last >= session->group->number &&
			ms_session_joins_takeover(session, host, flags))
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot read shard %s as it was when the statement began",
					   ms_shard_label(shard->db, shard->table_name)),
				errdetail("The transaction has written to it since, and MySQL "
						  "cannot hide that."),
				errhint("Use separate statements, or read the rows before writing."));
	}
}

static bool
is_reachable(const Branch *branch)
{
	return branch->takeover->begun && !ms_takeover_is_lost(branch->takeover);
}

/* Nobody waits for this: if it fails the connection closes, to the same effect. */
static void
release_branch(Branch *branch)
{
	if (branch->state == BRANCH_OPEN && is_reachable(branch))
	{
		Request *request = ms_request_create(2);

		ms_request_add_command(request, psprintf("XA END %s", branch->xid));
		ms_request_add_command(request, psprintf("XA ROLLBACK %s", branch->xid));
		request->continues = true;
		ms_connection_enqueue(branch->takeover->connection, request);
		ms_request_release(request);
	}
	ms_takeover_hand_back(branch->takeover);
	hash_destroy(branch->written);
}

static void
undo_to_savepoint(Branch *branch)
{
	Takeover *takeover = branch->takeover;

	prepend(branch, "ROLLBACK TO", last_savepoint(branch));
	if (!is_reachable(branch))
		return;
	foreach_ptr(char, command, takeover->commands)
		ms_connection_command(takeover->connection, command);
	list_free_deep(takeover->commands);
	takeover->commands = NIL;
}

/* Returns whether the branch goes on. */
static bool
leave_level(Branch *branch, int level, bool committed)
{
	if (branch->level == level)
	{
		branch->level--;
		if (!committed &&
			(!IsolationUsesXactSnapshot() || ms_takeover_is_lost(branch->takeover)))
			return false;
	}
	if (branch->savepoints == NIL || llast_int(branch->savepoints) < level)
		return true;

	if (!committed)
		undo_to_savepoint(branch);
	branch->savepoints = list_delete_last(branch->savepoints);
	if (committed && protected_level(branch) < level - 1)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

		branch->savepoints = lappend_int(branch->savepoints, level - 1);
		MemoryContextSwitchTo(caller);
	}
	return true;
}

void
ms_branches_end_subtransaction(bool committed)
{
	ListCell *cell;

	ms_lock_epoch += !committed;
	foreach(cell, branches)
	{
		Branch *branch = lfirst(cell);

		if (!leave_level(branch, GetCurrentTransactionNestLevel(), committed))
		{
			branches = foreach_delete_current(branches, cell);
			release_branch(branch);
		}
	}
}

static const Failure *
failure_of(const Branch *branch)
{
	const Failure *failure = &branch->takeover->connection->errand_failure;

	return failure->kind != FAILURE_NONE ? failure : NULL;
}

static void
start_errand(Branch *branch, List *statements)
{
	Takeover *takeover = branch->takeover;

	if (ms_takeover_is_lost(takeover))
		takeover->connection->errand_failure =
			ms_failure(FAILURE_LOST, CR_SERVER_LOST,
					   "the connection that held this transaction's writes was closed");
	else
		ms_start_errand(takeover->connection, statements, NULL);
}

static void
finish_errands(List *some)
{
	Connection **connections = palloc(list_length(some) * sizeof(Connection *));
	Micros timeout = 0;

	foreach_ptr(Branch, branch, some)
	{
		Connection *connection = branch->takeover->connection;

		connections[foreach_current_index(branch)] = connection;
		timeout = Max(timeout, connection->host->login->settings.silence_timeout);
	}
	ms_finish_errands(connections, list_length(some), Min(timeout, COMMIT_PATIENCE));
}

static void
raise_failure(const Branch *branch)
{
	RemoteResult result = {.db = &branch->db};

	ms_raise_failure(failure_of(branch), branch->takeover->connection->host, &result,
					 false);
}

static void
commit_alone(Branch *branch)
{
	const Failure *failure;

	/* A cancel must not report as undone what MySQL has committed. */
	HOLD_INTERRUPTS();
	start_errand(branch, list_make2(psprintf("XA END %s", branch->xid),
									psprintf("XA COMMIT %s ONE PHASE", branch->xid)));
	finish_errands(list_make1(branch));
	RESUME_INTERRUPTS();

	failure = failure_of(branch);
	if (failure == NULL)
		branch->state = BRANCH_ENDED;
	else if (failure->kind == FAILURE_LOST && ms_error_ends_connection(failure->number))
		ereport(ERROR, errcode(ERRCODE_TRANSACTION_RESOLUTION_UNKNOWN),
				errmsg("lost shard %s while committing: %s",
					   ms_shard_label(&branch->db, NULL), ms_failure_cause(failure)),
				errdetail("Either all of the transaction was committed, or none."),
				errhint("Look for its changes before you retry it."));
	else
		raise_failure(branch);
}

static void
prepare_all(List *changed)
{
	foreach_ptr(Branch, branch, changed)
		ms_note_participant(branch->db.server, branch->userid);
	ms_record_decision(transaction_id);

	foreach_ptr(Branch, branch, changed)
	{
		List *statements =
			list_make3(psprintf("XA END %s", branch->xid),
					   psprintf("DO GET_LOCK(%s, 0)",
								ms_owner_lock_sql(transaction_id, branch->number)),
					   psprintf("XA PREPARE %s", branch->xid));

		/* Prepare nothing that the resolver could not find. */
		if (!branch->takeover->connection->host->may_recover)
			statements = lcons("XA RECOVER", statements);
		branch->state = BRANCH_PREPARING;
		start_errand(branch, statements);
	}
	finish_errands(changed);

	foreach_ptr(Branch, branch, changed)
	{
		Host *host = branch->takeover->connection->host;
		const Failure *failure = failure_of(branch);

		if (failure && failure->number == ER_XAER_RMERR && !host->may_recover)
			ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
					errmsg("cannot commit in two phases on shard %s",
						   ms_shard_label(&branch->db, NULL)),
					errdetail("The account may not list prepared transactions, so they "
							  "could not be finished after a crash."),
					errhint("Grant XA_RECOVER_ADMIN to the user mapping's account."));
		if (failure)
			raise_failure(branch);
		host->may_recover = true;
	}
}

void
ms_branches_prepare(void)
{
	List *changed = NIL;

	foreach_ptr(Branch, branch, branches)
	{
		if (branch->takeover->writes && ms_takeover_is_lost(branch->takeover))
		{
			start_errand(branch, NIL);
			raise_failure(branch);
		}
		if (branch->takeover->changed)
			changed = lappend(changed, branch);
	}

	/* A serializable transaction can still fail after this point. */
	if (list_length(changed) == 1 && !IsolationIsSerializable() &&
		!TransactionIdIsValid(GetTopTransactionIdIfAny()))
		commit_alone(linitial(changed));
	else if (changed != NIL)
		prepare_all(changed);
}

static void
finish_prepared(List *prepared, bool committed)
{
	bool in_doubt = false;

	foreach_ptr(Branch, branch, prepared)
		start_errand(
			branch,
			list_make2(
				psprintf("XA %s %s", committed ? "COMMIT" : "ROLLBACK", branch->xid),
				psprintf("DO RELEASE_LOCK(%s)",
						 ms_owner_lock_sql(transaction_id, branch->number))));
	finish_errands(prepared);

	foreach_ptr(Branch, branch, prepared)
	{
		if (failure_of(branch) == NULL)
			continue;
		in_doubt = true;
		if (committed)
			ereport(WARNING, errcode(ERRCODE_WARNING),
					errmsg("shard %s has not confirmed the commit: %s",
						   ms_shard_label(&branch->db, NULL),
						   ms_failure_cause(failure_of(branch))),
					errdetail("The transaction is committed.  Its changes will appear "
							  "there once the shard can be reached."),
					errhint("See the view mysql_shard.in_doubt."));

		/* A branch can be finished by others only once its connection is gone. */
		if (!ms_takeover_is_lost(branch->takeover))
			ms_connection_close(branch->takeover->connection);
	}
	ms_unlock_transaction(transaction_id);
	if (in_doubt)
		ms_call_resolver();
}

void
ms_branches_end(bool committed)
{
	List *ending = branches;
	List *prepared = NIL;

	branches = NIL;
	branches_opened = 0;
	ms_lock_epoch++;

	foreach_ptr(Branch, branch, ending)
	{
		if (branch->state == BRANCH_PREPARING)
			prepared = lappend(prepared, branch);
	}
	if (prepared != NIL)
		finish_prepared(prepared, committed);
	foreach_ptr(Branch, branch, ending)
		release_branch(branch);
	if (ending != NIL)
		ms_settle_connections();
}
