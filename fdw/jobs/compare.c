/*
 * compare.c
 *		Tells whether two tables have the same rows, and have them in their places.
 */
#include "postgres.h"

#include <xxhash.h>

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/numeric.h"
#include "utils/tuplestore.h"

#include "fdw/jobs/clause.h"
#include "fdw/modify/modify.h"
#include "fdw/setup/live.h"
#include "fdw/setup/sample.h"
#include "routing/access.h"
#include "routing/match.h"
#include "routing/move.h"

/* Longer values are hashed by themselves, lest a row outgrow max_allowed_packet. */
#define LONGEST_BARE_VALUE 4096

PG_FUNCTION_INFO_V1(ms_digest);
PG_FUNCTION_INFO_V1(ms_note_digests);
PG_FUNCTION_INFO_V1(ms_noted_digests);
PG_FUNCTION_INFO_V1(ms_checksum);
PG_FUNCTION_INFO_V1(ms_indexed_prefix);
PG_FUNCTION_INFO_V1(ms_misplaced_rows);

typedef struct Stranger
{
	Sampler sampler;
	const ReturnSetInfo *result;
} Stranger;

/* The digests of keys and of rows that this transaction has noted, or NULLs. */
static ArrayBuildState *noted[2];

static const int16 *
argument_lengths(FunctionCallInfo fcinfo)
{
	int16 *lengths = fcinfo->flinfo->fn_extra;

	if (lengths != NULL)
		return lengths;
	lengths = MemoryContextAlloc(fcinfo->flinfo->fn_mcxt, PG_NARGS() * sizeof(int16));
	for (int i = 0; i < PG_NARGS(); i++)
	{
		bool by_value;

		get_typlenbyval(get_fn_expr_argtype(fcinfo->flinfo, i), &lengths[i], &by_value);
		if (by_value)
			lengths[i] = 0;
	}
	fcinfo->flinfo->fn_extra = lengths;
	return lengths;
}

/* Of the values' bytes, so that it sees what a type's equality might overlook. */
Datum
ms_digest(PG_FUNCTION_ARGS)
{
	const int16 *lengths = argument_lengths(fcinfo);
	uint64 digest = 0;

	for (int i = 0; i < PG_NARGS(); i++)
	{
		Datum value = PG_GETARG_DATUM(i);

		if (PG_ARGISNULL(i))
			digest = XXH64(&digest, sizeof(digest), 1);
		else if (lengths[i] == 0)
			digest = XXH64(&value, sizeof(value), digest);
		else if (lengths[i] == -1)
		{
			const struct varlena *bytes = PG_DETOAST_DATUM_PACKED(value);

			digest = XXH64(VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes), digest);
		}
		else
			digest = XXH64(DatumGetPointer(value),
						   lengths[i] > 0 ? lengths[i] : strlen(DatumGetCString(value)),
						   digest);
	}
	PG_RETURN_INT64((int64) digest);
}

static void
forget_digests(void *)
{
	memset(noted, 0, sizeof(noted));
}

/* Returns its first argument, so that a statement can note its rows as they pass. */
Datum
ms_note_digests(PG_FUNCTION_ARGS)
{
	if (noted[0] == NULL)
	{
		MemoryContextCallback *callback =
			MemoryContextAllocZero(TopTransactionContext, sizeof(*callback));

		callback->func = forget_digests;
		MemoryContextRegisterResetCallback(TopTransactionContext, callback);
	}
	for (int i = 0; i < lengthof(noted); i++)
		noted[i] =
			accumArrayResult(noted[i], PG_GETARG_DATUM(i + 1), PG_ARGISNULL(i + 1),
							 INT8OID, TopTransactionContext);
	fcinfo->isnull = PG_ARGISNULL(0);
	return PG_GETARG_DATUM(0);
}

/* Hands over one of the two arrays, and empties it. */
Datum
ms_noted_digests(PG_FUNCTION_ARGS)
{
	ArrayBuildState **slot = &noted[PG_GETARG_BOOL(0)];
	ArrayBuildState *digests = *slot;

	*slot = NULL;
	if (digests == NULL)
		PG_RETURN_ARRAYTYPE_P(construct_empty_array(INT8OID));
	return makeArrayResult(digests, CurrentMemoryContext);
}

/* Equal texts are read as equal values only if both sides' types agree too. */
static char *
checksum_sql(Filter *filter, int shard, List *attnums)
{
	LogicalTable *table = filter->writer.tables[0].table;
	uint64 types = 0;
	StringInfoData row;

	initStringInfo(&row);
	foreach_int(attnum, attnums)
	{
		const LogicalColumn *column = &table->columns[attnum - 1];
		const RemoteType *type =
			&ms_column_type(table, shard, (AttrNumber) attnum)->remote;
		uint32 facts[] = {column->type, column->typmod, type->kind,
						  type->kind == REMOTE_BIT ? type->length : 0};
		OutputForm form;
		const char *value = ms_column_sql(filter, shard, (AttrNumber) attnum, &form);

		types = XXH64(facts, sizeof(facts), types);
		if (type->kind == REMOTE_INTEGER || type->kind == REMOTE_DECIMAL)
			appendStringInfo(&row, ", IFNULL(CAST(%s AS BINARY), 'n')", value);
		else if (type->length > LONGEST_BARE_VALUE || type->kind == REMOTE_JSON)
			appendStringInfo(&row, ", IFNULL(SHA2(CAST(%s AS BINARY), 256), 'n')",
							 value);
		else
			appendStringInfo(&row, ", IFNULL(HEX(CAST(%s AS BINARY)), 'n')", value);
	}
	return psprintf("SELECT COUNT(*), IFNULL(SUM(CAST(CONV(LEFT(SHA2(CONCAT_WS(',', "
					"'%llx'%s), 256), 16), 16, 10) AS UNSIGNED)), 0) FROM %s WHERE %s",
					(unsigned long long) types, row.data, ms_shard_sql(table, shard),
					ms_filter_sql(filter, shard));
}

