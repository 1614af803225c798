/*
 * storage.c
 *		Writes and runs the SQL that keeps a rollup's two tables.
 */
#include "postgres.h"

#include "catalog/dependency.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "fdw/capture/capture.h"
#include "fdw/compat.h"
#include "merge/rollup/spi.h"
#include "merge/rollup/storage.h"

/* Past so many, it is quicker to store the whole answer anew. */
#define MAX_TOUCHED 100'000
#define BUCKET_DIGITS 20

/* The column number of a key or measure, inside a loop over them. */
#define number_of(item) (foreach_current_index(item) + 1)

/* Gives ", k1, k2". */
static char *
key_names(int count)
{
	StringInfo sql = makeStringInfo();

	for (int k = 1; k <= count; k++)
		appendStringInfo(sql, ", k%d", k);
	return sql->data;
}

static char *
group_by(const char *keys)
{
	return keys[0] != '\0' ? psprintf(" GROUP BY%s", keys + 1) : "";
}

static char *
all_keys(const Definition *definition)
{
	return key_names(list_length(definition->keys));
}

static char *
bucket_of_keys(const Definition *definition)
{
	StringInfo hashed = makeStringInfo();

	foreach_ptr(GroupKey, key, definition->keys)
	{
		if (key->expr != NULL &&
			OidIsValid(
				lookup_type_cache(exprType(key->expr), TYPECACHE_HASH_EXTENDED_PROC)
					->hash_extended_proc))
			appendStringInfo(hashed, ", k%d", number_of(key));
	}
	return hashed->len == 0 ?
			   "0::int8" :
			   psprintf("hash_record_extended(ROW(%s), 0)", hashed->data + 1);
}

static char *
is_among(const char *bucket, const char *buckets)
{
	return buckets != NULL ? psprintf("%s = ANY ('{%s}'::int8[])", bucket, buckets) :
							 "true";
}

static const char *
extreme_name(const Measure *measure)
{
	return measure->kind == MEASURE_MIN ? "min" : "max";
}

static const char *
sum_type(const Measure *measure)
{
	return measure->aggref->aggtype == INTERVALOID ? "interval" : "numeric";
}

/* Selects, after these first columns, the keys as k1... and the arguments as x1... */
static char *
select_inputs(const Definition *definition, const char *first, const char *from,
			  const char *condition)
{
	StringInfo sql = makeStringInfo();

	appendStringInfo(sql, "SELECT %s", first);
	foreach_ptr(GroupKey, key, definition->keys)
		appendStringInfo(sql, ", %s AS k%d", key->sql, number_of(key));
	foreach_ptr(Measure, measure, definition->measures)
		appendStringInfo(sql, ", %s AS x%d", measure->argument, number_of(measure));
	appendStringInfo(sql, " FROM %s WHERE %s AND %s", from, definition->filter,
					 condition);
	return sql->data;
}

/*
 * Aggregates on the shards.  values has, for each measure, NULL or an array of
 * values whose rows are grouped by themselves, which counts how many tie.
 */
static char *
select_scan(const Definition *definition, int64 shard, const char *condition,
			char **values, const char *buckets)
{
	StringInfo columns = makeStringInfo();
	StringInfo keys = makeStringInfo();
	char *bucket = bucket_of_keys(definition);

	appendStringInfoString(keys, all_keys(definition));
	foreach_ptr(Measure, measure, definition->measures)
	{
		int m = number_of(measure);
		char *tied;

		appendStringInfo(columns, ", count(x%d) AS c%d", m, m);
		if (measure->kind == MEASURE_SUM || measure->kind == MEASURE_AVG)
			appendStringInfo(columns, ", sum(x%d)::%s AS a%d", m, sum_type(measure), m);
		if (!ms_is_extreme(measure))
			continue;
		appendStringInfo(columns, ", %s(x%d) AS a%d", extreme_name(measure), m, m);
		if (values == NULL || values[m - 1] == NULL)
		{
			appendStringInfo(columns, ", 1::int8 AS t%d", m);
			continue;
		}
		tied = psprintf("CASE WHEN x%d = ANY (%s) THEN x%d END", m, values[m - 1], m);
		appendStringInfo(keys, ", %s", tied);
		appendStringInfo(
			columns, ", CASE WHEN %s IS NULL THEN 1 ELSE count(*) END AS t%d", tied, m);
	}
	return psprintf(
		"WITH scan AS MATERIALIZED (SELECT count(*) AS n%s%s FROM (%s) r%s)"
		" SELECT '" INT64_FORMAT "'::int8 AS shard, %s AS bucket, * FROM scan"
		" WHERE n > 0 AND %s",
		all_keys(definition), columns->data,
		select_inputs(definition, "1",
					  psprintf("ONLY %s", ms_spi_relation(definition->relid)),
					  condition),
		group_by(keys->data), shard, bucket, is_among(bucket, buckets));
}

