/*
 * check.c
 *		Compares a table's rules with where its rows are.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/tuplestore.h"

#include "fdw/compat.h"
#include "fdw/setup/check.h"
#include "fdw/setup/live.h"
#include "fdw/setup/sample.h"
#include "routing/match.h"
#include "routing/scheme.h"
#include "routing/source.h"

/* Sampled rows of a table in all; enough to show a rule that is wrong. */
#define TOTAL_SAMPLE_ROWS 1'000'000

/* MySQL's error numbers. */
#define NO_SUCH_COLUMN 1054
#define NO_SUCH_TABLE 1146
#define TABLE_ACCESS_DENIED 1142
#define COLUMN_ACCESS_DENIED 1143

PG_FUNCTION_INFO_V1(ms_check_shards);

typedef struct Misplaced
{
	int64 rows;
	const char *example;
} Misplaced;

typedef struct Checker
{
	Sampler sampler;
	const ReturnSetInfo *report;
	Misplaced *misplaced; /* by shard */
	const ShardDb *last_unreachable;
} Checker;

static char *
describe_misplaced(const Routing *routing, const Datum *values, const bool *isnull)
{
	int home = bms_next_member(ms_shards_for_row(routing, values, isnull), -1);
	const char *keys = ms_describe_keys(routing, values, isnull);

	if (home < 0)
		return psprintf("No rule covers the row with %s.", keys);
	return psprintf(
		"By the rules, the row with %s belongs in %s.", keys,
		ms_shard_label(routing->shards[home].db, routing->shards[home].table_name));
}

void
ms_refuse_misplaced(const Routing *routing, int shard, const Datum *values,
					const bool *isnull)
{
	if (ms_row_fits(routing, shard, values, isnull))
		return;
	ereport(
		ERROR, errcode(ERRCODE_CHECK_VIOLATION),
		errmsg("rows in shard %s contradict the rules of foreign table \"%s\"",
			   ms_shard_label(routing->shards[shard].db,
							  routing->shards[shard].table_name),
			   get_rel_name(routing->relid)),
		errdetail("%s", describe_misplaced(routing, values, isnull)),
		errhint("Correct the rules, or set the option verified 'false' to read every "
				"shard. mysql_shard.check() lists all such shards."));
}

static void
report(const Checker *checker, const char *problem, int32 db_index,
	   const char *table_name, int64 rows, const char *detail)
{
	Datum values[] = {CStringGetTextDatum(problem), Int32GetDatum(db_index),
					  CStringGetTextDatum(table_name ? table_name : ""),
					  Int64GetDatum(rows), CStringGetTextDatum(detail)};
	bool nulls[] = {false, db_index < 0, table_name == NULL, rows == 0, false};

	tuplestore_putvalues(checker->report->setResult, checker->report->setDesc, values,
						 nulls);
}

static void
check_row(Sampler *sampler, int shard, const Datum *values, const bool *isnull)
{
	const Checker *checker = (Checker *) sampler;
	Misplaced *misplaced = &checker->misplaced[shard];

	if (!ms_row_fits(sampler->routing, shard, values, isnull) && misplaced->rows++ == 0)
		misplaced->example =
			MemoryContextStrdup(GetMemoryChunkContext(checker->misplaced),
								describe_misplaced(sampler->routing, values, isnull));
}

static void
report_failure(Sampler *sampler, int shard, const RemoteResult *result)
{
	Checker *checker = (Checker *) sampler;
	const char *problem;

	switch (result->error_number)
	{
		case NO_SUCH_TABLE:
			problem = "missing table";
			break;
		case NO_SUCH_COLUMN:
			problem = "missing column";
			break;
		case TABLE_ACCESS_DENIED:
		case COLUMN_ACCESS_DENIED:
			problem = "access denied";
			break;
		default:
			if (checker->last_unreachable != result->db)
				report(checker, "unreachable", result->db->db_index, NULL, 0,
					   result->error_message);
			checker->last_unreachable = result->db;
			return;
	}
	report(checker, problem, result->db->db_index, result->table_name, 0,
		   result->error_message);
}

/* A pattern's tables are looked for also in databases that have none so far. */
static void
check_other_databases(const Checker *checker)
{
	const Routing *routing = checker->sampler.routing;
	RemoteBatch *batch = ms_batch_create(checker->sampler.session);
	Bitmapset *used = NULL;
	List *results = NIL;

	for (int i = 0; i < routing->nshards; i++)
		used =
			bms_add_member(used, ms_database_position(routing->rules->databases,
													  routing->shards[i].db->db_index));
	foreach_ptr(ShardDb, db, routing->rules->databases)
	{
		if (!bms_is_member(foreach_current_index(db), used))
			results =
				lappend(results, ms_batch_add(batch, db, NULL, ms_show_tables(db)));
	}
	ms_batch_send(batch, BATCH_METADATA | BATCH_MAY_FAIL);
	ms_batch_finish(batch);
	foreach_ptr(RemoteResult, result, results)
	{
		if (result->failed)
			report(checker, "unreachable", result->db->db_index, NULL, 0,
				   result->error_message);
	}
	ms_batch_close(batch);
}

static void
report_gaps(const Checker *checker)
{
	const Routing *routing = checker->sampler.routing;

	foreach_ptr(Rule, gap, ms_find_gaps(routing))
	{
		const char *detail = "No rule names this database.";

		if (ms_has_key(&routing->table_key))
			detail = psprintf("No rule covers the periods %s to %s.",
							  ms_wide_text(gap->periods.low),
							  ms_wide_text(gap->periods.high));
		report(checker, "gap", gap->db_count > 0 ? gap->db_index : -1, NULL, 0, detail);
	}
}

Datum
ms_check_shards(PG_FUNCTION_ARGS)
{
	Checker checker = {{.visit = check_row, .fail = report_failure},
					   (ReturnSetInfo *) fcinfo->resultinfo};
	Sampler *sampler = &checker.sampler;
	const Routing *routing =
		ms_routing_current(PG_GETARG_OID(0), CURRENT_TOLERANT, &sampler->session);

	InitMaterializedSRF(fcinfo, 0);
	sampler->routing = routing;
	if (!PG_GETARG_BOOL(1))
		sampler->rows = ms_sample_size(routing, PG_GETARG_INT32(2), TOTAL_SAMPLE_ROWS);
	if (ms_has_key(&routing->db_key))
		sampler->attnums = list_make1_int(routing->db_key.attnum);
	if (ms_has_key(&routing->table_key))
		sampler->attnums = lappend_int(sampler->attnums, routing->table_key.attnum);
	checker.misplaced = palloc0(sizeof(Misplaced) * routing->nshards);

	if (routing->nshards == 0)
		report(&checker, "gap", -1, NULL, 0, "The table has no rules.");
	report_gaps(&checker);
	if (routing->live && routing->source->pattern != NULL)
		check_other_databases(&checker);
	ms_sample(sampler);
	ms_session_close(sampler->session);

	for (int i = 0; i < routing->nshards; i++)
	{
		if (checker.misplaced[i].rows > 0)
			report(&checker, "misplaced rows", routing->shards[i].db->db_index,
				   routing->shards[i].table_name, checker.misplaced[i].rows,
				   checker.misplaced[i].example);
	}
	PG_RETURN_VOID();
}
