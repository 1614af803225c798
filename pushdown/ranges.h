/*
 * ranges.h
 *		Turns conditions on a function of a date or time column into ranges.
 */
#ifndef MS_RANGES_H
#define MS_RANGES_H

#include "nodes/nodes.h"

/* A mutator.  The result holds for the session's present time zone only. */
extern Node *ms_time_ranges(Node *node, void *);

#endif