char *
ms_parts_query(const Definition *definition)
{
	return select_scan(definition, 0, "true", NULL, NULL);
}

void
ms_tie_storage(const Storage *storage, Oid query)
{
	Oid relids[] = {storage->parts, storage->stored};
	ObjectAddress table;
	ObjectAddress view;

	ObjectAddressSet(view, RelationRelationId, query);
	for (size_t i = 0; i < lengthof(relids); i++)
	{
		ObjectAddressSet(table, RelationRelationId, relids[i]);
		(void) deleteDependencyRecordsForSpecific(
			RelationRelationId, relids[i], DEPENDENCY_AUTO, RelationRelationId, query);
		recordDependencyOn(&table, &view, DEPENDENCY_AUTO);
	}
}

/* Runs statements in WITH, one of which is "changed" and returns buckets. */
static void
change_parts(const Storage *storage, const char *statements)
{
	Touched *touched = storage->touched;
	const char *buckets;

	ms_spi("WITH %s SELECT string_agg(bucket::text, ','), count(*)"
		   " FROM (SELECT DISTINCT bucket FROM changed LIMIT %d) b",
		   statements, touched->all ? 0 : MAX_TOUCHED);
	buckets = ms_spi_text(0, 1);
	if (ms_spi_integer(0, 2) == MAX_TOUCHED ||
		touched->buckets.len > MAX_TOUCHED * BUCKET_DIGITS)
		touched->all = true;
	else if (buckets != NULL)
		appendStringInfo(&touched->buckets, "%s%s", touched->buckets.len > 0 ? "," : "",
						 buckets);
}

void
ms_remove_parts(const Storage *storage, const char *condition)
{
	change_parts(storage,
				 psprintf("changed AS (DELETE FROM %s WHERE %s RETURNING bucket)",
						  ms_spi_relation(storage->parts), condition));
}

/*
 * Adds rows that look like parts to the parts.  Of the values for an extreme,
 * those count that more rows came with than went, and the one that was stored.
 */
static void
merge_parts(const Storage *storage, const char *additions)
{
	const Definition *definition = storage->definition;
	const char *parts = ms_spi_relation(storage->parts);
	char *part = psprintf("shard, bucket%s", all_keys(definition));
	StringInfo nets = makeStringInfo();
	StringInfo tops = makeStringInfo();
	StringInfo sums = makeStringInfo();

	foreach_ptr(Measure, measure, definition->measures)
	{
		int m = number_of(measure);
		const char *function = ms_is_extreme(measure) ? extreme_name(measure) : "sum";

		appendStringInfo(sums, ", sum(c%d)", m);
		if (measure->kind != MEASURE_COUNT)
			appendStringInfo(sums, ", CASE WHEN sum(c%d) > 0 THEN %s(%s%d) END", m,
							 function, ms_is_extreme(measure) ? "top" : "a", m);
		if (!ms_is_extreme(measure))
			continue;
		appendStringInfo(nets, ", sum(t%d) OVER (PARTITION BY %s, a%d) AS net%d", m,
						 part, m, m);
		appendStringInfo(tops,
						 ", %s(a%d) FILTER (WHERE was_stored OR net%d > 0)"
						 " OVER (PARTITION BY %s) AS top%d",
						 function, m, m, part, m);
		appendStringInfo(sums, ", greatest(0, max(net%d) FILTER (WHERE a%d = top%d))",
						 m, m, m);
	}
	change_parts(
		storage,
		psprintf("changed AS MATERIALIZED (%s),"
				 " removed AS (DELETE FROM %s"
				 " WHERE (bucket, shard) IN (SELECT bucket, shard FROM changed)"
				 " RETURNING true AS was_stored, *),"
				 " added AS (INSERT INTO %s SELECT shard, bucket, sum(n)%s%s"
				 " FROM (SELECT *%s FROM (SELECT *%s"
				 " FROM (TABLE removed UNION ALL SELECT false, * FROM changed) r) r) r"
				 " GROUP BY %s HAVING sum(n) > 0)",
				 additions, parts, parts, all_keys(definition), sums->data, tops->data,
				 nets->data, part));
}

