/*
 * route.c
 *		Finds the shard for given keys: of a row to write, or typed into route().
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/tuplestore.h"

#include "fdw/compat.h"
#include "routing/access.h"
#include "routing/key.h"
#include "routing/match.h"
#include "routing/scheme.h"

PG_FUNCTION_INFO_V1(ms_route);

char *
ms_describe_keys(const Routing *routing, const Datum *values, const bool *isnull)
{
	const RoutingKey *keys[] = {&routing->db_key, &routing->table_key};
	List *described = NIL;

	for (size_t i = 0; i < lengthof(keys); i++)
	{
		AttrNumber attnum = keys[i]->attnum;
		Oid output;
		bool is_varlena;

		if (!ms_has_key(keys[i]) || (i > 0 && attnum == keys[0]->attnum))
			continue;
		getTypeOutputInfo(keys[i]->type, &output, &is_varlena);
		described = lappend(
			described, psprintf("%s = %s", get_attname(routing->relid, attnum, false),
								isnull[attnum - 1] ?
									"NULL" :
									OidOutputFunctionCall(output, values[attnum - 1])));
	}
	return ms_join_words(described);
}

/* Where the time zone is not known this takes UTC, which reads allow for. */
static bool
key_result(const RoutingKey *key, const Datum *values, const bool *isnull,
		   int128 *result)
{
	KeyValue value;

	*result = 0;
	return !ms_has_key(key) || (!isnull[key->attnum - 1] &&
								ms_key_value(key, values[key->attnum - 1], &value) &&
								ms_wide_is_finite(value.ordinal) &&
								key->algorithm->method->apply(key, &value, result));
}

static const Rule *
rule_for_row(const Routing *routing, const Datum *values, const bool *isnull)
{
	int128 db_result;
	int128 table_result;

	if (!key_result(&routing->db_key, values, isnull, &db_result) ||
		!key_result(&routing->table_key, values, isnull, &table_result))
		return NULL;
	return ms_find_rule(routing, db_result, table_result);
}

static void
refuse_null_key(const Routing *routing, const RoutingKey *key, const bool *isnull)
{
	if (ms_has_key(key) && isnull[key->attnum - 1])
		ereport(ERROR, errcode(ERRCODE_NOT_NULL_VIOLATION),
				errmsg("sharding key \"%s\" of foreign table \"%s\" must not be null",
					   get_attname(routing->relid, key->attnum, false),
					   get_rel_name(routing->relid)));
}

int
ms_route_row(const Routing *routing, const Datum *values, const bool *isnull)
{
	const Rule *rule;

	if (!routing->verified)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("routing of foreign table \"%s\" is not verified",
				   get_rel_name(routing->relid)),
			errdetail("There is no telling which shard a row belongs in."),
			errhint(
				"See mysql_shard.detect_routing() and mysql_shard.accept_routing()."));
	refuse_null_key(routing, &routing->db_key, isnull);
	refuse_null_key(routing, &routing->table_key, isnull);
	rule = rule_for_row(routing, values, isnull);
	if (rule == NULL)
		ereport(ERROR, errcode(ERRCODE_CHECK_VIOLATION),
				errmsg("no rule of foreign table \"%s\" covers the row",
					   get_rel_name(routing->relid)),
				errdetail("The row has %s.", ms_describe_keys(routing, values, isnull)),
				errhint("Add a rule to mysql_shard.routing_rule."));
	return rule->shard;
}

static Bitmapset *
narrow_by_value(const Routing *routing, const RoutingKey *key, Datum datum,
				Bitmapset *rules)
{
	Bitmapset *found = NULL;
	RuleSearch search = {routing, key, rules, ms_collect_rules, (void *) &found};
	KeyValue value;

	if (!ms_key_value(key, datum, &value))
		return rules;
	ms_search_value(&search, &value);
	return bms_int_members(found, rules);
}

Bitmapset *
ms_shards_for_row(const Routing *routing, const Datum *values, const bool *isnull)
{
	const RoutingKey *keys[] = {&routing->db_key, &routing->table_key};
	Bitmapset *rules = ms_all_rules(routing);

	for (size_t i = 0; i < lengthof(keys); i++)
	{
		if (ms_has_key(keys[i]) && !isnull[keys[i]->attnum - 1])
			rules =
				narrow_by_value(routing, keys[i], values[keys[i]->attnum - 1], rules);
	}
	return ms_shards_of_rules(routing, rules);
}

bool
ms_row_fits(const Routing *routing, int shard, const Datum *values, const bool *isnull)
{
	const Rule *rule;

	if (!ms_has_key(&routing->db_key) && !ms_has_key(&routing->table_key))
		return true;
	rule = rule_for_row(routing, values, isnull);
	return (rule != NULL && rule->shard == shard) ||
		   bms_is_member(shard, ms_shards_for_row(routing, values, isnull));
}

static Datum
parse_key(const RoutingKey *key, Datum typed)
{
	Oid input;
	Oid parameter;

	getTypeInputInfo(key->type, &input, &parameter);
	return OidInputFunctionCall(input, TextDatumGetCString(typed), parameter, -1);
}

static Bitmapset *
rules_for_arguments(const Routing *routing, FunctionCallInfo fcinfo)
{
	const RoutingKey *keys[] = {&routing->db_key, &routing->table_key};
	Bitmapset *rules = ms_all_rules(routing);
	int argument = 1;

	for (size_t i = 0; i < lengthof(keys); i++)
	{
		if (!ms_has_key(keys[i]))
			continue;
		if (!PG_ARGISNULL(argument))
			rules = narrow_by_value(
				routing, keys[i], parse_key(keys[i], PG_GETARG_DATUM(argument)), rules);
		argument++;
	}
	for (int extra = argument; routing->verified && extra < PG_NARGS(); extra++)
	{
		if (!PG_ARGISNULL(extra))
			ereport(
				ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("foreign table \"%s\" has %s", get_rel_name(routing->relid),
					   argument == 1 ? "no sharding key" : "only one sharding key"));
	}
	return rules;
}

static int
compare_by_shard(const ListCell *a, const ListCell *b)
{
	const Rule *x = lfirst(a);
	const Rule *y = lfirst(b);

	if (x->shard != y->shard)
		return ms_compare(x->shard, y->shard);
	return ms_compare(x->db_index, y->db_index);
}

Datum
ms_route(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	const Routing *routing;
	Bitmapset *positions;
	List *rules = NIL;
	int previous = -1;

	InitMaterializedSRF(fcinfo, 0);
	if (PG_ARGISNULL(0))
		PG_RETURN_VOID();
	ms_lock_for_reading(PG_GETARG_OID(0));
	routing = ms_routing_get(PG_GETARG_OID(0));

	positions = rules_for_arguments(routing, fcinfo);
	foreach_member(position, positions)
		rules = lappend(rules, &routing->rules->rules[position]);
	list_sort(rules, compare_by_shard);
	foreach_ptr(Rule, rule, rules)
	{
		const ShardDb *db = routing->shards[rule->shard].db;
		Datum values[] = {Int32GetDatum(rule->db_index),
						  CStringGetTextDatum(rule->table_name),
						  CStringGetTextDatum(db->host), Int32GetDatum(db->port),
						  CStringGetTextDatum(db->dbname)};
		bool nulls[lengthof(values)] = {false};

		if (rule->shard != previous)
			tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
		previous = rule->shard;
	}
	PG_RETURN_VOID();
}
