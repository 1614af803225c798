/*
 * session.h
 *		What sessions and batches know of each other.
 */
#ifndef MS_REMOTE_SESSION_H
#define MS_REMOTE_SESSION_H

#include "utils/hsearch.h"
#include "utils/resowner.h"

#include "fdw/remote/connection.h"

/* The sessions of one PostgreSQL statement. */
typedef struct SessionGroup
{
	const void *statement;
	uint64 number; /* in the order in which they began */
	bool gathers;  /* is for every statement */
	int sessions;
	int senders; /* the sessions that may yet send */
	struct View *view;
	HTAB *shards; /* those it has touched, if there is a limit */
} SessionGroup;

/* The snapshots that a statement, or under REPEATABLE READ a transaction, reads. */
typedef struct View
{
	List *pins;	   /* the connections that hold them */
	List *choices; /* the host for each database that has replicas */
} View;

struct RemoteSession
{
	dlist_node link;
	ResourceOwner owner;
	Login *login;
	Oid userid;
	SessionGroup *group;
	bool done; /* has sent its last batch */
};

struct RemoteBatch
{
	dlist_node link;
	ResourceOwner owner;
	MemoryContext memory;
	RemoteSession *session;
	int flags;
	Micros started;
	List *statements;
	List *requests;
	const Request *excused; /* one that failed on trial */
	Connection **waiting;	/* room for each request's connection */

	/* Whose rows ms_batch_next() is handing out, and who comes next. */
	RemoteStatement *current;
	int turn;
	int next_request;
	int next_aside;

	time_t release_at; /* when a slow reader has held MySQL's locks long enough */
};

extern dlist_head ms_batches;

/* The number of the newest SessionGroup: a time to stamp writes with. */
extern uint64 ms_newest_group;

/* session.c */
extern void ms_session_stop_sending(RemoteSession *session);
extern void ms_session_count_shards(RemoteBatch *batch);
extern void ms_session_check_host(const RemoteSession *session, const ShardDb *db,
								  const Host *host);

/* Does anyone need this session's snapshots after its present batch? */
extern bool ms_session_keeps_snapshots(const RemoteSession *session, int flags);

/* dispatch.c */
extern int ms_connections_per_database;

/* Deals statements out to requests, and queues those on connections. */
extern void ms_dispatch(RemoteBatch *batch, List *statements);

/* Sends a failed request's statements to another replica or the primary, if it may. */
extern bool ms_redispatch(RemoteBatch *batch, Request *request);

extern void ms_view_end(View *view);

/* replica.c */

/* The host of one of the database's replicas. */
extern Host *ms_replica_host(Login *login, const ShardDb *db, const char *address);

/* NULL if only a replica will do, and all have failed since the given time. */
extern Host *ms_read_host(RemoteSession *session, const ShardDb *db, Micros started);
extern void ms_keep_read_host(View *view, const ShardDb *db, Host *host);
extern bool ms_view_reads_replica(const View *view, const ShardDb *db,
								  const Host *primary);
extern void ms_avoid_replica(View *view, Host *host, const Failure *failure,
							 Micros started);

/* If a check is due, queues one that fails the connection unless it passes. */
extern void ms_check_lag(Connection *connection, Micros now);

/* batch.c; this touches nothing of the caller's, and leaves connections unsettled. */
extern void ms_batch_discard(RemoteBatch *batch);

#endif
