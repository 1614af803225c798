/*
 * sample.h
 *		Reads possible keys from every shard, to see where rows really are.
 */
#ifndef MS_SAMPLE_H
#define MS_SAMPLE_H

#include "fdw/remote/remote.h"

typedef struct Sampler Sampler;

struct Sampler
{
	const Routing *routing;
	RemoteSession *session;
	List *attnums;	 /* to read; if NIL, the shards are only looked at */
	bool short_only; /* read TEXT, BLOB and the like as NULL */
	int rows;		 /* about how many of each shard; 0 for all, with progress */

	/* Gets whole rows, NULL but for those attributes, in short-lived memory. */
	void (*visit)(Sampler *sampler, int shard, const Datum *values, const bool *isnull);

	/* Gets the statement that a shard failed on; without it, a failure is an error. */
	void (*fail)(Sampler *sampler, int shard, const RemoteResult *result);
};

extern void ms_sample(Sampler *sampler);

/* Validates an argument, and scales it down for tables with very many shards. */
extern int ms_sample_size(const Routing *routing, int32 rows_per_shard, int total);

#endif
