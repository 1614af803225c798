/*
 * value.h
 *		Writes a Datum so that MySQL stores that very value, or raises.
 */
#ifndef MS_VALUE_H
#define MS_VALUE_H

#include "fdw/modify/layout.h"

/* The shard must be open. */
extern void ms_append_value(StringInfo sql, LogicalTable *table, int shard,
							AttrNumber attnum, Datum datum, bool isnull);

#endif
