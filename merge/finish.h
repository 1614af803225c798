/*
 * finish.h
 *		The plan node that presents combined aggregates as the query's own.
 */
#ifndef MS_FINISH_H
#define MS_FINISH_H

#include "nodes/pathnodes.h"

extern void ms_finish_init(void);

/*
 * The columns of input are the values of originals, in order.  The path applies
 * having, and computes target, from expressions over those.
 */
extern Path *ms_finish_path(PlannerInfo *root, Path *input, List *originals,
							List *having, PathTarget *target);

#endif
