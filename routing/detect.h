/*
 * detect.h
 *		Proposes the routing that explains where sampled rows are.
 */
#ifndef MS_DETECT_H
#define MS_DETECT_H

#include "routing/algorithm.h"

typedef struct SampledRow
{
	int shard;
	Datum *values; /* of Sample.attnums, in that order */
	bool *isnull;
} SampledRow;

typedef struct Sample
{
	const Routing *routing; /* only its shards count */
	List *attnums;
	List *rows;
} Sample;

typedef struct Proposal
{
	List *options; /* DefElems for the foreign table */
	Span *periods; /* by shard */
	const char *evidence;
	int doubt; /* less is better */
	int order;
} Proposal;

/* The attribute numbers of the columns that could be keys. */
extern List *ms_candidate_keys(Oid relid);

/* Proposals that every sampled row bears out, best first. */
extern List *ms_detect_routing(const Sample *sample);

#endif
