/*
 * estimate.c
 *		Estimates rows and costs.
 *
 * Costs are of the time that a query waits.  The shards work at once and on
 * their own processors, so a row that stays there costs far less than one that
 * is sent and converted.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "catalog/pg_class.h"
#include "catalog/pg_statistic.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"
#include "utils/typcache.h"

#include "fdw/statistics/measure.h"
#include "pushdown/planner.h"

#define ROUND_TRIP_COST 25.0
#define STATEMENT_COST 2.0
#define EXAMINED_ROW_COST 0.001
#define SORTED_ROW_COST 0.002
#define FETCHED_ROW_COST 0.03

#define SEARCH_ROUND_TRIPS 6
#define SEARCH_PASSES 2

/* A restriction that compares a bare column with values known before the scan. */
typedef struct Search
{
	AttrNumber attnum;
	bool equality;
	bool in_list;
} Search;

static get_relation_stats_hook_type previous_hook;

/* An ANALYZE that found nothing is likely to have come before the load. */
bool
ms_is_analyzed(const RelOptInfo *rel)
{
	return rel->tuples > 0;
}

static HeapTuple
statistic_of(double distinct)
{
	TupleDesc descriptor =
		lookup_rowtype_tupdesc(get_rel_type_id(StatisticRelationId), -1);
	Datum values[Natts_pg_statistic] = {};
	bool isnull[Natts_pg_statistic] = {};
	HeapTuple tuple;

	values[Anum_pg_statistic_stadistinct - 1] = Float4GetDatum((float4) distinct);
	for (int i = Anum_pg_statistic_stanumbers1 - 1; i < Natts_pg_statistic; i++)
		isnull[i] = true;
	tuple = heap_form_tuple(descriptor, values, isnull);
	ReleaseTupleDesc(descriptor);
	return tuple;
}

/* Gives the planner the distinct values of indexed columns. */
static bool
get_relation_stats(PlannerInfo *root, RangeTblEntry *rte, AttrNumber attnum,
				   VariableStatData *data)
{
	const ShardRel *rel = NULL;
	double distinct = 0;

	for (int i = 1;
		 rte->relkind == RELKIND_FOREIGN_TABLE && i < root->simple_rel_array_size; i++)
	{
		if (root->simple_rte_array[i] == rte && root->simple_rel_array[i] != NULL)
			rel = ms_shard_rel(root->simple_rel_array[i]);
	}
	if (rel != NULL && rel->measured != NULL && attnum > 0)
		distinct = ms_distinct_values(rel->measured, attnum);
	if (distinct == 0)
		return previous_hook != NULL && previous_hook(root, rte, attnum, data);

	data->statsTuple = statistic_of(distinct);
	data->freefunc = heap_freetuple;
	return true;
}

void
ms_estimate_init(void)
{
	previous_hook = get_relation_stats_hook;
	get_relation_stats_hook = get_relation_stats;
}

static Search
as_search(const RestrictInfo *restriction)
{
	const Node *clause = (Node *) restriction->clause;
	Search search = {.in_list = IsA(clause, ScalarArrayOpExpr)};
	Comparison comparison = CMP_NONE;
	List *args = NIL;

	if (IsA(clause, OpExpr))
	{
		comparison = ms_comparison(((OpExpr *) clause)->opno);
		args = ((OpExpr *) clause)->args;
	}
	else if (search.in_list && ((ScalarArrayOpExpr *) clause)->useOr)
	{
		comparison = ms_comparison(((ScalarArrayOpExpr *) clause)->opno);
		args = ((ScalarArrayOpExpr *) clause)->args;
	}
	if (comparison == CMP_NONE || comparison == CMP_NE)
		return search;

	for (int side = 0; side < 2; side++)
	{
		const Node *column = strip_implicit_coercions(list_nth(args, side));
		Node *value = list_nth(args, 1 - side);

		if (IsA(column, Var) && ((Var *) column)->varattno > 0 &&
			ms_is_scan_constant(value))
		{
			search.attnum = ((Var *) column)->varattno;
			search.equality = comparison == CMP_EQ;
		}
	}
	return search;
}

static bool
is_indexed(LogicalTable *table, AttrNumber attnum)
{
	return attnum > 0 && ms_column_variant(table, attnum, 0)->indexed;
}

static double
selectivity(PlannerInfo *root, List *restrictions)
{
	return clauselist_selectivity(root, restrictions, 0, JOIN_INNER, NULL);
}

/* The share of the surviving shards that parameters leave, once they are known. */
static double
share_left_to_run(LogicalTable *table, int nshards, bool fixes_db, bool fixes_table)
{
	const Routing *routing = table->routing;
	double databases = ms_count_databases(table);
	double most = routing->nshards;

	if (fixes_db)
		most /= databases;
	if (fixes_table)
		most /= routing->db_key.attnum == InvalidAttrNumber ?
					most :
					routing->nshards / databases;
	return Min(most / Max(nshards, 1), 1);
}