void
ms_add_scan(const Storage *storage, int64 shard, const char *condition, bool has_parts)
{
	char *scan = select_scan(storage->definition, shard, condition, NULL, NULL);

	if (has_parts)
		merge_parts(storage, scan);
	else
		change_parts(storage,
					 psprintf("changed AS (INSERT INTO %s %s RETURNING bucket)",
							  ms_spi_relation(storage->parts), scan));
}

void
ms_add_changes(const Storage *storage, const char *changes, const char *buckets)
{
	const Definition *definition = storage->definition;
	char *bucket = bucket_of_keys(definition);
	StringInfo columns = makeStringInfo();

	foreach_ptr(Measure, measure, definition->measures)
	{
		int m = number_of(measure);

		appendStringInfo(columns, ", sign * num_nonnulls(x%d) AS c%d", m, m);
		if (ms_is_extreme(measure))
			appendStringInfo(columns, ", x%d AS a%d, sign AS t%d", m, m, m);
		else if (measure->kind != MEASURE_COUNT)
			appendStringInfo(
				columns, ", CASE WHEN sign > 0 THEN x%d::%s ELSE -x%d::%s END AS a%d",
				m, sum_type(measure), m, sum_type(measure), m);
	}
	merge_parts(
		storage,
		psprintf("SELECT shard, %s AS bucket, sign AS n%s%s FROM (%s) r WHERE %s",
				 bucket, all_keys(definition), columns->data,
				 select_inputs(definition,
							   CHANGE_SHARD " AS shard, " CHANGE_SIGN " AS sign",
							   changes, "true"),
				 is_among(bucket, buckets)));
}

/* Is = in pg_catalog this type's own, and can it be used with ANY? */
static bool
is_listable(Oid type)
{
	type = getBaseType(type);
	return type < FirstUnpinnedObjectId && !type_is_array(type);
}

/* A literal array of a column's values in some parts. */
static char *
list_values(const Storage *storage, char letter, int number, const char *condition)
{
	ms_spi("SELECT coalesce(array_agg(DISTINCT %c%d) FILTER (WHERE %c%d IS NOT NULL),"
		   " '{}'), min(num_nonnulls(%c%d)) FROM %s WHERE %s",
		   letter, number, letter, number, letter, number,
		   ms_spi_relation(storage->parts), condition);
	return quote_literal_cstr(ms_spi_text(0, 1));
}

/* Lets the shard find the rows of these parts by an index, and maybe a few more. */
static char *
narrow_to_key(const Storage *storage, const GroupKey *key, int number,
			  const char *parts)
{
	Oid type = getBaseType(exprType(key->expr));
	char *values = list_values(storage, 'k', number, parts);
	bool has_null = ms_spi_integer(0, 2) == 0;
	char *sql = psprintf("%s = ANY (%s)", key->sql, values);

	if (has_null)
		return psprintf("(%s OR %s IS NULL)", sql, key->sql);
	if (type != DATEOID && type != TIMESTAMPOID && type != TIMESTAMPTZOID)
		return sql;

	/* Bounds on a bucket of time become bounds on its column. */
	ms_spi("SELECT quote_literal(min(k%d)), quote_literal(max(k%d)) FROM %s WHERE %s",
		   number, number, ms_spi_relation(storage->parts), parts);
	return psprintf("%s AND %s BETWEEN %s AND %s", sql, key->sql, ms_spi_text(0, 1),
					ms_spi_text(0, 2));
}

void
ms_rescan_parts(const Storage *storage, const Doubt *doubt, const char *condition)
{
	const Definition *definition = storage->definition;
	char *parts = psprintf("shard = '" INT64_FORMAT "' AND %s", doubt->shard,
						   is_among("bucket", doubt->buckets));
	char **bounds = palloc0(list_length(definition->measures) * sizeof(char *));

	foreach_ptr(GroupKey, key, definition->keys)
	{
		if (key->expr != NULL && is_listable(exprType(key->expr)))
			condition = psprintf("%s AND %s", condition,
								 narrow_to_key(storage, key, number_of(key), parts));
	}

	/* If many rows have the old extreme, losing one more must not mean another scan. */
	foreach_ptr(Measure, measure, definition->measures)
	{
		if (ms_is_extreme(measure) && is_listable(measure->aggref->aggtype))
			bounds[number_of(measure) - 1] =
				list_values(storage, 'a', number_of(measure), parts);
	}
	ms_spi("DELETE FROM %s WHERE %s", ms_spi_relation(storage->parts), parts);
	merge_parts(storage, select_scan(definition, doubt->shard, condition, bounds,
									 doubt->buckets));
}

