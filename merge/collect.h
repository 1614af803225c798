/*
 * collect.h
 *		The plan node that reads one side of a join ahead, for its keys.
 */
#ifndef MS_COLLECT_H
#define MS_COLLECT_H

#include "nodes/execnodes.h"
#include "nodes/pathnodes.h"

/* The distinct values of one key, without NULL. */
typedef struct KeyValues
{
	Oid type;
	int16 length;
	bool by_value;
	char align;
	int count;
	Datum *values;
} KeyValues;

extern void ms_collect_init(void);

/*
 * Collects the keys, expressions over input's rows, unless one turns out to have
 * more than limit values.  channel is a special executor parameter.
 */
extern Path *ms_collect_path(Path *input, List *keys, int limit, int channel);

/* Runs the node if it has not run.  Returns KeyValues, or NIL if there are too many. */
extern List *ms_collected_keys(EState *estate, int channel);

#endif