void
ms_estimate_rel(PlannerInfo *root, RelOptInfo *rel, const Routing *routing,
				const Bitmapset *shards)
{
	ShardRel *shard_rel = rel->fdw_private;
	LogicalTable *table = ms_logical_table(routing);
	bool analyzed = ms_is_analyzed(rel);
	int nshards = routing->broadcast ? !bms_is_empty(shards) : bms_num_members(shards);
	List *indexed = NIL;
	List *not_on_keys = NIL;
	bool fixes_db = false;
	bool fixes_table = false;
	bool only_key_ranges = true;
	double surviving;
	double share;

	foreach_node(RestrictInfo, restriction, rel->baserestrictinfo)
	{
		Search search = as_search(restriction);
		bool fixes = search.equality && !search.in_list;

		/*
		 * With a statistic but no histogram, any range would seem empty.  So all
		 * else is estimated, and thereby cached, before the statistics are shown.
		 */
		if (!search.equality)
			clause_selectivity(root, (Node *) restriction, 0, JOIN_INNER, NULL);

		if (is_indexed(table, search.attnum) &&
			!list_member_ptr(shard_rel->local_conditions, restriction))
			indexed = lappend(indexed, restriction);
		if (!list_member_ptr(
				((QueryTable *) linitial(shard_rel->query->tables))->filters,
				restriction->clause))
			not_on_keys = lappend(not_on_keys, restriction);
		else if (search.attnum == InvalidAttrNumber || search.equality)
			only_key_ranges = false;
		fixes_db |= fixes && search.attnum == routing->db_key.attnum;
		fixes_table |= fixes && search.attnum == routing->table_key.attnum;
	}

	if (analyzed)
		surviving = rel->tuples * nshards / (routing->broadcast ? 1 : routing->nshards);
	else
	{
		shard_rel->measured = table;
		rel->tuples = rint(ms_table_rows(table));
		surviving = ms_shard_rows(table, shards);
	}
	set_baserel_size_estimates(root, rel);

	share = share_left_to_run(table, nshards, fixes_db, fixes_table);
	surviving *= share;
	shard_rel->nshards = (int) ceil(nshards * share - 1e-6);

	/* The rules say more about a range of keys than PostgreSQL's default does. */
	if (!analyzed && only_key_ranges && nshards < routing->nshards)
		rel->rows = Max(rel->rows,
						surviving * DEFAULT_INEQ_SEL * selectivity(root, not_on_keys));

	/* Filters on keys both prune and select, so the two limits do not multiply. */
	if (!analyzed)
		rel->rows = Min(rel->rows, surviving * selectivity(root, not_on_keys));
	rel->rows = clamp_row_est(rel->rows);
	shard_rel->examined =
		Max(rel->rows, Min(surviving, rel->tuples * selectivity(root, indexed)));
}

/* Can the shards produce their first rows without looking at all the others? */
bool
ms_order_is_indexed(const ShardQuery *query)
{
	const SortKey *key = linitial(query->order);
	const Var *column = list_nth(query->outputs, key->output);

	return !query->grouped && IsA(column, Var) &&
		   ms_likely_type(query, column)->indexed;
}

void
ms_cost_path(Path *path, const ShardRel *rel, const ShardQuery *query)
{
	double matching = Max(query->rows_per_shard * rel->nshards, 1);
	bool streams = query->order != NIL ? ms_order_is_indexed(query) : !query->grouped;
	Cost examining = rel->examined * EXAMINED_ROW_COST;

	if (query->order != NIL)
		examining += matching * SORTED_ROW_COST;
	if (streams && query->limit != NULL)
		examining *= Min(path->rows / matching, 1);

	path->startup_cost = ROUND_TRIP_COST + rel->nshards * STATEMENT_COST;
	path->total_cost = path->startup_cost + examining + path->rows * FETCHED_ROW_COST;
	if (!streams)
		path->startup_cost += examining;
}

/* For a scan that searches for its page, and returns only what follows. */
void
ms_cost_page(Path *path, const ShardRel *rel, const ShardQuery *query, double offset)
{
	double share =
		ms_order_is_indexed(query) ? Min(offset / Max(query->rows_per_shard, 1), 1) : 1;

	path->startup_cost =
		SEARCH_ROUND_TRIPS * (ROUND_TRIP_COST + rel->nshards * STATEMENT_COST) +
		SEARCH_PASSES * share * rel->examined * EXAMINED_ROW_COST;
	path->total_cost = path->startup_cost + path->rows * FETCHED_ROW_COST;
}
