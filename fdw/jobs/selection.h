/*
 * selection.h
 *		Lets an ordinary statement address the rows that a walk has found.
 *
 * The condition mysql_shard._is_selected(column) becomes, for each shard, a
 * list of that shard's own keys.  It cannot be evaluated in PostgreSQL.
 */
#ifndef MS_SELECTION_H
#define MS_SELECTION_H

#include "pushdown/write/writer.h"

/* Lasts until the transaction ends, or one is made that does not add to it. */
extern void ms_select(const LogicalTable *table, List *strides, bool adds);

extern bool ms_is_selection(const Expr *expr);
extern Fragment *ms_write_selection(Writer *writer, const FuncExpr *expr);

/* Those of the shards that can pass the conditions, if a selection is among them. */
extern Bitmapset *ms_selected_shards(const Routing *routing, Index varno,
									 List *conditions, Bitmapset *shards);

#endif
