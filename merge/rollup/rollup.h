/*
 * rollup.h
 *		What the rest of the extension knows of rollups and feeds.
 */
#ifndef MS_ROLLUP_H
#define MS_ROLLUP_H

#include "nodes/pathnodes.h"

extern void ms_rollup_init(void);

/* Is this the part of a rollup's view that reads the shards if it must? */
extern bool ms_is_rollup_fallback(const PlannerInfo *root);

#endif