static Datum
add_value(Datum sum, const char *value)
{
	return DirectFunctionCall2(numeric_add, sum,
							   DirectFunctionCall3(numeric_in, CStringGetDatum(value),
												   InvalidOid, Int32GetDatum(-1)));
}

static bool
add_checksums(RemoteSession *session, Filter *filter, List *attnums, Datum *totals)
{
	LogicalTable *table = filter->writer.tables[0].table;
	Bitmapset *used = ms_query_columns(filter->query, JOB_VARNO);
	List *results = NIL;
	RemoteBatch *batch;
	List *probes;
	bool exact;

	foreach_int(attnum, attnums)
		used = bms_add_member(used, attnum);
	ms_require_types(session, table, filter->shards, used);

	batch = ms_batch_create(session);
	probes = ms_add_probes(batch, table, filter->shards, used);
	foreach_member(shard, filter->shards)
		results = lappend(results, ms_ask_shard(batch, table, shard,
												checksum_sql(filter, shard, attnums)));
	if (filter->whole)
		ms_batch_send(batch, 0);
	exact = filter->whole && ms_probes_confirm(probes);
	foreach_ptr(RemoteResult, result, exact ? results : NIL)
	{
		while (ms_result_next(result))
		{
			totals[0] = add_value(totals[0], result->values[0]);
			totals[1] = add_value(totals[1], result->values[1]);
		}
	}
	ms_batch_close(batch);
	return exact;
}

/* The count and checksum of the rows that pass a filter; NULL if MySQL cannot tell. */
Datum
ms_checksum(PG_FUNCTION_ARGS)
{
	Datum totals[] = {NumericGetDatum(int64_to_numeric(0)),
					  NumericGetDatum(int64_to_numeric(0))};
	Oid relid = PG_GETARG_OID(0);
	RemoteSession *session;
	LogicalTable *table;
	Filter *filter;

	if (!ms_is_shard_table(relid))
		PG_RETURN_NULL();
	table = ms_open_table(relid, &session);
	filter = ms_read_filter(table, text_to_cstring(PG_GETARG_TEXT_PP(2)));
	if (table->routing->broadcast)
		filter->shards = bms_make_singleton(0);
	fcinfo->isnull =
		!filter->whole || ms_hides_rows(table->routing) ||
		(!bms_is_empty(filter->shards) &&
		 !add_checksums(session, filter, ms_column_numbers(relid, PG_GETARG_DATUM(1)),
						totals));
	ms_session_close(session);
	PG_RETURN_ARRAYTYPE_P(
		construct_array(totals, lengthof(totals), NUMERICOID, -1, false, TYPALIGN_INT));
}

/* MySQL's indexes order text otherwise than PostgreSQL does. */
static bool
is_ordered_alike(RemoteKind kind)
{
	return kind != REMOTE_TEXT && kind != REMOTE_NATIVE_TEXT && kind != REMOTE_ENUM &&
		   kind != REMOTE_SET;
}

/* How many of a key's first columns an index can bound, to judge by the first shard. */
Datum
ms_indexed_prefix(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	RemoteSession *session;
	LogicalTable *table;
	int count = 0;

	if (!ms_is_shard_table(relid))
		PG_RETURN_INT32(0);
	table = ms_open_table(relid, &session);
	foreach_int(attnum, ms_column_numbers(relid, PG_GETARG_DATUM(1)))
	{
		const ColumnType *type;

		ms_require_types(session, table, bms_make_singleton(0),
						 bms_make_singleton(attnum));
		type = ms_column_type(table, 0, (AttrNumber) attnum);
		if (!is_ordered_alike(type->remote.kind) || (count == 0 && !type->indexed))
			break;
		count++;
	}
	ms_session_close(session);
	PG_RETURN_INT32(count);
}

static void
keep_if_misplaced(Sampler *sampler, int shard, const Datum *values, const bool *isnull)
{
	const ReturnSetInfo *result = ((Stranger *) sampler)->result;

	if (!ms_row_fits(sampler->routing, shard, values, isnull))
		tuplestore_putvalues(result->setResult, result->setDesc,
							 unconstify(Datum *, values), unconstify(bool *, isnull));
}

/* The rows that are on a wrong shard, with only some of their columns filled in. */
Datum
ms_misplaced_rows(PG_FUNCTION_ARGS)
{
	Oid relid = get_typ_typrelid(get_fn_expr_argtype(fcinfo->flinfo, 0));
	Stranger stranger = {{.visit = keep_if_misplaced},
						 (ReturnSetInfo *) fcinfo->resultinfo};
	Sampler *sampler = &stranger.sampler;
	Bitmapset *attnums;

	sampler->routing = ms_open_table(relid, &sampler->session)->routing;
	InitMaterializedSRF(fcinfo, 0);
	attnums = ms_sharding_keys(sampler->routing);
	if (!bms_is_empty(attnums) && sampler->routing->verified && !PG_ARGISNULL(1))
	{
		foreach_int(attnum, ms_column_numbers(relid, PG_GETARG_DATUM(1)))
			attnums = bms_add_member(attnums, attnum);
		foreach_member(attnum, attnums)
			sampler->attnums = lappend_int(sampler->attnums, attnum);
		ms_sample(sampler);
	}
	ms_session_close(sampler->session);
	PG_RETURN_VOID();
}
