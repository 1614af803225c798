/*
 * relay.h
 *		What our plan nodes share: each has one input, and passes its rows on.
 */
#ifndef MS_RELAY_H
#define MS_RELAY_H

#include "nodes/extensible.h"

/* A path with its input's rows, costs and order. */
extern CustomPath *ms_relay_path(Path *input, const CustomPathMethods *methods);

/* columns says what each of the input's stands for, to the nodes above. */
extern CustomScan *ms_relay_plan(const CustomPath *path, List *tlist, List *columns,
								 List *inputs, const CustomScanMethods *methods);

extern void ms_relay_begin(CustomScanState *node, EState *estate, int eflags);
extern void ms_relay_end(CustomScanState *node);
extern void ms_relay_rescan(CustomScanState *node);

/* Applies the node's filter and projection to the virtual slots that next returns. */
extern TupleTableSlot *ms_relay_row(CustomScanState *node,
									TupleTableSlot *(*next)(CustomScanState *node));

#endif