List *
ms_find_doubts(const Storage *storage, const char *buckets)
{
	const Definition *definition = storage->definition;
	char *keys = key_names(definition->ngroup_keys);
	StringInfo leaders = makeStringInfo();
	List *doubts = NIL;
	uint64 count;

	/* Only the part with a group's best bound matters. */
	foreach_ptr(Measure, measure, definition->measures)
	{
		int m = number_of(measure);

		if (ms_is_extreme(measure))
			appendStringInfo(
				leaders,
				"%s(SELECT DISTINCT ON (bucket%s) shard, bucket, t%d AS ties"
				" FROM part WHERE c%d > 0 ORDER BY bucket%s, a%d %s, t%d DESC)",
				leaders->len > 0 ? " UNION ALL " : "", keys, m, m, keys, m,
				measure->kind == MEASURE_MAX ? "DESC" : "ASC", m);
	}
	if (leaders->len == 0 || (buckets != NULL && buckets[0] == '\0'))
		return NIL;

	count = ms_spi("WITH part AS (SELECT * FROM %s WHERE %s)"
				   " SELECT shard, string_agg(DISTINCT bucket::text, ',') FROM (%s) r"
				   " WHERE ties = 0 GROUP BY shard",
				   ms_spi_relation(storage->parts), is_among("bucket", buckets),
				   leaders->data);
	for (uint64 i = 0; i < count; i++)
	{
		Doubt *doubt = palloc(sizeof(Doubt));

		*doubt = (Doubt){ms_spi_integer(i, 1), ms_spi_text(i, 2)};
		doubts = lappend(doubts, doubt);
	}
	return doubts;
}

/* With the arithmetic of the aggregate's own final function. */
static char *
finish_measure(const Measure *measure, int m)
{
	const char *type =
		format_type_extended(measure->aggref->aggtype, -1, FORMAT_TYPE_TYPEMOD_GIVEN);

	switch (measure->kind)
	{
		case MEASURE_COUNT:
			return psprintf("coalesce(sum(c%d), 0)::int8", m);
		case MEASURE_SUM:
			return psprintf("sum(a%d)::%s", m, type);
		case MEASURE_AVG:
			return psprintf("sum(a%d)::%s / sum(c%d)::%s", m, type, m,
							measure->aggref->aggtype == NUMERICOID ? type : "float8");
		default:
			return psprintf("%s(a%d)", extreme_name(measure), m);
	}
}

void
ms_store_answer(const Storage *storage)
{
	const Definition *definition = storage->definition;
	const char *buckets = ms_touched_buckets(storage->touched);
	const char *stored = ms_spi_relation(storage->stored);
	char *keys = key_names(definition->ngroup_keys);
	StringInfo outputs = makeStringInfo();
	StringInfo measures = makeStringInfo();

	if (buckets != NULL && buckets[0] == '\0')
		return;
	foreach_node(TargetEntry, output, definition->outputs)
		appendStringInfo(
			outputs, "%s, ",
			ms_finishing_sql(definition, storage->parts, (Node *) output->expr));
	foreach_ptr(Measure, measure, definition->measures)
		appendStringInfo(measures, ", %s AS c%d",
						 finish_measure(measure, number_of(measure)),
						 number_of(measure));

	ms_spi("DELETE FROM %s WHERE %s", stored, is_among(STORED_BUCKET, buckets));
	ms_spi("INSERT INTO %s SELECT %s bucket FROM (SELECT coalesce(min(bucket), 0) AS"
		   " bucket%s%s FROM %s WHERE %s%s) r WHERE %s",
		   stored, outputs->data, keys, measures->data, ms_spi_relation(storage->parts),
		   is_among("bucket", buckets), group_by(keys),
		   definition->having != NULL ?
			   ms_finishing_sql(definition, storage->parts, definition->having) :
			   "true");
	storage->touched->all = false;
	resetStringInfo(&storage->touched->buckets);
}
