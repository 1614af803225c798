/*
 * access.h
 *		Who may look at and change the routing of a table or server.
 */
#ifndef MS_ACCESS_H
#define MS_ACCESS_H

/* Does this server, or this relation's, belong to our wrapper? */
extern bool ms_is_shard_server(Oid server);
extern bool ms_is_shard_table(Oid relid);

/* Raises unless it is such a table, and the current user may select from it. */
extern void ms_lock_for_reading(Oid relid);

extern void ms_require_owner(Oid relid);

/* Raises unless the user owns it.  Keeps out editors and writers, not readers. */
extern void ms_lock_for_editing(Oid relid);

/* Finds one of our servers, and keeps it from being dropped or renamed. */
extern Oid ms_lock_server(const char *name);
extern void ms_require_server_owner(Oid server);

#endif
