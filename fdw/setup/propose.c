/*
 * propose.c
 *		Samples a table's shards for routing detection, and returns its proposals.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "funcapi.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/tuplestore.h"

#include "fdw/compat.h"
#include "fdw/setup/live.h"
#include "fdw/setup/sample.h"
#include "routing/detect.h"

/* The sample is kept in memory. */
#define TOTAL_SAMPLE_ROWS 50000

PG_FUNCTION_INFO_V1(ms_propose_routing);

typedef struct Collector
{
	Sampler sampler;
	Sample sample;
	MemoryContext memory;
	int16 *lengths; /* of the sampled columns' types */
	bool *by_value;
} Collector;

static void
collect_row(Sampler *sampler, int shard, const Datum *values, const bool *isnull)
{
	Collector *collector = (Collector *) sampler;
	MemoryContext caller = MemoryContextSwitchTo(collector->memory);
	int count = list_length(sampler->attnums);
	SampledRow *row = palloc(sizeof(SampledRow));

	*row = (SampledRow){shard, palloc(sizeof(Datum) * count),
						palloc(sizeof(bool) * count)};
	foreach_int(attnum, sampler->attnums)
	{
		int i = foreach_current_index(attnum);
		Datum value = values[attnum - 1];

		row->isnull[i] = isnull[attnum - 1];
		if (!row->isnull[i])
			row->values[i] =
				datumCopy(value, collector->by_value[i], collector->lengths[i]);
	}
	collector->sample.rows = lappend(collector->sample.rows, row);
	MemoryContextSwitchTo(caller);
}

static Sample
take_sample(Oid relid, int32 rows_per_shard)
{
	Collector collector = {{.short_only = true, .visit = collect_row},
						   .memory = CurrentMemoryContext};
	Sampler *sampler = &collector.sampler;

	sampler->routing = ms_routing_current(relid, 0, &sampler->session);
	sampler->attnums = ms_candidate_keys(relid);
	sampler->rows = ms_sample_size(sampler->routing, rows_per_shard, TOTAL_SAMPLE_ROWS);
	collector.sample = (Sample){sampler->routing, sampler->attnums};
	collector.lengths = palloc(sizeof(int16) * list_length(sampler->attnums));
	collector.by_value = palloc(sizeof(bool) * list_length(sampler->attnums));
	foreach_int(attnum, sampler->attnums)
		get_typlenbyval(get_atttype(relid, (AttrNumber) attnum),
						&collector.lengths[foreach_current_index(attnum)],
						&collector.by_value[foreach_current_index(attnum)]);
	ms_sample(sampler);
	ms_session_close(sampler->session);
	return collector.sample;
}

/* As in pg_foreign_table: name=value. */
static Datum
options_array(List *options)
{
	ArrayBuildState *array = initArrayResult(TEXTOID, CurrentMemoryContext, false);

	foreach_node(DefElem, option, options)
		accumArrayResult(array,
						 CStringGetTextDatum(
							 psprintf("%s=%s", option->defname, defGetString(option))),
						 false, TEXTOID, CurrentMemoryContext);
	return makeArrayResult(array, CurrentMemoryContext);
}

/* Returns a row for each rule of each proposal. */
Datum
ms_propose_routing(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	Sample sample = take_sample(PG_GETARG_OID(0), PG_GETARG_INT32(1));

	InitMaterializedSRF(fcinfo, 0);
	if (sample.routing->nshards == 0)
		PG_RETURN_VOID();
	foreach_ptr(Proposal, proposal, ms_detect_routing(&sample))
	{
		Datum options = options_array(proposal->options);
		Datum evidence = CStringGetTextDatum(proposal->evidence);

		for (int i = 0; i < sample.routing->nshards; i++)
		{
			const Shard *shard = &sample.routing->shards[i];
			Datum values[] = {Int32GetDatum(foreach_current_index(proposal) + 1),
							  options,
							  evidence,
							  Int32GetDatum(shard->db->db_index),
							  ms_wide_to_numeric(proposal->periods[i].low),
							  ms_wide_to_numeric(proposal->periods[i].high),
							  CStringGetTextDatum(shard->table_name)};
			bool nulls[lengthof(values)] = {false};

			tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
		}
	}
	PG_RETURN_VOID();
}
