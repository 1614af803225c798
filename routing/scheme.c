/*
 * scheme.c
 *		What a foreign table's options say about its routing.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_foreign_table.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "foreign/foreign.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "fdw/compat.h"
#include "routing/key.h"
#include "routing/scheme.h"
#include "routing/source.h"

/* In the order of JavaType. */
static const char *const java_types[] = {"integer", "long", "biginteger", "string",
										 NULL};

/* The options of one key, which share the prefix "db" or "table". */
typedef struct KeyOptions
{
	const char *prefix;
	DefElem *key;
	DefElem *algorithm;
	DefElem *count;
	DefElem *seed;
	DefElem *java_type;
} KeyOptions;

static void
check_count(DefElem *option)
{
	(void) ms_option_integer(option, 1, MAX_SHARD_COUNT);
}

static uint64
seed_value(DefElem *option, uint64 max)
{
	const char *digits = ms_trim(defGetString(option));
	char *end;
	uint64 seed;

	errno = 0;
	seed = strtou64(digits, &end, 10);
	if (errno != 0 || end == digits || *end != '\0' || digits[0] == '-' || seed > max)
		ms_bad_option_value(option, psprintf("Use a whole number from 0 to %llu.",
											 (unsigned long long) max));
	return seed;
}

static void
check_seed(DefElem *option)
{
	(void) seed_value(option, PG_UINT64_MAX);
}

static void
check_java_type(DefElem *option)
{
	(void) ms_option_choice(option, java_types);
}

static pg_tz *
zone_value(DefElem *option)
{
	const char *name = ms_trim(defGetString(option));
	pg_tz *zone = NULL;

	/* PostgreSQL reads "+08:00" and "UTC+8" as west of Greenwich; MySQL as east. */
	if (strchr(name, '/') != NULL || strpbrk(name, "0123456789") == NULL)
		zone = pg_tzset(name);
	if (zone == NULL)
		ms_bad_option_value(option, "Use a zone's name, such as UTC or Asia/Shanghai.");
	return zone;
}

static void
check_zone(DefElem *option)
{
	(void) zone_value(option);
}

const OptionSpec ms_routing_options[] = {
	{"db_key", ForeignTableRelationId, ms_check_not_empty},
	{"db_algorithm", ForeignTableRelationId, ms_check_not_empty},
	{"db_count", ForeignTableRelationId, check_count},
	{"db_seed", ForeignTableRelationId, check_seed},
	{"db_java_type", ForeignTableRelationId, check_java_type},
	{"table_key", ForeignTableRelationId, ms_check_not_empty},
	{"table_algorithm", ForeignTableRelationId, ms_check_not_empty},
	{"table_count", ForeignTableRelationId, check_count},
	{"table_seed", ForeignTableRelationId, check_seed},
	{"table_java_type", ForeignTableRelationId, check_java_type},
	{"key_time_zone", ForeignTableRelationId, check_zone},
	{"broadcast", ForeignTableRelationId, ms_check_bool},
	{"verified", ForeignTableRelationId, ms_check_bool},
	{NULL}};

static void
report_misfit(Relation table, const char *problem, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_FDW_INVALID_ATTRIBUTE_VALUE),
			errmsg("invalid routing of foreign table \"%s\": %s",
				   RelationGetRelationName(table), problem),
			hint ? errhint("%s", hint) : 0);
}

char *
ms_key_column_name(const char *option_value)
{
	char *name = ms_trim(option_value);
	size_t length = strlen(name);

	if (length > 2 && (name[0] == '"' || name[0] == '`') && name[length - 1] == name[0])
		return pnstrdup(name + 1, length - 2);
	return name;
}

/* The column of exactly that name, or else the only one in another letter case. */
static Form_pg_attribute
key_column(Relation table, DefElem *option)
{
	const char *name = ms_key_column_name(defGetString(option));
	Form_pg_attribute similar = NULL;
	int nsimilar = 0;
	List *names = NIL;
	const char *closest;

	for (int i = 0; i < RelationGetNumberOfAttributes(table); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), i);

		if (!ms_is_stored(column))
			continue;
		if (strcmp(NameStr(column->attname), name) == 0)
			return column;
		if (pg_strcasecmp(NameStr(column->attname), name) == 0)
		{
			similar = column;
			nsimilar++;
		}
		names = lappend(names, NameStr(column->attname));
	}
	if (nsimilar == 1)
		return similar;

	closest = ms_closest_word(name, names);
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
			errmsg("%s \"%s\" is not a column of foreign table \"%s\"", option->defname,
				   name, RelationGetRelationName(table)),
			closest ? errhint("Perhaps you meant the column \"%s\".", closest) :
					  errhint("A key is the name of one column."));
}

JavaType
ms_default_java_type(const RoutingKey *key)
{
	if (!key->algorithm->method->takes_java_type ||
		ms_method_is_jump(key->algorithm->method))
		return JAVA_NONE;
	switch (key->type)
	{
		case INT2OID:
		case INT4OID:
			return JAVA_INTEGER;
		case INT8OID:
			return JAVA_LONG;
		case NUMERICOID:
			return JAVA_BIGINTEGER;
		default:
			return JAVA_STRING;
	}
}

