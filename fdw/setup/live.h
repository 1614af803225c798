/*
 * live.h
 *		Brings the rules of a live table up to date from MySQL.
 */
#ifndef MS_LIVE_H
#define MS_LIVE_H

#include "fdw/remote/remote.h"

/*
 * The routing to prune with, which may have other shards than the one given.
 * Asks MySQL only if it is live, and a shard that it lacks could matter to
 * these clauses (as for ms_prune).  Writes nothing, so it works on a standby.
 */
extern const Routing *ms_routing_refresh(const Routing *routing, RemoteSession *session,
										 Index varno, List *clauses);

/* Flags of ms_routing_current(). */
#define CURRENT_TOLERANT 0x01	  /* pass over databases that cannot be listed */
#define CURRENT_DROP_MISSING 0x02 /* forget stored rules whose table is gone */

/*
 * Like ms_routing_read(), with the rules that MySQL has now.  Opens *session for
 * the current user, who must be allowed to select from the table.
 */
extern Routing *ms_routing_current(Oid relid, int flags, RemoteSession **session);

/* Unlike information_schema, this fails for a database that is not there. */
extern char *ms_show_tables(const ShardDb *db);

/* A value that MySQL sent in UTF-8, copied into the database's encoding; or NULL. */
extern char *ms_result_text(const RemoteResult *result, int column);

#endif
