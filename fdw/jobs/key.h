/*
 * key.h
 *		Addresses a shard's rows by its own key, in MySQL's own order.
 *
 * A key is kept as its columns' literals, with commas between them.
 */
#ifndef MS_JOBS_KEY_H
#define MS_JOBS_KEY_H

#include "fdw/modify/layout.h"

/* The layout of an open shard; raises if it has no key. */
extern const Layout *ms_keyed_layout(const LogicalTable *table, int shard);

/* What to select for these StoredColumns, and their literals from such a row. */
extern char *ms_fetch_list(List *columns);
extern char *ms_row_literals(List *columns, const RemoteResult *result, int first);

extern char *ms_keys_condition(const Layout *layout, List *keys);

/* Several, each short enough for MySQL to be quick. */
extern List *ms_keys_conditions(const Layout *layout, List *keys);

extern char *ms_key_order(const Layout *layout);

/* The key may have been stored where users can change it. */
extern char *ms_after_key(const Layout *layout, const char *key);

/* An aggregate that guesses what part of the rows precede a key; NULL if none can. */
extern char *ms_share_before_key(const Layout *layout, const char *key);

/* The position of the shard at this address, or -1. */
extern int ms_find_shard(const Routing *routing, int32 db_index,
						 const char *table_name);

/* Likewise, for a shard that a job has noted and cannot do without. */
extern int ms_require_shard(const Routing *routing, int32 db_index,
							const char *table_name);

#endif