/* Fills in what the column's definition says. */
static void
describe_column(RoutingKey *key, Algorithm *algorithm, Form_pg_attribute column)
{
	algorithm->typmod = column->atttypmod;
	key->attnum = column->attnum;
	key->type = getBaseTypeAndTypmod(column->atttypid, &algorithm->typmod);
	key->algorithm = algorithm;

	algorithm->key_class = ms_key_class(key->type);
	algorithm->not_null = column->attnotnull;
	algorithm->comparable =
		key->type != BPCHAROID && (!OidIsValid(column->attcollation) ||
								   get_collation_isdeterministic(column->attcollation));

	algorithm->fractional = ms_has_scale(key->type, algorithm->typmod) ||
							(key->type == NUMERICOID && algorithm->typmod < 0);
}

static void
check_key_type(Relation table, const RoutingKey *key, const char *name)
{
	const Algorithm *algorithm = key->algorithm;
	bool has_scale = ms_has_scale(key->type, algorithm->typmod);

	if ((algorithm->method->classes & algorithm->key_class) == 0 ||
		(has_scale && !algorithm->method->ordered))
		report_misfit(table,
					  psprintf("algorithm \"%s\" cannot take a key of type %s", name,
							   format_type_with_typemod(key->type, algorithm->typmod)),
					  "The algorithms year, month and day take dates and times; the "
					  "others take integers and text.");
}

static void
read_parameters(Relation table, const KeyOptions *options, RoutingKey *key,
				Algorithm *algorithm, const char *name)
{
	const Method *method = algorithm->method;
	DefElem *useless = NULL;

	if (options->seed && method->max_seed == 0)
		useless = options->seed;
	if (options->java_type && !method->takes_java_type)
		useless = options->java_type;
	if (useless != NULL)
		report_misfit(table,
					  psprintf("algorithm \"%s\" takes no %s", name, useless->defname),
					  NULL);

	if (options->count)
		algorithm->count =
			(int32) ms_option_integer(options->count, 1, MAX_SHARD_COUNT);
	else if (method->reduce != NULL || strcmp(options->prefix, "db") == 0)
		report_misfit(table, psprintf("option %s_count is missing", options->prefix),
					  "Set it to the number of places that the key is spread over.");
	if (options->seed)
		algorithm->seed = seed_value(options->seed, method->max_seed);
	algorithm->java_type =
		options->java_type ?
			(JavaType) ms_option_choice(options->java_type, java_types) :
			ms_default_java_type(key);
}

static void
read_key(Relation table, List *all_options, const char *prefix,
		 const char *default_algorithm, RoutingKey *key)
{
	KeyOptions options = {
		prefix,
		ms_find_option(all_options, psprintf("%s_key", prefix)),
		ms_find_option(all_options, psprintf("%s_algorithm", prefix)),
		ms_find_option(all_options, psprintf("%s_count", prefix)),
		ms_find_option(all_options, psprintf("%s_seed", prefix)),
		ms_find_option(all_options, psprintf("%s_java_type", prefix))};
	DefElem *zone = ms_find_option(all_options, "key_time_zone");
	Algorithm *algorithm;
	const char *name;

	if (options.key == NULL)
	{
		if (options.algorithm || options.count || options.seed || options.java_type)
			report_misfit(table, psprintf("option %s_key is missing", prefix),
						  psprintf("The other %s_ options describe that key.", prefix));
		return;
	}

	algorithm = palloc0(sizeof(Algorithm));
	describe_column(key, algorithm, key_column(table, options.key));
	name = options.algorithm ? ms_trim(defGetString(options.algorithm)) :
							   default_algorithm;
	if (name == NULL)
		report_misfit(table, psprintf("option %s_algorithm is missing", prefix),
					  "It has no default, because a wrong guess would hide rows.");

	algorithm->method = ms_find_method(name);
	if (algorithm->method == NULL)
	{
		algorithm->method = &ms_function_method;
		algorithm->function_name = name;
	}
	check_key_type(table, key, name);
	read_parameters(table, &options, key, algorithm, name);
	if (zone != NULL && key->type == TIMESTAMPTZOID)
		algorithm->zone = zone_value(zone);
}

Routing *
ms_scheme_read(Oid relid, List *options)
{
	Routing *routing = palloc0(sizeof(Routing));
	Relation table = relation_open(relid, AccessShareLock);

	routing->relid = relid;
	routing->server = GetForeignTable(relid)->serverid;
	routing->broadcast = ms_option_bool(options, "broadcast", false);
	routing->verified = ms_option_bool(options, "verified", true);
	routing->source = ms_source_read(options);
	routing->live = routing->source != NULL;
	read_key(table, options, "db", NULL, &routing->db_key);
	read_key(table, options, "table", "range", &routing->table_key);
	if (routing->broadcast &&
		(ms_has_key(&routing->db_key) || ms_has_key(&routing->table_key)))
		report_misfit(table, "a broadcast table has no sharding key",
					  "Drop either the option broadcast or the keys.");
	relation_close(table, NoLock);
	return routing;
}

static void
bind_key(const RoutingKey *key, Oid owner)
{
	if (ms_has_key(key) && key->algorithm->function_name != NULL)
		unconstify(Algorithm *, key->algorithm)->function =
			ms_function_prepare(ms_function_resolve(key, owner), owner);
}

void
ms_scheme_bind(Routing *routing)
{
	Relation table = relation_open(routing->relid, NoLock);

	bind_key(&routing->db_key, table->rd_rel->relowner);
	bind_key(&routing->table_key, table->rd_rel->relowner);
	relation_close(table, NoLock);
}
