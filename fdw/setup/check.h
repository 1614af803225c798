/*
 * check.h
 *		Compares a table's rules with where its rows are.
 */
#ifndef MS_CHECK_H
#define MS_CHECK_H

#include "fdw/remote/remote.h"

/*
 * For ANALYZE: raises if a sampled row, given with all its attributes, is on a
 * shard where the rules would not look for it.
 */
extern void ms_refuse_misplaced(const Routing *routing, int shard, const Datum *values,
								const bool *isnull);

#endif
